//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"errors"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
)

// mixedNodes is the number of nodes in a mixedGraph, beside its kernels.
const mixedNodes = 2

// mixedGraph captures kernels, a memset and a copy.
func mixedGraph(gpu *workload.GPU, kernels int) (cuda.Graph, error) {
	s := gpu.Stream
	return s.Capture(cuda.CaptureThreadLocal, func() error {
		return errors.Join(gpu.Tick(s, kernels), s.Memset(gpu.A, 1, workload.BufferSize), s.Copy(gpu.B, gpu.A, workload.BufferSize))
	})
}

// launches pushes an id, and launches in each way that a program can.
func launches() error {
	const kernels = 3
	r, gpu, err := record("launches")
	if err != nil {
		return err
	}
	type way struct {
		scope, assumption string
		operations        int
	}
	var ways []way
	try := func(scope, assumption string, operations int, launch func() error) {
		ways = append(ways, way{scope, assumption, operations})
		runScope(gpu, scope, launch)
	}

	var graph cuda.Graph
	try("driver", "a driver launch gets the pushed id", 1, func() error { return gpu.Tick(gpu.Stream, 1) })
	try("capture", "launches during stream capture run nothing", 0, func() (err error) {
		graph, err = mixedGraph(gpu, kernels)
		return err
	})
	replay := func() error { return gpu.Stream.LaunchGraph(graph) }
	try("graph", "every node carries the id of the graph's launch", kernels+mixedNodes, replay)
	try("graph again", "a second launch of the graph has its own id", kernels+mixedNodes, replay)
	if rt := openRuntime(gpu); rt != nil {
		try("runtime memset", "a runtime memset gets the pushed id", 1, func() error { return rt.memset(gpu) })
		try("runtime graph", "a runtime graph launch gets the pushed id", kernels+mixedNodes, func() error {
			return status("cudaGraphLaunch", rt.graphLaunch(graph, gpu.Stream))
		})
		if rt.kernel != 0 {
			try("runtime", "a runtime launch gets the pushed id", 1, func() error { return rt.tick(gpu) })
		}
	}

	rec, err := r.finish()
	if err != nil {
		return err
	}
	for _, w := range ways {
		found := rec.scope(w.scope)
		assume(w.assumption, len(found) > 0 && len(found.operations()) == w.operations, "operations expected: %d; records: %v", w.operations, found)
	}
	marked := rec.scope("graph").operations().where(func(r rawRecord) bool { return r.Graph != 0 })
	assume("nodes have a graph id", len(marked) == kernels+mixedNodes, "%d of %d do", len(marked), kernels+mixedNodes)

	sizes := map[string]int{}
	for _, r := range rec.records {
		sizes[r.Kind] = r.Size
	}
	observe("CUPTI %s (API version %d) on a driver for CUDA %d; record sizes: %v", loaded().CUPTI, uint32(loaded().CUPTI), loaded().Driver, sizes)
	return nil
}

// nesting looks at a driver call inside a runtime call, and at ids pushed one on another.
func nesting() error {
	const outerID, innerID = 1<<40 + 1, 1<<40 + 2
	r, gpu, err := record("nesting")
	if err != nil {
		return err
	}
	raw, err := openRawCUPTI()
	if err != nil {
		return err
	}
	broke(gpu.Run(func() error {
		var id uint64
		return errors.Join(
			status("push", raw.push(externalKindCustom2, outerID)), status("push", raw.push(externalKindCustom2, innerID)),
			gpu.Tick(gpu.Stream, 1),
			status("pop", raw.pop(externalKindCustom2, &id)), status("pop", raw.pop(externalKindCustom2, &id)))
	}))
	rt := openRuntime(gpu)
	if rt != nil {
		runScope(gpu, "runtime", func() error {
			if rt.kernel == 0 {
				return rt.memset(gpu)
			}
			return rt.tick(gpu)
		})
	}

	rec, err := r.finish()
	if err != nil {
		return err
	}
	reported := func(id uint64) int {
		return len(rec.records.where(func(r rawRecord) bool { return r.ExternalID == id }))
	}
	assume("only the top of a stack of ids is reported", reported(innerID) > 0 && reported(outerID) == 0,
		"%d records of the top id, %d of the one beneath", reported(innerID), reported(outerID))
	if rt != nil {
		found := rec.scope("runtime")
		operations := found.operations()
		calls := found.ofKind("RUNTIME", "DRIVER").where(func(call rawRecord) bool {
			return slices.ContainsFunc(operations, func(op rawRecord) bool { return op.Correlation == call.Correlation })
		})
		assume("a runtime launch has one or two API records with its operation's id", len(operations) == 1 && (len(calls) == 1 || len(calls) == 2), "%v", calls)
		observe("all records of that launch: %v", found)
	}
	return nil
}

// peerCopies copies between two GPUs, with the kind MEMCPY2 and then without.
func peerCopies() error {
	if err := cuda.Init(); err != nil {
		return err
	}
	if list, err := cuda.Devices(); err != nil {
		return err
	} else if len(list) < 2 {
		skip("peer copies, which need two GPUs")
		return nil
	}
	r, gpu, err := record("peer-copies")
	if err != nil {
		return err
	}
	peer, err1 := workload.Open(1)
	raw, err2 := openRawCUPTI()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	if err := errors.Join(gpu.Context.Do(peer.Context.EnablePeerAccess), peer.Context.Do(gpu.Context.EnablePeerAccess)); err != nil {
		observe("the GPUs cannot reach each other, so the copies go through the host: %v", err)
	}
	copyToPeer := func() error {
		return gpu.Stream.CopyPeer(peer.A, peer.Context, gpu.A, gpu.Context, workload.BufferSize)
	}
	runScope(gpu, "with", copyToPeer)
	r.poll()
	broke(status("cuptiActivityDisable", raw.disable(activityKindMemcpy2)))
	runScope(gpu, "without", copyToPeer)

	rec, err := r.finish()
	if err != nil {
		return err
	}
	assume("a peer copy is reported under the pushed id", len(rec.scope("with").operations()) > 0, "%v", rec.scope("with"))
	observe("with MEMCPY alone enabled, a peer copy gives: %v", rec.scope("without"))
	return nil
}
