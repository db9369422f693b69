package workload

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func TestNVIDIAsAssemblerAcceptsTheKernels(t *testing.T) {
	ptxas := filepath.Join(testenv.Fetched(t, "ptxas"), "bin", "ptxas")
	for _, gpu := range []string{"sm_52", "sm_75", "sm_90", "sm_120"} {
		cmd := exec.Command(ptxas, "--gpu-name", gpu, "--warning-as-error", "--output-file", filepath.Join(t.TempDir(), "cubin"), "kernels.ptx")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", gpu, err, out)
		}
	}
}

func TestTheSimulatorIsKnownByName(t *testing.T) {
	if !Simulated(cuda.Device{Name: cudasim.DeviceName}) || Simulated(cuda.Device{Name: "NVIDIA A10"}) {
		t.Error("Simulated does not tell the simulator from a GPU")
	}
}
