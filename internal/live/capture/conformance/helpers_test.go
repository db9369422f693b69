//go:build cgo && linux && (amd64 || arm64)

package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// A release is a version of CUDA that scripts/fetch installs.
type release string

// releases has one for each recipe, oldest first.
var releases = func() (all []release) {
	recipes, _ := filepath.Glob(filepath.Join(testenv.Root(), "scripts", "tools", "cuda-*.conda"))
	for _, recipe := range recipes {
		all = append(all, release(strings.TrimSuffix(strings.TrimPrefix(filepath.Base(recipe), "cuda-"), ".conda")))
	}
	return all
}()

func newest() release { return releases[len(releases)-1] }

// find returns the first match of a pattern in the release, or "".
func (r release) find(t *testing.T, pattern string) string {
	t.Helper()
	root := testenv.Fetched(t, "cuda-"+string(r))
	for _, folder := range []string{"targets/*", "."} {
		if found, _ := filepath.Glob(filepath.Join(root, folder, pattern)); len(found) > 0 {
			return found[0]
		}
	}
	return ""
}

func (r release) cupti(t *testing.T) string { return r.find(t, "lib/libcupti.so.1[0-9]*") }

// includes returns the compiler's flags for the release's headers. 12.1 lacks crt/.
func (r release) includes(t *testing.T) []string {
	flags := []string{"-isystem", r.find(t, "include")}
	if r == "12.1" {
		flags = append(flags, release("12.2").includes(t)...)
	}
	return flags
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func run(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd.Path, err, out)
	}
}

func cc(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return testenv.CCCommand(t, append([]string{"-std=gnu11", "-pthread"}, args...)...)
}

// compileCore returns the object files of the core and of our NVTX client.
func compileCore(t *testing.T, flags ...string) []string {
	t.Helper()
	core := filepath.Join(testenv.Root(), "internal", "live", "capture")
	sources, _ := filepath.Glob(filepath.Join(core, "*.c"))
	sources = append(sources, filepath.Join(testenv.Root(), "nvtx", "client.c"))
	for _, source := range sources {
		read(t, source) // so that go test does not answer from its cache after a change
	}
	cmd := cc(t, slices.Concat(flags, []string{"-c", "-I", core}, sources)...)
	cmd.Dir = t.TempDir()
	run(t, cmd)
	objects, _ := filepath.Glob(filepath.Join(cmd.Dir, "*.o"))
	return objects
}

// link builds a program of testdata.
func link(t *testing.T, source string, args ...string) string {
	t.Helper()
	read(t, source)
	program := filepath.Join(t.TempDir(), "program")
	run(t, cc(t, slices.Concat([]string{"-o", program, "-I..", "-I../../../../nvtx", source}, args, []string{"-ldl"})...))
	return program
}

// decode returns the events of a stream, and its losses by reason.
func decode(t *testing.T, path string) (*activity.Batch, map[string]uint64) {
	t.Helper()
	data := []byte(read(t, path))
	var d stream.Decoder
	var b activity.Batch
	if used, err := d.Decode(data, &b); err != nil || used != len(data) {
		t.Fatalf("decoded %d of %d bytes: %v", used, len(data), err)
	}
	losses := map[string]uint64{}
	for _, loss := range b.Losses {
		losses[loss.Reason] += loss.Count
	}
	return &b, losses
}
