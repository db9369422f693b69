package report

import (
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// pageTimeline holds events in columns, ordered by track, row and start. An
// event is known by its position in them.
type pageTimeline struct {
	Tracks    []pageTrack    `json:"tracks"`
	Templates []pageTemplate `json:"templates"`
	Pairs     [][2]string    `json:"pairs"`
	Traces    []string       `json:"traces"`

	Start       []exactInt `json:"start"` // after the origin of its track
	Duration    []exactInt `json:"duration"`
	Template    []uint32   `json:"template"`
	Trace       []uint32   `json:"trace"`
	Parent      []int      `json:"parent"`
	Correlation []exactInt `json:"correlation"`
	LaunchDelay []exactInt `json:"launchDelay"`

	Blockers      map[int][]pageBlocker `json:"blockers"`
	OtherBlockers map[int]int64         `json:"otherBlockers"` // the blocked time that those leave

	positions []int // of the timeline's events
}

type pageTrack struct {
	Name   string   `json:"name"`
	Group  string   `json:"group"`
	GPU    bool     `json:"gpu"`
	Origin exactInt `json:"origin"` // Unix nanoseconds
	Rows   []int    `json:"rows"`   // how many events each has
}

type pageTemplate struct {
	Kind  string   `json:"kind"`
	Name  string   `json:"name"`
	Pairs []uint32 `json:"pairs"`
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

func newPageTimeline(t *analysis.Timeline) *pageTimeline {
	p := &pageTimeline{positions: make([]int, len(t.Events)), Blockers: map[int][]pageBlocker{}, OtherBlockers: map[int]int64{}}
	order := make([]int, 0, len(t.Events))
	for _, process := range t.Processes {
		for _, track := range process.Tracks {
			// Each run starts at zero. On one axis, runs that are far apart would each be a sliver.
			added := pageTrack{
				Name: trackName(track.TrackID), Group: safetext.Clean(groupName(t, process, track)),
				GPU: track.OnGPU(), Origin: exact(process.RunStart),
			}
			for _, row := range stackRows(t, track) {
				added.Rows = append(added.Rows, len(row))
				for _, i := range row {
					p.positions[i] = len(order)
					order = append(order, i)
					p.addEvent(t.Events[i], t.TemplateOf(i), process.RunStart)
				}
			}
			p.Tracks = append(p.Tracks, added)
		}
	}
	for _, i := range order {
		p.Parent = append(p.Parent, p.position(t.Parents[i]))
		if summary := t.TemplateOf(i).Summary; summary != nil {
			p.addBlockers(t, p.position(i), summary)
		}
	}
	p.addTemplates(t)
	for _, id := range t.Traces {
		p.Traces = append(p.Traces, id.String())
	}
	return p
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
	p.Trace = append(p.Trace, e.Trace)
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
		p.Templates[i] = pageTemplate{d.kind, safetext.Clean(d.name), pairs}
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
