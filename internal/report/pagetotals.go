package report

import (
	"cmp"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// maxPageRows keeps a table quick to draw when each range or label is different.
const maxPageRows = 1000

// pageData is all that the page knows. Its text is cleaned as for a terminal,
// since bidirectional overrides and line breaks mislead in a browser too.
type pageData struct {
	Title        string       `json:"title"`
	Overview     string       `json:"overview"`
	Notices      []string     `json:"notices,omitempty"`
	TopDevices   []pageDevice `json:"topDevices,omitempty"`
	DeviceTime   int64        `json:"deviceTime"`
	HasRequests  bool         `json:"hasRequests"` // in the table of scopes
	HasWait      bool         `json:"hasWait"`
	ScopeHeading string       `json:"scopeHeading"`

	Findings  pageTable[pageFinding]  `json:"findings"`
	Devices   pageTable[pageDevice]   `json:"devices"`
	Ranks     pageTable[pageDevice]   `json:"ranks"`
	Scopes    pageTable[pageScope]    `json:"scopes"`
	Usage     pageTable[pageUsage]    `json:"usage"`
	Kernels   pageTable[pageOpTotal]  `json:"kernels"`
	Transfers pageTable[pageOpTotal]  `json:"transfers"`
	Operators pageTable[pageOperator] `json:"operators"`
	Calls     pageTable[pageOpTotal]  `json:"calls"`
	Anomalies pageTable[pageAnomaly]  `json:"anomalies"`

	Timeline *pageTimeline `json:"timeline"`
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

type pageScope struct {
	Name    string `json:"name"`
	Detail  string `json:"detail"`
	Busy    int64  `json:"busy"`
	Blocked int64  `json:"blocked"`
	Idle    int64  `json:"idle"`
	Count   uint64 `json:"count"`
	Event   int    `json:"event"`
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

// A pageOperator has the operations that were launched directly in some ranges.
type pageOperator struct {
	pageOpTotal
	Nested   int64  `json:"nested"`
	Ranges   uint64 `json:"ranges"`
	HostTime int64  `json:"hostTime"`
}

type pageUsage struct {
	Name  string `json:"name"`
	Time  int64  `json:"time"`
	Share string `json:"share"`
}

type pageAnomaly struct {
	Reason string `json:"reason"`
	Extent string `json:"extent"`
	Drop   bool   `json:"drop"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func (r *Report) pageData() *pageData {
	timeline := newPageTimeline(r.Result)
	data := &pageData{
		Title:        safetext.Clean(cmp.Or(r.Title, "GPU activity")),
		Overview:     r.overview(),
		Notices:      r.notices(),
		TopDevices:   r.topDevices(headerRows, timeline),
		DeviceTime:   r.Operations.Time,
		HasRequests:  !r.Ranking.OfSteps && !r.Ranking.OfWindows,
		HasWait:      r.AllDevices.Use.HasWait,
		ScopeHeading: rankingHeading(r.Ranking),
		Findings:     r.pageFindings(timeline),
		Devices:      pageTable[pageDevice]{Rows: r.topDevices(len(r.Devices)+1, timeline), Note: r.deviceNote()},
		Ranks:        r.pageRanks(timeline),
		Scopes:       r.pageScopes(timeline),
		Usage:        r.pageUsage(),
		Kernels:      r.pageKernels(),
		Operators:    r.pageOperators(),
		Calls:        r.pageCalls(),
		Timeline:     timeline,
	}
	for _, t := range r.Transfers {
		data.Transfers.add(newPageOpTotal(transferName(t.TransferKind), "", transferName(t.TransferKind), t.OpTotal))
	}
	for _, warning := range r.Warnings {
		data.Notices = append(data.Notices, "Warning: "+safetext.Clean(warning))
		data.Anomalies.add(pageAnomaly{Reason: "warning", Cause: safetext.Clean(warning)})
	}
	for _, f := range anomalyRows(r.Anomalies) {
		data.Anomalies.add(pageAnomaly{safetext.Clean(string(f.Reason)), f.extent(), f.Reason.IsDrop(), f.Cause, f.Remedy})
	}
	return data
}

func (r *Report) pageScopes(timeline *pageTimeline) (table pageTable[pageScope]) {
	for _, s := range r.Ranking.Scopes {
		table.add(pageScope{
			safetext.Clean(scopeName(s)), safetext.Clean(r.deviceName(s.Device)) + " · trace " + s.TraceID.String(),
			s.Busy, s.Blocked, s.Idle, s.Operations, timeline.position(r.Timeline.SummaryEvent(s.ID)),
		})
	}
	noteRest(&table, r.Ranking.Rest, r.Ranking.Rest.Total.Total())
	if r.Ranking.OfSteps {
		table.Note += " " + r.stepTimeNote()
	}
	return table
}

func (r *Report) pageUsage() (table pageTable[pageUsage]) {
	if !r.Usage.HasLabels() {
		return table
	}
	accounts, rest := r.Usage.Top(maxPageRows)
	for _, u := range accounts {
		table.add(pageUsage{Name: safetext.Clean(accountName(u.Account)), Time: u.Time, Share: formatShare(u.Time, r.Usage.Total)})
	}
	noteRest(&table, rest, rest.Total)
	return table
}

func (r *Report) pageOperators() (table pageTable[pageOperator]) {
	operators, rest := r.TopOperators(maxPageRows)
	for _, o := range operators {
		row := pageOperator{newPageOpTotal(o.Name, "", o.Name, o.Own), o.Nested, o.Host.Count, o.Host.Time}
		if o.Name == analysis.NoRange {
			row.Query = ""
		}
		table.add(row)
	}
	noteRest(&table, rest, rest.Total.Time)
	return table
}

func (r *Report) pageCalls() (table pageTable[pageOpTotal]) {
	calls, rest := r.TopCalls(len(r.Calls))
	for _, c := range calls {
		table.add(newPageOpTotal(c.Name, "", c.Name, c.OpTotal))
	}
	noteRest(&table, rest, rest.Total.Time)
	return table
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
