package spanmap

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// Snapshot returns a copy of s in the form that the SDK's exporters and span
// processors take. The copy stays valid after the mapper has reused s.
func (s *Span) Snapshot() sdktrace.ReadOnlySpan {
	// A stub is the SDK's only public way to make a ReadOnlySpan.
	stub := tracetest.SpanStub{
		Resource:             s.Resource,
		InstrumentationScope: instrumentation.Scope{Name: attr.Scope},
		SpanContext: trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: s.TraceID, SpanID: s.SpanID, TraceState: s.TraceState, TraceFlags: s.TraceFlags | trace.FlagsSampled,
		}),
		SpanKind:   trace.SpanKindInternal,
		Name:       s.Name,
		StartTime:  time.Unix(0, s.Start),
		EndTime:    time.Unix(0, s.End),
		Attributes: slices.Clone(s.Attributes),
	}
	if s.ParentID.IsValid() {
		stub.Parent = stub.SpanContext.WithSpanID(s.ParentID)
	}
	if s.Failure != "" {
		stub.Status = sdktrace.Status{Code: codes.Error, Description: s.Failure}
	}
	for _, e := range s.Events {
		stub.Events = append(stub.Events, sdktrace.Event{Name: e.Name, Time: time.Unix(0, e.Time), Attributes: slices.Clone(e.Attributes)})
	}
	for _, l := range s.Links {
		stub.Links = append(stub.Links, sdktrace.Link{SpanContext: l.SpanContext, Attributes: slices.Clone(l.Attributes)})
	}
	return stub.Snapshot()
}
