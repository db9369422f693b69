package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cmd/demo/example"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

var (
	binDir string
	builds sync.Map // of package to func() error
)

// Main is the TestMain of a package that calls [Program].
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "otelgpu-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// Program builds a main package of the checkout, such as "cmd/otelgpu", once for all
// tests. go test does not see these sources, so its cache needs -count=1.
func Program(t *testing.T, pkg string) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("TestMain must call harness.Main")
	}
	program := filepath.Join(binDir, path.Base(pkg))
	build, _ := builds.LoadOrStore(pkg, sync.OnceValue(func() error {
		_, err := output(exec.Command("go", "build", "-C", testenv.Root(), "-buildvcs=false", "-o", program, "./"+pkg))
		return err
	}))
	if err := build.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return program
}

// Env returns the environment of a program that runs on a simulated machine, and
// sends its telemetry to an OTLP/gRPC address.
func Env(t *testing.T, machine cudasim.Config, otlp string) []string {
	t.Helper()
	return append(example.WithEndpoint(cudasim.Env(t, machine), "http://"+otlp), machine.Env...)
}

// Inference is examples/inference, serving.
type Inference struct {
	t       *testing.T
	service *example.Service
	log     *os.File
}

// StartInference starts the service with the environment of [Env].
func StartInference(t *testing.T, machine cudasim.Config, otlp string) *Inference {
	t.Helper()
	log := logFile(t, "inference")
	service, err := example.Start(t.Context(), Program(t, "examples/inference"), Env(t, machine, otlp), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = service.Stop() })
	if service.Device != cudasim.DeviceName {
		t.Fatalf("the service computes on %s", service.Device)
	}
	return &Inference{t, service, log}
}

// Call runs the example's client with these flags, and returns the ids of its traces.
func (s *Inference) Call(flags ...string) []string {
	s.t.Helper()
	ids, err := s.service.Call(s.t.Context(), s.log, flags...)
	if err != nil || len(ids) == 0 {
		s.t.Fatalf("the client made %d traces: %v", len(ids), err)
	}
	return ids
}

// Stop returns once the service has delivered its last spans.
func (s *Inference) Stop() {
	s.t.Helper()
	if err := s.service.Stop(); err != nil {
		s.t.Fatal(err)
	}
}
