package main

import (
	"context"
	"fmt"
	"log/slog"

	ort "github.com/yalue/onnxruntime_go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// A model is one ONNX Runtime session, which many goroutines may run at once.
type model struct {
	session  *ort.DynamicAdvancedSession
	provider string
}

// forward maps rows of features to rows of class probabilities.
func (m *model) forward(ctx context.Context, inputs []float32) ([]float32, error) {
	ctx, span := tracer.Start(ctx, "forward", trace.WithAttributes(
		attribute.Int("rows", len(inputs)/features), attribute.String("provider", m.provider)))
	defer span.End()

	// Run launches its copies and kernels from the calling thread, so inside Do they
	// all belong to the span in ctx.
	var outputs []float32
	err := otelgpu.Do(ctx, func() (err error) {
		outputs, err = m.run(inputs)
		return err
	}, otelgpu.Named("session.Run"))
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return outputs, err
}

func (m *model) run(inputs []float32) ([]float32, error) {
	rows := int64(len(inputs) / features)
	in, err := ort.NewTensor(ort.NewShape(rows, features), inputs)
	if err != nil {
		return nil, err
	}
	defer destroy(in)

	outputs := make([]float32, rows*classes)
	out, err := ort.NewTensor(ort.NewShape(rows, classes), outputs)
	if err != nil {
		return nil, err
	}
	defer destroy(out)

	return outputs, m.session.Run([]ort.Value{in}, []ort.Value{out})
}

// loadModel prefers the CUDA provider. That can fail at any step: in a CPU build
// of the runtime, with no cuDNN, or with no device.
func loadModel(onnx []byte) (*model, error) {
	m, err := newModel(onnx, "CUDA", appendCUDA)
	if err == nil {
		return m, nil
	}
	slog.Warn("the CUDA provider is not available, so the model runs on the CPU and makes no GPU spans", "reason", err)
	return newModel(onnx, "CPU", func(*ort.SessionOptions) error { return nil })
}

func newModel(onnx []byte, provider string, configure func(*ort.SessionOptions) error) (*model, error) {
	// Two options would break GPU tracing: ExecutionModeParallel launches from a pool
	// of threads, and EnableProfiling can take CUPTI's records for itself.
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer destroy(options)
	if err := configure(options); err != nil {
		return nil, err
	}
	session, err := ort.NewDynamicAdvancedSessionWithONNXData(onnx, []string{inputName}, []string{outputName}, options)
	if err != nil {
		return nil, fmt.Errorf("loading the model: %w", err)
	}

	// The first run loads kernels and grows the memory arena. Spare a request that wait.
	m := &model{session, provider}
	if _, err := m.run(make([]float32, features)); err != nil {
		m.close()
		return nil, fmt.Errorf("warming up: %w", err)
	}
	return m, nil
}

func appendCUDA(options *ort.SessionOptions) error {
	cuda, err := ort.NewCUDAProviderOptions()
	if err != nil {
		return err
	}
	defer destroy(cuda)
	return options.AppendExecutionProviderCUDA(cuda)
}

func (m *model) close() { destroy(m.session) }

// destroy frees C memory. That fails only for something already destroyed.
func destroy(v interface{ Destroy() error }) { _ = v.Destroy() }
