//go:build cgo && linux && (amd64 || arm64)

package capture_test

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// host builds a C program around the core.
func host(t *testing.T, libs *cudasim.Libraries, source string) string {
	t.Helper()
	core, _ := filepath.Glob("*.c")
	core = slices.DeleteFunc(core, func(file string) bool { return file == "host.c" })
	return testenv.Compile(t, "host", append(core, source, "-std=gnu11", "-I.", "-I"+libs.Dir, "-L"+libs.Dir, "-lcudasim", "-ldl", "-lpthread")...)
}

func TestCoreAtItsLimits(t *testing.T) {
	libs := cudasim.ForTest(t, cudasim.Config{CUDA: "12.9"})
	program := host(t, libs, "testdata/limits.c")
	for _, c := range []struct{ name, version string }{
		{"no_room_to_start", "28"},
		{"no_room_for_a_log", "28"},
		{"record_without_a_kind", "28"},
		{"buffers_never_returned", "26"},
		{"buffers_never_returned", "27"},
		{"frames_across_the_end_of_a_ring", "28"},
		{"half_written_event", "28"},
		{"merged_blocks_keep_the_oldest_age", "28"},
		{"buffers_follow_the_rate", "28"},
	} {
		t.Run(c.name+"/"+c.version, func(t *testing.T) {
			cmd := exec.Command(program, c.name)
			cmd.Env = append(slices.Clip(libs.Env), "CUDASIM_SETTINGS=api_version="+c.version)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func TestCoreRunsWithoutGo(t *testing.T) {
	libs := cudasim.ForTest(t, cudasim.Config{CUDA: "12.9"})
	dir := t.TempDir()
	cmd := exec.Command(host(t, libs, "testdata/host.c"), "first", "second")
	cmd.Dir, cmd.Env = dir, libs.Env
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	for _, name := range cmd.Args[1:] {
		data, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		var d stream.Decoder
		var b activity.Batch
		used, err := d.Decode(data, &b)
		must(t, err)
		hello, _ := d.Hello()
		if used != len(data) || hello != (stream.Hello{PID: uint32(cmd.Process.Pid), Driver: hello.Driver, CUPTI: 28}) || hello.Driver/1000 != 12 ||
			len(b.Ops) != 1 || b.Ops[0].Name != "gemm" || len(b.Ranges) != 2 || b.Ranges[0].Name != name ||
			len(b.Devices) != 1 || len(b.Losses) != 0 || b.Watermark < b.Ranges[1].Time {
			t.Errorf("%d of the %s stream's %d bytes gave %+v and %+v", used, name, len(data), hello, b)
		}
	}
}

func TestClientCompilesWithoutWarnings(t *testing.T) {
	testenv.CC(t, "-std=gnu11", "-fsyntax-only", "-I.", "host.c", "../../../nvtx/client.c")
}

// A part is a C file with the header of the same name.
func TestPartsOfTheCoreFormNoCircle(t *testing.T) {
	uses := map[string][]string{}
	files, _ := filepath.Glob("*.[ch]")
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(t, err)
		part := strings.TrimSuffix(file, filepath.Ext(file))
		for _, include := range regexp.MustCompile(`#include "(\w+)\.h"`).FindAllStringSubmatch(string(source), -1) {
			if include[1] != part {
				uses[part] = append(uses[part], include[1])
			}
		}
	}
	if !slices.Contains(uses["round"], "queue") {
		t.Fatalf("the includes were not found: %v", uses)
	}
	// Parts that use no other are taken away, until only circles and their users are left.
	for left := 0; left != len(uses); {
		left = len(uses)
		maps.DeleteFunc(uses, func(_ string, used []string) bool {
			return !slices.ContainsFunc(used, func(part string) bool { return uses[part] != nil })
		})
	}
	if len(uses) > 0 {
		t.Errorf("there is a circle among %v", uses)
	}
}

func TestSearchOrder(t *testing.T) {
	cudasim.Run(t, cudasim.Config{CUDA: "12.9"}, func(*cudasim.GPU) {
		simulated, err := os.ReadFile(capture.Candidates("")[0].Path)
		must(t, err)
		root := t.TempDir()
		want := []capture.Candidate{
			{"app/libcupti.so.2025.2.1", "already loaded", 0},
			{"wheels/cuda_runtime/lib/../../cuda_cupti/lib/libcupti.so.12", "beside libcudart", 12},
			{"path/libcupti.so.13", "LD_LIBRARY_PATH", 13},
			{"path/libcupti.so.11.8", "LD_LIBRARY_PATH", 11},
			{"venv/lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13", "pip wheel", 13},
			{"venv/lib/python3.12/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12", "pip wheel", 12},
			{"conda/lib/libcupti.so.12", "conda", 12},
			{"toolkit/extras/CUPTI/lib64/libcupti.so.12", "toolkit", 12},
		}
		const runtime = "wheels/cuda_runtime/lib/libcudart.so.12"
		for _, c := range append(want, capture.Candidate{Path: runtime}) {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, c.Path)), 0o700))
			must(t, os.WriteFile(filepath.Join(root, c.Path), simulated, 0o600))
		}
		for _, library := range []string{runtime, want[0].Path} {
			_, err := purego.Dlopen(filepath.Join(root, library), purego.RTLD_LAZY)
			must(t, err)
		}
		t.Setenv("LD_LIBRARY_PATH", ":"+root+"/path::"+root+"/none")
		t.Setenv("CUDA_HOME", root+"/toolkit")
		t.Setenv("CUDA_PATH", root+"/toolkit")
		t.Setenv("VIRTUAL_ENV", root+"/venv")
		t.Setenv("CONDA_PREFIX", root+"/conda")

		var got []capture.Candidate
		for _, c := range capture.Candidates("") {
			var ours bool
			if c.Path, ours = strings.CutPrefix(c.Path, root+"/"); ours {
				got = append(got, c)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("candidates (-want +got):\n%s", diff)
		}
		if info, err := capture.Load(""); err != nil || info.CUPTI != 28 || info.Library.Origin != "already loaded" {
			t.Errorf("Load gave %+v, %v", info, err)
		}
	})
}

func TestSearchPassesOverALibraryTooNewForTheDriver(t *testing.T) {
	cudasim.Run(t, cudasim.Config{CUDA: "12.9"}, func(*cudasim.GPU) {
		dir := t.TempDir()
		tooNew := filepath.Join(dir, "libcupti.so.13")
		must(t, os.WriteFile(tooNew, nil, 0o600))
		if info, err := capture.Load(tooNew); !errors.Is(err, capture.ErrUnavailable) || !strings.Contains(err.Error(), "update the driver") || info.Driver/1000 != 12 {
			t.Errorf("Load gave %+v, %v", info, err)
		}
		t.Setenv("LD_LIBRARY_PATH", dir)
		if info, err := capture.Load(""); err != nil || info.Library.Origin != "loader path" || !filepath.IsAbs(info.Library.Path) {
			t.Errorf("Load gave %+v, %v", info, err)
		}
	})
}
