//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// maxSlowdown is the most that tracing may add to a decoding step, if it is to be left on.
const maxSlowdown = 0.05

// The ways in which decode_timed.py runs a step.
var decodeWays = []string{"eager", "graph"}

// A timing is some seconds of decoding in one way.
type timing struct {
	Steps     []time.Duration `json:"step_ns"`
	CPU       time.Duration   `json:"cpu_ns"`        // of all the process's threads
	ParentCPU time.Duration   `json:"parent_cpu_ns"` // of otelgpu run, if it is traced
	Traces    []string
	Tokens    []int // the last of each sequence

	operations int // that otelgpu put in those traces
}

// mean counts the rare long steps too, as a server's throughput does.
func (t timing) mean() time.Duration {
	var sum time.Duration
	for _, d := range t.Steps {
		sum += d
	}
	return sum / time.Duration(max(len(t.Steps), 1))
}

func (t timing) operationsPerStep() int { return t.operations / max(len(t.Steps), 1) }

// A decodeRun is one process of decode_timed.py.
type decodeRun struct {
	Timings      map[string]timing
	LeastKernels int `json:"least_kernels"` // in a step
}

// decodeCost measures what tracing adds to a step of decoding. It runs untraced before and
// after, and the difference between those two shows how far a figure can be trusted.
func decodeCost() error {
	offBefore, err := timeDecoding("off", "")
	if err != nil {
		return err
	}
	// A setting that fails must not cost the figures of the others.
	type setting struct {
		name string
		decodeRun
	}
	var measured []setting
	measure := func(name string, judge func(decodeRun), graphs string, args ...string) decodeRun {
		run, err := timeDecoding(name, graphs, args...)
		if broke(err); err == nil {
			judge(run)
			measured = append(measured, setting{name, run})
		}
		return run
	}
	byNode := measure("by-node", judgeCountsByNode, "nodes")
	measure("whole-graph", judgeWholeGraphCounts, "whole")
	measure("paused", judgePausedCounts, "nodes", "pause")
	offAfter := offBefore
	if !*short {
		if offAfter, err = timeDecoding("off-again", ""); err != nil {
			return err
		}
	}

	for _, way := range decodeWays {
		off := [2]timing{offBefore.Timings[way], offAfter.Timings[way]}
		operations := byNode.Timings[way].operationsPerStep()
		say("cost", "%s, off: %v and %v a step, of %d operations", way, off[0].mean().Round(time.Microsecond), off[1].mean().Round(time.Microsecond), operations)
		for _, s := range measured {
			judgeCost(way+", "+s.name, s.Timings[way], off, operations)
		}
	}
	return nil
}

// timeDecoding traces with that setting for graphs and the defaults otherwise, or not at all
// if it is empty. It prints the times at once, in case a later process hangs.
func timeDecoding(name, graphs string, args ...string) (decodeRun, error) {
	start, env := runProgram, []string(nil)
	if graphs != "" {
		start, env = runTraced, []string{"OTELGPU_GRAPHS=" + graphs}
	}
	var result decodeRun
	run, err := runPython(start, "cost-"+name, env, &result, "decode_timed.py", args...)
	if err != nil {
		return result, err
	}
	operations := map[string]int{}
	for _, s := range run.spansOfType(attr.TypeSummary) {
		operations[s.TraceID] += int(s.Attributes.Int(string(attr.SummaryOpCount)))
	}
	for key, t := range result.Timings {
		for _, trace := range t.Traces {
			t.operations += operations[trace]
		}
		result.Timings[key] = t
	}
	for _, way := range decodeWays {
		t := result.Timings[way]
		steps := time.Duration(max(len(t.Steps), 1))
		observe("%s, %s: a step takes %v (%s), with %v of CPU time in the program and %v in otelgpu run",
			way, name, t.mean(), spread(t.Steps), t.CPU/steps, t.ParentCPU/steps)
	}
	if graphs != "" {
		run.assumeNoAnomalies("in the " + name + " run")
		broke(os.Remove("cost-" + name + ".jsonl")) // It has tens of megabytes.
	}
	return result, nil
}

// assumeOperations checks that a timing is what its name says. Every step launches the
// same work, so a total that the steps do not divide has lost some.
func assumeOperations(assumption string, t timing, least, most int) {
	steps := len(t.Steps)
	assume(assumption, steps > 0 && t.operations%steps == 0 && least*steps <= t.operations && t.operations <= most*steps,
		"%d operations in %d steps", t.operations, steps)
}

// No step comes near this.
const manyOperations = 100_000

func judgeCountsByNode(run decodeRun) {
	for _, way := range decodeWays {
		assumeOperations("by node, every "+way+" step has all its operations", run.Timings[way], run.LeastKernels, manyOperations)
	}
}

func judgePausedCounts(run decodeRun) {
	for _, way := range decodeWays {
		assumeOperations("while paused, no "+way+" step is traced", run.Timings[way], 0, 0)
	}
	each := max(run.Timings["before"].operationsPerStep(), run.LeastKernels)
	assumeOperations("after a pause, steps are traced as before", run.Timings["after"], each, each)
}

func judgeWholeGraphCounts(run decodeRun) {
	assumeOperations("with graphs whole, eager steps still have all their operations", run.Timings["eager"], run.LeastKernels, manyOperations)
	// A step is the graph, and the copy of its tokens. PyTorch may add two kernels that set its random state.
	assumeOperations("with graphs whole, a graph is one operation", run.Timings["graph"], 2, 4)
}

func judgeCost(name string, traced timing, off [2]timing, operations int) {
	base := (off[0].mean() + off[1].mean()) / 2
	slowdown := float64(traced.mean()-base) / float64(base)
	noise := float64((off[0].mean() - off[1].mean()).Abs()) / float64(base)
	evidence := fmt.Sprintf("%+.1f%% where untraced runs differ by %.1f%%", 100*slowdown, 100*noise)
	var each string
	if operations > 0 {
		each = fmt.Sprintf("; %+d ns an operation", int(traced.mean()-base)/operations)
	}
	say("cost", "%s: %v a step, %s%s", name, traced.mean().Round(time.Microsecond), evidence, each)

	if !slices.Equal(traced.Tokens, off[0].Tokens) {
		assume(name+": tracing leaves the tokens as they were", !slices.Equal(off[0].Tokens, off[1].Tokens),
			"%v, and untraced %v and %v", traced.Tokens, off[0].Tokens, off[1].Tokens)
	}
	if math.Abs(slowdown-maxSlowdown) < 2*noise {
		skip("a verdict on the cost of %s, as the two untraced runs differ too much", name)
		return
	}
	assumeSpeed(fmt.Sprintf("%s: a step is at most %.0f%% slower", name, 100*maxSlowdown), slowdown <= maxSlowdown, "%s", evidence)
}
