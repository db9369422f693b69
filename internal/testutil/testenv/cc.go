package testenv

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// CC runs the C compiler, with warnings as errors, and ends the test if that fails.
// Go itself needs a compiler for cgo, so this runs under -short too.
func CC(tb testing.TB, args ...string) {
	tb.Helper()
	if out, err := CCCommand(tb, args...).CombinedOutput(); err != nil {
		tb.Fatalf("cc %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

// CCCommand is the command that [CC] runs, for a test that feeds it or expects it to fail.
func CCCommand(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	compiler, err := exec.LookPath("cc")
	if err != nil {
		Missing(tb, "cc", "install it (on Debian, the package gcc)")
	}
	return exec.CommandContext(tb.Context(), compiler, append([]string{"-Wall", "-Wextra", "-Werror"}, args...)...)
}

// Compile is [CC] into a new temporary folder. It returns the path of the output,
// which has the given name.
func Compile(tb testing.TB, name string, args ...string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	CC(tb, append([]string{"-o", path}, args...)...)
	return path
}

// CUDAHeaders returns the folder of NVIDIA's headers for a version such as "13.2".
func CUDAHeaders(tb testing.TB, version string) string {
	tb.Helper()
	found, _ := filepath.Glob(filepath.Join(Fetched(tb, "cuda-"+version), "targets", "*", "include"))
	if len(found) == 0 {
		tb.Fatalf("cuda-%s has no headers", version)
	}
	return found[0]
}
