//go:build linux

package cudasim

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// compile builds a file of testdata against the simulator.
func compile(t testing.TB, libs *Libraries, source string, flags ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), strings.TrimSuffix(source, ".c"))
	flags = append(flags, "-O1", "-g", "-pthread", "-Wall", "-Wextra", "-Werror", "-I", libs.Dir, "-o", out,
		filepath.Join("testdata", source), "-L", libs.Dir, "-lcudasim", libs.CUPTI)
	if text, err := exec.Command("cc", flags...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return out
}

func TestAnInjectedToolUnderTheSanitizers(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the simulator twice more")
	}
	for _, sanitizer := range []string{"address", "thread"} {
		t.Run(sanitizer, func(t *testing.T) {
			libs := ForTest(t, Config{Sanitizer: sanitizer})
			app := compile(t, libs, "app.c", "-fsanitize="+sanitizer)
			tool := compile(t, libs, "tool.c", "-fsanitize="+sanitizer, "-shared", "-fPIC")
			for _, settings := range []string{"shuffle=3,keep_truth=1", "api_version=130200,launch_api=2"} {
				cmd := exec.Command(app)
				cmd.Env = append(slices.Clip(libs.Env), "CUDA_INJECTION64_PATH="+tool, "CUDASIM_SETTINGS="+settings)
				if out, err := cmd.CombinedOutput(); err != nil || string(out) != "23200 kernels\n" {
					t.Errorf("with %s: %v\n%s", settings, err, out)
				}
			}
		})
	}
}

func TestCUPTIInAForkedChildIsReported(t *testing.T) {
	if runIfChild(t, func(gpu *GPU) {
		gpu.Kernel("k", 0)
		equal(t, "wait status", gpu.Fork(), 0)
	}) {
		return
	}
	libs, violations := buildForTest(t, Config{})
	runChild(t, append(libs.Env, "CUDA_INJECTION64_PATH="+compile(t, libs, "tool.c", "-shared", "-fPIC")))
	equal(t, "violations", violations(), []string{"cuptiActivityFlushAll was called in a forked child, where CUPTI hangs"})
}

// BenchmarkBulk traces kernels and their launches for a client that only counts them.
func BenchmarkBulk(b *testing.B) {
	tool := compile(b, ForTest(b, Config{}), "tool.c", "-shared", "-fPIC")
	Run(b, Config{Env: []string{"CUDA_INJECTION64_PATH=" + tool}}, func(gpu *GPU) {
		before := gpu.Counts().CPU
		b.ResetTimer()
		gpu.Bulk(Op{Name: "k", Duration: 10}, b.N, 0)
		b.ReportMetric(float64(gpu.Counts().CPU-before)/float64(b.N), "simulator-ns/op")
	})
}
