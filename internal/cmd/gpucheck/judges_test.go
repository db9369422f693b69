//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// wantVerdict checks whether all the assumptions that judge makes hold.
func wantVerdict(t *testing.T, name string, want bool, judge func()) {
	t.Helper()
	exitStatus = 0
	if judge(); (exitStatus == 0) != want {
		t.Errorf("%s: passed is %t", name, !want)
	}
}

func kernelSpan(name string, count int64) otlptest.Span {
	return otlptest.Span{Attributes: otlptest.Attributes{string(attr.Type): "kernel", string(attr.KernelName): name, string(attr.OpCount): count}}
}

func rangeSpan(name string) otlptest.Span {
	return otlptest.Span{Name: name, Attributes: otlptest.Attributes{string(attr.Type): attr.TypeRange}}
}

func warning(reason anomaly.Reason) string { return "otelgpu: " + reason.Describe(1) + "\n" }

func TestWithNoGPUTheLauncherMustExitByItself(t *testing.T) {
	for end, want := range map[string]bool{"exit 1": true, "exit 0": false, "exit 139": false, "kill -KILL $$": false} {
		run := programRun{out: "launcher: cuInit(0) returned 100\n", err: exec.Command("sh", "-c", end).Run()}
		wantVerdict(t, end, want, func() { judgeNoGPU(run) })
	}
}

func TestAKernelThatRunsAtExitIsNotLostInSilence(t *testing.T) {
	lost, ticks := warning(anomaly.Unfinished), kernelSpan("tick()", 10)
	judge := func(out string, spans ...otlptest.Span) func() {
		return func() { judgeRunningExit(programRun{out: out, spans: spans}) }
	}
	wantVerdict(t, "reported", true, judge(lost, ticks))
	wantVerdict(t, "silent", false, judge("", ticks))
	wantVerdict(t, "finished ones lost too", false, judge(lost))
	wantVerdict(t, "given made-up times", false, judge(lost, ticks, kernelSpan("spin", 1)))
}

func TestTorchMayTakeNothingInSilence(t *testing.T) {
	starved := warning(anomaly.Starved)
	for name, c := range map[string]struct {
		before, during, after int64
		ranges                int
		out                   string
		want                  bool
	}{
		"nothing lost":       {10, 10, 10, 30, "", true},
		"lost and reported":  {10, 0, 0, 30, starved, true},
		"lost during":        {10, 0, 10, 30, "", false},
		"one lost after":     {10, 10, 9, 30, "", false},
		"lost before":        {0, 0, 0, 30, starved, false},
		"ranges are missing": {10, 10, 10, 10, "", false},
		"a false clock step": {10, 0, 0, 30, starved + warning(anomaly.ClockStep), false},
	} {
		spans := append(slices.Repeat([]otlptest.Span{rangeSpan("launch")}, c.ranges),
			kernelSpan("sin_kernel", c.before), kernelSpan("cos_kernel", c.during), kernelSpan("tanh_kernel", c.after))
		wantVerdict(t, name, c.want, func() { judgeTorch(programRun{out: c.out, spans: spans}) })
	}
}

func TestSpansThatAllComeButLateDiffer(t *testing.T) {
	judge := func(delays ...time.Duration) func() { return func() { judgeDelays("busy", delays, 2, busyDelayLimit) } }
	wantVerdict(t, "prompt", true, judge(time.Second, 1900*time.Millisecond))
	wantVerdict(t, "one late", false, judge(19*time.Second, time.Second))
	wantVerdict(t, "one missing", false, judge(time.Second))
	wantVerdict(t, "none", false, judge())
}

func TestComparingKernels(t *testing.T) {
	const us = time.Microsecond
	theirs := kernelTimes{"gemm": {100 * us, 100 * us}, "add": {2 * us}, "norm": {10 * us}}
	for name, c := range map[string]struct {
		ours kernelTimes
		want bool
	}{
		"close":            {kernelTimes{"gemm": {104 * us, 98 * us}, "add": {3 * us}, "norm": {11 * us}}, true},
		"one missing":      {kernelTimes{"gemm": {100 * us, 100 * us}, "norm": {10 * us}}, false},
		"one extra":        {kernelTimes{"gemm": {100 * us, 100 * us}, "add": {2 * us}, "norm": {10 * us}, "fill": {us}}, false},
		"another name":     {kernelTimes{"gemm": {100 * us, 100 * us}, "Add": {2 * us}, "norm": {10 * us}}, false},
		"a median is off":  {kernelTimes{"gemm": {100 * us, 100 * us}, "add": {2 * us}, "norm": {14 * us}}, false},
		"the total is off": {kernelTimes{"gemm": {115 * us, 115 * us}, "add": {2 * us}, "norm": {10 * us}}, false},
	} {
		wantVerdict(t, name, c.want, func() { compareKernels(c.ours, theirs) })
	}
	wantVerdict(t, "nothing on either side", false, func() { compareKernels(kernelTimes{}, kernelTimes{}) })
}

func TestAProfileFromARealGPUIsRead(t *testing.T) {
	kernels, err := readProfile(filepath.Join(testenv.Corpus(t, "recordings", "kineto"), "rtx5080-eager-memory-python.json"))
	if n, sum := kernels.total(); err != nil || n != 238 || sum.Round(time.Microsecond) != 6069*time.Microsecond {
		t.Errorf("got %d kernels of %v, %v", n, sum, err)
	}
}

func TestJudgingCost(t *testing.T) {
	steps := func(microseconds time.Duration, tokens ...int) timing {
		return timing{Steps: []time.Duration{microseconds * time.Microsecond}, Tokens: tokens}
	}
	for name, c := range map[string]struct {
		traced, before, after timing
		want                  bool
	}{
		"cheap":                       {steps(1040), steps(1000), steps(1002), true},
		"dear":                        {steps(1060), steps(1000), steps(1002), false},
		"too noisy to say":            {steps(1100), steps(1000), steps(1060), true},
		"dear despite the noise":      {steps(1300), steps(1000), steps(1060), false},
		"other tokens":                {steps(1000, 1), steps(1000, 2), steps(1000, 2), false},
		"tokens that vary regardless": {steps(1000, 1), steps(1000, 2), steps(1000, 3), true},
	} {
		wantVerdict(t, name, c.want, func() { judgeCost("graph", c.traced, [2]timing{c.before, c.after}, 400) })
	}
	for operations, want := range map[int]bool{800: true, 799: false, 2: false, 0: false} {
		timed := timing{Steps: make([]time.Duration, 2), operations: operations}
		wantVerdict(t, fmt.Sprint(operations, " operations"), want, func() { assumeOperations("all are there", timed, 97, manyOperations) })
	}
}

func TestJudgingNCCL(t *testing.T) {
	// Each reduction gives its range, the kernel under that, and a later kernel.
	const reduction, kernel, later = 0, 1, 2
	for name, spoil := range map[string]func(first []otlptest.Span){
		"":                      func([]otlptest.Span) {},
		"wrong bytes":           func(s []otlptest.Span) { s[reduction].Attributes[string(attr.CollectiveBytes)] = int64(1) },
		"another communicator":  func(s []otlptest.Span) { s[reduction].Attributes[string(attr.CollectiveCommunicator)] = "1" },
		"another trace":         func(s []otlptest.Span) { s[reduction].TraceID = "other" },
		"never closed":          func(s []otlptest.Span) { s[reduction].Attributes[string(attr.RangeUnclosed)] = true },
		"a kernel with no call": func(s []otlptest.Span) { s[kernel].ParentID = "" },
		"owns later work":       func(s []otlptest.Span) { s[later].ParentID = s[reduction].SpanID },
	} {
		var run programRun
		for i := range repeats {
			s := []otlptest.Span{rangeSpan("ncclAllReduce"), kernelSpan("oneRankReduce", 1), kernelSpan("sin_kernel", 1)}
			for j := range s {
				s[j].TraceID, s[j].SpanID = "request", fmt.Sprint(i, j)
			}
			s[kernel].ParentID = s[reduction].SpanID
			s[reduction].Attributes[string(attr.CollectiveBytes)], s[reduction].Attributes[string(attr.CollectiveCommunicator)] = int64(4096), "a1b2"
			run.spans = append(run.spans, s...)
		}
		spoil(run.spans)
		wantVerdict(t, name, name == "", func() { judgeNCCL(run, ncclResult{Trace: "request", Bytes: 4096}) })
	}
}
