//go:build cgo && linux && (amd64 || arm64)

package doctor

import (
	"context"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// selfTest has short kernels, so that the timing of launches is quick.
func selfTest(t *testing.T, config cudasim.Config) *Report {
	t.Helper()
	if config.Settings == nil {
		config.Settings = cudasim.Settings{}
	}
	config.Settings[cudasim.KernelNanos] = 100
	return examine(t, cudasim.Env(t, config), arguments{SelfTest: true})
}

func TestSelfTestPasses(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]cudasim.Config{
		"12.1": {CUDA: "12.1"},
		"13.2, with records out of order and another clock": {CUDA: "13.2", Settings: cudasim.Settings{cudasim.Shuffle: 4, cudasim.RawClock: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := selfTest(t, config)
			wantFailed(t, r)
			for _, s := range scenarios {
				want(t, r, s.name, OK)
			}
			want(t, r, "threads", OK, "460 operations")
			want(t, r, checkCost, OK, "the simulator's figures")
			for _, mode := range []string{"off", "paused", "unsampled", "on"} {
				if find(r.Findings, checkCost).Figures[mode+"_ns"] <= 0 {
					t.Errorf("there is no cost for %s", mode)
				}
			}
			if verdict := r.Verdict(); !strings.Contains(verdict, "self-test passed") || !strings.Contains(verdict, "not a GPU") {
				t.Errorf("the verdict is %q", verdict)
			}
		})
	}
}

func TestSelfTestNoticesLostRecordsAndGoesOn(t *testing.T) {
	t.Parallel()
	r := selfTest(t, cudasim.Config{Settings: cudasim.Settings{cudasim.DropEvery: 200}})
	wantFailed(t, r, "threads", checkAccounts, checkCost)
	want(t, r, "threads", Failed, "expected: 460 operations", "observed: 458 operations", "> cuLaunchKernel > tick: expected 1")
	want(t, r, checkAccounts, Failed, "cupti_dropped (2 records)")
	want(t, r, "pause", OK)
}

func sabotaged(t *testing.T, macro string) cudasim.Config {
	t.Helper()
	return cudasim.Config{Env: []string{"LD_PRELOAD=" + library(t, "sabotage.c", macro, "sabotage.so")}}
}

func TestSelfTestGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	r := selfTest(t, sabotaged(t, "CRASH_IN_GRAPHS"))
	wantFailed(t, r, "graphs")
	want(t, r, "graphs", Failed, "SIGSEGV", "while tracing a graph")
	for _, check := range []string{"copies", "sampling", checkAccounts, checkCost} {
		want(t, r, check, OK)
	}
}

func TestSelfTestComparesWithEvents(t *testing.T) {
	t.Parallel()
	r := selfTest(t, sabotaged(t, "WRONG_EVENTS"))
	wantFailed(t, r, checkDurations)
	want(t, r, checkDurations, Failed, "span 20ms, events 1s")
}

func TestSelfTestOnAGPUThatTakesNoKernels(t *testing.T) {
	t.Parallel()
	r := selfTest(t, sabotaged(t, "NO_KERNELS"))
	wantFailed(t, r, checkSelfTest)
	want(t, r, checkSelfTest, Failed, "CUDA_ERROR_OUT_OF_MEMORY", "free memory")
}

func TestADriverThatDoesNotMatchItsKernelModule(t *testing.T) {
	t.Parallel()
	want(t, selfTest(t, sabotaged(t, "DRIVER_MISMATCH")), checkDriver, Failed, "803", "kernel module")
}

func TestCountsNoticeEachWrongSpan(t *testing.T) {
	now, device := time.Now(), cuda.Device{UUID: cuda.UUID{1}}
	q := &request{name: "request", ctx: startSpan(context.Background(), sdktrace.AlwaysSample())}
	other := trace.SpanContextFromContext(startSpan(context.Background(), sdktrace.AlwaysSample()))
	for line, spoil := range map[string]func(*tracetest.SpanStub){
		"request > tick":    func(*tracetest.SpanStub) {},
		"no request > tick": func(s *tracetest.SpanStub) { s.Parent = other },
		`request > tick (owner found by "thread", not by id)`:    func(s *tracetest.SpanStub) { s.Attributes[1] = attr.CorrelationMethod.String("thread") },
		`request > tick (on the GPU "GPU-2")`:                    func(s *tracetest.SpanStub) { s.Attributes[2] = attr.HardwareID.String("GPU-2") },
		"request > tick (1s or so outside the time when it ran)": func(s *tracetest.SpanStub) { s.EndTime = now.Add(time.Second) },
	} {
		parent := trace.SpanContextFromContext(q.ctx)
		span := tracetest.SpanStub{Name: "tick", Parent: parent, SpanContext: parent.WithSpanID(trace.SpanID{1}), StartTime: now, EndTime: now}
		span.Attributes = append(span.Attributes, attr.OpCount.Int64(1), attr.CorrelationMethod.String("id"), attr.HardwareID.String(device.UUID.String()))
		spoil(&span)
		got := opCounts{}
		observe(got, []sdktrace.ReadOnlySpan{span.Snapshot()}, []*request{q}, device, now, now)
		if differences := (opCounts{line: 1}).differences(got); len(differences) > 0 {
			t.Error(differences)
		}
	}
}
