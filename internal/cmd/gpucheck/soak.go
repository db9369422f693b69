//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

const (
	// CUPTI's pool on the device holds about this many operations, and a tracer
	// that leaks them gets zero times from then on.
	poolLimit = 25_000_000

	soakGraphNodes = 200
	mebibyte       = 1 << 20
)

// soak replays a graph under the whole product, and watches memory and CPU time.
// It saves no fixture, which would take gigabytes.
func soak() error {
	ctx := context.Background()
	// With few spans and no limit on them, any drop is a fault of capture.
	tracer, err := otelgpu.Start(ctx, otelgpu.WithSpanExporter(tracetest.NewNoopExporter()),
		otelgpu.WithDetail(otelgpu.DetailSummary), otelgpu.WithRateLimit(0))
	if err != nil {
		return err
	}
	gpu, err := openTraced()
	if err != nil {
		return err
	}
	var graph cuda.Graph
	err = gpu.Run(func() (err error) {
		graph, err = mixedGraph(gpu, soakGraphNodes-mixedNodes)
		return err
	})
	if err := errors.Join(err, tracer.Flush(ctx)); err != nil {
		return err
	}
	before := tracer.Stats().Operations.Seen

	serve := func() error {
		return gpu.Run(func() error { return request(func() error { return gpu.Stream.LaunchGraph(graph) }) })
	}
	const stages = 10
	var (
		nodes, goal = 0, scaled(20_000, poolLimit*6/5)
		deadline    = time.Now().Add(*soakTimeLimit)
		usages      = []usage{measureUsage(gpu)}
	)
	for stage := 1; stage <= stages && err == nil && time.Now().Before(deadline); stage++ {
		from := nodes
		for ; nodes < goal*stage/stages && err == nil && time.Now().Before(deadline); nodes += soakGraphNodes {
			err = serve()
		}
		last, now := usages[len(usages)-1], measureUsage(gpu)
		usages = append(usages, now)
		observe("%d nodes: resident %d MiB, device memory in use %d MiB, %v of CPU time a node (waiting included), drops %v",
			nodes, now.resident/mebibyte, now.device/mebibyte, (now.cpu-last.cpu)/time.Duration(max(nodes-from, 1)), tracer.Stats().Drops)
	}
	broke(errors.Join(err, tracer.Shutdown(ctx)))

	if nodes <= poolLimit {
		skip("going past %d graph nodes: this run stopped at %d", poolLimit, nodes)
	}
	stats := tracer.Stats()
	assume("every graph node is reported with its times", stats.Operations.Seen-before == uint64(nodes) && len(stats.Drops) == 0,
		"%d of %d; drops %v, anomalies %v", stats.Operations.Seen-before, nodes, stats.Drops, stats.Anomalies)
	warm, end := usages[len(usages)/2], usages[len(usages)-1]
	assume("memory stops growing", end.resident-warm.resident < 128*mebibyte && end.device-warm.device < 128*mebibyte,
		"in the second half, resident %+d MiB, device %+d MiB (other processes count in that)",
		(end.resident-warm.resident)/mebibyte, (end.device-warm.device)/mebibyte)
	return nil
}

type usage struct {
	resident, device int // bytes
	cpu              time.Duration
}

func measureUsage(gpu *workload.GPU) (u usage) {
	var size, pages int
	statm, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(statm), &size, &pages)
	}
	var times syscall.Rusage
	broke(errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &times), gpu.Context.Do(func() error {
		free, total, err := cuda.Memory()
		u.device = total - free
		return err
	})))
	u.resident, u.cpu = pages*os.Getpagesize(), time.Duration(times.Utime.Nano()+times.Stime.Nano())
	return u
}
