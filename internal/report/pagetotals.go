package report

import (
	"cmp"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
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
	Kernels      []pageOpTotal `json:"kernels,omitempty"`
	Transfers    []pageOpTotal `json:"transfers,omitempty"`
	ScopeHeading string        `json:"scopeHeading"`
	Scopes       []pageScope   `json:"scopes,omitempty"`
	ScopesNote   string        `json:"scopesNote,omitempty"`
	Anomalies    []pageAnomaly `json:"anomalies,omitempty"`
	Timeline     *pageTimeline `json:"timeline"`
}

type pageSplit struct {
	Busy    int64 `json:"busy"`
	Blocked int64 `json:"blocked"`
	Idle    int64 `json:"idle"`
}

func newPageSplit(s analysis.Split) pageSplit { return pageSplit{s.Busy, s.Blocked, s.Idle} }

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

type pageOpTotal struct {
	Name    string `json:"name"`
	Detail  string `json:"detail"`
	Count   uint64 `json:"count"`
	Time    int64  `json:"time"`
	Longest int64  `json:"longest"`
	Bytes   int64  `json:"bytes"`
}

func newPageOpTotal(name, detail string, t analysis.OpTotal) pageOpTotal {
	return pageOpTotal{safetext.Clean(name), safetext.Clean(detail), t.Count, t.Time, t.Longest, t.Bytes}
}

func newPageDevice(name, model string, t analysis.DeviceTotal) pageDevice {
	return pageDevice{newPageSplit(t.Split), safetext.Clean(name), safetext.Clean(model), t.Operations, t.Scopes}
}

type pageAnomaly struct {
	Reason string `json:"reason"`
	Extent string `json:"extent"`
	Drop   bool   `json:"drop"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func (r *Report) pageData() *pageData {
	data := &pageData{
		Title:        safetext.Clean(cmp.Or(r.Title, "GPU activity")),
		Overview:     r.overview(),
		Notices:      r.notices(),
		DeviceTime:   r.Operations.Time,
		Split:        newPageSplit(r.AllDevices.Split),
		ScopeHeading: rankingHeading(r.Ranking),
		Timeline:     newPageTimeline(r.Timeline),
	}
	for _, warning := range r.Warnings {
		data.Notices = append(data.Notices, safetext.Clean(warning))
	}
	for _, d := range r.Devices {
		data.Devices = append(data.Devices, newPageDevice(r.deviceName(d.DeviceID), d.Model, d.DeviceTotal))
	}
	if r.OtherDevices != (analysis.DeviceTotal{}) {
		data.Devices = append(data.Devices, newPageDevice("(other devices)", "", r.OtherDevices))
	}
	for _, k := range r.Kernels {
		data.Kernels = append(data.Kernels, newPageOpTotal(k.Name, k.Full, k.OpTotal))
	}
	if r.OtherKernels.Count > 0 {
		data.Kernels = append(data.Kernels, newPageOpTotal("(other kernels)", "", r.OtherKernels))
	}
	for _, t := range r.Transfers {
		data.Transfers = append(data.Transfers, newPageOpTotal(transferName(t.TransferKind), "", t.OpTotal))
	}
	for _, s := range r.Ranking.Scopes {
		data.Scopes = append(data.Scopes, pageScope{
			newPageSplit(s.Split), safetext.Clean(scopeName(s)), safetext.Clean(r.deviceName(s.Device)) + " · trace " + s.TraceID.String(),
			s.Operations, data.Timeline.position(r.Timeline.SummaryEvent(s.ID)),
		})
	}
	if rest := r.Ranking.Rest; !rest.IsEmpty() {
		data.ScopesNote = "And " + restName(rest) + ", which took " + formatDuration(rest.Total.Total()) + " together."
	}
	for _, f := range anomalyRows(r.Anomalies) {
		data.Anomalies = append(data.Anomalies,
			pageAnomaly{safetext.Clean(string(f.Reason)), f.extent(), f.Reason.IsDrop(), f.Cause, f.Remedy})
	}
	return data
}
