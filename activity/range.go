package activity

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
)

// RangeKind says what a [RangeEvent] does.
type RangeKind uint8

// The kinds of range event.
const (
	// Push opens a range that owns what its thread launches until the Pop.
	Push RangeKind = iota
	// Pop closes the Push with the same thread and ID. That need not be the
	// latest one, since ranges of different NVTX domains may overlap.
	Pop
	// Start opens a range that owns no work and may end on another thread.
	Start
	// End closes the Start with the same ID.
	End
	// Mark is an instant.
	Mark
)

// A RangeEvent is the beginning or the end of a range, or a mark. A Pop or End
// needs only Kind, Time, Thread and ID.
type RangeEvent struct {
	Kind   RangeKind
	Time   int64
	Thread int64
	ID     uint64 // unique within the process

	// Name may name trace contexts ("decode traceparent=00-…-01"), which makes
	// a Push a scope, as if Scope were set.
	Name       string
	Domain     string
	Attributes []attribute.KeyValue

	// Scope, on a Push, says whose work is launched inside. A scope with no
	// Name has no span of its own.
	Scope *Scope
}

// A Scope ties the work launched inside a range to the requests that it serves.
// The zero Scope belongs to nobody: it hides the scopes around it.
type Scope struct {
	// Parent is the span under which the work appears.
	Parent trace.SpanContext

	// Members makes the scope a batch, whose GPU time these requests share.
	Members []Member

	// Step makes the scope one step of a recording. It is a trace of its own,
	// and also owns what other threads launch while it is open.
	Step bool

	// Resource is the service to which the spans belong. Nil means that of the
	// latest scope that had one.
	Resource *resource.Resource
}

// A Member is one of the requests that a batch serves.
type Member struct {
	SpanContext trace.SpanContext

	// Weight is its part of the batch relative to the others, such as its
	// number of tokens. Zero means 1.
	Weight uint64
}
