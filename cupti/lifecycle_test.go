//go:build cgo && linux && (amd64 || arm64)

package cupti_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// The versions whose faults shape a pause, and whether graphs survive one.
var restarts = []struct {
	name          string
	config        cudasim.Config
	graphsTrusted bool
}{
	{"12.1", cudasim.Config{CUDA: "12.1"}, false},
	{"12.9", cudasim.Config{CUDA: "12.9"}, false},
	{"13.0.0", cudasim.Config{CUDA: "13.2", APIVersion: 130000}, true}, // which is never really stopped
	{"13.1.0", cudasim.Config{CUDA: "13.2", APIVersion: 130100}, false},
	{"13.1.1", cudasim.Config{CUDA: "13.2", APIVersion: 130101}, true},
}

func wantAfterRestart(r *capturetest.Rig, graphsTrusted bool, want work) {
	if graphsTrusted {
		want[owned("node", 3)] = 2
		r.WantAnomalies(nil)
	} else {
		want[unowned("node")] = 2
		r.WantAnomalies(anomalies{anomaly.GraphAfterRestart: 2, anomaly.NoLaunch: 2})
	}
	r.WantWork(want)
}

func TestPauseAndResume(t *testing.T) {
	for _, version := range restarts {
		t.Run(version.name, func(t *testing.T) {
			cudasim.Run(t, version.config, func(gpu *cudasim.GPU) {
				r := capturetest.Start(t)
				graph := gpu.NewGraph(cudasim.Op{Name: "node", Duration: brief}, cudasim.Op{Name: "node", Duration: brief})
				do(1, func() { graph.Launch(0, 0) })
				r.Settle()
				do(1, func() { kernels(gpu, "before", 3) })
				gpu.Synchronize()
				must(t, r.Source.Pause())
				must(t, r.Source.Pause())
				do(2, func() { kernels(gpu, "paused", 3) })
				r.Settle()
				do(2, func() { kernels(gpu, "paused", 3) })
				gpu.Synchronize()
				if recorded := gpu.Counts().Recorded; (recorded > 5) != (version.name == "13.0.0") {
					t.Errorf("CUPTI recorded %d operations", recorded)
				}
				must(t, r.Source.Resume())
				must(t, r.Source.Resume())
				do(3, func() { kernels(gpu, "after", 3); graph.Launch(0, 0) })
				gpu.Synchronize()
				r.Close()
				wantAfterRestart(r, version.graphsTrusted, work{owned("node", 1): 2, owned("before", 1): 3, owned("after", 3): 3})
			})
		})
	}
}

func TestOpenAfterClose(t *testing.T) {
	for _, version := range restarts {
		t.Run(version.name, func(t *testing.T) {
			cudasim.Run(t, version.config, func(gpu *cudasim.GPU) {
				first := hundredKernels(t, gpu)
				first.Close()
				if err := first.Source.Read(first.Add); !errors.Is(err, cupti.ErrClosed) || !errors.Is(first.Source.Pause(), cupti.ErrClosed) || capture.On() {
					t.Error("a closed Source still works")
				}
				if kinds := gpu.Counts().EnabledKinds; kinds != 0 && version.name != "13.0.0" {
					t.Errorf("the kinds %b are still enabled", kinds)
				}
				do(2, func() { kernels(gpu, "closed", 3) })
				gpu.Synchronize()

				r := capturetest.Start(t)
				if _, err := cupti.Open(); !errors.Is(err, cupti.ErrAlreadyStarted) {
					t.Errorf("a second Open returned %v", err)
				}
				graph := gpu.NewGraph(cudasim.Op{Name: "node", Duration: brief}, cudasim.Op{Name: "node", Duration: brief})
				do(3, func() { kernels(gpu, "after", 3); graph.Launch(0, 0) })
				gpu.Synchronize()
				r.Close()
				wantAfterRestart(r, version.graphsTrusted, work{owned("after", 3): 3})
				if len(r.Devices) != 1 {
					t.Errorf("devices are %v", r.Devices)
				}
			})
		})
	}
}

func TestCloseCountsUnfinishedWork(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() {
			gpu.Kernel("done", brief)
			gpu.Synchronize()
			gpu.Kernel("endless", time.Hour)
		})
		r.Read()
		r.Close()
		r.WantWork(work{owned("done", 1): 1})
		r.WantAnomalies(anomalies{anomaly.Unfinished: 1})
		if forced := gpu.Counts().ForcedFlushes; forced != 1 {
			t.Errorf("%d flushes were forced", forced)
		}
	})
}

func TestCloseWaitsForLateBuffers(t *testing.T) {
	for name, c := range map[string]struct {
		delay     time.Duration
		work      work
		anomalies anomalies
	}{
		"a moment": {50 * time.Millisecond, work{owned("k", 1): 1}, nil},
		"never":    {time.Hour, work{}, anomalies{anomaly.UncleanExit: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onNewest(t, settings{cudasim.LateBuffersNanos: int64(c.delay)}, func(gpu *cudasim.GPU) {
				r := capturetest.Start(t)
				do(1, func() { gpu.Kernel("k", 0) })
				must(t, r.Source.Pause()) // A running capture would first make an ordinary flush.
				r.Close()
				r.WantWork(c.work)
				r.WantAnomalies(c.anomalies)
			})
		})
	}
}

func TestFatalErrorEndsAllCallsToCUPTI(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() { kernels(gpu, "before", 3) })
		r.Settle()
		do(2, func() {
			gpu.Set(cudasim.FatalError, 1)
			do(3, func() { kernels(gpu, "after", 3) })
		})
		r.Settle()
		must(t, r.Source.Pause())
		resumed := r.Source.Resume()
		r.Close()
		_, opened := cupti.Open()
		for _, err := range []error{resumed, opened} {
			if err == nil || !strings.Contains(err.Error(), "fatal error") {
				t.Errorf("starting again gave %v", err)
			}
		}
		r.WantWork(work{owned("before", 1): 3})
		r.WantAnomalies(anomalies{anomaly.CUPTIFatalError: 1})
		r.WantDetails("simulated fatal error (error 999)")
		if calls := gpu.Counts().CallsAfterFatal; calls > 0 {
			t.Errorf("CUPTI was called %d times after its fatal error", calls)
		}
	})
}

func TestScopesThatStraddleAChange(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var first, second *capturetest.Rig
		do(1, func() {
			first = capturetest.Start(t)
			kernels(gpu, "across start", 1)
		})
		do(2, func() {
			must(t, first.Source.Pause())
			do(3, func() {
				must(t, first.Source.Resume())
				kernels(gpu, "across resume", 1)
			})
			kernels(gpu, "across pause", 1)
		})
		do(4, func() {
			gpu.Synchronize()
			first.Close()
			do(5, func() {
				second = capturetest.Start(t)
				kernels(gpu, "across restart", 1)
				do(6, func() { kernels(gpu, "inner", 1) })
			})
		})
		kernels(gpu, "outside", 1)
		gpu.Synchronize()
		second.Close()

		first.WantWork(work{unowned("across start"): 1, unowned("across resume"): 1, owned("across pause", 2): 1})
		first.WantAnomalies(anomalies{anomaly.UnclosedRange: 1})
		second.WantWork(work{unowned("across restart"): 1, owned("inner", 6): 1, unowned("outside"): 1})
		second.WantAnomalies(nil)
		if counts := gpu.Counts(); counts.Pushes != counts.Pops {
			t.Errorf("%d external ids were pushed and %d popped", counts.Pushes, counts.Pops)
		}
	})
}

func TestScopesRaceWithTheLifeCycle(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		done := make(chan struct{})
		var workers sync.WaitGroup
		for range 4 {
			workers.Go(func() {
				for {
					select {
					case <-done:
						return
					default:
					}
					do(1, func() {
						kernels(gpu, "outer", 1)
						do(2, func() { time.Sleep(100 * time.Microsecond); kernels(gpu, "inner", 1) })
					})
				}
			})
		}
		for range 10 {
			r := capturetest.Start(t)
			r.ReadUntil("work", func() bool { return len(r.Ops) > 20 })
			must(t, r.Source.Pause())
			r.Read()
			must(t, r.Source.Resume())
			r.Read()
			r.Close()
			for w := range r.Work() {
				if w.Name == "inner" && w.Request == 1 || w.Name == "outer" && w.Request == 2 {
					t.Errorf("work went to the wrong request: %+v", w)
				}
			}
		}
		close(done)
		workers.Wait()
		if counts := gpu.Counts(); counts.Pushes != counts.Pops {
			t.Errorf("%d external ids were pushed and %d popped", counts.Pushes, counts.Pops)
		}
	})
}

func TestHungCUPTIBreaksNothingElse(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		gpu.Set(cudasim.Hang, 1)
		var hung sync.WaitGroup
		hung.Go(func() { _ = r.Source.Read(r.Add) })
		capturetest.WaitFor(t, "the hang", func() bool { return gpu.Counts().Hung == 1 })
		hung.Go(func() { _ = r.Source.Close(r.Add) })
		capturetest.WaitFor(t, "Open to tell of the hang", func() bool {
			_, err := cupti.Open()
			return errors.Is(err, cupti.ErrUnavailable)
		})
		if r.Source.Read(func(*activity.Batch) {}) == nil {
			t.Error("Read works during Close")
		}
		do(1, func() { kernels(gpu, "k", 3) })
		gpu.Synchronize()

		gpu.Set(cudasim.Hang, 0)
		hung.Wait()
		r.Mapper.Close()
		r.WantWork(work{owned("k", 1): 3})
		hundredKernels(t, gpu).WantWork(work{owned("k", 1): 100})
	})
}

func TestUnavailable(t *testing.T) {
	for name, c := range map[string]struct {
		settings        settings
		variable, value string
		want            string
	}{
		"stub driver":     {settings: settings{cudasim.StubDriver: 1}, want: "stubs folder"},
		"virtual GPU":     {settings: settings{cudasim.SubscribeError: 33}, want: "passed through"},
		"hypervisor":      {settings: settings{cudasim.SubscribeError: 40}, want: "enable_profiling"},
		"confidential":    {settings: settings{cudasim.SubscribeError: 41}, want: "devtools mode"},
		"mining card":     {settings: settings{cudasim.SubscribeError: 42}, want: "CMP"},
		"MIG":             {settings: settings{cudasim.SubscribeError: 43}, want: "MIG instance"},
		"SLI":             {settings: settings{cudasim.SubscribeError: 44}, want: "turn SLI off"},
		"WSL":             {settings: settings{cudasim.SubscribeError: 45}, want: "Windows driver"},
		"replaced clock":  {settings: settings{cudasim.RivalClock: 2500}, want: "its own clock"},
		"no device":       {settings: settings{cudasim.Devices: 0}, want: "sees no GPU"},
		"hidden devices":  {variable: "CUDA_VISIBLE_DEVICES", value: "-1", want: "CUDA_VISIBLE_DEVICES"},
		"old driver":      {settings: settings{cudasim.DriverVersion: 11000}, variable: capture.LibraryVariable, value: "libcupti.so.13", want: "update the driver"},
		"missing library": {variable: capture.LibraryVariable, value: "/nowhere/libcupti.so.13", want: "/nowhere/libcupti.so.13"},
		"another library": {variable: capture.LibraryVariable, value: "libcuda.so.1", want: "not a CUPTI"},
		"another tracer":  {variable: "CUDA_INJECTION64_PATH", value: "/opt/nsight/libToolsInjection64.so", want: "libToolsInjection64.so"},
	} {
		t.Run(name, func(t *testing.T) {
			onNewest(t, c.settings, func(*cudasim.GPU) {
				if c.variable != "" {
					t.Setenv(c.variable, c.value)
				}
				for range 2 {
					if _, err := cupti.Open(); !errors.Is(err, cupti.ErrUnavailable) || !strings.Contains(err.Error(), c.want) || capture.On() {
						t.Errorf("Open returned %v, want a mention of %q", err, c.want)
					}
				}
			})
		})
	}
}

func TestNoCUPTI(t *testing.T) {
	// A driver this old rules out any real CUPTI that the machine may have.
	cudasim.Run(t, cudasim.Config{NoCUPTI: true, Settings: settings{cudasim.DriverVersion: 10020}}, func(*cudasim.GPU) {
		if _, err := cupti.Open(); !errors.Is(err, cupti.ErrUnavailable) || !strings.Contains(err.Error(), capture.LibraryVariable) {
			t.Errorf("Open returned %v", err)
		}
	})
}

func TestNamedLibrary(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		link := filepath.Join(t.TempDir(), "my cupti.so")
		must(t, os.Symlink(capture.Candidates("")[0].Path, link))
		t.Setenv(capture.LibraryVariable, "/nowhere/libcupti.so.13")
		capturetest.Start(t, cupti.WithLibrary(link)).Close()
		if _, err := cupti.Open(); !errors.Is(err, cupti.ErrUnavailable) || !strings.Contains(err.Error(), "has loaded "+link) {
			t.Errorf("Open of another library returned %v", err)
		}
		t.Setenv(capture.LibraryVariable, link)
		hundredKernels(t, gpu).WantWork(work{owned("k", 1): 100})
	})
}

func TestWarnings(t *testing.T) {
	for version, want := range map[int]string{130000: "can crash", 130201: "", 130400: "13.4 is newer"} {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			cudasim.Run(t, cudasim.Config{CUDA: "13.2", APIVersion: version}, func(gpu *cudasim.GPU) {
				r := hundredKernels(t, gpu)
				r.WantWork(work{owned("k", 1): 100})
				if got := strings.Join(r.Source.Warnings(), "\n"); !strings.Contains(got, want) || (got == "") != (want == "") {
					t.Errorf("warnings are %q", got)
				}
			})
		})
	}
}
