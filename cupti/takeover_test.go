//go:build cgo && linux && (amd64 || arm64)

package cupti_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ebitengine/purego"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

func TestAnotherClientTakesOurBuffers(t *testing.T) {
	onEveryVersion(t, nil, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() { kernels(gpu, "before", 3) })
		r.Settle()
		do(2, func() { kernels(gpu, "stolen", 1) }) // into a buffer of ours that never comes back
		gpu.Set(cudasim.Rival, 1)
		r.ReadUntil("starvation", func() bool {
			do(2, func() { kernels(gpu, "stolen", 1) })
			return r.Count(anomaly.Starved) > 0
		})
		flushes := gpu.Counts().Flushes
		r.Settle()
		must(t, r.Source.Pause())
		if counts := gpu.Counts(); counts.Flushes != flushes || counts.EnabledKinds&(1<<10) == 0 {
			t.Errorf("the other client was disturbed: %+v", counts)
		}

		gpu.Set(cudasim.Rival, 0)
		must(t, r.Source.Resume())
		// CUPTI first fills the buffers that it has from the other client.
		gpu.Synchronize()
		r.Settle()
		do(3, func() { kernels(gpu, "after", 3) })
		r.Settle()
		r.WantWork(work{owned("before", 1): 3, owned("after", 3): 3})
		r.WantAnomalies(anomalies{anomaly.Starved: 1})
	})
}

func TestIdlenessIsNotStarvation(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		r.Settle()
		r.Settle()
		requested := gpu.Counts().BuffersRequested
		r.ReadUntil("a test of the silence", func() bool {
			do(1, func() {})
			return gpu.Counts().BuffersRequested > requested
		})
		r.Settle()
		r.WantAnomalies(nil)
	})
}

// Today's PyTorch asks for CUPTI first, and does without when it is refused.
func TestProfilerThatAsksFirstIsRefused(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		library, err := purego.Dlopen("libcupti.so.13", purego.RTLD_LAZY)
		must(t, err)
		var subscribe func(handle *uintptr, callback, data uintptr) int32
		purego.RegisterLibFunc(&subscribe, library, "cuptiSubscribe")
		if status := subscribe(new(uintptr), 0, 0); status != 39 {
			t.Errorf("the second subscription returned %d", status)
		}
		do(1, func() { kernels(gpu, "k", 3) })
		r.Settle()
		r.WantWork(work{owned("k", 1): 3})
		r.WantAnomalies(nil)
	})
}

func TestTakeoverJustBeforeTheEndIsNoticed(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		r.Settle()
		gpu.Set(cudasim.Rival, 1)
		do(1, func() { kernels(gpu, "stolen", 3) })
		r.Close()
		r.WantAnomalies(anomalies{anomaly.Starved: 1})
	})
}

func TestTakeoverBeforeAnyBufferIsBack(t *testing.T) {
	t.Parallel()
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		gpu.Set(cudasim.Rival, 1)
		r.ReadUntil("the takeover", func() bool { return r.Count(anomaly.Starved) > 0 })
		r.Settle()
		r.WantAnomalies(anomalies{anomaly.Starved: 1})
	})
}

func TestTakeoverWithAClockOfItsOwn(t *testing.T) {
	// Some processors count cycles at the very rate of nanoseconds.
	for name, megahertz := range map[string]int64{"2.5 GHz": 2500, "1 GHz": 1000} {
		t.Run(name, func(t *testing.T) {
			onNewest(t, nil, func(gpu *cudasim.GPU) {
				const length = 30 * time.Millisecond
				r := capturetest.Start(t)
				r.Settle()
				gpu.Set(cudasim.Rival, 1)
				gpu.Set(cudasim.RivalClock, megahertz)
				for range 3 { // The first range is timed before the core has seen the new clock.
					do(1, func() { time.Sleep(length) })
					r.Settle()
				}
				r.WantAnomalies(anomalies{anomaly.Starved: 1})
				wantRangesOfAtLeast(t, r.Ranges, 3, length/2)
				must(t, r.Source.Pause())
				if err := r.Source.Resume(); err == nil || !strings.Contains(err.Error(), "its own clock") {
					t.Errorf("Resume returned %v", err)
				}
			})
		})
	}
}

func wantRangesOfAtLeast(t *testing.T, events []activity.RangeEvent, count int, length time.Duration) {
	t.Helper()
	if len(events) != 2*count {
		t.Fatalf("the range events are %+v", events)
	}
	for i := 0; i < len(events); i += 2 {
		if got := time.Duration(events[i+1].Time - events[i].Time); got < length || got > time.Minute {
			t.Errorf("a range lasted %v", got)
		}
	}
}
