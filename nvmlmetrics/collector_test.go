//go:build linux && cgo

package nvmlmetrics

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/metric/noop"
)

func TestReportsInBaseUnits(t *testing.T) {
	r := newRig(t, mockLibrary(mockGPU("GPU-a"), mockGPU("GPU-b")))
	want := map[string]float64{
		"hw.gpu.utilization general": 0.87,
		"hw.gpu.memory.limit":        80 << 30, "hw.gpu.memory.usage": 20 << 30, "hw.gpu.memory.utilization": 0.25,
		"hw.power": 312.5, "gpu.power.limit": 700, "hw.energy": 9000.25,
		"hw.temperature": 61, "gpu.clock.frequency": 1.98e9,
		"gpu.throttle.active power": 1, "gpu.throttle.active thermal": 0, "gpu.throttle.active hardware": 0, "gpu.throttle.active setting": 0,
		"gpu.throttle.time power": 1.5, "gpu.throttle.time thermal": 0,
		"hw.errors corrected": 5, "hw.errors uncorrected": 0, "hw.errors pcie_replay": 3,
		"hw.status ok": 1, "hw.status degraded": 0, "hw.status failed": 0,
	}
	for _, uuid := range []string{"GPU-a", "GPU-b"} {
		if diff := cmp.Diff(want, r.values(uuid)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", uuid, diff)
		}
	}
	if len(r.notes) > 0 {
		t.Errorf("notes: %q", r.notes)
	}
}

func TestMIGInstancesComeAndGo(t *testing.T) {
	gpu := mockGPU("GPU-a")
	partition(gpu, "MIG-1", "", "MIG-2")
	r := newRig(t, mockLibrary(gpu))
	want := map[string]float64{"hw.gpu.memory.limit GPU-a": 10 << 30, "hw.gpu.memory.usage GPU-a": 5 << 30, "hw.gpu.memory.utilization GPU-a": 0.5}
	if diff := cmp.Diff(want, r.values("MIG-2")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := r.values("GPU-a")["hw.power"]; got != 312.5 {
		t.Errorf("the parent's power is %v", got)
	}
	partition(gpu, "MIG-3")
	if gone, added := r.values("MIG-2"), r.values("MIG-3"); len(gone) != 0 || len(added) != 3 {
		t.Errorf("after repartitioning: %v and %v", gone, added)
	}
	if len(r.notes) != 1 || !strings.Contains(r.notes[0], "hw.gpu.utilization (not supported under MIG)") {
		t.Errorf("notes: %q", r.notes)
	}
}

func TestUnsupportedCounterIsMentionedOnce(t *testing.T) {
	a, b := mockGPU("GPU-a"), mockGPU("GPU-b")
	a["PowerUsage"], b["PowerUsage"], b["PcieReplayCounter"] = errorNotSupported, errorNotSupported, errorNoPermission
	r := newRig(t, mockLibrary(a, b))
	for range 3 {
		values := r.values("GPU-b")
		if _, has := values["hw.power"]; has || values["hw.temperature"] != 61 || values["hw.status ok"] != 1 {
			t.Fatalf("values: %v", values)
		}
	}
	if len(r.notes) != 1 || strings.Count(r.notes[0], "hw.power (not supported)") != 1 || !strings.Contains(r.notes[0], "PCIe") {
		t.Errorf("notes: %q", r.notes)
	}
}

func TestOldDriver(t *testing.T) {
	gpu := mockGPU("GPU-a")
	for _, function := range []string{"MigMode", "MemoryInfo_v2", "CurrentClocksEventReasons", "TotalEnergyConsumption"} {
		delete(gpu, function)
	}
	gpu["MemoryInfo"] = memoryInfo{total: 16, used: 4}
	gpu["CurrentClocksThrottleReasons"] = uint64(clocksThrottleReasonHwSlowdown | clocksThrottleReasonHwThermalSlowdown)
	r := newRig(t, mockLibrary(gpu))
	for range 2 {
		if v := r.values("GPU-a"); v["hw.gpu.memory.usage"] != 4 || v["gpu.throttle.active thermal"] != 1 || v["hw.status degraded"] != 1 {
			t.Errorf("values: %v", v)
		}
	}
	if len(r.notes) != 1 || !strings.HasSuffix(r.notes[0], ": hw.energy (the driver is too old)") {
		t.Errorf("notes: %q", r.notes)
	}
}

func TestLostGPUIsReportedAsFailed(t *testing.T) {
	gpu := mockGPU("GPU-a")
	r := newRig(t, mockLibrary(gpu, mockGPU("GPU-b")))
	r.samples()
	gpu["UUID"] = errorGPUIsLost
	want := map[string]float64{"hw.status ok": 0, "hw.status degraded": 0, "hw.status failed": 1}
	if diff := cmp.Diff(want, r.values("GPU-a")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if r.values("GPU-b")["hw.status ok"] != 1 {
		t.Error("its neighbour is not reported as ok")
	}
}

func TestHungNVMLHoldsNothingUp(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	gpu := mockGPU("GPU-a")
	gpu["PowerUsage"] = func(any) any {
		close(entered) // panics if a second reading starts
		<-release
		return uint32(0)
	}
	lib := mockLibrary(gpu)
	r := newRig(t, lib)
	r.timeout = 50 * time.Millisecond
	for hung := 0; hung < 2; {
		if got := r.samples(); len(got) > 0 {
			t.Fatalf("samples: %v", got)
		}
		select {
		case <-entered:
			hung++
		default:
		}
	}
	if len(r.notes) != 1 || !strings.Contains(r.notes[0], "does not answer") {
		t.Errorf("notes: %q", r.notes)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := r.stop(ctx); !errors.Is(err, context.DeadlineExceeded) || lib.shutdowns.Load() != 0 {
		t.Errorf("stop in the middle of a reading: %v, after %d shutdowns of NVML", err, lib.shutdowns.Load())
	}
	close(release)
	for range 2 {
		if err := r.stop(t.Context()); err != nil || lib.shutdowns.Load() != 1 {
			t.Errorf("stop: %v, after %d shutdowns of NVML", err, lib.shutdowns.Load())
		}
	}
	if got := r.samples(); len(got) > 0 {
		t.Errorf("samples after stop: %v", got)
	}
}

func TestNoGPU(t *testing.T) {
	lib := mockLibrary()
	_, err := newCollector(lib, noop.Meter{}, nil)
	if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "no GPU") || lib.shutdowns.Load() != 1 {
		t.Errorf("%v, after %d shutdowns of NVML", err, lib.shutdowns.Load())
	}
}
