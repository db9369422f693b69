//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"
)

// kernelTimes has the duration of each run of a kernel, by its full name.
type kernelTimes map[string][]time.Duration

func (k kernelTimes) add(name string, d time.Duration) {
	const comparedBytes = 4000 // otelgpu cuts a name a little after this.
	name = name[:min(len(name), comparedBytes)]
	k[name] = append(k[name], d)
}

func (k kernelTimes) total() (kernels int, sum time.Duration) {
	for _, times := range k {
		kernels += len(times)
		for _, d := range times {
			sum += d
		}
	}
	return kernels, sum
}

// torchCompare runs the same model under otelgpu and, in another process, under torch.profiler.
func torchCompare() error {
	const profile = "compare-profiler.json"
	var traced, profiled struct {
		Trace  string
		Tokens [][]int
		CUPTI  []string
	}
	run, err := runPython(runTraced, "compare", []string{allSpans}, &traced, "decode_once.py")
	if err != nil {
		return err
	}
	ours := kernelTimes{}
	for _, s := range run.spansOfType("kernel") {
		if s.TraceID == traced.Trace {
			ours.add(kernelName(s), time.Duration(s.End-s.Start))
		}
	}
	assumeOneCUPTI(traced.CUPTI)
	run.assumeNoAnomalies("with a PyTorch model")

	if _, err := runPython(runProgram, "compare-profiler", nil, &profiled, "decode_once.py", profile); err != nil {
		return err
	}
	theirs, err := readProfile(profile)
	if err != nil {
		return err
	}
	assume("both processes decode the same tokens", len(traced.Tokens) > 0 && reflect.DeepEqual(traced.Tokens, profiled.Tokens), "over %d steps", len(traced.Tokens))
	compareKernels(ours, theirs)
	return nil
}

// readProfile shares no code with otelgpu's importer, so that the two cannot share a fault.
func readProfile(path string) (kernelTimes, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var profile struct {
		TraceEvents []struct {
			Cat, Name string
			Dur       float64 // microseconds
		}
	}
	if err := json.Unmarshal(text, &profile); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	kernels := kernelTimes{}
	for _, e := range profile.TraceEvents {
		if e.Cat == "kernel" {
			kernels.add(e.Name, time.Duration(e.Dur*float64(time.Microsecond)))
		}
	}
	return kernels, nil
}

// compareKernels judges otelgpu's kernels by torch.profiler's. The two runs are different
// processes, so a kernel of a few microseconds may well differ by one.
func compareKernels(ours, theirs kernelTimes) {
	const totalTolerance, medianTolerance, slack = 0.10, 0.20, time.Microsecond
	within := func(got, want time.Duration, tolerance float64) bool {
		return (got - want).Abs() <= max(time.Duration(float64(want)*tolerance), slack)
	}
	all := maps.Clone(theirs)
	maps.Copy(all, ours)
	var miscounted, mistimed int
	for _, name := range slices.Sorted(maps.Keys(all)) {
		got, want := ours[name], theirs[name]
		switch {
		case len(got) != len(want):
			miscounted++
			observe("otelgpu has %d and torch.profiler %d of %.300s", len(got), len(want), name)
		case !within(median(got), median(want), medianTolerance):
			mistimed++
			observe("the median is %v by otelgpu and %v by torch.profiler for %.300s", median(got), median(want), name)
		}
	}
	ourCount, ourTime := ours.total()
	theirCount, theirTime := theirs.total()
	assume("the request has the kernel names and counts that torch.profiler gives", ourCount > 0 && miscounted == 0,
		"%d kernels against %d; %d of %d names differ", ourCount, theirCount, miscounted, len(all))
	assume("their durations agree, to 10% in total and to 20% or 1 µs in each median", ourCount > 0 && within(ourTime, theirTime, totalTolerance) && mistimed == 0,
		"%v against %v; %d medians differ", ourTime, theirTime, mistimed)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
