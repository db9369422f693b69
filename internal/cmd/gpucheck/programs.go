//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// beside returns the path of another file of the bundle.
func beside(name string) string {
	self, _ := os.Executable() // Starting the result reports any fault.
	return filepath.Join(filepath.Dir(self), name)
}

// A programRun is the outcome of a program that an experiment started.
type programRun struct {
	file    string // has out
	out     string
	err     error
	elapsed time.Duration
	spans   []otlptest.Span // if it ran under otelgpu run
}

// runProgram runs a command with more variables. Its output goes straight to NAME.out,
// so that it is kept, with any stacks, when the runner ends a step that hangs.
func runProgram(name string, env []string, command ...string) programRun {
	run := programRun{file: name + ".out"}
	file, err := os.Create(run.file)
	if err != nil {
		return programRun{err: err}
	}
	defer file.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), file, file
	began := time.Now()
	if err := cmd.Run(); err != nil {
		run.err = fmt.Errorf("%s: %w", filepath.Base(command[0]), err)
	}
	run.elapsed = time.Since(began)
	out, err := os.ReadFile(run.file)
	broke(err)
	run.out = string(out)
	return run
}

// runTraced runs a command under otelgpu run, whose settings are the defaults unless env has others.
func runTraced(name string, env []string, command ...string) programRun {
	output := name + ".jsonl"
	run := runProgram(name, env, append([]string{beside("otelgpu"), "run", "--output", output, "--"}, command...)...)
	if file, err := os.Open(output); err == nil {
		defer file.Close()
		run.spans, err = otlptest.ReadLines(file)
		broke(err)
	}
	return run
}

// allSpans makes otelgpu run fold nothing.
const allSpans = "OTELGPU_DETAIL=all"

// runExperiment runs a part of an experiment that needs a process of its own. Its findings count as ours.
func runExperiment(env []string, args ...string) {
	cmd := exec.Command(beside("gpucheck"), append([]string{fmt.Sprint("-short=", *short)}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdout, os.Stderr
	if err := cmd.Run(); exitedWith(1, err) { // It has said why.
		exitStatus = 1
	} else if err != nil {
		broke(fmt.Errorf("%s: %w", args[0], err))
	}
}

// exitedWith reports whether a program failed with a status of its own choice, and not by a signal.
func exitedWith(status int, err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == status
}

// quote shows the start and the end of what the program printed.
func (run programRun) quote() programRun {
	const each = 8
	lines := slices.DeleteFunc(strings.Split(run.out, "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, resultPrefix) })
	if len(lines) > 2*each {
		lines = slices.Replace(lines, each, len(lines)-each, "[more in "+run.file+"]")
	}
	for _, line := range lines {
		say("", "| %.400s", line)
	}
	return run
}

// anomalies returns the reasons that otelgpu run reported.
func (run programRun) anomalies() (reasons []anomaly.Reason) {
	for _, row := range anomaly.Rows() {
		if strings.Contains(run.out, fmt.Sprintf(" %s (%s: ", row.Reason, row.Unit)) {
			reasons = append(reasons, row.Reason)
		}
	}
	return reasons
}

// assumeNoAnomalies judges a run in which nothing should have gone amiss.
func (run programRun) assumeNoAnomalies(when string) {
	assume(when+", otelgpu reports no anomaly", len(run.anomalies()) == 0, "it reported %v", run.anomalies())
}

func (run programRun) spansOfType(kind string) []otlptest.Span {
	return slices.DeleteFunc(slices.Clone(run.spans), func(s otlptest.Span) bool { return s.Attributes.Text(string(attr.Type)) != kind })
}

func kernelName(s otlptest.Span) string { return s.Attributes.Text(string(attr.KernelName)) }

// kernels counts those whose name has a word.
func (run programRun) kernels(word string) (n int64) {
	for _, s := range run.spansOfType("kernel") {
		if strings.Contains(kernelName(s), word) {
			n += s.Attributes.Int(string(attr.OpCount))
		}
	}
	return n
}

func (run programRun) ranges(name string) []otlptest.Span {
	return slices.DeleteFunc(run.spansOfType(attr.TypeRange), func(s otlptest.Span) bool { return s.Name != name })
}
