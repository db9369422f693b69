//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// startCUDA starts CUDA as Numba does, before PyTorch is imported, and prints the libcupti that is then loaded.
const startCUDA = `import ctypes
ctypes.CDLL("libcuda.so.1").cuInit(0)
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line})`

// The simulator's own libcupti is on LD_LIBRARY_PATH, as a toolkit's is in NVIDIA's images.
func TestRunPrefersTheWheelOfTheRunningPython(t *testing.T) {
	python := filepath.Join(testenv.Fetched(t, "python"), "bin", "python3")
	version := strings.TrimSpace(succeed(t, exec.Command(python, "-c", `import sys; print("python%d.%d" % sys.version_info[:2])`)))
	packages := filepath.Join("lib", version, "site-packages")
	for name, c := range map[string]struct {
		virtual  bool
		packages string
	}{
		"an environment that is not activated": {true, filepath.Join("venv", packages)},
		"the user's own packages":              {false, filepath.Join(".local", packages)},
		"PYTHONPATH":                           {true, "path"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			home, interpreter := t.TempDir(), python
			if c.virtual {
				succeed(t, exec.Command(python, "-m", "venv", "--without-pip", filepath.Join(home, "venv")))
				interpreter = filepath.Join(home, "venv", "bin", "python")
			}
			var wheel string
			for _, folder := range []string{".local/lib/python3.0/site-packages", c.packages} {
				wheel = filepath.Join(home, folder, "nvidia", "cuda_cupti", "lib", "libcupti.so.12")
				check(t, os.MkdirAll(filepath.Dir(wheel), 0o755))
				succeed(t, exec.Command("cp", filepath.Join(m.simulator, "cupti12", "libcupti.so.12"), wheel))
			}
			cmd := m.otelgpu("run", "env", "HOME="+home, "PYTHONPATH="+filepath.Join(home, "path"), interpreter, "-c", startCUDA)
			if out, err := cmd.Output(); err != nil || strings.TrimSpace(string(out)) != wheel {
				t.Errorf("got %q and %v, want %s", out, err, wheel)
			}
		})
	}
}
