//go:build cgo && linux && (amd64 || arm64)

package builds

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"

	// So that go test does not answer from its cache after a change to these.
	_ "github.com/otelgpu/go-otelgpu/internal/cli"
	_ "github.com/otelgpu/go-otelgpu/otelgpu"
)

const module = "github.com/otelgpu/go-otelgpu"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, env
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	// A warning from the compiler or the linker would greet every user.
	if err != nil || strings.Contains(stderr.String(), "warning:") {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func environment(more ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OTEL") })
	return append(append(env, "GOWORK=off", "GOFLAGS=-buildvcs=false"), more...)
}

// service makes a module of testdata/service. It keeps this module's versions,
// so that it needs no network and shares the build cache.
func service(t *testing.T) (dir string) {
	t.Helper()
	if testing.Short() {
		t.Skip("builds a program, which -short leaves out")
	}
	dir = t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/service")))
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(testenv.Root(), name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	run(t, dir, environment(), "go", "mod", "edit", "-module=example.com/service", "-require="+module+"@v0.0.0", "-replace="+module+"="+testenv.Root())
	return dir
}

func build(t *testing.T, dir string, env []string, args ...string) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), "program")
	run(t, dir, environment(env...), append([]string{"go", "build", "-o", program}, args...)...)
	return program
}

func TestEveryKindOfBuildCaptures(t *testing.T) {
	t.Parallel()
	include := testenv.CUDAHeaders(t, "13.2")
	libs := cudasim.ForTest(t, cudasim.Config{CUDA: "13.2"})
	library := testenv.Compile(t, "library.so", "-shared", "-fPIC", "testdata/library.c", "-isystem", include, "-I", libs.Dir, "-L", libs.Dir, "-lcudasim", "-ldl")

	// Vendoring and PIE each compile every package anew, so they are paired to do
	// that once. -trimpath lets the build cache know the vendored copy again.
	for name, flags := range map[string][]string{
		"bindnow":      {"-ldflags=-bindnow"},
		"stripped":     {"-ldflags=-s -w"},
		"vendored PIE": {"-mod=vendor", "-trimpath", "-buildmode=pie"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := service(t)
			if slices.Contains(flags, "-mod=vendor") {
				run(t, dir, environment(), "go", "mod", "vendor")
			}
			env := slices.DeleteFunc(slices.Clone(libs.Env), func(v string) bool { return strings.HasPrefix(v, "OTEL") })
			got := run(t, dir, append(env, "SERVICE_LIBRARY="+library), build(t, dir, nil, flags...))
			for _, want := range []string{"request > go range\n", "go range > c range\n", "c range > gemm\n"} {
				if !strings.Contains(got, want) {
					t.Errorf("%q is not among the spans:\n%s", want, got)
				}
			}
		})
	}
}

func TestCrossCompilesForARM64(t *testing.T) {
	t.Parallel()
	compiler := testenv.Program(t, "aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross")
	file, err := elf.Open(build(t, service(t), []string{"GOARCH=arm64", "CGO_ENABLED=1", "CC=" + compiler}, "-ldflags=-s -w"))
	must(t, err)
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	must(t, err)
	exports := func(name string) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF })
	}
	isTool := exports("InitializeInjectionNvtx2") && exports("InitializeInjectionNvtxExtension")
	if file.Machine != elf.EM_AARCH64 || !isTool {
		t.Errorf("the program is for %v, and NVTX clients can find it: %t", file.Machine, isTool)
	}

	// char is unsigned there, which brings warnings of its own.
	sources, _ := filepath.Glob(filepath.Join(testenv.Root(), "internal", "live", "capture", "*.c"))
	run(t, t.TempDir(), nil, slices.Concat([]string{compiler, "-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror", "-c", "-I", filepath.Dir(sources[0])},
		sources, []string{filepath.Join(testenv.Root(), "nvtx", "client.c")})...)
}

func TestWithoutCgoStartSaysWhy(t *testing.T) {
	t.Parallel()
	got := run(t, "", environment(), build(t, service(t), []string{"CGO_ENABLED=0"}))
	if !regexp.MustCompile(`^ErrUnavailable: .*built without cgo.*CGO_ENABLED=1.*\nthe work ran\n$`).MatchString(got) {
		t.Errorf("the service printed:\n%s", got)
	}
}

func TestWithoutCgoImportWorksInFull(t *testing.T) {
	t.Parallel()
	recordings := []string{
		testenv.Corpus(t, "recordings", "kineto", "a100-multistream-sync.json.gz"),
		testenv.Corpus(t, "recordings", "nsys", "2026.1-four-streams.sqlite"),
	}
	program := build(t, testenv.Root(), []string{"CGO_ENABLED=0"}, "./cmd/otelgpu")
	for _, recording := range recordings {
		if spans := run(t, "", environment(), program, "import", "--output", "-", recording); !strings.Contains(spans, `"gpu.op.duration_ns"`) {
			t.Errorf("%s gave no operation:\n%.500s", recording, spans)
		}
	}
}

func TestServicesImportNothingTheyDoNotNeed(t *testing.T) {
	t.Parallel()
	unwanted := regexp.MustCompile(`sqlite|nvml|cobra|pflag|purego|go-cmp|x/term|^testing|/\w+test$|` +
		`/internal/(cli|cmd|report|analysis|recording|live/agent|live/injection|cudasim|testutil)\b`)
	packages := strings.Fields(run(t, testenv.Root(), environment(), "go", "list", "-deps", "./otelgpu", "./nvtx"))
	if !slices.Contains(packages, module+"/internal/live/capture") {
		t.Fatalf("go list gave %q", packages)
	}
	// Package sync imports the first. The second is the only way to make a span for an SDK exporter.
	harmless := []string{"internal/synctest", "go.opentelemetry.io/otel/sdk/trace/tracetest"}
	for _, path := range packages {
		if unwanted.MatchString(path) && !slices.Contains(harmless, path) {
			t.Errorf("otelgpu depends on %s", path)
		}
	}
}
