package report

import (
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// pageTimeline holds events in columns, ordered by track, row and start. An
// event is known by its position in them.
type pageTimeline struct {
	Groups    []pageGroup    `json:"groups"`
	Templates []pageTemplate `json:"templates"`
	Pairs     [][2]string    `json:"pairs"`
	Traces    []string       `json:"traces"` // of each scope

	Start       []exactInt `json:"start"` // after the origin of its group
	Duration    []exactInt `json:"duration"`
	Template    []uint32   `json:"template"`
	Scope       []uint32   `json:"scope"`
	Parent      []int      `json:"parent"`
	Correlation []exactInt `json:"correlation"`
	LaunchDelay []exactInt `json:"launchDelay"`

	Blockers      map[int][]pageBlocker `json:"blockers"`
	OtherBlockers map[int]int64         `json:"otherBlockers"` // the blocked time that those leave
	Steps         map[int]pageStep      `json:"steps"`         // by the event of their summary

	positions []int // of the timeline's events
}

// A pageGroup is the threads of a process, or the tracks of one of its devices.
type pageGroup struct {
	Name   string      `json:"name"`
	GPU    bool        `json:"gpu"`
	Origin exactInt    `json:"origin"` // Unix nanoseconds
	Tracks []pageTrack `json:"tracks"`

	process *analysis.ProcessTimeline
	device  uint32
}

type pageTrack struct {
	Name string `json:"name"`
	Rows []int  `json:"rows"` // how many events each has
}

type pageTemplate struct {
	Kind    string   `json:"kind"`
	Name    string   `json:"name"`
	Aliases []string `json:"aliases,omitempty"`
	Pairs   []uint32 `json:"pairs"`
}

type pageStep struct {
	OwnTime int64 `json:"ownTime"`
	Wait    int64 `json:"wait"`
}

type pageBlocker struct {
	Trace string `json:"trace"`
	Time  int64  `json:"time"`
	Event int    `json:"event"`
}

// An exactInt is a JSON number, or a string where JavaScript would round that, or null.
type exactInt struct {
	value int64
	known bool
}

func exact(value int64) exactInt { return exactInt{value, true} }

func (n exactInt) MarshalJSON() ([]byte, error) {
	const maxSafeInteger = 1<<53 - 1
	switch {
	case !n.known:
		return []byte("null"), nil
	case n.value > maxSafeInteger || n.value < -maxSafeInteger:
		return strconv.AppendQuote(nil, strconv.FormatInt(n.value, 10)), nil
	}
	return strconv.AppendInt(nil, n.value, 10), nil
}

func newPageTimeline(r *analysis.Result) *pageTimeline {
	t, runs := r.Timeline, r.Runs
	p := &pageTimeline{positions: make([]int, len(t.Events)), Blockers: map[int][]pageBlocker{}, OtherBlockers: map[int]int64{}}
	order := make([]int, 0, len(t.Events))
	for _, process := range t.Processes {
		// Each run starts at zero. On one axis, runs that are far apart would each be a sliver.
		origin, when := runs.StartOf(process.Times.Start), ""
		if len(runs) > 1 {
			when = time.Unix(0, origin).UTC().Format(" · run of 2006-01-02 15:04 UTC")
		}
		for n, track := range process.Tracks {
			if n == 0 || !inSameGroup(process.Tracks[n-1], track) {
				p.Groups = append(p.Groups, pageGroup{
					Name: safetext.Clean(groupName(t, process, track)) + when, GPU: track.OnGPU(), Origin: exact(origin),
					process: process, device: track.Device,
				})
			}
			added := pageTrack{Name: trackName(track.TrackID)}
			for _, row := range stackRows(t, track) {
				added.Rows = append(added.Rows, len(row))
				for _, i := range row {
					p.positions[i] = len(order)
					order = append(order, i)
					p.addEvent(t.Events[i], t.TemplateOf(i), origin)
				}
			}
			group := &p.Groups[len(p.Groups)-1]
			group.Tracks = append(group.Tracks, added)
		}
	}
	for _, i := range order {
		p.Parent = append(p.Parent, p.position(t.Parents[i]))
		if summary := t.TemplateOf(i).Summary; summary != nil {
			p.addBlockers(t, p.position(i), summary)
		}
	}
	p.addSteps(t, r.Steps)
	p.addTemplates(t)
	for _, id := range t.Traces {
		p.Traces = append(p.Traces, id.String())
	}
	return p
}

func inSameGroup(a, b analysis.Track) bool { return a.OnGPU() == b.OnGPU() && a.Device == b.Device }

// deviceGroup returns the index of a device's group, or None.
func (p *pageTimeline) deviceGroup(d analysis.DeviceID) int {
	return slices.IndexFunc(p.Groups, func(g pageGroup) bool { return g.GPU && g.process.Resource == d.Process.Resource && g.device == d.ID })
}

// threadGroup returns the index of the group of a process's threads, or None.
func (p *pageTimeline) threadGroup(process analysis.Process) int {
	return slices.IndexFunc(p.Groups, func(g pageGroup) bool { return !g.GPU && g.process.Resource == process.Resource })
}

func (p *pageTimeline) position(event int) int {
	if event == analysis.None {
		return analysis.None
	}
	return p.positions[event]
}

func (p *pageTimeline) addEvent(e analysis.Event, template *analysis.Template, origin int64) {
	p.Start = append(p.Start, exact(e.Start-origin))
	p.Duration = append(p.Duration, exact(e.End-e.Start))
	p.Template = append(p.Template, e.Template)
	p.Scope = append(p.Scope, e.Scope)
	p.Correlation = append(p.Correlation, exactInt{int64(e.Correlation), hasCorrelation(template)})
	p.LaunchDelay = append(p.LaunchDelay, exactInt{e.LaunchDelay, e.Launched})
}

func (p *pageTimeline) addTemplates(t *analysis.Timeline) {
	pairIndexes := map[attribute.KeyValue]uint32{}
	p.Templates = make([]pageTemplate, len(t.Templates))
	for i := range t.Templates {
		d := describe(t, &t.Templates[i])
		pairs := make([]uint32, len(d.attributes))
		for j, a := range d.attributes {
			index, ok := pairIndexes[a]
			if !ok {
				index = uint32(len(p.Pairs))
				pairIndexes[a] = index
				p.Pairs = append(p.Pairs, [2]string{safetext.Clean(string(a.Key)), safetext.Clean(a.Value.String())})
			}
			pairs[j] = index
		}
		names := namesOnPage(&t.Templates[i], d)
		p.Templates[i] = pageTemplate{d.kind, names[0], names[1:], pairs}
	}
}

// namesOnPage returns the name that the page shows for some events, and then any others
// that a search finds them by. Each row of a table of operations has one of these.
func namesOnPage(t *analysis.Template, d description) []string {
	names := []string{d.name}
	switch {
	case t.Kind == analysis.SummaryEvent && t.Name != nil:
		names[0] = correlate.CleanText(t.Name.Text, correlate.MaxShortNameBytes)
	case t.Kind == analysis.SummaryEvent:
		names[0] = spanattr.KindOf(t.Scope)
	case t.Kind == analysis.OperationEvent:
		if kind, ok := analysis.TransferKindOf(&t.OpSpec); ok {
			names = append(names, transferName(kind))
		} else if t.Name.Full != "" {
			names = append(names, t.Name.Full)
		}
	}
	for i, name := range names {
		names[i] = safetext.Clean(name)
	}
	return names
}

func (p *pageTimeline) addSteps(t *analysis.Timeline, steps []analysis.Step) {
	p.Steps = map[int]pageStep{}
	for _, s := range steps {
		if event := t.SummaryEvent(s.Summary); event != analysis.None {
			p.Steps[p.position(event)] = pageStep{s.OwnTime(), s.Wait}
		}
	}
}

func (p *pageTimeline) addBlockers(t *analysis.Timeline, at int, summary *analysis.Summary) {
	for _, b := range summary.Blockers {
		p.Blockers[at] = append(p.Blockers[at], pageBlocker{b.TraceID.String(), b.Time, p.position(t.SummaryEvent(b.ID))})
	}
	if summary.OtherBlockers > 0 {
		p.OtherBlockers[at] = summary.OtherBlockers
	}
}
