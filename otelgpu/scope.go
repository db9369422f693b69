package otelgpu

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
	"github.com/otelgpu/go-otelgpu/nvtx"
)

// A Member is one of the requests that a batch serves: its SpanContext, and its
// Weight relative to the others, such as its number of tokens (0 means 1).
type Member = activity.Member

// A ScopeOption configures one call of [Do] or [DoBatch].
type ScopeOption struct {
	name      string
	stream    uintptr
	hasStream bool
}

// Named gives the scope a span of its own, between the span in ctx and the GPU's work.
func Named(name string) ScopeOption { return ScopeOption{name: name} }

// OnStream names the CUstream or cudaStream_t that the scope's work runs on, for
// [WithEventFallback]. It has no effect while CUPTI works.
func OnStream(stream uintptr) ScopeOption { return ScopeOption{stream: stream, hasStream: true} }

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
func DoBatch(ctx context.Context, members []Member, fn func() error, options ...ScopeOption) error {
	var scope ScopeOption
	for _, o := range options {
		if o.hasStream {
			scope.stream, scope.hasStream = o.stream, true
		} else {
			scope.name = o.name
		}
	}

	if capture.On() {
		span := trace.SpanFromContext(ctx)
		defer capture.PopScope(capture.PushScope(scope.name, span.SpanContext(), members, resourceOf(span)))
		return fn()
	}
	if capture.OtherTool() {
		defer nvtx.Push(contextName(ctx, scope.name, members)).Pop()
	}
	if f := runningFallback.Load(); f != nil && scope.hasStream {
		defer f.end(f.begin(ctx, scope))
	}
	return fn()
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

func contextName(ctx context.Context, name string, members []Member) string {
	if len(members) == 0 {
		members = []Member{{SpanContext: trace.SpanContextFromContext(ctx)}}
	}
	if named := RangeName(name, members...); named != name {
		return named
	}
	return name + " " + rangename.Nobody
}

// RangeName returns a name that makes any NVTX or PyTorch range a scope:
//
//	decode traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01
//
// The range shows as name, under the member's span. Several members make it a
// batch. Give the result to whichever process does the GPU work; it needs no cgo.
func RangeName(name string, members ...Member) string {
	return rangename.Format(name, members...)
}
