package report

import (
	"cmp"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// pageData is all that the page knows. Its text is cleaned as for a terminal,
// since bidirectional overrides and line breaks mislead in a browser too.
type pageData struct {
	Title        string        `json:"title"`
	Overview     string        `json:"overview"`
	Notices      []string      `json:"notices,omitempty"`
	DeviceTime   int64         `json:"deviceTime"`
	Split        pageSplit     `json:"split"`
	Devices      []pageDevice  `json:"devices,omitempty"`
	Kernels      []pageTally   `json:"kernels,omitempty"`
	Transfers    []pageTally   `json:"transfers,omitempty"`
	ScopeHeading string        `json:"scopeHeading"`
	Scopes       []pageScope   `json:"scopes,omitempty"`
	Anomalies    []pageAnomaly `json:"anomalies,omitempty"`
	Timeline     *pageTimeline `json:"timeline"`
}

type pageSplit struct {
	Busy    int64 `json:"busy"`
	Blocked int64 `json:"blocked"`
	Idle    int64 `json:"idle"`
}

func (s split) forPage() pageSplit { return pageSplit{s.busy, s.blocked, s.idle} }

type pageDevice struct {
	pageSplit
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Count  uint64 `json:"count"`
	Scopes uint64 `json:"scopes"`
}

type pageScope struct {
	pageSplit
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Count  uint64 `json:"count"`
	Event  int    `json:"event"`
}

type pageTally struct {
	Name    string `json:"name"`
	Detail  string `json:"detail"`
	Count   uint64 `json:"count"`
	Time    int64  `json:"time"`
	Longest int64  `json:"longest"`
	Bytes   int64  `json:"bytes"`
}

func (t tally) forPage(name, detail string) pageTally {
	return pageTally{safetext.Clean(name), safetext.Clean(detail), t.count, t.time, t.longest, t.bytes}
}

type pageAnomaly struct {
	Reason string `json:"reason"`
	Extent string `json:"extent"`
	Drop   bool   `json:"drop"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func (r *Report) pageData(anomalies anomaly.Counts) *pageData {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, l := r.totals, r.timeline.layout()
	data := &pageData{
		Title:      safetext.Clean(cmp.Or(r.title, "GPU activity")),
		Overview:   t.overview(),
		Notices:    r.notices(),
		DeviceTime: t.operations.time,
		Split:      t.all().forPage(),
		Timeline:   newPageTimeline(l),
	}
	for _, d := range t.sortedDevices() {
		data.Devices = append(data.Devices, pageDevice{
			d.forPage(), safetext.Clean(t.deviceName(d.deviceKey)), safetext.Clean(d.model), d.operations, d.scopes,
		})
	}
	for _, kernel := range byTime(t.kernels, func(k kernelKey) string { return k.fullName }) {
		data.Kernels = append(data.Kernels, kernel.forPage(kernel.key.name, kernel.key.fullName))
	}
	for _, transfer := range byTime(t.transfers, itself) {
		data.Transfers = append(data.Transfers, transfer.forPage(transfer.key, ""))
	}
	heading, scopes := t.scopes.top()
	data.ScopeHeading = heading
	for _, s := range scopes {
		summary := none
		if trace, ok := l.traces.index[s.trace]; ok {
			summary = l.find(eventKey{s.device.process, trace, s.summary})
		}
		data.Scopes = append(data.Scopes, pageScope{
			s.forPage(), safetext.Clean(s.name), safetext.Clean(t.deviceName(s.device)) + " · trace " + s.trace.String(),
			s.operations, data.Timeline.position(summary),
		})
	}
	for _, f := range findings(anomalies) {
		data.Anomalies = append(data.Anomalies,
			pageAnomaly{safetext.Clean(string(f.Reason)), f.extent(), f.Reason.IsDrop(), f.Cause, f.Remedy})
	}
	return data
}
