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
	runExperiment(nil, "buffers")
	r, gpu, err := record("flushing")
	if err != nil {
		return err
	}
	long := scaled(300*time.Millisecond, 1500*time.Millisecond)
	watch(r, gpu, "under steady load", scaled(300*time.Millisecond, 3*time.Second), nil)
	watch(r, gpu, "beside a kernel of "+long.String(), long+2*pollPeriod, func() error { return gpu.Spin(gpu.Stream, long) })
	watchLongCall(r, gpu, long)

	// Stopping forces a flush, here with one kernel still running.
	broke(gpu.Context.Do(func() error {
		return inScope("forced", func() error {
			return errors.Join(gpu.Tick(gpu.Stream, repeats), gpu.Stream.Synchronize(), gpu.Spin(gpu.Stream, long))
		})
	}))
	rec, err := r.stop()
	if err != nil {
		return err
	}
	timed := rec.scope("forced").where(isTimedTick)
	assume("stopping beside a running kernel delivers the finished ones with their times", len(timed) == repeats, "%d of %d", len(timed), repeats)
	return gpu.Context.Do(cuda.Synchronize)
}

// streamCapture flushes from another thread while a stream is captured in global mode, as
// PyTorch does it. In that mode, a wait or a query by any thread spoils the capture.
func streamCapture() error {
	const nodes = 4
	r, gpu, err := record("stream-capture")
	if err != nil {
		return err
	}
	raw, err := openRawCUPTI()
	if err != nil {
		return err
	}
	flushes := []string{"an ordinary flush", "a forced flush"}
	for i, flush := range flushes {
		var graph cuda.Graph
		err := gpu.Run(func() error {
			// The flush has finished kernels to collect, and one that still runs.
			busy, err := cuda.NewStream()
			if err != nil {
				return err
			}
			if err := errors.Join(gpu.Tick(gpu.Stream, repeats), gpu.Stream.Synchronize(), gpu.Spin(busy, 5*pollPeriod)); err != nil {
				return err
			}
			graph, err = gpu.Stream.Capture(cuda.CaptureGlobal, func() error {
				before, flushed := gpu.Tick(gpu.Stream, nodes/2), make(chan error)
				go func() { flushed <- raw.flush(i == 1) }() // This goroutine keeps its thread.
				return errors.Join(before, <-flushed, gpu.Tick(gpu.Stream, nodes/2))
			})
			return err
		})
		if assume("a global-mode stream capture survives "+flush, err == nil, "error: %v", err); err == nil {
			runScope(gpu, flush, func() error { return gpu.Stream.LaunchGraph(graph) })
		}
	}
	rec, err := r.finish()
	if err != nil {
		return err
	}
	for _, flush := range flushes {
		timed := rec.scope(flush).where(isTimedTick)
		assume("the graph that was captured across "+flush+" is traced", len(timed) == nodes, "%d of %d nodes", len(timed), nodes)
	}
	return nil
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
