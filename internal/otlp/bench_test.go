package otlp

import (
	"os"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

func kernels() []*spanmap.Span {
	spans := make([]*spanmap.Span, 200)
	for n := range spans {
		spans[n] = kernel(n)
	}
	return spans
}

func TestAddDoesNotAllocate(t *testing.T) {
	e := NewBlocking(t.Context(), nowhere{}, Options{})
	defer e.Abort()
	spans, state := kernels(), must(trace.ParseTraceState("vendor=a"))
	addAll := func() {
		for _, s := range spans {
			s.TraceState = state
			e.Add(s)
		}
	}
	// The few that remain are for each request, and for blocks that the pool let go.
	if perSpan := testing.AllocsPerRun(100, addAll) / float64(len(spans)); perSpan > 0.05 {
		t.Errorf("%v allocations for each span", perSpan)
	}
}

func benchmarkExport(b *testing.B, dest Destination) {
	e := NewBlocking(b.Context(), dest, Options{})
	spans := kernels()
	b.ReportAllocs()
	for n := 0; b.Loop(); n++ {
		e.Add(spans[n%len(spans)])
	}
	if err := e.Shutdown(b.Context()); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkAdd(b *testing.B) { benchmarkExport(b, nowhere{}) }

func BenchmarkFile(b *testing.B) { benchmarkExport(b, must(File(os.DevNull))) }
