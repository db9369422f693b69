package otelgpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/resource"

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
// A bad environment variable is no error: it is ignored, with a warning to the
// handler of [otel.SetErrorHandler].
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
	var timer *streamtimer.Timer
	activity, unavailable := openCUPTI(ctx, c.capture)
	if unavailable != nil {
		if c.eventFallback && errors.Is(unavailable, ErrUnavailable) && ctx.Err() == nil {
			timer, _ = streamtimer.New() // If the driver does not work, unavailable says so.
		}
		if timer == nil {
			return unavailable
		}
		unavailable = fmt.Errorf("%w (scopes that name a stream are timed with CUDA events instead)", unavailable)
	}

	emit, err := t.startExport(c)
	if err != nil {
		discard(activity)
		return err
	}
	meters := cmp.Or[metric.MeterProvider](c.meters, otel.GetMeterProvider())
	t.monitor = health.NewMonitor(meters, warn)
	if timer != nil {
		if emit == nil {
			emit = func(*spanmap.Span) {}
		}
		t.run(newFallback(timer, emit))
		return unavailable
	}

	limits, warnings := envconfig.Read()
	sampler, samplerWarnings := envconfig.ReadSampler()
	warnAll(append(warnings, samplerWarnings...))
	if c.detail != nil {
		limits.Detail = *c.detail
	}
	mapping := append(limits.Options(), spanmap.WithSampler(sampler), spanmap.WithMeterProvider(meters), spanmap.WithResource(c.resource))
	if !c.implicitScopes {
		mapping = append(mapping, spanmap.WithoutImplicitScopes())
	}
	for _, warning := range activity.Warnings() {
		warn(errors.New(warning))
	}
	source := &captureSource{Source: activity, resource: cmp.Or(c.resource, resource.Default()), mapper: spanmap.New(emit, append(mapping, c.mapping...)...)}
	source.detail.Store(uint32(limits.Detail))
	t.run(source)
	return nil
}

// startExport sets t.exporter, and returns the function that takes each span, or nil
// if none are wanted.
func (t *Tracer) startExport(c *config) (emit func(*spanmap.Span), err error) {
	destination := otlp.SDK(c.exporter)
	if c.exporter == nil {
		selected, warnings := otlp.Selected(otlp.Traces)
		warnAll(warnings)
		if !selected { // Metrics go on, and Stats counts no spans.
			t.exporter = otlp.NewLive(otlp.Nowhere(), otlp.Options{})
			return nil, nil
		}
		endpoint, err := otlp.Resolve(otlp.Traces, "")
		if err != nil {
			return nil, err
		}
		warnAll(endpoint.Warnings)
		if destination, err = otlp.Dial(endpoint); err != nil {
			return nil, err
		}
	}
	limits, warnings := otlp.ReadLimits()
	warnAll(warnings)
	t.exporter = otlp.NewLive(destination, otlp.Options{Limits: limits, OnError: warn})
	return t.exporter.Add, nil
}

// openCUPTI is cupti.Open, which can stall for seconds, within a deadline.
func openCUPTI(ctx context.Context, options []cupti.Option) (*cupti.Source, error) {
	type result struct {
		source *cupti.Source
		err    error
	}
	opened := make(chan result)
	go func() {
		source, err := cupti.Open(options...)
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

func warnAll(warnings []error) {
	for _, warning := range warnings {
		warn(warning)
	}
}
