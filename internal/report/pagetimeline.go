package report

import (
	"cmp"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// pageTimeline holds events in columns, ordered by track, row and start. An
// event is known by its position in them.
type pageTimeline struct {
	Tracks []pageTrack `json:"tracks"`
	Shapes []pageShape `json:"shapes"`
	Pairs  [][2]string `json:"pairs"`
	Traces []string    `json:"traces"`

	Start       []exactInt `json:"start"` // after the origin of its track
	Duration    []exactInt `json:"duration"`
	Shape       []uint32   `json:"shape"`
	Trace       []uint32   `json:"trace"`
	Parent      []int      `json:"parent"`
	Correlation []exactInt `json:"correlation"`
	LaunchDelay []exactInt `json:"launchDelay"`

	Blockers map[int][]pageBlocker `json:"blockers"`

	positions []int // of the timeline's events
}

type pageTrack struct {
	Name   string   `json:"name"`
	Group  string   `json:"group"`
	GPU    bool     `json:"gpu"`
	Origin exactInt `json:"origin"` // Unix nanoseconds
	Rows   []int    `json:"rows"`   // how many events each has
}

type pageShape struct {
	Kind  kind     `json:"kind"`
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

func newPageTimeline(l *layout) *pageTimeline {
	p := &pageTimeline{positions: make([]int, len(l.events)), Blockers: map[int][]pageBlocker{}}
	origins := originsOf(l.processes)
	var order []int
	for _, process := range l.processes {
		origin := origins[process]
		for _, lane := range process.lanes {
			track := pageTrack{Name: lane.name(), Group: safetext.Clean(l.groupOf(lane)), GPU: lane.onGPU(), Origin: exact(origin)}
			for _, row := range l.rows(lane) {
				track.Rows = append(track.Rows, len(row))
				for _, i := range row {
					p.positions[i] = len(order)
					order = append(order, i)
					p.addEvent(l.events[i], origin)
				}
			}
			p.Tracks = append(p.Tracks, track)
		}
	}
	for _, i := range order {
		p.Parent = append(p.Parent, p.position(l.parents[i]))
	}
	p.addTables(l.timeline)
	p.addBlockers(l)
	return p
}

func (p *pageTimeline) position(event int) int {
	if event == none {
		return none
	}
	return p.positions[event]
}

func (p *pageTimeline) addEvent(e event, origin int64) {
	p.Start = append(p.Start, exact(e.start-origin))
	p.Duration = append(p.Duration, exact(e.end-e.start))
	p.Shape = append(p.Shape, e.shape)
	p.Trace = append(p.Trace, e.trace)
	p.Correlation = append(p.Correlation, exactInt{e.correlation, e.hasCorrelation})
	p.LaunchDelay = append(p.LaunchDelay, exactInt{e.launchDelay, e.hasLaunchDelay})
}

func (p *pageTimeline) addTables(t *timeline) {
	for _, s := range t.shapes.values {
		p.Shapes = append(p.Shapes, pageShape{s.kind, safetext.Clean(s.name), s.pairIndexes()})
	}
	for _, pair := range t.pairs.values {
		p.Pairs = append(p.Pairs, [2]string{safetext.Clean(string(pair.Key)), safetext.Clean(pair.Value.String())})
	}
	for _, id := range t.traces.values {
		p.Traces = append(p.Traces, id.String())
	}
}

// addBlockers leads each link to the blocker's own summary, where the page has it.
// A link names the root of a scope, or the application's span above that.
func (p *pageTimeline) addBlockers(l *layout) {
	type target struct {
		spanKey
		track uint32
	}
	summariesUnder := map[target][]int{}
	for _, process := range l.processes {
		for _, lane := range process.lanes {
			if lane.kind != summaries {
				continue
			}
			for _, summary := range lane.events {
				for i := summary; i != none; i = l.parents[i] {
					key := target{spanKey{l.traces.values[l.events[i].trace], l.events[i].parent}, l.events[summary].track}
					summariesUnder[key] = append(summariesUnder[key], summary)
				}
			}
		}
	}
	for blocked, blockers := range l.blockers {
		for _, b := range blockers {
			candidates := summariesUnder[target{b.spanKey, l.events[blocked].track}]
			summary := none
			if at := sort.Search(len(candidates), func(i int) bool {
				return l.events[candidates[i]].end > l.events[blocked].start
			}); at < len(candidates) {
				summary = candidates[at]
			}
			at := p.position(blocked)
			p.Blockers[at] = append(p.Blockers[at], pageBlocker{b.trace.String(), b.time, p.position(summary)})
		}
	}
}

// unrelatedAfter is the gap past which processes belong to different runs. On
// one axis, each run would be a sliver.
const unrelatedAfter = int64(time.Hour)

// originsOf gives each process the time at which its run began.
func originsOf(processes []*process) map[*process]int64 {
	origins := map[*process]int64{}
	run := emptyInterval
	for _, p := range slices.SortedFunc(slices.Values(processes), func(a, b *process) int { return cmp.Compare(a.start, b.start) }) {
		if p.start-unrelatedAfter > run.end {
			run = emptyInterval
		}
		run.cover(p.start, p.end)
		origins[p] = run.start
	}
	return origins
}
