package report

import (
	"cmp"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// pageData is all that the page knows. Its text is cleaned as for a terminal,
// since bidirectional overrides and line breaks mislead in a browser too.
type pageData struct {
	Title        string                 `json:"title"`
	Overview     string                 `json:"overview"`
	Notices      []string               `json:"notices,omitempty"`
	HasRequests  bool                   `json:"hasRequests"`
	DeviceTime   int64                  `json:"deviceTime"`
	Split        pageSplit              `json:"split"`
	Devices      pageTable[pageDevice]  `json:"devices"`
	Kernels      pageTable[pageOpTotal] `json:"kernels"`
	Transfers    pageTable[pageOpTotal] `json:"transfers"`
	ScopeHeading string                 `json:"scopeHeading"`
	Scopes       pageTable[pageScope]   `json:"scopes"`
	Anomalies    pageTable[pageAnomaly] `json:"anomalies"`
	Timeline     *pageTimeline          `json:"timeline"`
}

// A pageTable is the content of a tab. One that was cut says how many rows there were, and
// what the rest add up to.
type pageTable[Row any] struct {
	Rows  []Row  `json:"rows,omitempty"`
	OutOf string `json:"outOf,omitempty"`
	Note  string `json:"note,omitempty"`
}

func (t *pageTable[Row]) add(row Row) { t.Rows = append(t.Rows, row) }

// noteRest says what a table leaves out, which took so much time.
func noteRest[Row, Total any](t *pageTable[Row], rest analysis.Rest[Total], time int64) {
	if rest.IsEmpty() {
		return
	}
	if t.OutOf = formatCount(uint64(len(t.Rows)) + rest.Count); rest.MoreThan {
		t.OutOf = "over " + t.OutOf
	}
	t.Note = "The others took " + formatDuration(time) + " together."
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
	Name    string        `json:"name"`
	Detail  string        `json:"detail"`
	Query   string        `json:"query"` // the whole name that its events have on the timeline
	Count   uint64        `json:"count"`
	Time    int64         `json:"time"`
	Longest int64         `json:"longest"`
	Bytes   int64         `json:"bytes"`
	Parts   []pageOpTotal `json:"parts,omitempty"`
}

func newPageOpTotal(name, detail, query string, t analysis.OpTotal) pageOpTotal {
	return pageOpTotal{safetext.Clean(name), safetext.Clean(detail), safetext.Clean(query), t.Count, t.Time, t.Longest, t.Bytes, nil}
}

func newDeviceSplit(t analysis.DeviceTotal) pageSplit {
	if t.Scopes > 0 {
		return newPageSplit(t.Split)
	}
	return pageSplit{Busy: t.Use.Busy, Idle: t.Use.Idle()}
}

func newPageDevice(name, model string, t analysis.DeviceTotal) pageDevice {
	return pageDevice{newDeviceSplit(t), safetext.Clean(name), safetext.Clean(model), t.Operations, t.Scopes}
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
		HasRequests:  !r.Ranking.OfSteps && !r.Ranking.OfWindows,
		DeviceTime:   r.Operations.Time,
		Split:        newDeviceSplit(r.AllDevices),
		Kernels:      r.pageKernels(),
		ScopeHeading: rankingHeading(r.Ranking),
		Timeline:     newPageTimeline(r.Timeline, r.Runs),
	}
	for _, warning := range r.Warnings {
		data.Notices = append(data.Notices, "Warning: "+safetext.Clean(warning))
		data.Anomalies.add(pageAnomaly{Reason: "warning", Cause: safetext.Clean(warning)})
	}
	for _, d := range r.Devices {
		data.Devices.add(newPageDevice(r.deviceName(d.DeviceID), d.Model, d.DeviceTotal))
	}
	if r.OtherDevices != (analysis.DeviceTotal{}) {
		data.Devices.add(newPageDevice("(other devices)", "", r.OtherDevices))
	}
	for _, t := range r.Transfers {
		data.Transfers.add(newPageOpTotal(transferName(t.TransferKind), "", transferName(t.TransferKind), t.OpTotal))
	}
	for _, s := range r.Ranking.Scopes {
		data.Scopes.add(pageScope{
			newPageSplit(s.Split), safetext.Clean(scopeName(s)), safetext.Clean(r.deviceName(s.Device)) + " · trace " + s.TraceID.String(),
			s.Operations, data.Timeline.position(r.Timeline.SummaryEvent(s.ID)),
		})
	}
	noteRest(&data.Scopes, r.Ranking.Rest, r.Ranking.Rest.Total.Total())
	for _, f := range anomalyRows(r.Anomalies) {
		data.Anomalies.add(pageAnomaly{safetext.Clean(string(f.Reason)), f.extent(), f.Reason.IsDrop(), f.Cause, f.Remedy})
	}
	return data
}

// pageKernels has the same rows as the terminal. The instances of a template are a row's parts.
func (r *Report) pageKernels() (table pageTable[pageOpTotal]) {
	instances := map[string][]pageOpTotal{}
	for _, k := range r.Kernels {
		// The start of a full name repeats the short one.
		detail := strings.TrimPrefix(strings.TrimPrefix(k.Full, "void "), k.Name)
		instances[k.Name] = append(instances[k.Name], newPageOpTotal(k.Name, detail, k.Full, k.OpTotal))
	}
	families, rest := r.TopFamilies(len(r.Kernels))
	for _, family := range families {
		parts := instances[family.Name]
		row := parts[0]
		if len(parts) > 1 {
			row = newPageOpTotal(family.Name, plural(uint64(len(parts)), "instance"), family.Name, family.OpTotal)
			row.Parts = parts
		}
		table.add(row)
	}
	noteRest(&table, rest, rest.Total.Time)
	return table
}
