//go:build cgo && linux && (amd64 || arm64)

package conformance

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// unrandomized runs a program at fixed addresses, where that is allowed. The
// sanitizers of GCC 12 crash on kernels whose vm.mmap_rnd_bits is over 28.
func unrandomized(t *testing.T, args ...string) *exec.Cmd {
	if exec.Command("setarch", "-R", "true").Run() == nil {
		args = append([]string{"setarch", "-R"}, args...)
	}
	return exec.CommandContext(t.Context(), args[0], args[1:]...)
}

func TestUnderTheSanitizers(t *testing.T) {
	t.Parallel()
	for sanitizer, more := range map[string]string{"address": ",undefined", "thread": ""} {
		t.Run(sanitizer, func(t *testing.T) {
			t.Parallel()
			flags := []string{"-O1", "-g", "-fsanitize=" + sanitizer + more, "-fno-sanitize-recover=all"}
			includes := newest().includes(t)
			libs := cudasim.ForTest(t, cudasim.Config{Sanitizer: sanitizer})
			program := link(t, "testdata/stress.c", slices.Concat(flags, includes, compileCore(t, flags...),
				[]string{"../../../../nvtx/testdata/library.c", "-Wl,--export-dynamic", "-I", libs.Dir, "-L", libs.Dir, "-lcudasim"})...)

			// Shared buffers, buffers for each thread, and the CUPTI that is never disabled.
			for i, settings := range []string{"api_version=20,shuffle=3", "api_version=28,launch_api=2", "api_version=130000"} {
				t.Run(settings, func(t *testing.T) {
					dir := t.TempDir()
					sessions := []string{filepath.Join(dir, "1"), filepath.Join(dir, "2")}
					cmd := unrandomized(t, append([]string{program}, sessions...)...)
					cmd.Env = append(slices.Clip(libs.Env), "CUDASIM_SETTINGS="+settings, "TSAN_OPTIONS=halt_on_error=1 atexit_sleep_ms=50")
					overflow := i == 0 // which is slow, and the same for all
					if overflow {
						cmd.Env = append(cmd.Env, "OVERFLOW=1")
					}
					run(t, cmd)
					checkSession(t, sessions[0], false)
					checkSession(t, sessions[1], overflow)
				})
			}
		})
	}
}

// checkSession makes sure that the run reached the code that it is meant to test.
func checkSession(t *testing.T, path string, overflowed bool) {
	t.Helper()
	b, losses := decode(t, path)
	busy := slices.ContainsFunc(b.Ops, func(op activity.Op) bool { return op.Name == "busy" })
	wide := slices.ContainsFunc(b.Ranges, func(e activity.RangeEvent) bool { return e.Name == "registered wide" })
	if !busy || !wide || len(b.Claims) == 0 {
		t.Errorf("%s lacks kernels (found: %t), a library's ranges (found: %t) or claims (%d)", path, busy, wide, len(b.Claims))
	}
	want := []anomaly.Reason{anomaly.UnclosedRange}
	if overflowed {
		want = append(want, anomaly.CaptureOverflow, anomaly.RangeOverflow, anomaly.RangeNameCut)
	}
	for _, reason := range want {
		if losses[string(reason)] == 0 {
			t.Errorf("%s has no %s among %v", path, reason, losses)
		}
	}
}
