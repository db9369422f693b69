package model

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel"

	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// An Engine runs the model.
type Engine interface {
	Device() string
	// Forward maps rows of features to rows of class probabilities.
	Forward(ctx context.Context, inputs []float32) ([]float32, error)
	Close() error
}

// Load puts the model on the first GPU, or else the CPU. It has a trace of its own,
// since copying the weights is GPU work too.
func Load(ctx context.Context) Engine {
	ctx, span := otel.Tracer("github.com/otelgpu/go-otelgpu/examples/internal/model").Start(ctx, "load model")
	defer span.End()

	m := New()
	var gpu *gpuEngine
	err := otelgpu.Do(ctx, func() (err error) {
		gpu, err = newGPUEngine(m)
		return err
	})
	if err != nil {
		slog.Warn("computing on the CPU", "reason", err)
		return CPU{m}
	}
	return gpu
}

// CPU is the Engine that serves when there is no GPU.
type CPU struct{ Model Model }

// Device implements Engine.
func (CPU) Device() string { return "the CPU" }

// Forward implements Engine.
func (e CPU) Forward(_ context.Context, inputs []float32) ([]float32, error) {
	return e.Model.Forward(inputs), nil
}

// Close implements Engine.
func (CPU) Close() error { return nil }
