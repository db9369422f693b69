//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

func TestDoctorsJSONAndExitStatus(t *testing.T) {
	backend, err := otlptest.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Close()
	for devices, status := range map[int64]int{1: 0, 0: 1} {
		cmd := command(t, "doctor", "--json", "--endpoint", backend.GRPCEndpoint())
		cmd.Env = cudasim.Env(t, cudasim.Config{Settings: cudasim.Settings{cudasim.Devices: devices}})
		out, _ := cmd.Output()
		var report map[string]any
		if err := json.Unmarshal(out, &report); err != nil || cmd.ProcessState.ExitCode() != status || report["ok"] != (status == 0) {
			t.Errorf("with %d GPUs: %v, %v\n%s", devices, cmd.ProcessState, err, out)
		}
		if status == 1 && !strings.Contains(string(out), `"check": "devices",
      "status": "failed",
      "cause": "the driver sees no GPU",
      "remedy": "`) {
			t.Errorf("the finding has lost its form:\n%s", out)
		}
	}
}

func TestDoctorsWrongUsage(t *testing.T) {
	for _, args := range [][]string{{"now"}, {"--timeout=0s"}, {"--endpoint", "unix:/nonexistent"}} {
		cmd := command(t, append([]string{"doctor", "--offline"}, args...)...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 {
			t.Errorf("%q: %v\n%s", args, cmd.ProcessState, out)
		}
	}
}

// Doctor links capture into the command, and capture offers itself to NVTX before main runs.
func TestTheCommandIsNoNVTXToolToItsChildren(t *testing.T) {
	library := strings.TrimSpace(succeed(t, command(t, "library")))
	printenv, err := exec.LookPath("printenv")
	if err != nil {
		t.Fatal(err)
	}
	out, err := command(t, "run", "--output", "/dev/null", "--", printenv, "NVTX_INJECTION64_PATH").Output()
	if got := strings.TrimSpace(string(out)); err != nil || got != library {
		t.Errorf("the child's NVTX tool is %q, want %q: %v", got, library, err)
	}
}
