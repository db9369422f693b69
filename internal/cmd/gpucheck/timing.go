//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/nvtx"
)

// costs times pushes and pops. The self-test has the cost of a launch.
func costs() error {
	session, err := capture.Open(capture.Options{})
	if err != nil {
		return err
	}
	gpu, err := workload.Open(0)
	raw, rawErr := openRawCUPTI()
	if err := errors.Join(err, rawErr); err != nil {
		return err
	}
	const batch = 500
	discard := func([]byte) {}
	measure := func(what string, limit time.Duration, f func()) {
		times := make([]time.Duration, scaled(5, 200))
		broke(gpu.Context.Do(func() (err error) {
			for i := 0; i < len(times) && err == nil; i++ {
				began := time.Now()
				for range batch {
					f()
				}
				times[i] = time.Since(began) / batch
				err = session.Read(true, discard)
			}
			return err
		}))
		assumeSpeed(fmt.Sprintf("%s takes at most %v", what, limit), median(times) <= limit, "in batches of %d: %s", batch, spread(times))
	}
	var id uint64
	measure("a push and pop of an external id, with two slow calls from Go", 5*time.Microsecond, func() {
		raw.push(externalKindCustom2, 1)
		raw.pop(externalKindCustom2, &id)
	})
	measure("an empty scope", 2*time.Microsecond, func() { _ = inScope("", func() error { return nil }) })
	measure("an empty NVTX range", 2*time.Microsecond, func() { nvtx.Push("range").Pop() })
	return session.Close(discard)
}

// clocks bounds the error of device times: a kernel cannot start before its launch,
// nor end after the wait for it.
func clocks() error {
	r, gpu, err := record("clocks")
	if err != nil {
		return err
	}
	const periods, samples = 4, 100
	period := scaled(20*time.Millisecond, 5*time.Second)
	for range periods {
		runScope(gpu, "", func() (err error) {
			for i := 0; i < samples && err == nil; i++ {
				err = errors.Join(gpu.Tick(gpu.Stream, 1), gpu.Stream.Synchronize())
				time.Sleep(period / samples)
			}
			return err
		})
		r.poll()
	}
	rec, err := r.finish()
	if err != nil {
		return err
	}
	observe("the wall clock is %v ahead of CUPTI's", time.Duration(rec.WallOffset))

	afterLaunch, beforeReturn := margins(&rec.Batch)
	if len(afterLaunch) < periods*samples {
		assume("every kernel has its launch and its wait", false, "%d of %d do", len(afterLaunch), periods*samples)
		return nil
	}
	afterLaunch, beforeReturn = afterLaunch[len(afterLaunch)-periods*samples:], beforeReturn[len(beforeReturn)-periods*samples:]
	var worst time.Duration
	for p := range periods {
		starts, ends := afterLaunch[p*samples:][:samples], beforeReturn[p*samples:][:samples]
		observe("from %v on, launch to start: %s; end to the wait's return: %s", time.Duration(p)*period, spread(starts), spread(ends))
		worst = max(worst, -starts[0], -ends[0]) // which spread has sorted
	}
	assume("device times are within 1 ms of the host's", worst <= time.Millisecond, "the worst is out by at least %v", worst)
	return nil
}

// margins pairs each kernel with its launch and the next wait, in order of launch.
func margins(b *activity.Batch) (afterLaunch, beforeReturn []time.Duration) {
	ops := map[uint64]activity.Op{}
	for _, op := range b.Ops {
		ops[op.Correlation] = op
	}
	var launch *activity.Call
	for _, call := range slices.SortedFunc(slices.Values(b.Calls), func(a, b activity.Call) int { return cmp.Compare(a.Start, b.Start) }) {
		if _, launched := ops[call.Correlation]; launched {
			launch = &call
		} else if launch != nil && call.Name == "cuStreamSynchronize" {
			op := ops[launch.Correlation]
			afterLaunch, beforeReturn = append(afterLaunch, time.Duration(op.Start-launch.Start)), append(beforeReturn, time.Duration(call.End-op.End))
			launch = nil
		}
	}
	return afterLaunch, beforeReturn
}
