package spanmap

import (
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// A writer builds one span at a time, and hands it on. Where its methods get an id that
// is zero, they make a new one.
type writer struct {
	emit       func(*Span)
	ids        *correlate.IDs
	emitted    uint64
	foldCounts bool

	span    Span
	buffer  [48]attribute.KeyValue // the span's attributes, unless it has more or has a Common
	commons *commonCache

	blockerBuffer [32]correlate.Blocker
	textBytes     int
}

func newWriter(emit func(*Span), ids *correlate.IDs) *writer {
	return &writer{emit: emit, ids: ids, commons: newCommonCache()}
}

// build begins a span whose only attribute so far is its type.
func (w *writer) build(to *correlate.Destination, id, parent trace.SpanID, name, activityType string, times correlate.Interval) {
	w.begin(to, id, parent, name, times.Start, times.End)
	w.span.Common, w.span.Attributes = nil, append(w.buffer[:0], attr.Type.String(activityType))
}

// begin sets all but the attributes.
func (w *writer) begin(to *correlate.Destination, id, parent trace.SpanID, name string, start, end int64) {
	if id == (trace.SpanID{}) {
		id = w.ids.NewSpan()
	}
	s := &w.span
	s.Resource, s.TraceID, s.TraceState, s.TraceFlags = to.Resource, to.TraceID, to.TraceState, to.TraceFlags
	s.SpanID, s.ParentID, s.Name = id, parent, name
	s.Start, s.End = start+to.WallOffset, end+to.WallOffset
	s.Links, s.Failure, s.Essential = s.Links[:0], "", false
}

func (w *writer) add(attributes ...attribute.KeyValue) {
	w.span.Attributes = append(w.span.Attributes, attributes...)
}

func (w *writer) write() { w.writeWith(nil) }

func (w *writer) writeWith(events []Event) {
	w.span.Events = events
	w.emitted++
	w.emit(&w.span)
}

func (w *writer) buildItem(to *correlate.Destination, it *item, parent trace.SpanID) {
	w.begin(to, it.id, parent, it.name.Text, it.start, it.end)
	var list, common []attribute.KeyValue
	switch it.name.Kind {
	case correlate.KindRange:
		list = append(w.buffer[:0], attr.Type.String(attr.TypeRange))
		list = spanattr.Range(list, it.name, it.thread, it.segment, it.unclosed)
	case correlate.KindCall:
		common = w.commons.get(it)
		list = spanattr.Int(common, attr.CorrelationID, int64(it.correlation))
		list = spanattr.IntIfSet(list, attr.CallStatus, int64(it.status))
	default:
		common = w.commons.get(it)
		list = spanattr.Int(common, attr.OpDuration, it.duration())
		list = spanattr.Int(list, attr.CorrelationID, int64(it.correlation))
		if it.launched {
			list = spanattr.Int(list, attr.LaunchDelay, it.launchDelay)
		}
		list = spanattr.IntIfSet(list, attr.OpBytes, int64(it.bytes))
	}
	list = append(list, it.attributes...)
	w.span.Common, w.span.Attributes = slices.Clip(common), list
	if it.status != 0 {
		w.markFailure(it.status)
	}
}

// buildGroup builds a folded span, which runs from its first item's start to its last one's end.
func (w *writer) buildGroup(to *correlate.Destination, id, parent trace.SpanID, name *correlate.Name, g *group) {
	text := name.Text
	if w.foldCounts && g.count > 1 {
		text += " ×" + strconv.FormatInt(g.count, 10) + ", " + formatDuration(g.total)
	}
	w.build(to, id, parent, text, spanattr.TypeOf(name.Kind), g.times)
	w.span.Attributes = spanattr.Name(w.span.Attributes, name)
	if !name.Kind.IsOp() {
		w.add(attr.FoldCount.Int64(g.count), attr.FoldDuration.Int64(g.total), attr.FoldMaxDuration.Int64(g.longest))
		w.span.Attributes = spanattr.IntIfSet(w.span.Attributes, attr.CallStatus, int64(g.failure))
		w.markFailure(g.failure)
		return
	}
	w.add(attr.OpCount.Int64(g.count), attr.OpDuration.Int64(g.total), attr.OpMaxDuration.Int64(g.longest),
		attr.CorrelationMethod.String(g.method.String()))
	w.span.Attributes = spanattr.IntIfSet(w.span.Attributes, attr.OpBytes, int64(g.bytes))
	if !g.manyDevices {
		w.span.Attributes = spanattr.Device(w.span.Attributes, g.device)
		if !g.manyStreams {
			w.add(attr.StreamID.Int64(int64(g.stream)))
		}
	}
}

// buildScopeRange builds a scope's own span. A window is as long as its content.
func (w *writer) buildScopeRange(s *correlate.Scope, content correlate.Interval) {
	it := rangeItem(&s.Range)
	if s.Kind == correlate.Window {
		it.start, it.end = content.Start, content.End
	}
	w.buildItem(&s.Destination, &it, s.Parent)
	w.span.Attributes = spanattr.ScopeRange(w.span.Attributes, s.Kind, len(s.Members))
	for _, member := range s.Members {
		if sc := member.SpanContext; correlate.IsSampled(sc) && len(w.span.Links) < maxMemberLinks {
			w.span.Links = append(w.span.Links, trace.Link{SpanContext: sc})
		}
	}
	w.span.Essential = true
}

// buildSummary builds all of a summary but its explanation, for which it returns the parts.
// They are valid until the next span is built.
func (w *writer) buildSummary(to *correlate.Destination, id, parent trace.SpanID, kind correlate.ScopeKind, s *correlate.Summary, cpuWait int64) timeParts {
	var kernelBuffer [spanattr.ShownKernels]correlate.KernelTime
	kernels, otherKernels := s.TopKernels(kernelBuffer[:])
	blockers := s.AppendBlockers(w.blockerBuffer[:0])

	w.build(to, id, parent, "gpu summary", attr.TypeSummary, s.Times())
	list := spanattr.Summary(w.span.Attributes, kind, &s.Totals, cpuWait)
	list = spanattr.Device(list, s.Device)
	list = spanattr.TopKernels(list, kernels, otherKernels)
	otherBlockers := max(s.Blocked-w.linkBlockers(blockers), 0) // Blockers may run at the same time.
	w.span.Attributes, w.span.Essential = spanattr.IntIfSet(list, attr.SummaryOtherBlockers, otherBlockers), true
	return timeParts{duration: s.Times().Duration(), busy: s.Busy, blocked: s.Blocked, idle: s.Idle(), blockers: blockers}
}

func (w *writer) addLabels(account *correlate.Account) {
	before := len(w.span.Attributes)
	w.span.Attributes = spanattr.Labels(w.span.Attributes, account)
	w.textBytes += attributeBytes(w.span.Attributes[before:])
}

// takeTextBytes returns the size of the labels and the descriptions of blockers that have
// been written since the last call. A budget cannot know these beforehand.
func (w *writer) takeTextBytes() (bytes int) {
	bytes, w.textBytes = w.textBytes, 0
	return bytes
}
