// Package nvmlmetrics reports the utilisation, memory, power, temperature,
// throttling and errors of NVIDIA GPUs as OpenTelemetry metrics. Its attribute
// hw.id is the UUID of a GPU or MIG instance, as on the spans of package otelgpu.
//
// Without cgo, or off Linux, it compiles and reports nothing.
package nvmlmetrics

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// ErrUnavailable matches the error of Start where there is no NVML to ask: no
// driver, no GPU, or a build without cgo.
var ErrUnavailable = errors.New("nvmlmetrics: no device metrics")

// An Option adjusts Start.
type Option func(*config)

type config struct {
	provider metric.MeterProvider
}

// WithMeterProvider replaces the global MeterProvider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.provider = provider }
}

// A Reporter reads the devices whenever its MeterProvider collects.
type Reporter struct {
	stop func(context.Context) error // nil if it never started
}

// Start begins to report on every GPU that the process can see.
//
// The Reporter is usable even with an error, which says why there will be no
// metrics and what to do. A counter that a device or its driver lacks is left
// out, and mentioned once to the global OpenTelemetry error handler.
func Start(opts ...Option) (*Reporter, error) {
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	if c.provider == nil {
		c.provider = otel.GetMeterProvider()
	}
	stop, err := start(c.provider.Meter(attr.Scope + "/nvmlmetrics"))
	return &Reporter{stop}, err
}

// Shutdown stops reporting and releases NVML. It waits for a reading in progress
// no longer than ctx lasts, and may be called again.
func (r *Reporter) Shutdown(ctx context.Context) error {
	if r == nil || r.stop == nil {
		return nil
	}
	return r.stop(ctx)
}
