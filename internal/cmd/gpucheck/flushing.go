//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
)

// flushing measures when records arrive, which is what watermarks rest on.
func flushing() error {
	r, gpu, err := record("flushing")
	if err != nil {
		return err
	}
	long := scaled(300*time.Millisecond, 1500*time.Millisecond)
	watch(r, gpu, "under steady load", scaled(300*time.Millisecond, 3*time.Second), nil)
	watch(r, gpu, "beside a kernel of "+long.String(), long+2*pollPeriod, func() error { return gpu.Spin(gpu.Stream, long) })
	watchLongCall(r, gpu, long)

	// With one kernel still running, an ordinary flush and then a forced one.
	const finished = 10
	broke(gpu.Context.Do(func() error {
		return inScope("forced", func() error {
			return errors.Join(gpu.Tick(gpu.Stream, finished), gpu.Stream.Synchronize(), gpu.Spin(gpu.Stream, long))
		})
	}))
	ordinary := len(r.poll().Ops)
	rec, err := r.stop()
	if err != nil {
		return err
	}
	observe("with %d kernels finished and one running, an ordinary flush delivered %d", finished, ordinary)
	kernels := rec.scope("forced").ofKind(kindKernel)
	timed := kernels.where(func(r rawRecord) bool { return r.Name == workload.TickSymbol && r.Start > 0 && r.End >= r.Start })
	assume("a forced flush delivers finished kernels with their times", len(timed) == finished, "%d of %d", len(timed), finished)
	running := kernels.where(func(r rawRecord) bool { return r.Name != workload.TickSymbol })
	observe("for the running kernel, the forced flush delivered %v", running)
	for _, k := range running {
		observe("its start is %d and its end %d", k.Start, k.End)
	}
	return gpu.Context.Do(cuda.Synchronize)
}

// watch polls as the tracer does, while two threads launch short kernels. The
// first of them begins with first, if that is not nil.
func watch(r *recorder, gpu *workload.GPU, when string, length time.Duration, first func() error) {
	const burst = 5
	var (
		threads  sync.WaitGroup
		launched atomic.Int64
		errs     [2]error
	)
	seen := deliveries{calls: map[uint64]int64{}, watermark: r.poll().Watermark}
	stopAt := time.Now().Add(length)
	for i := range errs {
		threads.Go(func() {
			errs[i] = gpu.Run(func() error {
				s, err := cuda.NewStream()
				if i == 0 && first != nil && err == nil {
					err = first()
					launched.Add(1)
				}
				for ; err == nil && time.Now().Before(stopAt); time.Sleep(5 * time.Millisecond) {
					err = gpu.Tick(s, burst)
					launched.Add(burst)
				}
				return err
			})
		})
	}
	for ; time.Now().Before(stopAt); time.Sleep(pollPeriod) {
		seen.add(r.poll())
	}
	threads.Wait()
	broke(errors.Join(errs[:]...))
	for polls := scaled(3, 50); polls > 0 && len(seen.ops) < int(launched.Load()); polls-- {
		seen.add(r.poll())
		time.Sleep(pollPeriod)
	}

	observe("%s, from a kernel's end to its delivery: %s", when, spread(seen.delays))
	observe("%s, the watermark's lag: %s", when, spread(seen.lags))
	assume(when+", ordinary flushes deliver every kernel", len(seen.ops) == int(launched.Load()), "%d of %d", len(seen.ops), launched.Load())
	assume(when+", no kernel arrives after the watermark has passed its launch", seen.late() == 0, "%d did", seen.late())
}

// watchLongCall shows whether CUPTI holds a buffer for a call that is under way. If not,
// a launch that blocks, as on a full queue, can arrive after its watermark.
func watchLongCall(r *recorder, gpu *workload.GPU, length time.Duration) {
	// The kernel must not hold the buffer, so it is launched untraced.
	broke(errors.Join(r.session.Pause(), gpu.Context.Do(func() error { return gpu.Spin(gpu.Stream, length) }), r.session.Resume()))
	watermark := r.poll().Watermark
	returned := make(chan error, 1)
	go func() { returned <- gpu.Context.Do(gpu.Stream.Synchronize) }()
	for waiting := true; waiting; {
		select {
		case err := <-returned:
			broke(err)
			waiting = false
		case <-time.After(pollPeriod):
		}
		b := r.poll()
		for _, call := range b.Calls {
			if call.Name == "cuStreamSynchronize" {
				observe("a call that blocked for %v arrived with the watermark %v past its start",
					time.Duration(call.End-call.Start), time.Duration(watermark-call.Start))
			}
		}
		watermark = b.Watermark
	}
}

// deliveries keeps when each operation arrived.
type deliveries struct {
	watermark    int64
	calls        map[uint64]int64 // start, by correlation id
	ops          []delivery
	delays, lags []time.Duration
}

type delivery struct {
	correlation uint64
	watermark   int64 // the one before it came
}

func (d *deliveries) add(b *activity.Batch) {
	for _, call := range b.Calls {
		d.calls[call.Correlation] = call.Start
	}
	for _, op := range b.Ops {
		d.ops = append(d.ops, delivery{op.Correlation, d.watermark})
		d.delays = append(d.delays, time.Duration(b.Now-op.End))
	}
	if d.watermark = b.Watermark; b.Watermark > 0 {
		d.lags = append(d.lags, time.Duration(b.Now-b.Watermark))
	}
}

func (d *deliveries) late() (n int) {
	for _, op := range d.ops {
		if launch, known := d.calls[op.correlation]; known && launch < op.watermark {
			n++
		}
	}
	return n
}
