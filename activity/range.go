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

	// BatchID names the batch. Processes that give the same id share one trace for it,
	// so an id must not recur in another batch, server or run.
	BatchID string

	// Labels describe the scope, and each member that has no other label for a key.
	Labels []Label

	// Step makes the scope one step of a recording. It is a trace of its own,
	// and also owns what other threads launch while it is open.
	Step bool

	// Lost says that the source lost what the scope said, or a part of it. Spans that add
	// up batches from around that time then say that they may lack some.
	Lost bool

	// Resource is the service to which the spans belong. Nil means that of the
	// latest scope that had one.
	Resource *resource.Resource
}

// A Member is one of the requests that a batch serves.
type Member struct {
	// SpanContext is the span under which its share appears. A member with none still
	// takes its share, so that the others are not charged for it.
	SpanContext trace.SpanContext

	// Weight is its part of the batch relative to the others, such as its
	// number of tokens. Zero means 1.
	Weight uint64

	// Phase is what it does in the batch, such as "prefill" or "decode". All its
	// batches of one phase become one span.
	Phase string

	// Labels say whose work it is, such as its tenant.
	Labels []Label

	// Done says that the request has ended, and takes no part in this batch. The spans
	// that add up its batches are sent without waiting for more.
	Done bool
}

// A Label says whose or what work something is. Spans and metrics show it as the
// attribute gpu.label.KEY. Of several labels with one key, the last counts. Work keeps
// at most 8 labels, with keys of up to 64 bytes and values of up to 128.
type Label struct{ Key, Value string }
