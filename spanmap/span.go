package spanmap

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
)

// A Span is a finished, sampled span of kind internal. The mapper reuses it and
// its slices, so a receiver copies what it keeps or changes. Its text is valid UTF-8.
type Span struct {
	Resource   *resource.Resource
	TraceID    trace.TraceID
	TraceState trace.TraceState
	TraceFlags trace.TraceFlags // inherited from the request; a span is sampled whatever they say
	SpanID     trace.SpanID
	ParentID   trace.SpanID // zero on the root of a trace

	Name       string
	Start, End int64 // Unix nanoseconds

	// Attributes starts with gpu.activity.type.
	Attributes []attribute.KeyValue
	Events     []Event
	Links      []trace.Link

	// Failure, if not empty, gives the span the status Error, and is its description.
	Failure string

	// Common is the first Attributes, or empty. It never changes and recurs in many
	// spans, so an encoder may cache its work by its address.
	Common []attribute.KeyValue

	// Essential marks summaries, shares and the spans that they hang from: what
	// an exporter should give up last.
	Essential bool
}

// An Event is an instant within a span.
type Event struct {
	Name       string
	Time       int64 // Unix nanoseconds
	Attributes []attribute.KeyValue
}
