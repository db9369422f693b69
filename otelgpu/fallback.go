package otelgpu

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/streamtimer"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// runningFallback is the source of a tracer that has no CUPTI.
var runningFallback atomic.Pointer[fallback]

// A fallback times whole scopes with CUDA events.
type fallback struct {
	timer  *streamtimer.Timer
	emit   func(*spanmap.Span)
	paused atomic.Bool
}

func newFallback(timer *streamtimer.Timer, emit func(*spanmap.Span)) *fallback {
	f := &fallback{timer: timer, emit: emit}
	runningFallback.Store(f)
	return f
}

// begin returns nil for a scope that is not timed.
func (f *fallback) begin(ctx context.Context, name string, stream uintptr) *streamtimer.Timing {
	span := trace.SpanFromContext(ctx)
	if f.paused.Load() || !span.SpanContext().IsSampled() {
		return nil
	}
	timing := &streamtimer.Timing{
		Name:     name,
		Parent:   span.SpanContext(),
		Resource: cmp.Or(resourceOf(span), resource.Default()),
		Stream:   cuda.Stream(stream),
	}
	runtime.LockOSThread() // Default streams and the current context go with the thread.
	if !f.timer.Begin(timing) {
		runtime.UnlockOSThread()
		return nil
	}
	return timing
}

func (f *fallback) end(timing *streamtimer.Timing) {
	if timing != nil {
		f.timer.End(timing)
		runtime.UnlockOSThread()
	}
}

func (f *fallback) poll() error {
	f.timer.Collect(f.emit, time.Time{})
	return nil
}

func (f *fallback) checkpoint() func() (bool, error) {
	now := time.Now()
	return func() (bool, error) { return f.timer.Collect(f.emit, now) == 0, nil }
}

func (f *fallback) close() error {
	f.paused.Store(true)
	f.timer.Close(f.emit)
	return nil
}

func (f *fallback) stats() spanmap.Stats {
	counts := anomaly.Counts{}
	counts.Add(anomaly.NotTimed, f.timer.Skipped())
	return spanmap.Stats{Anomalies: counts}
}

func (f *fallback) Pause() error             { f.paused.Store(true); return nil }
func (f *fallback) Resume() error            { f.paused.Store(false); return nil }
func (f *fallback) Backlog() <-chan struct{} { return nil }
func (f *fallback) drain() error             { return nil }
func (f *fallback) finish()                  { runningFallback.CompareAndSwap(f, nil) }
