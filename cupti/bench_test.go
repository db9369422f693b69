//go:build cgo && linux && (amd64 || arm64)

package cupti_test

import (
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/nvtx"
)

func open(tb testing.TB) (source *cupti.Source, read func()) {
	source, err := cupti.Open()
	must(tb, err)
	discard := func(b *activity.Batch) {
		if len(b.Losses) > 0 {
			tb.Fatal(b.Losses)
		}
	}
	tb.Cleanup(func() { must(tb, source.Close(discard)) })
	return source, func() { must(tb, source.Read(discard)) }
}

// BenchmarkKernel reports the CPU spent on a kernel's three records, from CUPTI's
// full buffer to the batch. The simulator's is left out.
func BenchmarkKernel(b *testing.B) {
	cudasim.Run(b, cudasim.Config{}, func(gpu *cudasim.GPU) {
		const perOp = 20_000
		_, read := open(b)
		spent := func() time.Duration {
			var usage syscall.Rusage
			must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
			return time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) - gpu.Counts().CPU
		}
		before := spent()
		for b.Loop() {
			do(1, func() { gpu.Bulk(cudasim.Op{Name: "_Z4gemmPf", Duration: 1}, perOp, 0) })
			read()
		}
		b.ReportMetric(float64(spent()-before)/float64(b.N*perOp), "cpu-ns/kernel")
	})
}

func TestNoAllocations(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		source, _ := open(t)
		state, _ := trace.ParseTraceState("vendor=1")
		parent, res, domain := capturetest.Request(1), resource.Default(), nvtx.NewDomain("d")
		name := []byte("attention")
		for what, f := range map[string]func(){
			"a range":     func() { nvtx.Push(string(name)).Pop() },
			"its options": func() { domain.Push("r", nvtx.Category(1), nvtx.Payload(len(name)<<20)).Pop() },
			"an interval": func() { nvtx.Start("i").End() },
			"a mark":      func() { nvtx.Mark("m") },
			"a scope":     func() { capture.PopScope(capture.PushPlainScope("s", &parent, res)) },
			"a batch": func() {
				members := [2]activity.Member{{SpanContext: parent.WithTraceState(state)}, {SpanContext: parent}}
				capture.PopScope(capture.PushScope("", &activity.Scope{Parent: members[0].SpanContext, Members: members[:]}, res))
			},
		} {
			if n := testing.AllocsPerRun(200, f); n != 0 {
				t.Errorf("%s allocates %v times", what, n)
			}
		}

		launch := testing.AllocsPerRun(1, func() { gpu.Bulk(cudasim.Op{Name: "k"}, 1, 0) })
		if n := testing.AllocsPerRun(20, func() {
			do(1, func() { gpu.Bulk(cudasim.Op{Name: "k"}, 1000, 0) })
			_ = source.Read(func(*activity.Batch) {})
		}); n > launch+5 { // a few for the Read, and none for a kernel
			t.Errorf("a thousand kernels allocate %v times, of which the simulator has %v", n, launch)
		}
	})
}
