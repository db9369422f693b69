package otelgpu

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
	"github.com/otelgpu/go-otelgpu/nvtx"
)

// A Member is one of the requests that a batch serves: its SpanContext, its Weight
// relative to the others, such as its number of tokens (0 means 1), and optionally its
// Phase and Labels. [MemberOf] makes one from a context.
type Member = activity.Member

// A Label says whose or what work something is, such as its tenant or model. Spans and
// the counter gpu.usage.time show it as gpu.label.KEY.
type Label = activity.Label

// A ScopeOption configures one call of [Do] or [DoBatch].
type ScopeOption struct {
	kind       optionKind
	key, value string
	stream     uintptr
}

type optionKind uint8

const (
	nameOption optionKind = iota
	labelOption
	batchIDOption
	streamOption
)

// Named gives the scope a span of its own, between the span in ctx and the GPU's work.
// Requests that wait behind the scope say so by this name.
func Named(name string) ScopeOption { return ScopeOption{kind: nameOption, value: name} }

// Labeled gives a [Label] to the scope, and to each member that has no other for that key.
func Labeled(key, value string) ScopeOption {
	return ScopeOption{kind: labelOption, key: key, value: value}
}

// BatchID names a batch that several processes run together, so that they share one
// trace for it. The id must not recur in another batch, server or run.
func BatchID(id string) ScopeOption { return ScopeOption{kind: batchIDOption, value: id} }

// OnStream names the CUstream or cudaStream_t that the scope's work runs on, for
// [WithEventFallback]. It has no effect while CUPTI works.
func OnStream(stream uintptr) ScopeOption { return ScopeOption{kind: streamOption, stream: stream} }

// Do calls fn in a scope: the GPU work that fn launches belongs to the span in ctx,
// however long after fn it ends. Do returns fn's error. It nests, and survives a panic.
//
// CUDA knows threads and not goroutines, so Do locks the goroutine to its thread
// meanwhile. Work that another goroutine launches needs a Do of its own.
//
// With no tracer running Do only calls fn. If another NVTX tool is attached, such
// as Nsight Systems or otelgpu run, it gives that tool a range named by [RangeName].
func Do(ctx context.Context, fn func() error, options ...ScopeOption) error {
	return DoBatch(ctx, nil, fn, options...)
}

// DoBatch is [Do] for work that serves several requests at once. The detail goes
// under the span in ctx, or into a new trace if there is no sampled one. Each
// sampled member gets a span with its share of the GPU time, and a link to that detail.
// A member's batches of one Phase share a span, and then only a few keep their detail.
func DoBatch(ctx context.Context, members []Member, fn func() error, options ...ScopeOption) error {
	if capture.On() {
		defer capture.PopScope(pushScope(ctx, members, options))
		return fn()
	}
	if capture.OtherTool() {
		defer pushRange(ctx, members, options).Pop()
	}
	if f := runningFallback.Load(); f != nil {
		if stream, ok := lastStream(options); ok {
			defer f.end(f.begin(ctx, lastValue(options, nameOption), stream))
		}
	}
	return fn()
}

// Done says that the span in ctx will be in no more batches. The spans that add up its
// batches are then sent as soon as those have run, and not two seconds later. A batcher
// may instead give its next batch a [Member] that is Done.
func Done(ctx context.Context) {
	if sc := trace.SpanContextFromContext(ctx); sc.IsSampled() {
		_ = DoBatch(context.Background(), []Member{{SpanContext: sc, Done: true}}, func() error { return nil })
	}
}

// lastValue returns the value of the last option of a kind, if there is one.
func lastValue(options []ScopeOption, kind optionKind) (value string) {
	for i := range options {
		if options[i].kind == kind {
			value = options[i].value
		}
	}
	return value
}

func lastStream(options []ScopeOption) (stream uintptr, ok bool) {
	for _, o := range options {
		if o.kind == streamOption {
			stream, ok = o.stream, true
		}
	}
	return stream, ok
}

func appendLabels(ctx context.Context, labels []Label, members []Member, options []ScopeOption) []Label {
	if len(members) == 0 { // A batch's context may be that of just one of its requests.
		labels = appendBaggageLabels(ctx, labels)
	}
	for _, o := range options {
		if o.kind == labelOption {
			labels = append(labels, Label{Key: o.key, Value: o.value})
		}
	}
	return labels
}

func pushScope(ctx context.Context, members []Member, options []ScopeOption) capture.Scope {
	span, name := trace.SpanFromContext(ctx), lastValue(options, nameOption)
	parent := span.SpanContext()
	if len(members) == 0 && !mayHaveLabels(options) {
		return capture.PushPlainScope(name, &parent, resourceOf(span))
	}
	var buffer [4]Label
	scope := activity.Scope{Parent: parent, Members: members, BatchID: lastValue(options, batchIDOption), Labels: appendLabels(ctx, buffer[:0], members, options)}
	return capture.PushScope(name, &scope, resourceOf(span))
}

func mayHaveLabels(options []ScopeOption) bool {
	return len(baggageKeys()) > 0 || slices.ContainsFunc(options, func(o ScopeOption) bool { return o.kind == labelOption })
}

// nameBuffers spares the garbage collector the names of batches, which can be huge.
var nameBuffers = sync.Pool{New: func() any { return new([]byte) }}

func pushRange(ctx context.Context, members []Member, options []ScopeOption) nvtx.Range {
	scope := activity.Scope{
		Parent: trace.SpanContextFromContext(ctx), Members: members, BatchID: lastValue(options, batchIDOption), Labels: appendLabels(ctx, nil, members, options),
	}
	buffer := nameBuffers.Get().(*[]byte)
	defer nameBuffers.Put(buffer)
	*buffer = rangename.FormatScopeInto(*buffer, lastValue(options, nameOption), &scope)
	return nvtx.Push(unsafe.String(unsafe.SliceData(*buffer), len(*buffer))) // Push keeps no part of the name.
}

// firstProvider spares Do the lock that a span takes to give its resource.
var firstProvider atomic.Pointer[provider]

type provider struct {
	*sdktrace.TracerProvider
	resource *resource.Resource
}

// resourceOf returns nil unless the span is one that the SDK records.
func resourceOf(span trace.Span) *resource.Resource {
	if t := running.Load(); t != nil && t.resource != nil {
		return t.resource
	}
	recorded, ok := span.(sdktrace.ReadOnlySpan)
	if !ok {
		return nil
	}
	if from, ok := span.TracerProvider().(*sdktrace.TracerProvider); ok {
		if first := firstProvider.Load(); first == nil {
			firstProvider.Store(&provider{from, recorded.Resource()})
		} else if first.TracerProvider == from {
			return first.resource
		}
	}
	return recorded.Resource()
}

// RangeName returns a name that makes any NVTX or PyTorch range a scope:
//
//	decode traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01
//
// The range shows as name, under the member's span. Several members, or one with a
// Phase, make it a batch. Give the result to whichever process does the GPU work; it
// needs no cgo.
func RangeName(name string, members ...Member) string {
	return rangename.Format(name, members...)
}
