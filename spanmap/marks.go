package spanmap

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// maxMarks is the SDK's default limit on a span's events. Under DetailAuto it
// holds for a whole scope, whose marks may all end up on one span.
const maxMarks = 128

// A markSet holds a scope's marks until the spans that they belong to are written.
type markSet struct {
	bySpan       map[trace.SpanID][]Event
	count, bytes int // of all that were added
}

func (m *markSet) add(span trace.SpanID, event Event) {
	if m.bySpan == nil {
		m.bySpan = map[trace.SpanID][]Event{}
	}
	m.count++
	m.bytes += eventBytes + len(event.Name) + attributeBytes(event.Attributes)
	m.bySpan[span] = append(m.bySpan[span], event)
}

// take returns the marks that were made directly inside a span.
func (m *markSet) take(span trace.SpanID) []Event {
	if len(m.bySpan) == 0 {
		return nil
	}
	events := m.bySpan[span]
	delete(m.bySpan, span)
	return events
}

// takeAll returns the marks that are left: those whose range got no span, or that had no range.
func (m *markSet) takeAll() []Event {
	var events []Event
	for _, marks := range m.bySpan {
		events = append(events, marks...)
	}
	m.bySpan = nil
	slices.SortFunc(events, func(a, b Event) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Name, b.Name))
	})
	return events
}

func (k *spanSink) Mark(m *correlate.Mark) {
	switch {
	case k.detailedState(m.Owner.Scope) == nil:
	case !k.hasRoomForMark(m.Owner):
		k.anomalies.Add(anomaly.MarkLimit, 1)
	default:
		k.addMark(m.Owner, Event{m.Name.Text, m.Time, spanattr.Mark(slices.Clip(m.Attributes), m.Name, m.Thread)})
	}
}

// Allocation shows an allocation as a mark, at DetailAll. The summary counts every
// allocation, so one that finds no room is no loss.
func (k *spanSink) Allocation(a *correlate.Allocation) {
	if !a.Late && k.detailedState(a.Owner.Scope) != nil && k.detailOf(a.Owner.Scope) == DetailAll && k.hasRoomForMark(a.Owner) {
		name, attributes := spanattr.Allocation(a.Device, a.Bytes)
		k.addMark(a.Owner, Event{name, a.Time, attributes})
	}
}

func (k *spanSink) hasRoomForMark(o *correlate.Owner) bool {
	marks := &k.stateOf(o.Scope).marks
	if k.detailOf(o.Scope) == DetailAll {
		return len(marks.bySpan[o.Span]) < maxMarks
	}
	return marks.count < maxMarks
}

func (k *spanSink) addMark(o *correlate.Owner, event Event) {
	state := k.stateOf(o.Scope)
	state.content.Cover(event.Time, event.Time)
	event.Time += o.Scope.WallOffset
	state.marks.add(o.Span, event)
}

func (k *spanSink) dropMarks(state *scopeState) {
	k.anomalies.Add(anomaly.MarkLimit, uint64(state.marks.count))
	state.marks = markSet{}
}
