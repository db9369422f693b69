//go:build cgo && linux && (amd64 || arm64)

package cupti_test

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// hundredKernels traces one request that launches a hundred kernels.
func hundredKernels(t *testing.T, gpu *cudasim.GPU) *capturetest.Rig {
	r := capturetest.Start(t)
	do(1, func() { kernels(gpu, "k", 100) })
	gpu.Synchronize()
	r.Settle()
	r.Close()
	return r
}

func TestDroppedRecords(t *testing.T) {
	onNewest(t, settings{cudasim.DropEvery: 10}, func(gpu *cudasim.GPU) {
		r := hundredKernels(t, gpu)
		r.WantWork(work{owned("k", 1): 90})
		r.WantAnomalies(anomalies{anomaly.CUPTIDropped: 10})
	})
}

func TestDroppedRecordsThatCannotBeCounted(t *testing.T) {
	onNewest(t, settings{cudasim.DropEvery: 10, cudasim.DroppedQueryFails: 1}, func(gpu *cudasim.GPU) {
		if r := hundredKernels(t, gpu); r.Count(anomaly.CUPTIError) == 0 {
			t.Errorf("the anomalies are %v", r.Mapper.Stats().Anomalies)
		}
	})
}

func TestZeroTimestamps(t *testing.T) {
	onNewest(t, settings{cudasim.ZeroEvery: 4}, func(gpu *cudasim.GPU) {
		r := hundredKernels(t, gpu)
		r.WantWork(work{owned("k", 1): 75})
		r.WantAnomalies(anomalies{anomaly.BadTimestamps: 25})
	})
}

func TestInvertedTimestamps(t *testing.T) {
	onNewest(t, settings{cudasim.InvertEvery: 5}, func(gpu *cudasim.GPU) {
		r := hundredKernels(t, gpu)
		r.WantWork(work{owned("k", 1): 80})
		r.WantAnomalies(anomalies{anomaly.BadTimestamps: 20})
	})
}

func TestTimestampsBeforeLaunch(t *testing.T) {
	onNewest(t, settings{cudasim.EarlyEvery: 20}, func(gpu *cudasim.GPU) {
		r := hundredKernels(t, gpu)
		r.WantWork(work{owned("k", 1): 100})
		r.WantAnomalies(anomalies{anomaly.BeforeLaunch: 5})
	})
}

// wantTrueTimes checks the kernels' spans against the wall clock, to within
// what reading two clocks on a busy machine allows.
func wantTrueTimes(t *testing.T, r *capturetest.Rig, gpu *cudasim.GPU) {
	t.Helper()
	truths := map[int64]cudasim.Truth{}
	for _, truth := range gpu.Truth() {
		truths[int64(truth.CorrelationID)] = truth
	}
	for _, span := range r.Spans {
		if capturetest.Attribute(span.Attributes, attr.Type).AsString() != "kernel" {
			continue
		}
		truth := truths[capturetest.Attribute(span.Attributes, attr.CorrelationID).AsInt64()]
		if off := time.Duration(span.Start - truth.Start); off.Abs() > 5*time.Millisecond || span.End-span.Start != int64(truth.Duration) {
			t.Errorf("%s is off by %v and lasts %d ns, not %d", span.Name, off, span.End-span.Start, truth.Duration)
		}
	}
}

func TestWallClockStep(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		t.Run(step.String(), func(t *testing.T) {
			onNewest(t, settings{cudasim.KeepTruth: 1}, func(gpu *cudasim.GPU) {
				r := capturetest.Start(t)
				do(1, func() { kernels(gpu, "before", 10) })
				do(2, func() {
					kernels(gpu, "around", 5)
					gpu.Synchronize()
					gpu.Set(cudasim.ClockStep, int64(step))
					kernels(gpu, "around", 5)
				})
				gpu.Synchronize()
				r.Settle()
				do(3, func() { kernels(gpu, "after", 10) })
				gpu.Synchronize()
				r.Close()
				r.WantWork(work{owned("before", 1): 10, owned("around", 2): 10, owned("after", 3): 10})
				r.WantAnomalies(anomalies{anomaly.ClockStep: 1})
				wantTrueTimes(t, r, gpu)
				for _, call := range r.Calls {
					if call.Thread == 0 {
						t.Errorf("%+v was taken for ambiguous", call)
					}
				}
			})
		})
	}
}

func TestSmallClockStepKeepsRequestsApart(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		r := capturetest.Start(t)
		// By its time alone, the work after the step would lie in the first request.
		do(1, func() {
			kernels(gpu, "first", 5)
			time.Sleep(60 * time.Millisecond)
		})
		gpu.Set(cudasim.ClockStep, int64(-40*time.Millisecond))
		kernels(gpu, "between", 5)
		do(2, func() { kernels(gpu, "second", 5) })
		gpu.Synchronize()
		r.Close()
		r.WantWork(work{owned("first", 1): 5, unowned("between"): 5, owned("second", 2): 5})
		if r.Count(anomaly.ClockStep) != 1 {
			t.Errorf("counted %d steps", r.Count(anomaly.ClockStep))
		}
	})
}

func TestClockThatIsNotTheWallClock(t *testing.T) {
	onNewest(t, settings{cudasim.RawClock: 1, cudasim.KeepTruth: 1}, func(gpu *cudasim.GPU) {
		r := hundredKernels(t, gpu)
		r.WantWork(work{owned("k", 1): 100})
		r.WantAnomalies(nil)
		wantTrueTimes(t, r, gpu)
	})
}

func TestCorrelationIDsWrap(t *testing.T) {
	onNewest(t, settings{cudasim.Shuffle: 3}, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		gpu.Set(cudasim.NextCorrelationID, 1)
		do(1, func() { kernels(gpu, "first", 20) })
		gpu.Synchronize()
		r.Settle()
		gpu.Set(cudasim.NextCorrelationID, 1<<32-10)
		do(2, func() { kernels(gpu, "second", 40) })
		gpu.Synchronize()
		r.Close()
		r.WantWork(work{owned("first", 1): 20, owned("second", 2): 40})
		r.WantAnomalies(nil)
	})
}

func TestUnknownRecordKind(t *testing.T) {
	onEveryVersion(t, nil, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() {
			kernels(gpu, "before", 3)
			gpu.Set(cudasim.UnknownKind, 1)
			gpu.Launch(cudasim.Op{Name: "stranded", Duration: brief})
			gpu.Synchronize()
		})
		r.Settle()
		do(2, func() { kernels(gpu, "after", 5) })
		gpu.Synchronize()
		r.Close()
		r.WantWork(work{owned("before", 1): 3, owned("after", 2): 5})
		r.WantAnomalies(anomalies{anomaly.UnreadableBuffer: 1})
	})
}

func TestPerThreadBuffersOn500Threads(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		release, want := onThreads(gpu, 500)
		defer release()
		if counts := gpu.Counts(); !counts.PerThreadBuffers || counts.BuffersRequested < 500 {
			t.Fatalf("the threads do not have a buffer each: %+v", counts)
		}
		r.Settle() // while the threads idle
		r.WantWork(want)
		r.WantAnomalies(nil)
	})
}

func TestMoreThreadsThanBuffers(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		release, want := onThreads(gpu, 1100)
		release()
		r.Close()
		r.WantWork(want)
		r.WantAnomalies(nil)
	})
}

// onThreads launches one request on each of n threads, which live until release.
func onThreads(gpu *cudasim.GPU, n int) (release func(), want work) {
	var launched sync.WaitGroup
	done := make(chan struct{})
	want = work{}
	for request := 1; request <= n; request++ {
		name := fmt.Sprint("k", request)
		want[owned(name, request)] = 2
		launched.Add(1)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			do(request, func() { kernels(gpu, name, 2) })
			launched.Done()
			<-done
		}()
	}
	launched.Wait()
	gpu.Synchronize()
	return func() { close(done) }, want
}

func TestGraphs(t *testing.T) {
	onEveryVersion(t, settings{cudasim.Shuffle: 4}, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		graph := gpu.NewGraph(
			cudasim.Op{Name: "a", Duration: brief}, cudasim.Op{Name: "a", Duration: brief},
			cudasim.Op{Name: "b", Duration: 30 * time.Millisecond, Stream: 30})
		do(1, func() { graph.Launch(0, 20) })
		do(2, func() { graph.Launch(0, 20); graph.Launch(0, 20) })
		r.Settle()
		r.WantWork(work{owned("a", 1): 2, owned("b", 1): 1, owned("a", 2): 4, owned("b", 2): 2})
		r.WantAnomalies(nil)
		for _, op := range r.Ops {
			if op.GraphID == 0 {
				t.Errorf("%+v has no graph", op)
			}
		}
	})
}

func TestWholeGraphs(t *testing.T) {
	for name, c := range map[string]struct {
		variable string
		options  []cupti.Option
		whole    bool
		warning  string
	}{
		"option":              {options: []cupti.Option{cupti.WithWholeGraphs(true)}, whole: true},
		"variable":            {variable: "Whole", whole: true},
		"option and variable": {variable: "whole", options: []cupti.Option{cupti.WithWholeGraphs(false)}},
		"bad variable":        {variable: "yes", warning: `OTELGPU_GRAPHS is "yes"`},
	} {
		t.Run(name, func(t *testing.T) {
			onNewest(t, nil, func(gpu *cudasim.GPU) {
				t.Setenv("OTELGPU_GRAPHS", c.variable)
				r := capturetest.Start(t, c.options...)
				graph := gpu.NewGraph(cudasim.Op{Name: "node", Duration: brief}, cudasim.Op{Name: "node", Duration: brief})
				do(1, func() { graph.Launch(0, 20); kernels(gpu, "k", 1) })
				r.Settle()
				r.Close()
				want := work{owned("node", 1): 2, owned("k", 1): 1}
				if c.whole {
					want = work{owned("Graph", 1): 1, owned("k", 1): 1}
				}
				r.WantWork(want)
				r.WantAnomalies(nil)
				if got := strings.Join(r.Source.Warnings(), ""); !strings.Contains(got, c.warning) || gpu.Counts().EnabledKinds != 0 {
					t.Errorf("the warnings are %q, and the kinds %b are left enabled", got, gpu.Counts().EnabledKinds)
				}
			})
		})
	}
}

func TestLaunchesDuringStreamCapture(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		var graph cudasim.Graph
		do(1, func() {
			graph = gpu.Capture(0, 20, func() {
				for range 3 {
					gpu.Launch(cudasim.Op{Name: "k", Duration: brief, Stream: 20})
				}
				r.Settle() // reading must not spoil the capture
			})
		})
		do(2, func() { graph.Launch(0, 20) })
		gpu.Synchronize()
		r.Close()
		r.WantWork(work{owned("k", 2): 3})
		r.WantAnomalies(nil)
	})
}

func TestNestedRuntimeAndDriverCalls(t *testing.T) {
	onEveryVersion(t, settings{cudasim.Shuffle: 4}, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		want := work{}
		for i, api := range []int64{cudasim.ViaBoth, cudasim.ViaDriver, cudasim.ViaInternal} {
			gpu.Set(cudasim.LaunchAPI, api)
			do(i+1, func() { kernels(gpu, "k", 10) })
			want[owned("k", i+1)] = 10
		}
		r.Settle()
		r.WantWork(want)
		r.WantAnomalies(nil)
		if got := callNames(r); !maps.Equal(got, map[string]int{"cudaLaunchKernel": 10, "cuLaunchKernel": 20, "internal launch": 10}) {
			t.Errorf("calls are %v", got)
		}
	})
}

func TestGPUsReorderedByVisibleDevices(t *testing.T) {
	config := cudasim.Config{CUDA: "13.2", Settings: settings{cudasim.Devices: 4}, Env: []string{"CUDA_VISIBLE_DEVICES=3,0"}}
	cudasim.Run(t, config, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		must(t, cuda.Init())
		devices, err := cuda.Devices()
		if err != nil || len(devices) != 2 {
			t.Fatal(devices, err)
		}
		want := map[string]string{}
		for _, device := range devices {
			name := fmt.Sprint("on", device.Ordinal)
			want[name] = device.UUID.String() + " " + device.Name
			do(1, func() { gpu.Launch(cudasim.Op{Name: name, Duration: brief, Device: uint32(device.Ordinal)}) })
		}
		r.Settle()
		got := map[string]string{}
		for _, span := range r.Spans {
			if strings.HasPrefix(span.Name, "on") {
				got[span.Name] = capturetest.Attribute(span.Attributes, attr.HardwareID).AsString() + " " +
					capturetest.Attribute(span.Attributes, attr.HardwareModel).AsString()
			}
		}
		if !maps.Equal(got, want) || len(r.Devices) != 2 {
			t.Errorf("kernels ran on %v, want %v; devices are %v", got, want, r.Devices)
		}
	})
}

func TestAttachAfterCUDAHasStarted(t *testing.T) {
	onEveryVersion(t, nil, func(t *testing.T, gpu *cudasim.GPU) {
		graph := gpu.NewGraph(cudasim.Op{Name: "node", Duration: brief})
		kernels(gpu, "untraced", 3)
		r := capturetest.Start(t)
		do(1, func() { graph.Launch(0, 0) })
		r.Settle()
		r.WantWork(work{owned("node", 1): 1})
		r.WantAnomalies(nil)
		if len(r.Devices) != 1 || !strings.HasPrefix(r.Devices[0].UUID, "GPU-") {
			t.Errorf("devices are %v", r.Devices)
		}
	})
}

func TestCUPTIAlreadyTaken(t *testing.T) {
	onEveryVersion(t, settings{cudasim.Taken: 1}, func(t *testing.T, gpu *cudasim.GPU) {
		if _, err := cupti.Open(); !errors.Is(err, cupti.ErrUnavailable) || !strings.Contains(err.Error(), "another profiler") {
			t.Errorf("Open returned %v", err)
		}
		do(1, func() { kernels(gpu, "k", 1) })
		if counts := gpu.Counts(); counts.EnabledKinds != 0 || counts.Pushes != 0 || counts.BuffersRequested != 0 {
			t.Errorf("the owner was disturbed: %+v", counts)
		}
		gpu.Set(cudasim.Taken, 0)
		hundredKernels(t, gpu).WantWork(work{owned("k", 1): 100})
	})
}

func TestRefusedKinds(t *testing.T) {
	const kernelKind, peerCopyKind = 10, 22
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		gpu.Set(cudasim.RefusedKind, kernelKind)
		if _, err := cupti.Open(); !errors.Is(err, cupti.ErrUnavailable) || gpu.Counts().EnabledKinds != 0 {
			t.Errorf("without kernels, got %v and left %+v", err, gpu.Counts())
		}

		gpu.Set(cudasim.RefusedKind, peerCopyKind)
		r := capturetest.Start(t)
		do(1, func() { kernels(gpu, "k", 3) })
		r.Settle()
		r.WantWork(work{owned("k", 1): 3})
		r.WantAnomalies(anomalies{anomaly.CUPTIError: 1})
	})
}

func TestFork(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() {
			kernels(gpu, "k", 2)
			if status := gpu.Fork(); status != 0 {
				t.Errorf("the child ended with the wait status %#x", status)
			}
			kernels(gpu, "k", 2)
		})
		r.Settle()
		r.WantWork(work{owned("k", 1): 4})
		r.WantAnomalies(nil)
	})
}

func TestLaunchFromALibrarysThread(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() {
			kernels(gpu, "ours", 1)
			gpu.LaunchFromThread(cudasim.Op{Name: "theirs", Duration: brief})
		})
		gpu.Synchronize()
		r.Close()
		r.WantWork(work{owned("ours", 1): 1, unowned("theirs"): 1})
		r.WantAnomalies(nil)
	})
}

func TestBacklogAndOverflow(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		const launched = 500_000 // 64 MiB hold about 440,000 copies, or twice as many kernels
		source, err := cupti.Open()
		must(t, err)
		gpu.Bulk(cudasim.Op{Kind: cudasim.CopyDtoD, Duration: 1}, launched, 0)
		select {
		case <-source.Backlog():
		case <-time.After(time.Minute):
			t.Fatal("no backlog was signalled")
		}
		gpu.Synchronize()
		must(t, source.Pause())
		capturetest.WaitFor(t, "the full buffers", func() bool { return gpu.Counts().Delivered > launched-5000 })

		var records, lost, largest int
		count := func(b *activity.Batch) {
			records += len(b.Ops) + len(b.Calls)
			largest = max(largest, len(b.Ops)+len(b.Calls))
			for _, loss := range b.Losses {
				if loss.Reason == string(anomaly.CaptureOverflow) {
					lost += int(loss.Count)
				}
			}
		}
		must(t, source.Drain(count))
		if flushes := gpu.Counts().Flushes; flushes != 0 || records == 0 {
			t.Errorf("Drain flushed %d times and gave %d records", flushes, records)
		}
		must(t, source.Close(count))
		if lost == 0 || records+lost != 2*launched+1 || largest > 10_000 {
			t.Errorf("of %d records, %d came in batches of up to %d, and %d were counted as lost", 2*launched+1, records, largest, lost)
		}
	})
}

func TestReaderThatFellBehindGetsWatermarksOnTheWay(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		source, err := cupti.Open()
		must(t, err)
		const launched = 100_000
		gpu.Bulk(cudasim.Op{Name: "k", Duration: 1}, launched, 200_000)
		gpu.Synchronize()

		var ops int
		var watermarks []int64
		must(t, source.Close(func(b *activity.Batch) {
			ops += len(b.Ops)
			for _, call := range b.Calls {
				wasHeldUp := call.End-call.Start >= int64(400*time.Microsecond) // The simulator then gives too early an end.
				if len(watermarks) > 0 && !wasHeldUp && call.End < watermarks[len(watermarks)-1] {
					t.Fatalf("%+v came after the watermark had passed it", call)
				}
			}
			if b.Watermark != 0 {
				watermarks = slices.Compact(append(watermarks, b.Watermark))
			}
		}))
		if ops != launched || len(watermarks) < 4 {
			t.Errorf("got %d operations and %d watermarks", ops, len(watermarks))
		}
	})
}
