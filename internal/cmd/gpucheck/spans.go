//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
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

// unsampled launches work that is to get no span.
func unsampled(launch func() error) error {
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	return otelgpu.Do(trace.ContextWithSpanContext(context.Background(), parent), launch)
}

// openTraced opens the first GPU in an unsampled scope, or its work would count as dropped.
func openTraced() (gpu *workload.GPU, err error) {
	err = unsampled(func() (err error) {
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

// The longest that a span may take to be exported, from the end of its work.
const (
	busyDelayLimit  = 2 * time.Second // on a GPU that always has a kernel queued
	stuckDelayLimit = 6 * time.Second // beside a kernel that does not end
)

// spanDelay times spans at a low launch rate. CUPTI keeps a buffer that has an unfinished
// kernel, so unless capture does something about it, nothing arrives until the buffer is full.
func spanDelay() error {
	const period = 100 * time.Millisecond
	var timesNamed atomic.Int64
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if observe("%v", err); strings.Contains(err.Error(), "spin") {
			timesNamed.Add(1)
		}
	}))
	ctx, arrived := context.Background(), new(arrivals)
	tracer, err := otelgpu.Start(ctx, otelgpu.WithSpanExporter(arrived), otelgpu.WithDetail(otelgpu.DetailSummary))
	if err != nil {
		return err
	}
	gpu, err := openTraced()
	if err != nil {
		return err
	}
	// The thread launches a kernel for each period, and stays some periods ahead. It goes
	// on for well over the limit, or the pause at its end would deliver every span in time.
	measure := func(when string, limit, length time.Duration, ahead int, kernel time.Duration) {
		launches, earlier, began := int(scaled(5*period, length)/period), len(arrived.after(0)), time.Now()
		broke(gpu.Run(func() (err error) {
			for i := 0; i < launches && err == nil; i++ {
				time.Sleep(time.Until(began.Add(time.Duration(i-ahead) * period)))
				err = request(func() error { return gpu.Spin(gpu.Stream, kernel) })
			}
			return err
		}))
		for deadline := time.Now().Add(3 * time.Second); len(arrived.after(earlier)) < launches && time.Now().Before(deadline); {
			time.Sleep(pollPeriod)
		}
		judgeDelays(when, arrived.after(earlier), launches, limit)
	}
	measure("with the GPU mostly idle", busyDelayLimit, 3*time.Second, 0, period/100)
	measure("with a kernel always queued", busyDelayLimit, 8*time.Second, 3, period)
	assume("a busy GPU causes no anomaly", len(tracer.Stats().Anomalies) == 0, "anomalies: %v", tracer.Stats().Anomalies)

	const stuckFor = 11 * time.Second
	broke(gpu.Context.Do(func() error {
		other, err := cuda.NewStream()
		if err != nil {
			return err
		}
		return unsampled(func() error { return gpu.Spin(other, scaled(7*period, stuckFor)) })
	}))
	// These kernels end at once, since a forced flush loses any that is running.
	measure("beside a kernel that does not end", stuckDelayLimit, stuckFor-time.Second, 0, 0)
	err = tracer.Shutdown(ctx)
	counted := tracer.Stats().Anomalies[string(anomaly.StuckKernel)]
	assumeSpeed("that kernel is reported once, by name", counted == 1 && timesNamed.Load() == 1,
		"%s: %d; warnings that name it: %d", anomaly.StuckKernel, counted, timesNamed.Load())
	return err
}

func judgeDelays(when string, delays []time.Duration, requests int, limit time.Duration) {
	assume(when+", every request gets its span with no call of Flush", len(delays) == requests, "%d of %d", len(delays), requests)
	assumeSpeed(fmt.Sprintf("%s, a span is exported within %v of its work", when, limit), len(delays) > 0 && slices.Max(delays) < limit, "%s", spread(delays))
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
	assume("its span names the GPU", id.AsString() == gpu.Device.HardwareID(), "%q for %v", id.AsString(), gpu.Device.UUID)
	return nil
}
