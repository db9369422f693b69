//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// beside returns the path of another file of the bundle.
func beside(name string) string {
	self, _ := os.Executable() // Starting the result reports any fault.
	return filepath.Join(filepath.Dir(self), name)
}

// start runs a program of the bundle with more variables, and returns all that it printed.
func start(env []string, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, beside(program), args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), env...), 5*time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w", program, errors.Join(err, ctx.Err()))
	}
	return string(out), err
}

// exitedWith reports whether a program failed with a status of its own choice, and not by a signal.
func exitedWith(status int, err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == status
}

// save keeps all that a program printed, and returns the file's name.
func save(name, out string) string {
	name += ".out"
	broke(os.WriteFile(name, []byte(out), 0o644))
	return name
}

// quote saves what a program printed, and shows its start and its end.
func quote(name, out string) {
	const each = 10
	file := save(name, out)
	lines := strings.FieldsFunc(out, func(r rune) bool { return r == '\n' })
	if len(lines) > 2*each {
		lines = slices.Replace(lines, each, len(lines)-each, "[more in "+file+"]")
	}
	for _, line := range lines {
		say("", "| %s", line)
	}
}

// A tracedRun is the outcome of otelgpu run.
type tracedRun struct {
	out   string
	err   error
	spans []otlptest.Span
}

func runTraced(name string, env []string, command ...string) tracedRun {
	var run tracedRun
	output := name + ".jsonl"
	run.out, run.err = start(env, "otelgpu", append([]string{"run", "--detail=all", "--output", output, "--"}, command...)...)
	quote(name, run.out)
	if file, err := os.Open(output); err == nil {
		defer file.Close()
		run.spans, err = otlptest.ReadLines(file)
		broke(err)
	}
	return run
}

// kernels counts those whose name has a word.
func (run tracedRun) kernels(word string) (n int64) {
	for _, s := range run.spans {
		if s.Attributes.Text(string(attr.Type)) == "kernel" && strings.Contains(strings.ToLower(s.Attributes.Text(string(attr.KernelName))), word) {
			n += s.Attributes.Int(string(attr.OpCount))
		}
	}
	return n
}

func (run tracedRun) ranges(name string) (n int) {
	for _, s := range run.spans {
		if s.Attributes.Text(string(attr.Type)) == attr.TypeRange && s.Name == name {
			n++
		}
	}
	return n
}

func launcher(args ...string) []string {
	return append([]string{beside("launcher"), workload.PTX, workload.TickSymbol}, args...)
}

// injection traces a C program from the start of its driver to its exit.
func injection() error {
	const each = 10 // as in launcher.c
	plain := runTraced("injection", nil, launcher()...)
	assume("the driver loads the injection library, and the exit handler gets the last records",
		plain.err == nil && plain.kernels("tick") == each, "%d of %d kernels; error: %v", plain.kernels("tick"), each, plain.err)

	forked := runTraced("injection-fork", nil, launcher("fork")...)
	assume("a forked child exits at once, and its parent is still traced",
		forked.err == nil && forked.kernels("tick") == 2*each, "%d of %d kernels; error: %v", forked.kernels("tick"), 2*each, forked.err)

	released := runTraced("injection-release", nil, launcher("release")...)
	assume("records outlive their context",
		released.err == nil && released.kernels("tick") == each, "%d of %d kernels; error: %v", released.kernels("tick"), each, released.err)
	return nil
}

// torchProfiler runs PyTorch's profiler, a second CUPTI client, in a traced process.
func torchProfiler() error {
	const canRun = "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'it finds no GPU')"
	if out, err := exec.Command("python3", "-c", canRun).CombinedOutput(); err != nil {
		lines := strings.Split(strings.TrimSpace(fmt.Sprintf("%v\n%s", err, out)), "\n")
		skip("torch.profiler, which needs a python3 with PyTorch for CUDA: %s", lines[len(lines)-1])
		return nil
	}
	// PyTorch brings a libcupti of its own, which the search is to find.
	judgeTorch(runTraced("torch", []string{capture.LibraryVariable + "="}, "python3", beside("torch_profiler.py")))
	return nil
}

func judgeTorch(run tracedRun) {
	const each = 10 // as in torch_profiler.py
	for line := range strings.Lines(run.out) {
		if path, ok := strings.CutPrefix(line, "loaded CUPTI: "); ok {
			observe("the process loaded %s", strings.TrimSpace(path))
		}
	}
	before, during, after := run.kernels("sin_kernel"), run.kernels("cos_kernel"), run.kernels("tanh_kernel")
	reported := strings.Contains(run.out, string(anomaly.Starved))
	assume("a program that uses torch.profiler runs to its end", run.err == nil, "error: %v", run.err)
	assume("PyTorch's kernels are traced until torch.profiler starts", before == each, "%d of %d", before, each)
	assume("if torch.profiler takes any record, otelgpu says so", reported || during == each && after == each,
		"of %d kernels each, %d during it and %d after; %s reported: %t", each, during, after, anomaly.Starved, reported)
	assume("PyTorch's NVTX ranges become spans", run.ranges("launch") == 3*each, "%d of %d", run.ranges("launch"), 3*each)
}

// noGPU hides every GPU from a working driver, where CUPTI 13.2 may crash as it does with no driver.
func noGPU() error {
	hidden := []string{visibleVariable + "="}
	out, err := start(hidden, "otelgpu", "doctor", "--offline")
	assume("with no GPU visible, doctor names the cause", exitedWith(1, err) && strings.Contains(out, "sees no GPU"),
		"%v; see %s", err, save("no-gpu-doctor", out))

	// An injected library cannot ask the driver for its GPUs before it calls CUPTI.
	judgeNoGPU(runTraced("no-gpu", hidden, launcher()...))

	out, err = start(hidden, "gpucheck", "unguarded")
	observe("calling CUPTI with a driver but no GPU; error: %v", err)
	quote("unguarded", out)
	return nil
}

// judgeNoGPU needs the status too: a crash in an exit handler comes after the launcher's message.
func judgeNoGPU(run tracedRun) {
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
