//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// repeats is how often launcher.c and the Python programs launch a kernel that is counted.
const repeats = 10

func launcher(args ...string) []string {
	return append([]string{beside("launcher"), workload.PTX, workload.TickSymbol}, args...)
}

func traceLauncher(name string, args ...string) programRun {
	return runTraced(name, []string{allSpans}, launcher(args...)...).quote()
}

// injection traces a C program from the start of its driver to its exit.
func injection() error {
	for _, c := range []struct {
		mode, assumption string
		kernels          int64
	}{
		{"plain", "the driver loads the injection library, and the exit handler gets the last records", repeats},
		{"fork", "a forked child exits at once, and its parent is still traced", 2 * repeats},
		{"release", "records outlive their context", repeats},
	} {
		run := traceLauncher("injection-"+c.mode, c.mode)
		assume(c.assumption, run.err == nil && run.kernels("tick") == c.kernels && len(run.anomalies()) == 0,
			"%d of %d kernels; anomalies: %v; error: %v", run.kernels("tick"), c.kernels, run.anomalies(), run.err)
	}
	return nil
}

// exits leaves a process in the two ways that lose work, which otelgpu must then say.
func exits() error {
	// The exit handler waits at most 5 s, and starting CUDA takes a moment too.
	const promptExit = 8 * time.Second
	running := traceLauncher("exit-running", "running")
	judgeRunningExit(running)
	var untraced time.Duration
	if running.elapsed > promptExit { // The driver itself may wait for the kernel.
		untraced = runProgram("exit-running-untraced", nil, launcher("running")...).elapsed
		observe("untraced, that program takes %v", untraced)
	}
	assumeSpeed("a running kernel does not hold up the exit", running.elapsed <= untraced+promptExit, "the program took %v", running.elapsed)

	sudden := traceLauncher("exit-sudden", "_exit")
	assume("a process that skips its exit handlers is reported", sudden.err == nil && slices.Contains(sudden.anomalies(), anomaly.UncleanExit),
		"anomalies: %v; %d of %d kernels; error: %v", sudden.anomalies(), sudden.kernels("tick"), repeats, sudden.err)
	return nil
}

func judgeRunningExit(run programRun) {
	assume("an exit beside a running kernel keeps the kernels that had finished", run.err == nil && run.kernels("tick") == repeats,
		"%d of %d; error: %v", run.kernels("tick"), repeats, run.err)
	assume("the running kernel is counted as lost, and gets no span", slices.Contains(run.anomalies(), anomaly.Unfinished) && run.kernels("spin") == 0,
		"anomalies: %v; spans: %d", run.anomalies(), run.kernels("spin"))
}

// noGPU hides every GPU from a working driver, where CUPTI 13.2 may crash as it does with no driver.
func noGPU() error {
	hidden := []string{visibleVariable + "="}
	doctor := runProgram("no-gpu-doctor", hidden, beside("otelgpu"), "doctor", "--offline")
	assume("with no GPU visible, doctor names the cause", exitedWith(1, doctor.err) && strings.Contains(doctor.out, "sees no GPU"),
		"%v; see %s", doctor.err, doctor.file)

	// An injected library cannot ask the driver for its GPUs before it calls CUPTI.
	judgeNoGPU(runTraced("no-gpu", hidden, launcher()...).quote())

	direct := runProgram("unguarded", hidden, beside("gpucheck"), "unguarded")
	observe("calling CUPTI with a driver but no GPU; error: %v", direct.err)
	direct.quote()
	return nil
}

// judgeNoGPU needs the status too: a crash in an exit handler comes after the launcher's message.
func judgeNoGPU(run programRun) {
	assume("with no GPU visible, a traced program gets the driver's error and does not crash",
		exitedWith(1, run.err) && slices.Contains(strings.Split(run.out, "\n"), "launcher: cuInit(0) returned 100"), "%v", run.err)
}

// unguarded calls CUPTI although cuInit has failed, which Start never does.
func unguarded() error {
	version, err := cuda.DriverVersion()
	observe("cuDriverGetVersion gave %d, %v; cuInit gave %v", version, err, cuda.Init())
	if err != nil {
		return err
	}
	var getVersion func(*uint32) int32
	for _, c := range capture.Candidates("") {
		if err = bind(c.Path, map[string]any{"cuptiGetVersion": &getVersion}); err == nil {
			var version uint32
			code := getVersion(&version)
			observe("cuptiGetVersion of %s returned %d, and the version %d", c.Path, code, version)
			break
		}
	}
	return err
}
