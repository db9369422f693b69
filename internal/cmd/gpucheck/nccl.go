//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

type ncclResult struct {
	Trace string
	Bytes int64 // of each reduction
}

// oneNCCLRank makes a real communicator, which needs a GPU but no second one.
func oneNCCLRank() error {
	var result ncclResult
	env := []string{allSpans, "NCCL_DEBUG=WARN", "NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1"} // It needs no network.
	run, err := runPython(runTraced, "nccl", env, &result, "one_nccl_rank.py")
	if err == nil {
		judgeNCCL(run, result)
	}
	return err
}

func judgeNCCL(run programRun, result ncclResult) {
	const allReduce = "ncclAllReduce"
	described, communicators := 0, map[string]bool{}
	for _, s := range run.ranges(allReduce) {
		communicator := s.Attributes.Text(string(attr.CollectiveCommunicator))
		communicators[communicator] = true
		if s.TraceID == result.Trace && s.Attributes.Int(string(attr.CollectiveBytes)) == result.Bytes && strings.Trim(communicator, "0x") != "" {
			described++
		}
	}
	assume("each reduction is a range in its request, with its communicator and its bytes", described == repeats && len(communicators) == 1,
		"%d of %d; communicators: %q", described, repeats, slices.Sorted(maps.Keys(communicators)))

	byID := map[string]otlptest.Span{}
	for _, s := range run.spans {
		byID[s.SpanID] = s
	}
	var reductions, later, misplaced int
	for _, kernel := range run.spansOfType("kernel") {
		var inReduction, inNCCL bool
		for s, known := byID[kernel.ParentID]; known; s, known = byID[s.ParentID] {
			inReduction, inNCCL = inReduction || s.Name == allReduce, inNCCL || strings.HasPrefix(s.Name, "nccl")
		}
		switch {
		case strings.Contains(kernelName(kernel), "sin_kernel") && inNCCL:
			misplaced++
		case strings.Contains(kernelName(kernel), "sin_kernel"):
			later++
		case inReduction:
			reductions++
		}
	}
	assume("NCCL's kernels lie under its ranges", reductions >= repeats, "%d for %d reductions", reductions, repeats)

	var unclosed []string
	for _, s := range run.spansOfType(attr.TypeRange) {
		if s.Attributes[string(attr.RangeUnclosed)] == true {
			unclosed = append(unclosed, s.Name)
		}
	}
	assume("NCCL's ranges close, and own no later work", later == repeats && len(unclosed) == 0,
		"of %d later kernels, %d are outside them and %d inside; never closed: %q", repeats, later, misplaced, unclosed)
	run.assumeNoAnomalies("with NCCL")
}
