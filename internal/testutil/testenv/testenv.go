// Package testenv finds the outside tools and recordings that tests need.
//
// scripts/fetch installs each tool in a cache outside the checkout. A test whose
// tool is missing skips and says how to get it; with CI=true it fails.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Missing ends a test that cannot run for want of something.
func Missing(tb testing.TB, what, remedy string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s is missing: %s", what, remedy)
	}
	tb.Skipf("%s is missing: %s", what, remedy)
}

// Root returns the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Cache returns the folder that scripts/fetch fills.
func Cache() string {
	if dir := os.Getenv("OTELGPU_TEST_CACHE"); dir != "" {
		return dir
	}
	dir, _ := os.UserCacheDir()
	return filepath.Join(dir, "otelgpu-test")
}

// Fetched returns the folder of a tool that scripts/fetch installs. It skips the
// test under -short, so that the quick target needs no tools.
func Fetched(tb testing.TB, name string) string {
	tb.Helper()
	skipIfShort(tb, name)
	dir := filepath.Join(Cache(), name)
	if _, err := os.Stat(filepath.Join(dir, ".fetched")); err != nil {
		Missing(tb, name, "run scripts/fetch "+name)
	}
	return dir
}

// Program returns the path of a program that the system's package manager installs.
func Program(tb testing.TB, name, debianPackage string) string {
	tb.Helper()
	skipIfShort(tb, name)
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, name, "install it (on Debian, the package "+debianPackage+")")
	}
	return path
}

// Corpus returns a path in the corpus: third-party recordings from real GPUs
// under recordings/, and their independent checker under tools/.
func Corpus(tb testing.TB, elem ...string) string {
	tb.Helper()
	skipIfShort(tb, "the corpus")
	dir := os.Getenv("OTELGPU_TEST_CORPUS")
	if dir == "" {
		dir = filepath.Join(Root(), "..", "shared")
	}
	path := filepath.Join(append([]string{dir}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		Missing(tb, path, "set OTELGPU_TEST_CORPUS to a folder of recordings, as CONTRIBUTING.md describes")
	}
	return path
}

func skipIfShort(tb testing.TB, what string) {
	tb.Helper()
	if testing.Short() {
		tb.Skipf("needs %s, which -short leaves out", what)
	}
}
