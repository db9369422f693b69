//go:build linux && cgo

package nvmlmetrics

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/otelgpu/go-otelgpu/internal/testenv"
)

func TestNoDriver(t *testing.T) {
	_, err := load(filepath.Join(t.TempDir(), libraryName))
	if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "Install the NVIDIA driver") {
		t.Errorf("load: %v", err)
	}
}

func stubLibrary(t *testing.T) string {
	return filepath.Join(testenv.Fetched(t, "cuda-12.9"), "lib", "stubs", "libnvidia-ml.so")
}

// The stub runs in a process of its own, since it stays loaded and prints a banner.
func TestNVIDIAStub(t *testing.T) {
	const inChild = "OTELGPU_TEST_NVML_STUB"
	if os.Getenv(inChild) == "" {
		dir := t.TempDir()
		if err := os.Symlink(stubLibrary(t), filepath.Join(dir, libraryName)); err != nil {
			t.Fatal(err)
		}
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestNVIDIAStub$", "-test.v")
		child.Env = append(os.Environ(), inChild+"=1", "LD_LIBRARY_PATH="+dir)
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	for range 2 {
		reporter, err := Start(WithMeterProvider(noop.NewMeterProvider()))
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "stub") {
			t.Errorf("Start: %v", err)
		}
		if err := reporter.Shutdown(t.Context()); err != nil {
			t.Errorf("Shutdown: %v", err)
		}
	}
}

// A misspelt symbol would silently lose a metric, which no mock can show.
func TestSymbolsExistInNVIDIAsLibrary(t *testing.T) {
	stub, err := elf.Open(stubLibrary(t))
	if err != nil {
		t.Fatal(err)
	}
	defer stub.Close()
	exported, err := stub.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile("device.go")
	if err != nil {
		t.Fatal(err)
	}
	used := regexp.MustCompile(`"(nvml[A-Z]\w+)"`).FindAllStringSubmatch(string(source), -1)
	if len(used) == 0 {
		t.Fatal("found no symbols in the source")
	}
	for _, symbol := range used {
		if !slices.ContainsFunc(exported, func(s elf.Symbol) bool { return s.Name == symbol[1] }) {
			t.Errorf("NVML has no %s", symbol[1])
		}
	}
}
