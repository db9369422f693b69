//go:build cgo && linux && (amd64 || arm64)

package otelgpu_test

import (
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func TestVariablesOfTheSpecification(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		backend, err := otlptest.Start()
		if err != nil {
			t.Fatal(err)
		}
		defer backend.Close()
		trace := func(options ...otelgpu.Option) *service {
			s := start(t, options...)
			s.request(func() { gpu.Kernel("k", microsecond) })
			s.stop()
			return s
		}
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.GRPCEndpoint())
		t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "10s")
		t.Setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "2")
		s := trace(otelgpu.WithSpanExporter(nil))
		if got := backend.Spans(); len(got) != 2 || len(got[0].Attributes) != 2 || s.warned("OTEL_EXPORTER_OTLP_TIMEOUT is ignored") != 1 {
			t.Errorf("the backend has %+v, and the warnings are %q", got, s.warnings)
		}

		t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
		s = start(t, otelgpu.WithImplicitScopes())
		gpu.Kernel("unowned", microsecond)
		if got := s.stop(); len(got) != 0 || s.Stats().Operations.Unsampled != 1 {
			t.Errorf("with a sampler that is off, got %d spans: %+v", len(got), s.Stats())
		}
		t.Setenv("OTEL_TRACES_SAMPLER", "")

		t.Setenv("OTEL_TRACES_EXPORTER", "none")
		if stats := trace(otelgpu.WithSpanExporter(nil)).Stats(); len(backend.Spans()) != 2 || stats.Spans.Made != 0 || stats.Operations.Seen != 1 {
			t.Errorf("with no exporter, the backend has %d spans: %+v", len(backend.Spans()), stats)
		}
		if got := trace().spans(); len(got) != 2 {
			t.Errorf("an exporter that was given explicitly got %d spans", len(got))
		}
	})
}
