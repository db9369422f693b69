//go:build cgo && linux && (amd64 || arm64)

package cupti_test

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

func TestLongKernelHoldsBackItsBuffer(t *testing.T) {
	onEveryVersion(t, nil, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() {
			// Long enough for silence to be put to the test of starvation.
			gpu.Launch(cudasim.Op{Name: "long", Duration: 1300 * time.Millisecond, Stream: 20})
			kernels(gpu, "short", 5)
		})
		launched := time.Now().UnixNano()
		r.ReadUntil("the kernels", func() bool {
			if len(r.Ops) == 0 && (r.Watermark > launched || len(r.Spans) > 0) {
				t.Fatal("the watermark passed work that had not been delivered")
			}
			do(2, func() {})
			return len(r.Ops) == 6
		})
		r.Settle()
		r.WantWork(work{owned("long", 1): 1, owned("short", 1): 5})
		r.WantAnomalies(nil)
	})
}

// The delay is counted in launches, so that a slow machine cannot fail the test.
func TestWorkArrivesFromAGPUThatIsNeverIdle(t *testing.T) {
	t.Parallel()
	onEveryVersion(t, settings{cudasim.KeepTruth: 1}, func(t *testing.T, gpu *cudasim.GPU) {
		const period, launches = 100 * time.Millisecond, 20
		r := capturetest.Start(t)
		gpu.Kernel("k", 2*period)
		for range launches {
			do(1, func() { gpu.Kernel("k", period) })
			truth := gpu.Truth()
			time.Sleep(time.Until(time.Unix(0, truth[len(truth)-1].Start)))
			r.Read()
			if behind := len(truth) - r.Work()[owned("k", 1)]; behind > 10 {
				t.Fatalf("the spans are %d launches behind", behind)
			}
		}
		gpu.Synchronize()
		r.Close()
		r.WantWork(work{owned("k", 1): launches, unowned("k"): 1})
		r.WantAnomalies(nil)
	})
}

// onEitherCUPTI runs a test where a held buffer shows the times of what has finished, and where it does not.
func onEitherCUPTI(t *testing.T, f func(t *testing.T, gpu *cudasim.GPU)) {
	t.Parallel()
	for name, late := range map[string]int64{"early times": 0, "late times": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onNewest(t, settings{cudasim.LateTimes: late}, func(gpu *cudasim.GPU) { f(t, gpu) })
		})
	}
}

const hungKernel = "_Z23ncclDevKernel_AllReducePv"

func TestWorkGetsPastAKernelThatNeverEnds(t *testing.T) {
	onEitherCUPTI(t, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		gpu.Launch(cudasim.Op{Name: "before", Duration: brief, Stream: 20}, cudasim.Op{Name: hungKernel, Duration: time.Hour, Stream: 20})
		launched := 0
		r.ReadUntil("spans", func() bool {
			launched++
			do(1, func() { kernels(gpu, "beside", 1) })
			time.Sleep(50 * time.Millisecond)
			return r.Work()[owned("beside", 1)] > 0
		})
		r.Close()
		r.WantWork(work{owned("beside", 1): launched, unowned("before"): 1})
		r.WantAnomalies(anomalies{anomaly.StuckKernel: 1, anomaly.Unfinished: 1})
		r.WantDetails("ncclDevKernel_AllReduce has not finished")
	})
}

func TestHungKernelIsNamedThoughNothingElseRuns(t *testing.T) {
	onEitherCUPTI(t, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		gpu.Launch(cudasim.Op{Name: "before", Duration: brief}, cudasim.Op{Name: hungKernel, Duration: time.Hour}, cudasim.Op{Name: "behind"})
		r.ReadUntil("the name", func() bool { return r.Count(anomaly.StuckKernel) > 0 })
		r.Close()
		r.WantAnomalies(anomalies{anomaly.StuckKernel: 1, anomaly.Unfinished: 2})
		r.WantDetails("ncclDevKernel_AllReduce has not finished")
	})
}

func TestLongKernelThatHoldsUpNothingIsKept(t *testing.T) {
	onEitherCUPTI(t, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() { gpu.Kernel("long", 5*time.Second) })
		r.ReadUntil("the kernel", func() bool { return len(r.Ops) > 0 || r.Count(anomaly.Unfinished) > 0 })
		r.Close()
		r.WantWork(work{owned("long", 1): 1})
	})
}

func TestKernelsThatEachTakeSecondsAreKept(t *testing.T) {
	t.Parallel()
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		gpu.Launch(cudasim.Op{Name: "long", Duration: 4 * time.Second}, cudasim.Op{Name: "long", Duration: 2 * time.Second})
		r.ReadUntil("the kernels", func() bool { return len(r.Ops) == 2 || r.Count(anomaly.Unfinished) > 0 })
		r.Close()
		r.WantWork(work{unowned("long"): 2})
	})
}

func TestLongKernelIsKeptIfCUPTIWillNotReadItEarly(t *testing.T) {
	t.Parallel()
	onNewest(t, settings{cudasim.RefuseUnfinished: 1}, func(gpu *cudasim.GPU) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		r := capturetest.Start(t)
		r.Settle()
		gpu.Kernel("long", 6*time.Second)
		// Another thread reads at first, so that the answer to a late probe finds room in the kernel's buffer.
		var other sync.WaitGroup
		other.Go(func() {
			for until := time.Now().Add(2 * time.Second); time.Now().Before(until); time.Sleep(5 * time.Millisecond) {
				_ = r.Source.Read(r.Add) // The reads below meet any error again.
			}
		})
		other.Wait()
		r.ReadUntil("the kernel", func() bool { return len(r.Ops) > 0 || r.Count(anomaly.UnreadableBuffer) > 0 })
		r.Close()
		r.WantWork(work{unowned("long"): 1})
		r.WantAnomalies(anomalies{anomaly.StuckKernel: 1})
		r.WantDetails("an operation has not finished")
	})
}

func TestWorkThatOvertookAHungKernelArrivesThoughNoMoreComes(t *testing.T) {
	onEitherCUPTI(t, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		gpu.Launch(cudasim.Op{Name: hungKernel, Duration: time.Hour, Stream: 20})
		do(1, func() { kernels(gpu, "beside", 20) })
		r.ReadUntil("spans", func() bool { return len(r.Spans) > 0 })
		r.Close()
		r.WantWork(work{owned("beside", 1): 20})
		r.WantAnomalies(anomalies{anomaly.StuckKernel: 1, anomaly.Unfinished: 1})
	})
}

// PyTorch launches a backward pass from a thread of its own, into the same stream.
func TestQueueThatTwoThreadsFeedIsNotStuck(t *testing.T) {
	onEitherCUPTI(t, func(t *testing.T, gpu *cudasim.GPU) {
		const backward = 60
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		r := capturetest.Start(t)
		gpu.Kernel("forward", 200*time.Millisecond)
		var autograd sync.WaitGroup
		autograd.Go(func() {
			gpu.Launch(slices.Repeat([]cudasim.Op{{Name: "backward", Duration: 100 * time.Millisecond}}, backward)...)
		})
		autograd.Wait()
		gpu.Kernel("optimizer", brief)
		r.ReadUntil("the queue", func() bool { return len(r.Ops) == backward+2 || r.Count(anomaly.Unfinished) > 0 })
		r.Close()
		r.WantAnomalies(nil)
	})
}

// An overloaded GPU leaves each kernel unfinished for seconds, but is not stuck.
func TestLongQueueIsNotForced(t *testing.T) {
	onEitherCUPTI(t, func(t *testing.T, gpu *cudasim.GPU) {
		const queued = 100
		r := capturetest.Start(t)
		do(1, func() {
			// A burst comes first, so that the whole queue fits one buffer.
			ops := slices.Repeat([]cudasim.Op{{Name: "burst"}}, 5000)
			gpu.Launch(append(ops, slices.Repeat([]cudasim.Op{{Name: "queued", Duration: 50 * time.Millisecond}}, queued)...)...)
		})
		r.ReadUntil("the queue", func() bool {
			return r.Count(anomaly.Unfinished) > 0 || len(r.Ops) == 5000+queued
		})
		r.Close()
		r.WantAnomalies(nil)
		if !slices.ContainsFunc(r.Ops, func(op activity.Op) bool { return op.Name == "queued" }) {
			t.Error("the queued kernels are missing")
		}
	})
}
