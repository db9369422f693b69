//go:build cgo && linux && (amd64 || arm64)

package conformance

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/nvtx"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func skipWithDriver(t *testing.T) {
	t.Helper()
	if _, err := purego.Dlopen("libcuda.so.1", purego.RTLD_LAZY); err == nil {
		t.Skip("this tests NVIDIA's libraries without a driver, and the machine has one")
	}
}

// The structs that each library writes, and headers that declare them. From 13.2
// on, CUPTI cannot be called without a driver.
var walks = map[release]struct {
	headers release
	structs string
}{
	"11.8": {"12.1", "Kernel8 Memcpy5 GraphTrace Memory3 Device4"},
	"12.1": {"12.1", "Kernel9 Memcpy5 GraphTrace Memory3 Device4"},
	"12.2": {"12.2", "Kernel9 Memcpy5 GraphTrace Memory3 Device5"},
	"12.4": {"12.4", "Kernel9 Memcpy5 GraphTrace2 Memory3 Device5"},
	"12.6": {"12.6", "Kernel9 Memcpy5 GraphTrace2 Memory4 Device5"},
	"12.8": {"12.8", "Kernel9 Memcpy6 GraphTrace2 Memory4 Device5"},
	"12.9": {"12.9", "Kernel9 Memcpy6 GraphTrace2 Memory4 Device5"},
	"13.0": {"13.1", "Kernel10 Memcpy6 GraphTrace2 Memory4 Device5"},
	"13.1": {"13.1", "Kernel11 Memcpy6 GraphTrace2 Memory4 Device5"},
}

func TestRealLibrariesWalkOurBuffers(t *testing.T) {
	skipWithDriver(t)
	t.Parallel()
	core := compileCore(t, "-O2")
	for r, walk := range walks {
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			flags := walk.headers.includes(t)
			for i, name := range strings.Fields(walk.structs) {
				flags = append(flags, "-D"+[]string{"KERNEL", "MEMCPY", "GRAPH", "MEMORY", "DEVICE"}[i]+"_RECORD="+name)
			}
			output := filepath.Join(t.TempDir(), "stream")
			run(t, exec.Command(link(t, "testdata/walk.c", append(flags, core...)...), r.cupti(t), output))

			got, losses := decode(t, output)
			if len(got.Calls) == 0 {
				t.Fatalf("no call came out: %+v", got)
			}
			want := walked(got.Calls[0].Start)
			want.Now, want.Losses = got.Now, got.Losses
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("events (-want +got):\n%s", diff)
			}
			if want := map[string]uint64{string(anomaly.UnknownRecord): 1, string(anomaly.UnreadableBuffer): 1}; !maps.Equal(losses, want) {
				t.Errorf("losses are %v, want %v", losses, want)
			}
		})
	}
}

// walked returns the events that testdata/walk.c writes at a time.
func walked(at int64) *activity.Batch {
	return &activity.Batch{
		Claims: []activity.Claim{{Correlation: 1, Range: 1 << 40}},
		Calls: []activity.Call{
			{Name: "cudaLaunchKernel", Start: at, End: at + 1, Thread: 31, Correlation: 1},
			{Name: "cuMemcpyHtoDAsync", Start: at + 2, End: at + 3, Thread: 32, Correlation: 2, Status: 700},
			{Name: "unknown call", Start: at + 4, End: at + 5, Thread: 33, Correlation: 3},
			{Name: "internal launch", Start: at + 6, End: at + 7, Thread: 34, Correlation: 4},
		},
		Ops: []activity.Op{
			{
				Kind: activity.Kernel, Start: at + 10, End: at + 11, Device: 1, Stream: 7, Correlation: 1, GraphID: 12,
				Name: "_Z4gemmPf", Grid: [3]uint32{2, 3, 4}, Block: [3]uint32{5, 6, 8}, Registers: 40, SharedMemory: 128,
			},
			{
				Kind: activity.Memcpy, Start: at + 12, End: at + 13, Device: 2, Stream: 8, Correlation: 2, GraphID: 13,
				Direction: activity.HostToDevice, Pageable: true, Bytes: 1 << 33,
			},
			{Kind: activity.Memcpy, Start: at + 14, End: at + 15, Device: 3, Stream: 9, Correlation: 3, GraphID: 14, Direction: activity.PeerToPeer, Bytes: 64},
			{Kind: activity.Memset, Start: at + 16, End: at + 17, Device: 4, Stream: 10, Correlation: 4, GraphID: 15, Bytes: 32},
			{Kind: activity.Graph, Start: at + 18, End: at + 19, Device: 5, Stream: 11, Correlation: 5, GraphID: 16},
			{Kind: activity.Memset, Start: at + 30, End: at + 31, Correlation: 7},
			{Kind: activity.Memset, Start: at + 40, End: at + 41, Correlation: 9},
		},
		Allocations: []activity.Allocation{{Time: at + 20, Bytes: -4096, Device: 6, Correlation: 6}},
		Devices:     []activity.Device{{ID: 1, UUID: "GPU-01020304-0506-0708-090a-0b0c0d0e0f10", Model: "Made-up GPU"}},
	}
}

const causeVariable = "CONFORMANCE_CAUSE"

func TestRealLibrariesWithoutADriver(t *testing.T) {
	if cause := os.Getenv(causeVariable); cause != "" {
		startFails(t, cause)
		return
	}
	skipWithDriver(t)
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CUDA_") || strings.HasPrefix(v, "OTEL") })
	child := func(t *testing.T, r release, libraryPath, cause string) {
		cmd := exec.CommandContext(t.Context(), self, "-test.run=^TestRealLibrariesWithoutADriver$")
		cmd.Env = append(slices.Clip(env), "GORACE=atexit_sleep_ms=0",
			capture.LibraryVariable+"="+r.cupti(t), "LD_LIBRARY_PATH="+libraryPath, causeVariable+"="+cause)
		run(t, cmd)
	}
	for _, r := range releases {
		t.Run(string(r)+"/nothing", func(t *testing.T) { child(t, r, "", "there is no NVIDIA driver") })
		t.Run(string(r)+"/stub", func(t *testing.T) {
			stubs := t.TempDir()
			stub := max(r, "12.1").find(t, "lib/stubs/libcuda.so") // 11.8 has none
			must(t, os.Symlink(stub, filepath.Join(stubs, "libcuda.so.1")))
			child(t, r, stubs, "the toolkit's stub")
		})
	}
}

// startFails acts as a service whose framework has already loaded CUPTI.
func startFails(t *testing.T, cause string) {
	_, err := purego.Dlopen(os.Getenv(capture.LibraryVariable), purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	must(t, err)
	for _, options := range [][]otelgpu.Option{nil, {otelgpu.WithEventFallback()}} {
		tracer, err := otelgpu.Start(t.Context(), options...)
		if !errors.Is(err, otelgpu.ErrUnavailable) || !strings.Contains(err.Error(), cause) {
			t.Errorf("Start returned %v, want ErrUnavailable and %q", err, cause)
		}
		must(t, otelgpu.Do(t.Context(), func() error {
			nvtx.Push("range").Pop()
			return nil
		}, otelgpu.OnStream(0)))
		must(t, tracer.Flush(t.Context()))
		must(t, tracer.Shutdown(t.Context()))
	}
}
