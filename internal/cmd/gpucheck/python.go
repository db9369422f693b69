//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// The conventions of bundle/harness.py.
const (
	resultPrefix = "result "
	statusNotRun = 77
)

// errNotRun ends an experiment that has said why it cannot run.
var errNotRun = errors.New("not run")

// runPython runs one of the bundle's Python programs by runProgram or runTraced, and
// decodes the result that it prints.
func runPython(start func(string, []string, ...string) programRun, name string, env []string, result any, script string, args ...string) (programRun, error) {
	env = append(env,
		capture.LibraryVariable+"=", // PyTorch brings a libcupti, which the search is to find.
		fmt.Sprint("GPUCHECK_SHORT=", *short),
		"PYTHONFAULTHANDLER=1", // for stacks when it crashes, or is aborted as hung
		"PYTHONUNBUFFERED=1")
	run := start(name, env, append([]string{"python3", beside(script)}, args...)...)
	if exitedWith(statusNotRun, run.err) {
		_, why, _ := strings.Cut(run.out, "not run: ")
		why, _, _ = strings.Cut(why, "\n")
		skip("%s", why)
		return run, errNotRun
	}
	if run.quote(); run.err != nil {
		return run, fmt.Errorf("%s: %w; see %s", script, run.err, run.file)
	}
	for line := range strings.Lines(run.out) {
		if text, ok := strings.CutPrefix(line, resultPrefix); ok {
			return run, json.Unmarshal([]byte(text), result)
		}
	}
	return run, fmt.Errorf("%s printed no result; see %s", script, run.file)
}

// describePython tells the runner whether to run the Python steps, and which libcupti to check first.
func describePython() error {
	if _, err := exec.LookPath("python3"); err != nil {
		skip("the Python steps, as there is no python3")
		return nil
	}
	var result struct {
		Versions string
		CUPTI    []string
	}
	if _, err := runPython(runProgram, "python", nil, &result, "describe_torch.py"); err != nil {
		return err
	}
	observe("%s", result.Versions)
	for _, path := range result.CUPTI {
		observe("PyTorch's CUPTI is %s", path)
	}
	return nil
}

// assumeOneCUPTI judges the copies of libcupti that a traced PyTorch process had loaded.
func assumeOneCUPTI(loaded []string) {
	own := os.Getenv("GPUCHECK_TORCH_CUPTI") // The runner sets it, unless PyTorch loads none.
	assume("otelgpu and PyTorch share one libcupti, which is PyTorch's own", len(loaded) == 1 && (own == "" || loaded[0] == own), "the process had %q", loaded)
}

// torchProfiler runs PyTorch's profiler, a second CUPTI client, in a traced process.
func torchProfiler() error {
	var result struct {
		Profiled int
		CUPTI    []string
	}
	run, err := runPython(runTraced, "torch", []string{allSpans}, &result, "torch_profiler.py")
	if err != nil {
		return err
	}
	observe("torch.profiler itself saw %d of %d kernels", result.Profiled, repeats)
	assumeOneCUPTI(result.CUPTI)
	judgeTorch(run)
	return nil
}

func judgeTorch(run programRun) {
	before, during, after := run.kernels("sin_kernel"), run.kernels("cos_kernel"), run.kernels("tanh_kernel")
	reasons := run.anomalies()
	assume("PyTorch's kernels are traced until torch.profiler starts", before == repeats, "%d of %d", before, repeats)
	assume("if torch.profiler takes any record, otelgpu says so", slices.Contains(reasons, anomaly.Starved) || during == repeats && after == repeats,
		"of %d kernels each, %d during it and %d after; anomalies: %v", repeats, during, after, reasons)
	assume("torch.profiler's clock is not taken for a step of the system's", !slices.Contains(reasons, anomaly.ClockStep), "anomalies: %v", reasons)
	assume("PyTorch's NVTX ranges become spans", len(run.ranges("launch")) == 3*repeats, "%d of %d", len(run.ranges("launch")), 3*repeats)
}

// A period is a start and an end, in Unix nanoseconds.
type period [2]int64

// firstUser lets another library start CUDA, and imports PyTorch afterwards.
func firstUser(library string) error {
	var result struct {
		First, Torch period
		CUPTI        []string
	}
	env := []string{allSpans, "XLA_PYTHON_CLIENT_PREALLOCATE=false"} // JAX would leave PyTorch little memory.
	run, err := runPython(runTraced, library+"-first", env, &result, "first_user.py", library)
	if err != nil {
		return err
	}
	// XLA's names for its kernels change with its version, so they are found by time.
	kernelsDuring := func(p period) map[string]int {
		counts := map[string]int{}
		for _, s := range run.spansOfType("kernel") {
			if p[0] <= s.Start && s.End <= p[1] {
				counts[s.Name]++
			}
		}
		return counts
	}
	allRepeated := func(counts map[string]int) bool {
		for _, n := range counts {
			if n%repeats != 0 {
				return false
			}
		}
		return len(counts) > 0
	}
	first, torch := kernelsDuring(result.First), kernelsDuring(result.Torch)
	assume(library+"'s kernels are traced", allRepeated(first), "%d calls gave %v", repeats, first)
	assume("PyTorch loads after "+library+", and its kernels are traced", allRepeated(torch), "%d calls gave %v", repeats, torch)
	assumeOneCUPTI(result.CUPTI)
	run.assumeNoAnomalies("with " + library + " first")
	return nil
}
