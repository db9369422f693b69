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

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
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

// inChild runs the test again in a process of its own, since a library stays
// loaded, with the file that install makes as its NVML. It reports whether this is
// that process.
func inChild(t *testing.T, install func(path string) error) bool {
	const marker = "OTELGPU_TEST_NVML_CHILD"
	if os.Getenv(marker) != "" {
		return true
	}
	dir := t.TempDir()
	if err := install(filepath.Join(dir, libraryName)); err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), marker+"=1", "LD_LIBRARY_PATH="+dir)
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestLibraryThatLacksAlmostEverything(t *testing.T) {
	if !inChild(t, func(path string) error {
		testenv.CC(t, "-shared", "-fPIC", "-o", path, "testdata/bare_nvml.c")
		return nil
	}) {
		return
	}
	r := &rig{t: t, sdk: sdkmetric.NewManualReader()}
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.sdk)))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { r.notes = append(r.notes, err.Error()) }))
	for run := 1; run <= 2; run++ {
		reporter, err := Start()
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if v := r.values("GPU-bare"); len(v) != 4 || v["hw.temperature"] != 55 || v["hw.status ok"] != 1 {
				t.Errorf("values: %v", v)
			}
		}
		if err := reporter.Shutdown(t.Context()); err != nil || len(r.samples()) > 0 {
			t.Errorf("Shutdown: %v, leaving %v", err, r.samples())
		}
		if len(r.notes) != run || !strings.Contains(r.notes[0], "hw.power (the driver is too old)") {
			t.Errorf("notes: %q", r.notes)
		}
	}
}

func TestNVIDIAStub(t *testing.T) {
	if !inChild(t, func(path string) error { return os.Symlink(stubLibrary(t), path) }) {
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
	var source []byte
	for _, file := range []string{"device.go", "reader.go", "collector.go", "library.go"} {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		source = append(source, text...)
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
