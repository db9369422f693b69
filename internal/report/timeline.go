package report

import (
	"encoding/binary"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// maxTableBytes caps what events share, which only grows large when every event
// has a long name or attributes of its own.
const maxTableBytes = 256 << 20

// entryBytes is about what a table spends on an entry, beside its text.
const entryBytes = 200

// A timeline keeps events in 64 bytes each, by storing once whatever repeats.
type timeline struct {
	maxEvents int
	omitted   uint64
	textBytes int

	events   []event
	blockers map[int][]blocker // by the index of a summary

	tracks table[track]
	traces table[trace.TraceID]
	shapes table[shape]
	pairs  table[attribute.KeyValue]
}

type event struct {
	start, end          int64
	id, parent          trace.SpanID
	correlation         int64
	launchDelay         int64
	track, trace, shape uint32
	hasCorrelation      bool
	hasLaunchDelay      bool
}

// A shape is what many events have in common, such as each launch of one kernel on one grid.
type shape struct {
	kind  kind
	name  string
	pairs string // indexes into timeline.pairs, four bytes each
}

// The kinds of track, from the top of a process down.
type trackKind uint8

const (
	thread   trackKind = iota
	noThread           // calls and marks whose thread is unknown
	summaries
	stream
)

type track struct {
	process *resource.Resource
	kind    trackKind
	device  int64
	id      int64 // of the thread or the stream
}

func (t track) onGPU() bool { return t.kind >= summaries }

type spanKey struct {
	trace trace.TraceID
	span  trace.SpanID
}

type blocker struct {
	spanKey
	time int64
}

// A table numbers distinct values.
type table[T comparable] struct {
	values []T
	index  map[T]uint32
}

func (t *table[T]) intern(value T) (index uint32, added bool) {
	if index, ok := t.index[value]; ok {
		return index, false
	}
	if t.index == nil {
		t.index = map[T]uint32{}
	}
	index = uint32(len(t.values))
	t.index[value] = index
	t.values = append(t.values, value)
	return index, true
}

func newTimeline(maxEvents int) *timeline {
	return &timeline{maxEvents: maxEvents, blockers: map[int][]blocker{}}
}

func (t *timeline) add(s *span) {
	e := event{start: s.Start, end: s.End, id: s.SpanID, parent: s.ParentID}
	isWindow := s.kind == kindRange && s.text(attr.ScopeKind) == attr.ScopeWindow // no range of the program's
	if !isWindow && t.keep(e, s, s.kind, s.Name, s.attributes) && s.kind == kindSummary {
		for _, link := range s.Links {
			key := spanKey{link.SpanContext.TraceID(), link.SpanContext.SpanID()}
			last := len(t.events) - 1
			t.blockers[last] = append(t.blockers[last], blocker{key, attributes(link.Attributes).number(attr.BlockerTime)})
		}
	}
	for _, mark := range s.Events {
		t.keep(event{start: mark.Time, end: mark.Time, parent: s.SpanID}, s, kindMark, mark.Name, mark.Attributes)
	}
}

// keep completes e, which is s or one of its marks, and stores it if there is room.
func (t *timeline) keep(e event, s *span, k kind, name string, attrs attributes) bool {
	tableBytes := t.textBytes + entryBytes*(len(t.shapes.values)+len(t.pairs.values))
	if len(t.events) >= t.maxEvents || tableBytes >= maxTableBytes {
		t.omitted++
		return false
	}
	pairs := make([]byte, 0, 128)
	for _, pair := range attrs {
		switch pair.Key {
		case attr.CorrelationID:
			e.correlation, e.hasCorrelation = pair.Value.AsInt64(), true
		case attr.LaunchDelay:
			e.launchDelay, e.hasLaunchDelay = pair.Value.AsInt64(), true
		case attr.Type, attr.OpCount, attr.OpDuration: // the event says as much
		default:
			index, added := t.pairs.intern(pair)
			if added {
				t.textBytes += len(pair.Value.String())
			}
			pairs = binary.LittleEndian.AppendUint32(pairs, index)
		}
	}
	var added bool
	if e.shape, added = t.shapes.intern(shape{k, name, string(pairs)}); added {
		t.textBytes += len(name) + len(pairs)
	}
	e.track, _ = t.tracks.intern(trackOf(s, k, attrs))
	e.trace, _ = t.traces.intern(s.TraceID)
	t.events = append(t.events, e)
	return true
}

func trackOf(s *span, k kind, attrs attributes) track {
	switch {
	case k.isOperation():
		return track{s.Resource, stream, s.number(attr.DeviceID), s.number(attr.StreamID)}
	case k == kindSummary:
		return track{s.Resource, summaries, s.number(attr.DeviceID), 0}
	case attrs.has(attr.ThreadID):
		return track{s.Resource, thread, 0, attrs.number(attr.ThreadID)}
	case s.has(attr.ThreadID):
		return track{s.Resource, thread, 0, s.number(attr.ThreadID)}
	}
	return track{process: s.Resource, kind: noThread}
}

func (t *timeline) kindOf(i int) kind { return t.shapes.values[t.events[i].shape].kind }

func (s shape) pairIndexes() []uint32 {
	indexes := make([]uint32, len(s.pairs)/4)
	for i := range indexes {
		indexes[i] = binary.LittleEndian.Uint32([]byte(s.pairs[4*i : 4*i+4]))
	}
	return indexes
}

func (t *timeline) attributesOf(s shape) attributes {
	var attrs attributes
	for _, index := range s.pairIndexes() {
		attrs = append(attrs, t.pairs.values[index])
	}
	return attrs
}
