//go:build linux && cgo

package install

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/live/injection"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// installWheel follows the manual in a new virtual environment, with no package index.
func installWheel(t *testing.T, dist string) command {
	u := newUser(t).with("PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1")
	run(t, u.home, u.env, filepath.Join(testenv.Fetched(t, "python"), "bin", "python"), "-m", "venv", "venv")
	otelgpu := u.installCommand(t, dist, "source ~/venv/bin/activate\n"+blocks(t, "From a wheel", 1)[0])

	// From here on there is neither Go nor a compiler.
	bin := filepath.Dir(otelgpu.path)
	otelgpu.user = u.with("PATH="+bin, "CC=")
	otelgpu.doMainJobs(t)
	if u.compiledLibraries() != 0 {
		t.Error("otelgpu run did not use the wheel's library")
	}
	out := run(t, u.home, u.env, filepath.Join(bin, "python"), "-c", `
from importlib.metadata import entry_points, version
(plugin,) = entry_points(group="vllm.general_plugins")
plugin.load()()
print(version("otelgpu"))`)
	if want := "0.0.0.dev20260101000000+"; !strings.HasPrefix(out, want) {
		t.Errorf("the package's version is %s, want %s and the commit", out, want)
	}
	return otelgpu
}

// runsOnOldGlibc has the loader of the oldest supported glibc bind every symbol of both programs.
func (c command) runsOnOldGlibc(t *testing.T, glibc string) {
	loaders, _ := filepath.Glob(filepath.Join(glibc, "*", "sysroot", "lib64", "ld-2.28.so"))
	if len(loaders) != 1 {
		t.Fatalf("%s has the loaders %v", glibc, loaders)
	}
	// The loader refuses to start if a preloaded library needs a newer glibc.
	env := []string{"LD_BIND_NOW=1", "LD_PRELOAD=" + filepath.Join(filepath.Dir(c.path), injection.FileName)}
	out := run(t, c.user.home, env, loaders[0], "--inhibit-cache", "--library-path", filepath.Dir(loaders[0]), c.path, "version")
	if !strings.Contains(out, "otelgpu v"+version) {
		t.Errorf("on glibc 2.28, otelgpu version prints %q", out)
	}
}
