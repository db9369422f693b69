package cudasim

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

//go:embed csrc
var sources embed.FS

// DeviceName is the name of every simulated GPU.
const DeviceName = "Simulated GPU (otelgpu)"

// Config describes a simulated machine. The zero value has one GPU and CUPTI 12.9,
// and needs nothing but a C compiler.
type Config struct {
	// CUDA, such as "12.1", "12.9" or "13.2", compiles the simulator against the
	// headers of that version, which scripts/fetch installs. It then writes that
	// version's records. Empty means our own declarations.
	CUDA string
	// APIVersion overrides what cuptiGetVersion reports, and with it the library's
	// name and the faults of that version: 24 is 12.6, and 130000 is 13.0.0.
	APIVersion int
	// NoCUPTI leaves libcupti off the library path.
	NoCUPTI bool
	// Sanitizer is "address" or "thread". The program must be built with it too.
	Sanitizer string
	// Settings are the values to start with.
	Settings Settings
	// TruthFile is where other programs log their operations, for [ReadTruth].
	TruthFile string
	// Env is more of the child's environment, such as "CUDA_VISIBLE_DEVICES=1,0".
	Env []string

	strict bool // warnings are errors
}

// Libraries is a built simulator.
type Libraries struct {
	// Dir holds libcuda.so.1, libnvidia-ml.so.1, libcudasim.so and cudasim.h.
	Dir string
	// CUPTI is the path of libcupti.so.12 or .13, which has a folder to itself.
	CUPTI string
	// Env is the whole environment for a process that is to run on the simulator.
	Env []string
}

// Build compiles the simulator, unless the cache has it already.
func Build(cfg Config) (*Libraries, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("cudasim: the simulator runs only on Linux")
	}
	dir, err := compileOnce(cfg.compilerFlags())
	if err != nil {
		return nil, fmt.Errorf("cudasim: %w", err)
	}
	major := "12"
	if cfg.APIVersion >= 130000 || cfg.APIVersion == 0 && strings.HasPrefix(cfg.CUDA, "13.") {
		major = "13"
	}
	libs := &Libraries{Dir: dir, CUPTI: filepath.Join(dir, "cupti"+major, "libcupti.so."+major)}
	libs.Env = cfg.environment(libs)
	return libs, nil
}

func (cfg Config) environment(libs *Libraries) []string {
	path := libs.Dir
	if !cfg.NoCUPTI {
		path += ":" + filepath.Dir(libs.CUPTI)
	}
	var settings []string
	if cfg.APIVersion != 0 {
		settings = append(settings, "api_version="+strconv.Itoa(cfg.APIVersion))
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Settings)) {
		settings = append(settings, fmt.Sprintf("%s=%d", name, cfg.Settings[name]))
	}
	// This machine's own GPUs and toolkit are no part of the simulated one.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "CUDA_") || strings.HasPrefix(v, "LD_LIBRARY_PATH=") ||
			strings.HasPrefix(v, "CUDASIM_SETTINGS=") || strings.HasPrefix(v, "OTELGPU_CUPTI_PATH=")
	})
	env = append(env, "LD_LIBRARY_PATH="+path, "CUDASIM_SETTINGS="+strings.Join(settings, ","))
	if cfg.TruthFile != "" {
		env = append(env, "CUDASIM_TRUTH="+cfg.TruthFile)
	}
	return append(env, cfg.Env...)
}

// headerSets names the fetched tools whose headers a version needs. 12.1 lacks crt/.
func (cfg Config) headerSets() []string {
	switch cfg.CUDA {
	case "":
		return nil
	case "12.1":
		return []string{"cuda-12.1", "cuda-12.2"}
	}
	return []string{"cuda-" + cfg.CUDA}
}

func (cfg Config) compilerFlags() []string {
	flags := []string{"-std=gnu11", "-D_GNU_SOURCE", "-O2", "-g", "-fPIC", "-fno-strict-aliasing", "-pthread"}
	if cfg.strict {
		flags = append(flags, "-Wall", "-Wextra", "-Werror")
	}
	if cfg.Sanitizer != "" {
		flags = append(flags, "-fsanitize="+cfg.Sanitizer, "-fno-omit-frame-pointer")
	}
	target := "x86_64-linux"
	if runtime.GOARCH == "arm64" {
		target = "sbsa-linux"
	}
	for _, set := range cfg.headerSets() {
		flags = append(flags, "-DSIM_NVIDIA_HEADERS",
			"-isystem", filepath.Join(testenv.Cache(), set, "targets", target, "include"))
	}
	return flags
}

// buildSteps are the compiler's arguments for each library. Nothing may be
// unloaded, since a worker thread and thread destructors point into the code.
func buildSteps(home string) [][]string {
	shared := func(path string, args ...string) []string {
		return append([]string{"-shared", "-o", path, "-Wl,-soname," + filepath.Base(path),
			"-Wl,-Bsymbolic-functions", "-Wl,-z,nodelete"}, args...)
	}
	face := func(path string, inputs ...string) []string {
		return shared(path, append(inputs, "-L.", "-lcudasim", "-Xlinker", "-rpath", "-Xlinker", home)...)
	}
	return [][]string{
		shared("libcudasim.so", "-fno-semantic-interposition",
			"state.c", "gpu.c", "capture.c", "memory.c", "records.c", "buffers.c", "control.c", "-ldl"),
		face("libcuda.so.1", "libcuda.c", "libcuda_work.c"),
		face("libnvidia-ml.so.1", "libnvml.c"),
		{"-c", "libcupti.c"},
		face("cupti12/libcupti.so.12", "libcupti.o"),
		face("cupti13/libcupti.so.13", "libcupti.o"),
	}
}

// compileOnce returns the folder of a build, which is named by all that goes into it.
func compileOnce(flags []string) (string, error) {
	cc := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	files, _ := fs.Sub(sources, "csrc")
	hash := sha256.New()
	fmt.Fprintln(hash, runtime.GOARCH, cc, flags, buildSteps(""))
	names, _ := fs.Glob(files, "*")
	for _, name := range names {
		text, _ := fs.ReadFile(files, name)
		fmt.Fprintf(hash, "%s %d\n%s", name, len(text), text)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("finding a folder to build in: %w", err)
	}
	home := filepath.Join(cache, "otelgpu", "cudasim", fmt.Sprintf("%x", hash.Sum(nil)[:8]))
	if exists(home) {
		return home, nil
	}

	if err := os.MkdirAll(filepath.Dir(home), 0o755); err != nil {
		return "", err
	}
	// The lock only saves work. The rename is what keeps a half-made build unseen.
	defer lockFolder(filepath.Dir(home))()
	if exists(home) {
		return home, nil
	}
	work, err := os.MkdirTemp(filepath.Dir(home), "building-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	err = errors.Join(os.CopyFS(work, files),
		os.Mkdir(filepath.Join(work, "cupti12"), 0o755), os.Mkdir(filepath.Join(work, "cupti13"), 0o755))
	if err != nil {
		return "", err
	}
	for _, step := range buildSteps(home) {
		cmd := exec.Command(cc[0], slices.Concat(cc[1:], flags, step)...)
		cmd.Dir = work
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("compiling the simulator with %s: %w\n%s", cc[0], err, out)
		}
	}
	if err := os.Rename(work, home); err != nil && !exists(home) {
		return "", err
	}
	return home, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
