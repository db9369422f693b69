package spanmap

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// writer builds one span at a time, and hands it on.
type writer struct {
	emit         func(*Span)
	spansEmitted uint64

	span        Span
	attributes  [48]attribute.KeyValue // the span's, unless it has more or has a Common
	item        item
	commons     cache[shape, common]
	kernelNames []string
	kernelTimes []int64
}

func newWriter(emit func(*Span)) writer {
	return writer{emit: emit, commons: newCache[shape, common](commonCacheSize)}
}

func (w *writer) build(to *destination, id, parent trace.SpanID, name, activityType string, times extent) {
	w.setHead(to, id, parent, name, times.start, times.end)
	w.useType(activityType)
}

// setHead sets all but the attributes.
func (w *writer) setHead(to *destination, id, parent trace.SpanID, name string, start, end int64) {
	s := &w.span
	s.Resource, s.TraceID, s.TraceState = to.resource, to.traceID, to.traceState
	s.SpanID, s.ParentID, s.Name = id, parent, name
	s.Start, s.End = start+to.wallOffset, end+to.wallOffset
	s.Events, s.Links, s.Essential = nil, s.Links[:0], false
}

// useType begins a span's attributes with its type.
func (w *writer) useType(activityType string) {
	w.span.Common, w.span.Attributes = nil, append(w.attributes[:0], attr.Type.String(activityType))
}

func (w *writer) add(a attribute.KeyValue) { w.span.Attributes = append(w.span.Attributes, a) }

func (w *writer) addAll(attributes ...attribute.KeyValue) {
	w.span.Attributes = append(w.span.Attributes, attributes...)
}

// addInt fills in an attribute where it lies, with fewer copies than add.
func (w *writer) addInt(key attribute.Key, value int64) {
	list := slices.Grow(w.span.Attributes, 1)
	list = list[:len(list)+1]
	last := &list[len(list)-1]
	last.Key, last.Value = key, attribute.Int64Value(value)
	w.span.Attributes = list
}

// addIfSet leaves out what a source did not know.
func (w *writer) addIfSet(key attribute.Key, value int64) {
	if value != 0 {
		w.addInt(key, value)
	}
}

func (w *writer) write() {
	w.spansEmitted++
	w.emit(&w.span)
}

func (m *Mapper) writeItem(s *scope, it *item) {
	m.buildItem(&s.destination, it)
	if len(s.marks) > 0 && !it.label.kind.isOp() {
		m.span.Events = s.takeMarks(it.id)
	}
	m.write()
}

func (m *Mapper) buildItem(to *destination, it *item) {
	id := it.id
	if !id.IsValid() {
		id = m.ids.newSpan()
	}
	m.setHead(to, id, it.parent, it.label.name, it.Start, it.End)
	switch it.label.kind {
	case rangeKind:
		m.useType(attr.TypeRange)
		m.addLabel(it.label)
		m.addIfSet(attr.ThreadID, it.thread)
		m.addIfSet(attr.RangeSegment, int64(it.segment))
		if it.unclosed {
			m.add(attr.RangeUnclosed.Bool(true))
		}
	case callKind:
		m.useCommon(it, nil)
		m.addInt(attr.CorrelationID, int64(it.Correlation))
		m.addIfSet(attr.CallStatus, int64(it.status))
	default:
		m.useCommon(it, m.device(it.Device).description)
		m.addInt(attr.OpDuration, it.duration())
		m.addInt(attr.CorrelationID, int64(it.Correlation))
		if it.launched {
			m.addInt(attr.LaunchDelay, it.delay)
		}
		m.addIfSet(attr.OpBytes, int64(it.Bytes))
	}
	if len(it.Attributes) > 0 {
		m.addAll(it.Attributes...)
	}
}

func (w *writer) addLabel(l *label) {
	switch {
	case l.direction != activity.UnknownDirection:
		w.add(attr.MemcpyDirection.String(l.direction.String()))
	case l.detail == "":
	case l.kind == rangeKind:
		w.add(attr.RangeDomain.String(l.detail))
	default:
		w.add(attr.KernelName.String(l.detail))
	}
}

// buildGroup builds a folded span, which runs from its first item's start to its last one's end.
func (m *Mapper) buildGroup(to *destination, id, parent trace.SpanID, l *label, g *group) {
	if !id.IsValid() {
		id = m.ids.newSpan()
	}
	m.build(to, id, parent, l.name, l.kind.String(), g.span)
	m.addLabel(l)
	if !l.kind.isOp() {
		m.addAll(attr.FoldCount.Int64(g.count), attr.FoldDuration.Int64(g.total), attr.FoldMaxDuration.Int64(g.longest))
		return
	}
	m.addAll(attr.OpCount.Int64(g.count), attr.OpDuration.Int64(g.total), attr.OpMaxDuration.Int64(g.longest),
		attr.CorrelationMethod.String(g.method.String()))
	m.addIfSet(attr.OpBytes, int64(g.bytes))
	if !g.manyDevices {
		m.addAll(m.device(g.device).attributes...)
		if !g.manyStreams {
			m.addInt(attr.StreamID, int64(g.stream))
		}
	}
}

// writeTotals writes one folded span for each kind of operation that has any.
func (m *Mapper) writeTotals(to *destination, parent trace.SpanID, totals *[opKinds]group, names *[opKinds]*label) {
	for k := range totals {
		if totals[k].count > 0 {
			m.buildGroup(to, trace.SpanID{}, parent, names[k], &totals[k])
			m.write()
		}
	}
}

func (w *writer) buildSummary(to *destination, id, parent trace.SpanID, scopeKind string, sum *summary, cpuWait int64) {
	w.build(to, id, parent, "gpu summary", attr.TypeSummary, sum.times())
	w.span.Essential = true
	w.addAll(attr.ScopeKind.String(scopeKind),
		attr.SummaryOpCount.Int64(sum.ops),
		attr.SummaryBusy.Int64(sum.busy),
		attr.SummaryBlocked.Int64(sum.blocked),
		attr.SummaryIdle.Int64(sum.idle()),
		attr.SummaryIdleQueued.Int64(sum.idleQueued),
		attr.SummaryKernel.Int64(sum.kernel),
		attr.SummaryCopy.Int64(sum.copy),
		attr.SummaryCollective.Int64(sum.collective),
		attr.SummaryCopyBytes.Int64(sum.copyBytes),
		attr.SummaryCPUWait.Int64(cpuWait),
		attr.SummaryAllocCount.Int64(sum.allocs.count),
		attr.SummaryAllocBytes.Int64(sum.allocs.bytes),
		attr.SummaryFreeCount.Int64(sum.frees.count),
		attr.SummaryFreeBytes.Int64(sum.frees.bytes))
	w.addAll(sum.device.attributes...)

	w.kernelNames, w.kernelTimes = sum.topKernels(w.kernelNames[:0], w.kernelTimes[:0])
	if len(w.kernelNames) > 0 {
		w.addAll(attr.SummaryTopKernels.StringSlice(w.kernelNames), attr.SummaryTopKernelTimes.Int64Slice(w.kernelTimes))
	}
	for _, b := range sum.blockers.top() {
		w.span.Links = append(w.span.Links, trace.Link{
			SpanContext: b.link,
			Attributes:  []attribute.KeyValue{attr.BlockerTime.Int64(b.time)},
		})
	}
}
