//go:build linux

package injection

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const strict = " -Wall -Wextra -Werror"

func useCompiler(t *testing.T, cc string) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("CC", cc)
}

func open(t *testing.T, path string, err error) *elf.File {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	library, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { library.Close() })
	return library
}

func TestLibraryIsBuiltOnceAndExportsOnlyItsEntryPoints(t *testing.T) {
	useCompiler(t, testenv.Program(t, "cc", "gcc")+strict)
	var paths [2]string
	var errs [2]error
	var racers sync.WaitGroup
	for i := range paths {
		racers.Go(func() { paths[i], errs[i] = Find(t.Context()) })
	}
	racers.Wait()
	open(t, paths[1], errs[1])
	symbols, err := open(t, paths[0], errs[0]).DynamicSymbols()
	var exported []string
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && elf.ST_BIND(s.Info) != elf.STB_LOCAL {
			exported = append(exported, s.Name)
		}
	}
	slices.Sort(exported)
	want := []string{
		"InitializeInjection", "InitializeInjectionNvtx2", "InitializeInjectionNvtxExtension",
		"otelgpu_flush", "otelgpu_pause", "otelgpu_pop", "otelgpu_push", "otelgpu_resume",
	}
	if !slices.Equal(exported, want) {
		t.Errorf("the library exports %v (%v)", exported, err)
	}

	before, _ := os.Stat(paths[0])
	again, err := Find(t.Context())
	after, _ := os.Stat(again)
	if left, _ := os.ReadDir(filepath.Join(paths[0], "..", "..")); err != nil || !os.SameFile(before, after) || len(left) != 1 {
		t.Errorf("a second call gave %s and %v, and the folder has %v", again, err, left)
	}
}

func TestCrossCompiler(t *testing.T) {
	useCompiler(t, testenv.Program(t, "aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu")+strict)
	path, err := Find(t.Context())
	if machine := open(t, path, err).Machine; machine != elf.EM_AARCH64 {
		t.Errorf("the library is for %v", machine)
	}
}

func TestFailuresHaveARemedy(t *testing.T) {
	for _, c := range []struct{ cc, cache, want string }{
		{"no-such-cc", t.TempDir(), "install gcc or clang"},
		{"false", t.TempDir(), "false could not compile"},
		{"true", os.DevNull, "set XDG_CACHE_HOME"},
	} {
		t.Setenv("CC", c.cc)
		t.Setenv("XDG_CACHE_HOME", c.cache)
		if _, err := Find(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), prebuiltRemedy) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
