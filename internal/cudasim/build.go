package cudasim

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/cbuild"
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
	dir, err := cfg.recipe().Build(context.Background())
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

func (cfg Config) recipe() cbuild.Recipe {
	files := cbuild.ReadSources(sources, "csrc/*")
	return cbuild.Recipe{
		Name: "cudasim", What: "the simulator", Sources: files,
		Steps: func(dir string) []cbuild.Step { return buildSteps(dir, cfg.compilerFlags(), files) },
	}
}

// buildSteps sorts the C files into libraries by their names. Those that begin with
// libcuda, libnvml or libcupti make the stand-in for that library. The others make
// libcudasim.so, which holds the state that the stand-ins share.
func buildSteps(dir string, flags []string, files map[string][]byte) []cbuild.Step {
	var steps []cbuild.Step
	var core, cuda, nvml, cupti []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch {
		case filepath.Ext(name) != ".c":
		case strings.HasPrefix(name, "libcuda"):
			cuda = append(cuda, name)
		case strings.HasPrefix(name, "libnvml"):
			nvml = append(nvml, name)
		case strings.HasPrefix(name, "libcupti"): // compiled once, and linked under two names
			steps = append(steps, cbuild.Step{Output: name + ".o", Args: slices.Concat(flags, []string{"-c", name})})
			cupti = append(cupti, name+".o")
		default:
			core = append(core, name)
		}
	}

	// Nothing may be unloaded, since a worker thread and thread destructors point into the code.
	library := func(path string, inputs []string, more ...string) cbuild.Step {
		linking := []string{"-shared", "-Wl,-soname," + filepath.Base(path), "-Wl,-Bsymbolic-functions", "-Wl,-z,nodelete"}
		return cbuild.Step{Output: path, Args: slices.Concat(flags, linking, inputs, more)}
	}
	usesCore := []string{"-L.", "-lcudasim", "-Xlinker", "-rpath", "-Xlinker", dir}
	return append(steps,
		library("libcudasim.so", core, "-fno-semantic-interposition", "-ldl"),
		library("libcuda.so.1", cuda, usesCore...),
		library("libnvidia-ml.so.1", nvml, usesCore...),
		library("cupti12/libcupti.so.12", cupti, usesCore...),
		library("cupti13/libcupti.so.13", cupti, usesCore...),
	)
}
