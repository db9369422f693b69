package spanmap

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// maxMarks is the SDK's default limit on a span's events. Under DetailAuto it
// holds for a whole scope, whose marks may all end up on one span.
const maxMarks = 128

func (m *Mapper) mark(e *rangeEvent) {
	o := m.top(e.Thread)
	if !o.scope.sampled || m.detail == DetailSummary {
		return
	}
	if !m.hasRoomForMark(o) {
		m.anomalies.Add(anomaly.MarkLimit, 1)
		return
	}
	event := Event{e.label.name, e.Time, append(slices.Clip(e.Attributes), attr.ThreadID.Int64(e.Thread))}
	if domain := e.label.detail; domain != "" {
		event.Attributes = append(event.Attributes, attr.RangeDomain.String(domain))
	}
	o.scope.addMark(o.span, event)
}

func (m *Mapper) hasRoomForMark(o owner) bool {
	if m.detail == DetailAll {
		return len(o.scope.marks[o.span]) < maxMarks
	}
	return o.scope.markCount < maxMarks
}

func (s *scope) addMark(on trace.SpanID, event Event) {
	if s.marks == nil {
		s.marks = map[trace.SpanID][]Event{}
	}
	s.content.cover(event.Time, event.Time)
	s.markCount++
	s.markBytes += eventBytes + len(event.Name) + attributeBytes(event.Attributes)
	event.Time += s.wallOffset
	s.marks[on] = append(s.marks[on], event)
}

// takeMarks returns the marks that were made directly inside a span.
func (s *scope) takeMarks(on trace.SpanID) []Event {
	events := s.marks[on]
	delete(s.marks, on)
	return events
}

// takeOtherMarks returns the marks whose range got no span, or that had no range.
func (s *scope) takeOtherMarks() []Event {
	var events []Event
	for _, marks := range s.marks {
		events = append(events, marks...)
	}
	s.marks = nil
	slices.SortFunc(events, func(a, b Event) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Name, b.Name))
	})
	return events
}

func (m *Mapper) dropMarks(s *scope) {
	m.anomalies.Add(anomaly.MarkLimit, uint64(s.markCount))
	s.marks, s.markCount, s.markBytes = nil, 0, 0
}
