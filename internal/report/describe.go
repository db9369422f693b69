package report

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// A description presents the events of a template in the words of their spans. It leaves
// out what an event says by itself: its duration, correlation id and launch delay.
type description struct {
	kind       string // a value of gpu.activity.type, or "mark"
	name       string
	attributes []attribute.KeyValue
}

func describe(timeline *analysis.Timeline, t *analysis.Template) description {
	given := timeline.Attributes(t)
	switch t.Kind {
	case analysis.OperationEvent:
		list := slices.DeleteFunc(spanattr.OpSpec(nil, &t.OpSpec, t.Method), func(a attribute.KeyValue) bool { return a.Key == attr.OpCount })
		list = spanattr.IntIfSet(list, attr.OpBytes, t.Bytes)
		return description{spanattr.TypeOf(t.Name.Kind), t.Name.Text, append(list, given...)}
	case analysis.CallEvent:
		list := spanattr.IntIfSet(nil, attr.ThreadID, t.Thread)
		return description{attr.TypeCall, t.Name.Text, spanattr.IntIfSet(list, attr.CallStatus, int64(t.Status))}
	case analysis.RangeEvent:
		list := append(spanattr.Range(nil, t.Name, t.Thread, t.Segment, t.Unclosed), given...)
		if t.IsScope {
			list = spanattr.ScopeRange(list, t.Scope, int(t.Members))
		}
		return description{attr.TypeRange, t.Name.Text, list}
	case analysis.MarkEvent:
		return description{"mark", t.Name.Text, spanattr.Mark(given, t.Name, t.Thread)}
	case analysis.AllocationEvent:
		name, list := spanattr.Allocation(t.Device, t.Bytes)
		return description{"mark", name, list}
	}
	s := t.Summary
	list := spanattr.Summary(nil, t.Scope, &s.Totals, s.CPUWait)
	list = spanattr.Labels(spanattr.Device(list, t.Device), s.Account)
	list = spanattr.TopKernels(list, s.Kernels, s.OtherKernels)
	unlinked := s.OtherBlockers
	for _, b := range s.Blockers[min(len(s.Blockers), spanattr.ShownBlockers):] {
		unlinked += b.Time
	}
	list = spanattr.IntIfSet(list, attr.SummaryOtherBlockers, unlinked)
	return description{attr.TypeSummary, "gpu summary", spanattr.SummaryScope(list, t.Name, int(t.Members), given, s.Late)}
}

func hasCorrelation(t *analysis.Template) bool {
	return t.Kind == analysis.OperationEvent || t.Kind == analysis.CallEvent
}
