package analysis

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// None stands for an event that a timeline does not have.
const None = -1

// A Timeline has single events, arranged by process and track. An event is known by
// its index in Events.
type Timeline struct {
	Events  []Event
	Parents []int  // of each event: its call, or else its range, or None
	Omitted uint64 // events for which there was no room

	Templates []Template
	Traces    []trace.TraceID // of each scope
	Processes []*ProcessTimeline
	Times     correlate.Interval

	attributes []attribute.KeyValue
	summaries  map[SummaryID]int
}

// An Event takes 64 bytes, because all that repeats is in its template.
type Event struct {
	Start, End      int64
	Correlation     uint64 // of an operation or a call
	LaunchDelay     int64  // of an operation that is Launched
	id, parentID    trace.SpanID
	Template, Scope uint32 // indexes in the timeline's Templates and Traces
	track           uint32
	Launched        bool
}

// An EventKind says which kind of record an event comes from.
type EventKind uint8

// The kinds of event.
const (
	OperationEvent EventKind = iota
	CallEvent
	RangeEvent
	MarkEvent
	AllocationEvent
	SummaryEvent
)

// A Template is what many events have in common, such as each launch of one kernel on
// one grid. Fields that do not apply to its kind are zero.
type Template struct {
	correlate.OpSpec // of other kinds, the Name or the Device alone

	Thread  int64
	Bytes   int64 // negative for a free
	Summary *Summary
	given   string // indexes in the timeline's attributes, four bytes each

	Status   uint32
	Segment  int32
	Members  int32               // of a batch
	Scope    correlate.ScopeKind // of a summary, or of a range that IsScope
	Method   correlate.Method    // by which an operation's owner was found
	Kind     EventKind
	IsScope  bool
	Unclosed bool
}

// A Summary is a copy of a correlator's, with the heaviest of its kernels and blockers.
type Summary struct {
	correlate.Totals
	CPUWait int64
	Late    bool
	Account *correlate.Account // has the labels of its scope

	Kernels       []correlate.KernelTime
	OtherKernels  int64
	Blockers      []Blocker
	OtherBlockers int64
}

// A Blocker is a scope that was in the way of another.
type Blocker struct {
	ID      SummaryID
	TraceID trace.TraceID
	Time    int64
}

// A ProcessTimeline is one process's part of a timeline.
type ProcessTimeline struct {
	Process
	Times  correlate.Interval
	Tracks []Track // threads, and then each device's summaries and streams
}

// A TrackKind says what a track shows. The kinds are in order from the top of a process down.
type TrackKind uint8

// The kinds of track.
const (
	ThreadTrack   TrackKind = iota
	NoThreadTrack           // for events whose thread is unknown
	SummaryTrack
	StreamTrack
)

// A Track is the events of one thread or stream, or the summaries of one device.
type Track struct {
	TrackID
	Model  string // of its device
	Events []int  // by start, and each before those that it encloses
}

// A TrackID names a track within its process.
type TrackID struct {
	Kind   TrackKind
	Device uint32
	ID     int64 // of the thread or the stream
}

// OnGPU reports whether the track belongs to a device.
func (t TrackID) OnGPU() bool { return t.Kind >= SummaryTrack }

// TemplateOf returns the template of an event.
func (t *Timeline) TemplateOf(event int) *Template { return &t.Templates[t.Events[event].Template] }

// Attributes returns the attributes that the source gave to the events of a template.
func (t *Timeline) Attributes(template *Template) []attribute.KeyValue {
	var list []attribute.KeyValue
	for index := range unpackIndexes(template.given) {
		list = append(list, t.attributes[index])
	}
	return list
}

// SummaryEvent returns the event of a summary, or None.
func (t *Timeline) SummaryEvent(id SummaryID) int {
	if event, ok := t.summaries[id]; ok {
		return event
	}
	return None
}

// findParents resolves span ids, which are unique within a process and a trace.
func (t *Timeline) findParents(tracks []trackKey) {
	type spanKey struct {
		process *resource.Resource
		trace   trace.TraceID
		id      trace.SpanID
	}
	byID := map[spanKey]int{}
	for i, e := range t.Events {
		if e.id.IsValid() {
			byID[spanKey{tracks[e.track].process, t.Traces[e.Scope], e.id}] = i
		}
	}
	t.Parents = make([]int, len(t.Events))
	for i, e := range t.Events {
		parent, ok := byID[spanKey{tracks[e.track].process, t.Traces[e.Scope], e.parentID}]
		if !ok {
			parent = None
		}
		t.Parents[i] = parent
	}
}

// arrange sorts the events into tracks, and those into processes.
func (t *Timeline) arrange(keys []trackKey) {
	tracks := make([]Track, len(keys))
	for i, e := range t.Events {
		tracks[e.track].Events = append(tracks[e.track].Events, i)
	}
	byResource := map[*resource.Resource]*ProcessTimeline{}
	for i, track := range tracks {
		slices.SortFunc(track.Events, t.compareEvents)
		if track.TrackID = keys[i].TrackID; track.OnGPU() {
			track.Model = t.TemplateOf(track.Events[0]).Device.Description().Model
		}
		p := byResource[keys[i].process]
		if p == nil {
			p = &ProcessTimeline{Process: processOf(keys[i].process)}
			byResource[p.Resource], t.Processes = p, append(t.Processes, p)
		}
		p.Tracks = append(p.Tracks, track)
		for _, event := range track.Events {
			p.Times.Cover(t.Events[event].Start, t.Events[event].End)
		}
	}

	slices.SortStableFunc(t.Processes, func(a, b *ProcessTimeline) int { return cmp.Compare(a.Times.Start, b.Times.Start) })
	for _, p := range t.Processes {
		t.Times.Merge(p.Times)
		slices.SortFunc(p.Tracks, compareTracks)
	}
	slices.SortStableFunc(t.Processes, func(a, b *ProcessTimeline) int { return compareProcesses(a.Process, b.Process) })
}

func (t *Timeline) compareEvents(i, j int) int {
	a, b := &t.Events[i], &t.Events[j]
	if order := cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End)); order != 0 {
		return order
	}
	// Recordings in whole microseconds give many a child the very times of its parent.
	return cmp.Or(cmp.Compare(t.depth(i), t.depth(j)), cmp.Compare(a.Correlation, b.Correlation), cmp.Compare(i, j))
}

func (t *Timeline) depth(event int) (depth int) {
	for ; t.Parents[event] != None; event = t.Parents[event] {
		depth++
	}
	return depth
}

func compareTracks(a, b Track) int {
	if a.OnGPU() && b.OnGPU() && a.Device != b.Device {
		return cmp.Compare(a.Device, b.Device)
	}
	// Negative ids go last: PyTorch gives them to background threads.
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(uint64(a.ID), uint64(b.ID)))
}
