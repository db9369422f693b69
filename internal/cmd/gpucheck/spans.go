//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

var requests = sdktrace.NewTracerProvider().Tracer("gpucheck")

// request launches in the scope of a sampled span.
func request(launch func() error, options ...otelgpu.ScopeOption) error {
	ctx, span := requests.Start(context.Background(), "request")
	defer span.End()
	return otelgpu.Do(ctx, launch, options...)
}

// openTraced opens the first GPU in an unsampled scope, or its work would count as dropped.
func openTraced() (gpu *workload.GPU, err error) {
	unsampled := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	err = otelgpu.Do(trace.ContextWithSpanContext(context.Background(), unsampled), func() (err error) {
		gpu, err = workload.Open(0)
		return err
	})
	return gpu, err
}

// arrivals is an exporter that keeps the spans, and how long after its end each came.
type arrivals struct {
	tracetest.NoopExporter
	mu     sync.Mutex
	spans  []sdktrace.ReadOnlySpan
	delays []time.Duration
}

func (a *arrivals) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range spans {
		a.spans, a.delays = append(a.spans, s), append(a.delays, time.Since(s.EndTime()))
	}
	return nil
}

// after returns the delays of all but the first n spans.
func (a *arrivals) after(n int) []time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.delays[n:])
}

// spanDelay times spans at a low launch rate. CUPTI keeps a buffer that has an unfinished
// kernel, so on a GPU that is never idle, nothing may arrive until the buffer is full.
func spanDelay() error {
	const period = 20 * time.Millisecond
	ctx, arrived := context.Background(), new(arrivals)
	tracer, err := otelgpu.Start(ctx, otelgpu.WithSpanExporter(arrived), otelgpu.WithDetail(otelgpu.DetailSummary))
	if err != nil {
		return err
	}
	gpu, err := openTraced()
	if err != nil {
		return err
	}
	// The thread launches a kernel for each period, and stays some periods ahead.
	measure := func(when string, launches, ahead int, kernel time.Duration) {
		earlier, began, during := len(arrived.after(0)), time.Now(), 0
		broke(gpu.Run(func() (err error) {
			for i := 0; i < launches && err == nil; i++ {
				time.Sleep(time.Until(began.Add(time.Duration(i-ahead) * period)))
				err = request(func() error { return gpu.Spin(gpu.Stream, kernel) })
			}
			during = len(arrived.after(earlier))
			return err
		}))
		for deadline := time.Now().Add(scaled(3*time.Second, 10*time.Second)); len(arrived.after(earlier)) < launches && time.Now().Before(deadline); {
			time.Sleep(pollPeriod)
		}
		delays := arrived.after(earlier)
		observe("%s, %d spans came during %v of launches, one each %v", when, during, time.Duration(launches)*period, period)
		observe("%s, from a kernel's end to the export of its span: %s", when, spread(delays))
		assume(when+", every request gets its span with no call of Flush", len(delays) == launches, "%d of %d", len(delays), launches)
	}
	measure("with the GPU mostly idle", scaled(10, 150), 0, period/20)
	measure("with a kernel always in flight", scaled(25, 1250), 5, period) // enough to fill a buffer
	return tracer.Shutdown(ctx)
}

// eventFallback times a scope with CUDA events, as where there is no CUPTI.
func eventFallback() error {
	const length = 20 * time.Millisecond
	broke(os.Setenv(capture.LibraryVariable, os.DevNull))
	ctx, arrived := context.Background(), new(arrivals)
	tracer, err := otelgpu.Start(ctx, otelgpu.WithSpanExporter(arrived), otelgpu.WithEventFallback())
	if !errors.Is(err, otelgpu.ErrUnavailable) {
		return errors.Join(errors.New("the tracer did not miss CUPTI"), err)
	}
	gpu, err := workload.Open(0)
	if err != nil {
		return err
	}
	began := time.Now()
	err = gpu.Run(func() error {
		return request(func() error { return gpu.Spin(gpu.Stream, length) }, otelgpu.OnStream(uintptr(gpu.Stream)))
	})
	waited := time.Since(began)
	if err := errors.Join(err, tracer.Shutdown(ctx)); err != nil {
		return err
	}
	if len(arrived.spans) != 1 {
		return fmt.Errorf("one scope gave %d spans; drops %v", len(arrived.spans), tracer.Stats().Drops)
	}
	span := arrived.spans[0]
	elapsed := span.EndTime().Sub(span.StartTime())
	assume("CUDA events time a scope", elapsed >= length*98/100 && elapsed <= waited*102/100,
		"%v for a kernel of %v, which the host waited %v for", elapsed, length, waited)
	attributes := attribute.NewSet(span.Attributes()...)
	id, _ := attributes.Value(attr.HardwareID)
	assume("its span names the GPU", id.AsString() == gpu.Device.UUID.String(), "%q for %v", id.AsString(), gpu.Device.UUID)
	return nil
}
