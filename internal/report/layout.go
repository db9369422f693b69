package report

import (
	"cmp"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// none stands for an event that the timeline does not have.
const none = -1

// A layout is a timeline put in order: spans arrive in any.
type layout struct {
	*timeline
	processes []*process
	byID      map[eventKey]int
	parents   []int // of each event
}

type process struct {
	interval
	resource *resource.Resource
	lanes    []lane // threads, then each device's summaries and streams
}

// A lane is a track with its events, by start, and each before those that it encloses.
type lane struct {
	track
	events []int
}

type eventKey struct {
	process *resource.Resource
	trace   uint32
	id      trace.SpanID
}

func (t *timeline) layout() *layout {
	l := &layout{timeline: t, byID: make(map[eventKey]int, len(t.events)), parents: make([]int, len(t.events))}
	lanes := make([]lane, len(t.tracks.values))
	for i, e := range t.events {
		lanes[e.track].track = t.tracks.values[e.track]
		lanes[e.track].events = append(lanes[e.track].events, i)
		if e.id.IsValid() {
			l.byID[l.keyOf(i, e.id)] = i
		}
	}
	for i, e := range t.events {
		l.parents[i] = l.find(l.keyOf(i, e.parent))
	}

	byResource := map[*resource.Resource]*process{}
	for _, lane := range lanes {
		slices.SortFunc(lane.events, l.compareEvents)
		p := byResource[lane.process]
		if p == nil {
			p = &process{interval: emptyInterval, resource: lane.process}
			byResource[lane.process] = p
			l.processes = append(l.processes, p)
		}
		p.lanes = append(p.lanes, lane)
		for _, i := range lane.events {
			p.cover(t.events[i].start, t.events[i].end)
		}
	}
	for _, p := range l.processes {
		slices.SortFunc(p.lanes, compareLanes)
	}
	slices.SortStableFunc(l.processes, func(a, b *process) int {
		return cmp.Or(compareProcesses(a.resource, b.resource), cmp.Compare(a.start, b.start))
	})
	return l
}

// keyOf names a span in the process and the trace of event i.
func (l *layout) keyOf(i int, id trace.SpanID) eventKey {
	return eventKey{l.tracks.values[l.events[i].track].process, l.events[i].trace, id}
}

func (l *layout) find(key eventKey) int {
	if i, ok := l.byID[key]; ok {
		return i
	}
	return none
}

func (l *layout) compareEvents(i, j int) int {
	a, b := &l.events[i], &l.events[j]
	if order := cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end)); order != 0 {
		return order
	}
	// Recordings in whole microseconds give many a child the very times of its parent.
	return cmp.Or(cmp.Compare(l.depth(i), l.depth(j)), cmp.Compare(a.correlation, b.correlation), cmp.Compare(i, j))
}

func (l *layout) depth(i int) int {
	depth := 0
	for ; l.parents[i] != none; i = l.parents[i] {
		depth++
	}
	return depth
}

func compareLanes(a, b lane) int {
	if a.onGPU() && b.onGPU() && a.device != b.device {
		return cmp.Compare(a.device, b.device)
	}
	// Negative ids go last: PyTorch gives them to background threads.
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(uint64(a.id), uint64(b.id)))
}

// maxRows bounds the height of a lane. Events overlap only in this last row.
const maxRows = 64

// rows stacks a lane like a flame graph: each event takes the first free row below its parent.
func (l *layout) rows(lane lane) [][]int {
	var rows [][]int
	rowOf := make(map[int]int, len(lane.events))
	for _, i := range lane.events {
		row := 0
		if above, ok := rowOf[l.parents[i]]; ok {
			row = min(above+1, maxRows-1)
		}
		for row < min(len(rows), maxRows-1) && l.events[rows[row][len(rows[row])-1]].end > l.events[i].start {
			row++
		}
		if row == len(rows) {
			rows = append(rows, nil)
		}
		rows[row] = append(rows[row], i)
		rowOf[i] = row
	}
	return rows
}

func (t track) name() string {
	switch t.kind {
	case thread:
		return fmt.Sprintf("Thread %d", t.id)
	case stream:
		return fmt.Sprintf("Stream %d", t.id)
	case summaries:
		return "Scopes"
	}
	return "No thread"
}

// groupOf names the process of a thread, or the device of a stream.
func (l *layout) groupOf(lane lane) string {
	if !lane.onGPU() {
		return processName(lane.process)
	}
	name := gpuName(lane.device)
	if len(l.processes) > 1 {
		name = processName(lane.process) + " · " + name
	}
	if model := l.modelOf(lane); model != "" {
		name += " · " + model
	}
	return name
}

func (l *layout) modelOf(lane lane) string {
	return l.attributesOf(l.shapes.values[l.events[lane.events[0]].shape]).text(attr.HardwareModel)
}
