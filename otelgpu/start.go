package otelgpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/streamtimer"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/health"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

var (
	// ErrUnavailable matches the error of a [Start] that found no GPU or no CUPTI,
	// found CUPTI taken by another profiler, or was built without cgo. That error's
	// text gives the cause and the remedy.
	ErrUnavailable = cupti.ErrUnavailable

	// ErrAlreadyStarted means that the process has a tracer that has not been shut down.
	ErrAlreadyStarted = cupti.ErrAlreadyStarted
)

// running is the process's tracer, from Start until its Shutdown.
var running atomic.Pointer[Tracer]

// Start begins tracing this process's GPU work. ctx bounds only the start itself.
//
// The tracer is never nil. After an error, or under OTEL_SDK_DISABLED, its methods
// do nothing, so a service can log the error and carry on.
//
// Call [Tracer.Shutdown] before the program ends, or the last spans are lost.
func Start(ctx context.Context, options ...Option) (*Tracer, error) {
	if otlp.Disabled() {
		return &Tracer{}, nil
	}
	var c config
	for _, o := range options {
		o.apply(&c)
	}
	t := &Tracer{resource: c.resource}
	if !running.CompareAndSwap(nil, t) {
		return &Tracer{}, fmt.Errorf("otelgpu: %w", ErrAlreadyStarted)
	}
	err := t.start(ctx, &c)
	t.stoodAside = errors.Is(err, ErrUnavailable) && capture.OtherTool()
	if t.source == nil {
		running.Store(nil)
	}
	if err != nil {
		return t, fmt.Errorf("otelgpu: %w", err)
	}
	return t, nil
}

func (t *Tracer) start(ctx context.Context, c *config) error {
	limits, err := envconfig.Read()
	if err != nil {
		return err
	}
	var endpoint otlp.Endpoint
	if c.exporter == nil {
		if endpoint, err = otlp.Resolve(otlp.Traces, ""); err != nil {
			return err
		}
	}

	var timer *streamtimer.Timer
	activity, unavailable := openCUPTI(ctx)
	if unavailable != nil {
		if c.eventFallback && errors.Is(unavailable, ErrUnavailable) && ctx.Err() == nil {
			timer, _ = streamtimer.New() // If the driver does not work, unavailable says so.
		}
		if timer == nil {
			return unavailable
		}
		unavailable = fmt.Errorf("%w (scopes that name a stream are timed with CUDA events instead)", unavailable)
	}

	destination := otlp.SDK(c.exporter)
	if c.exporter == nil {
		if destination, err = otlp.Dial(endpoint); err != nil {
			discard(activity)
			return err
		}
	}
	meters := cmp.Or[metric.MeterProvider](c.meters, otel.GetMeterProvider())
	t.exporter = otlp.NewLive(destination, otlp.Options{OnError: warn})
	t.monitor = health.NewMonitor(meters, warn)
	if timer != nil {
		t.run(newFallback(timer, t.exporter.Add))
		return unavailable
	}

	mapping := append(limits.Options(), spanmap.WithMeterProvider(meters), spanmap.WithResource(c.resource))
	if !c.implicitScopes {
		mapping = append(mapping, spanmap.WithoutImplicitScopes())
	}
	for _, warning := range activity.Warnings() {
		warn(errors.New(warning))
	}
	t.run(&captureSource{Source: activity, mapper: spanmap.New(t.exporter.Add, append(mapping, c.mapping...)...)})
	return nil
}

// openCUPTI is cupti.Open, which can stall for seconds, within a deadline.
func openCUPTI(ctx context.Context) (*cupti.Source, error) {
	type result struct {
		source *cupti.Source
		err    error
	}
	opened := make(chan result)
	go func() {
		source, err := cupti.Open()
		select {
		case opened <- result{source, err}:
		case <-ctx.Done():
			discard(source)
		}
	}()
	select {
	case r := <-opened:
		return r.source, r.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: gave up waiting for the driver and CUPTI to start: %w", ErrUnavailable, context.Cause(ctx))
	}
}

func warn(err error) { otel.Handle(fmt.Errorf("otelgpu: %w", err)) }
