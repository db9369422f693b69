//go:build linux && cgo

package cuda

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
)

const ptx = ".version 6.0\n.target sm_52\n.address_size 64\n.visible .entry nothing() { ret; }\n"

func must[T any](v T, err error) T {
	ok(err)
	return v
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

// inContext runs f on the simulator, with a current context and a new stream.
func inContext(t *testing.T, settings cudasim.Settings, f func(*cudasim.GPU, Stream, Function)) {
	cudasim.Run(t, cudasim.Config{Settings: settings}, func(gpu *cudasim.GPU) {
		ok(Init())
		device := must(Devices())[0]
		ok(must(device.RetainContext()).Do(func() error {
			module, stream := must(LoadPTX(ptx)), must(NewStream())
			f(gpu, stream, must(module.Function("nothing")))
			return errors.Join(stream.Destroy(), module.Unload())
		}))
		ok(device.ReleaseContext())
	})
}

func TestTheSimulatorHasEveryFunction(t *testing.T) {
	symbols := must(elfSymbols(filepath.Join(cudasim.ForTest(t, cudasim.Config{}).Dir, "libcuda.so.1")))
	for _, name := range declaredFunctions(t) {
		if !symbols[name] {
			t.Errorf("the simulator lacks %s", name)
		}
	}
}

func TestDevicesFollowCUDAVisibleDevices(t *testing.T) {
	cfg := cudasim.Config{
		Settings: cudasim.Settings{cudasim.Devices: 4, cudasim.DriverVersion: 12040},
		Env:      []string{"CUDA_VISIBLE_DEVICES=2,GPU-51300000,9,1"},
	}
	cudasim.Run(t, cfg, func(*cudasim.GPU) {
		if v := must(DriverVersion()); v != 12040 {
			t.Errorf("driver version %d", v)
		}
		if _, err := Devices(); !errors.Is(err, ErrNotInitialized) {
			t.Errorf("before Init: %v", err)
		}
		ok(Init())
		d := must(Devices())
		if len(d) != 2 || d[0].UUID.String() != "GPU-51300002-0000-0000-0000-000000000002" ||
			d[1].Ordinal != 1 || d[1].UUID[15] != 0 || d[1].Name != cudasim.DeviceName || d[1].Major != 8 {
			t.Errorf("devices: %+v", d)
		}
	})
}

func TestHardwareIDSaysWhetherADeviceIsAMIGInstance(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		ok(Init())
		for mig, want := range []string{"GPU-51300000-0000-0000-0000-000000000000", "MIG-51300000-0000-0000-0000-000000000100"} {
			gpu.Set(cudasim.MIG, int64(mig))
			if got := must(Devices())[0].HardwareID(); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
}

func TestInitSaysWhyItFails(t *testing.T) {
	t.Run("no device", func(t *testing.T) {
		cudasim.Run(t, cudasim.Config{Settings: cudasim.Settings{cudasim.Devices: 0}}, func(*cudasim.GPU) {
			if err := Init(); !errors.Is(err, ErrNoDevice) || !strings.Contains(err.Error(), "cuInit: CUDA_ERROR_NO_DEVICE") {
				t.Errorf("got %v", err)
			}
		})
	})
	// These put another libcuda.so.1 ahead of the simulator's.
	shadowed := func(t *testing.T, library string, want error, text string) {
		dir := t.TempDir()
		ok(os.Symlink(library, filepath.Join(dir, "libcuda.so.1")))
		path := "LD_LIBRARY_PATH=" + dir + ":" + cudasim.ForTest(t, cudasim.Config{}).Dir
		cudasim.Run(t, cudasim.Config{Env: []string{path}}, func(*cudasim.GPU) {
			if err := Init(); !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
				t.Errorf("got %v", err)
			}
		})
	}
	t.Run("the toolkit's stub", func(t *testing.T) {
		shadowed(t, filepath.Join(findTarget(t, "12.9"), "lib", "stubs", "libcuda.so"), ErrStubLibrary, "STUB")
	})
	t.Run("not a library", func(t *testing.T) {
		shadowed(t, must(filepath.Abs("driver.h")), ErrNoDriver, "libcuda.so.1")
	})
}

func TestDoRestoresTheThreadsContext(t *testing.T) {
	cudasim.Run(t, cudasim.Config{Settings: cudasim.Settings{cudasim.Devices: 2}}, func(*cudasim.GPU) {
		runtime.LockOSThread()
		ok(Init())
		devices := must(Devices())
		first, second := must(devices[0].RetainContext()), must(devices[1].RetainContext())
		ok(first.Do(func() error {
			func() {
				defer func() { _ = recover() }()
				_ = second.Do(func() error {
					if must(CurrentDevice()) != 1 || must(must(NewStream()).Context()) != second {
						t.Error("the inner context is not current")
					}
					panic("unwind")
				})
			}()
			if must(CurrentContext()) != first {
				t.Error("a panic left the inner context current")
			}
			return nil
		}))
		if _, err := Alloc(1); !errors.Is(err, ErrInvalidContext) {
			t.Errorf("outside Do: %v", err)
		}
	})
}

func TestCopiesMoveData(t *testing.T) {
	inContext(t, nil, func(_ *cudasim.GPU, s Stream, _ Function) {
		host, a, b := must(AllocHost(16)), must(Alloc(8)), must(Alloc(8))
		copy(host, "abcdefgh")
		ok(errors.Join(s.CopyToDevice(a, host[:8]), s.Memset(a+2, '-', 3), s.Copy(b, a, 8),
			s.CopyToHost(host[8:], b), s.Synchronize()))
		if !bytes.Equal(host[8:], []byte("ab---fgh")) {
			t.Errorf("got %q", host[8:])
		}
		if s.CopyToDevice(a, host) == nil {
			t.Error("a copy past the end of an allocation succeeded")
		}
		ok(errors.Join(host.Free(), a.Free(), b.Free()))
	})
}

func TestLaunchAndEvents(t *testing.T) {
	inContext(t, cudasim.Settings{cudasim.KeepTruth: 1, cudasim.KernelNanos: 3e6}, func(gpu *cudasim.GPU, s Stream, f Function) {
		start, end := must(NewEvent()), must(NewEvent())
		ok(errors.Join(s.Record(start), s.Launch(f, Dim{X: 2, Y: 3}, Dim{X: 32}, DevicePtr(0), float32(1)),
			s.Record(end), end.Synchronize()))
		op := gpu.Truth()[0]
		if op.Name != "nothing" || op.Grid != [3]uint32{2, 3, 1} || op.Block != [3]uint32{32, 1, 1} {
			t.Errorf("the GPU ran %+v", op)
		}
		if d := must(Elapsed(start, end)); d < 3*time.Millisecond || !must(end.Done()) {
			t.Errorf("elapsed %v", d)
		}
		if err := s.Launch(f, Dim{X: 1}, Dim{X: 1}, 1); err == nil || !strings.Contains(err.Error(), "type int") {
			t.Errorf("an int argument: %v", err)
		}

		gpu.Launch(cudasim.Op{Duration: time.Hour, Device: 0, Stream: 99})
		ok(Stream(gpu.Stream(0, 99)).Record(end))
		if must(end.Done()) {
			t.Error("an event behind an hour of work is done")
		}
		ok(errors.Join(start.Destroy(), end.Destroy()))
	})
}

func TestCaptureMakesAGraph(t *testing.T) {
	inContext(t, nil, func(gpu *cudasim.GPU, s Stream, f Function) {
		event := must(NewEvent())
		graph := must(s.Capture(CaptureGlobal, func() error {
			if !must(s.Capturing()) {
				t.Error("not capturing")
			}
			// In the default mode this would spoil the capture, and fail the test.
			ok(WithCaptureMode(CaptureRelaxed, func() error { _, err := event.Done(); return err }))
			return errors.Join(s.Launch(f, Dim{X: 1}, Dim{X: 1}), s.Launch(f, Dim{X: 1}, Dim{X: 1}))
		}))
		if n := gpu.Counts().Kernels; n != 0 {
			t.Errorf("%d captured kernels ran", n)
		}
		ok(errors.Join(s.LaunchGraph(graph), s.LaunchGraph(graph), Synchronize(), graph.Destroy()))
		if n := gpu.Counts().Kernels; n != 4 {
			t.Errorf("two launches ran %d kernels", n)
		}

		failure := errors.New("failure")
		if _, err := s.Capture(CaptureGlobal, func() error { return failure }); !errors.Is(err, failure) || must(s.Capturing()) {
			t.Errorf("after a failed capture: %v", err)
		}
	})
}
