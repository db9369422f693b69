//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

var (
	short         = flag.Bool("short", false, "do a little of everything, to try the bundle itself")
	soakTimeLimit = flag.Duration("soak", 2*time.Minute, "end the soak after this long")
)

var experiments = map[string]func() error{
	"launches":       launches,
	"nesting":        nesting,
	"peer-copies":    peerCopies,
	"flushing":       flushing,
	"span-delay":     spanDelay,
	"stream-capture": streamCapture,
	"devices":        devices,
	"late-attach":    lateAttach,
	"costs":          costs,
	"clocks":         clocks,
	"soak":           soak,
	"injection":      injection,
	"exits":          exits,
	"no-gpu":         noGPU,
	"fallback":       eventFallback,
	"nvml":           deviceMetrics,

	// These run Python.
	"python":        describePython,
	"torch":         torchProfiler,
	"torch-compare": torchCompare,
	"decode-cost":   decodeCost,
	"nccl":          oneNCCLRank,
	"cupy-first":    func() error { return firstUser("cupy") },
	"jax-first":     func() error { return firstUser("jax") },

	// Other experiments start these, each in a process of its own.
	"buffers":         buffers,
	"visible-devices": visibleDevices,
	"unguarded":       unguarded,
}

var exitStatus int

func main() {
	flag.Parse()
	experiment := experiments[flag.Arg(0)]
	if experiment == nil {
		fmt.Fprintln(os.Stderr, "usage: gpucheck [-short] [-soak DURATION]", strings.Join(slices.Sorted(maps.Keys(experiments)), "|"))
		os.Exit(2)
	}
	if err := experiment(); !errors.Is(err, errNotRun) {
		broke(err)
	}
	os.Exit(exitStatus)
}

func say(label, format string, args ...any) {
	fmt.Printf("%-9s %s\n", label, safetext.Clean(fmt.Sprintf(format, args...)))
}

// observe reports a fact that otelgpu can live with either way.
func observe(format string, args ...any) { say("observed", format, args...) }

func skip(format string, args ...any) { say("not run", format, args...) }

// assume reports on something that otelgpu relies on, with the evidence.
func assume(assumption string, holds bool, evidence string, args ...any) {
	label := "holds"
	if !holds {
		label, exitStatus = "DIFFERS", 1
	}
	say(label, "%s: %s", assumption, fmt.Sprintf(evidence, args...))
}

// assumeSpeed is assume for a limit on time. A short run is too brief to settle one, so it only reports.
func assumeSpeed(assumption string, holds bool, evidence string, args ...any) {
	if *short {
		say("unjudged", "%s: %s", assumption, fmt.Sprintf(evidence, args...))
		return
	}
	assume(assumption, holds, evidence, args...)
}

func broke(err error) {
	if err != nil {
		exitStatus = 1
		say("BROKE", "%v", err)
	}
}

// scaled picks a size for -short or for a real run.
func scaled[T any](small, full T) T {
	if *short {
		return small
	}
	return full
}

// loaded describes the libraries in use, which is possible once they have loaded.
func loaded() capture.Info {
	info, _ := capture.Load("") // Starting to trace has reported any error.
	return info
}
