//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"os/exec"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

func passes(judge func(tracedRun), run tracedRun) bool {
	exitStatus = 0
	judge(run)
	return exitStatus == 0
}

func TestWithNoGPUTheLauncherMustExitByItself(t *testing.T) {
	for end, want := range map[string]bool{"exit 1": true, "exit 0": false, "exit 139": false, "kill -KILL $$": false} {
		run := tracedRun{out: "launcher: cuInit(0) returned 100\n", err: exec.Command("sh", "-c", end).Run()}
		if got := passes(judgeNoGPU, run); got != want {
			t.Errorf("%s: passed is %t", end, got)
		}
	}
}

func TestTorchMayTakeNothingInSilence(t *testing.T) {
	warning := anomaly.Starved.Describe(1)
	for name, c := range map[string]struct {
		before, during, after, ranges int64
		out                           string
		want                          bool
	}{
		"nothing lost":       {10, 10, 10, 30, "", true},
		"lost and reported":  {10, 0, 0, 30, warning, true},
		"lost during":        {10, 0, 10, 30, "", false},
		"one lost after":     {10, 10, 9, 30, "", false},
		"lost before":        {0, 0, 0, 30, warning, false},
		"ranges are missing": {10, 10, 10, 10, "", false},
	} {
		run := tracedRun{out: c.out}
		for kernel, n := range map[string]int64{"sin_kernel": c.before, "cos_kernel": c.during, "tanh_kernel": c.after} {
			run.spans = append(run.spans, otlptest.Span{Attributes: otlptest.Attributes{
				string(attr.Type): "kernel", string(attr.KernelName): kernel, string(attr.OpCount): n,
			}})
		}
		for range c.ranges {
			run.spans = append(run.spans, otlptest.Span{Name: "launch", Attributes: otlptest.Attributes{string(attr.Type): attr.TypeRange}})
		}
		if got := passes(judgeTorch, run); got != c.want {
			t.Errorf("%s: passed is %t", name, got)
		}
	}
}
