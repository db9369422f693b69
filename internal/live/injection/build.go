// Package injection finds or builds the library that traces a foreign process: the
// C core of package capture, with csrc as its host and no Go runtime.
package injection

import (
	"context"
	"embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/cbuild"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
)

// FileName is the library's name, beside the command and in the cache.
const FileName = "libotelgpu.so"

// SocketVariable tells the library where the agent listens.
const SocketVariable = "OTELGPU_SOCKET"

// PathVariables name the library to the CUDA driver and to NVTX.
var PathVariables = []string{"CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"}

// Environment returns the variables that have a process traced by the agent at socket.
func Environment(library, socket string) []string {
	env := []string{SocketVariable + "=" + socket}
	for _, name := range PathVariables {
		env = append(env, name+"="+library)
	}
	return env
}

//go:embed csrc
var hostSources embed.FS

// The library is never unloaded, since its thread and CUPTI's callbacks point into it.
var flags = []string{
	"-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-shared", "-Wl,-z,nodelete", "-Wl,-z,now", "-Wl,-Bsymbolic",
}

const prebuiltRemedy = "put the " + FileName + " of a release archive beside the otelgpu command"

// Find returns the absolute path of the library: the one beside the running
// command, else one in the user's cache, which it compiles with $CC the first time.
// It refuses a library that another user could have supplied.
func Find(ctx context.Context) (string, error) {
	if self, err := os.Executable(); err == nil { // on Linux, with links resolved
		beside := filepath.Join(filepath.Dir(self), FileName)
		if _, err := os.Stat(beside); err == nil {
			if err := cbuild.CheckBeside(self, beside); err != nil {
				return "", fmt.Errorf("the library beside the otelgpu command cannot be trusted: %w; "+
					"give it the owner and permissions of the command, or move the command to a folder of your own", err)
			}
			return beside, nil
		}
	}
	dir, err := recipe().Build(ctx)
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, FileName), nil
}

func recipe() cbuild.Recipe {
	sources := cbuild.ReadSources(capture.Sources, "*")
	delete(sources, "host.c") // That is the host in a Go program, and csrc takes its place.
	maps.Copy(sources, cbuild.ReadSources(hostSources, "csrc/*"))
	inputs := slices.DeleteFunc(slices.Sorted(maps.Keys(sources)), func(name string) bool { return filepath.Ext(name) != ".c" })
	step := cbuild.Step{Output: FileName, Args: slices.Concat(flags, inputs, []string{"-ldl", "-lpthread"})}
	return cbuild.Recipe{
		Name: "injection", What: FileName, Alternative: prebuiltRemedy, Sources: sources,
		Steps: func(string) []cbuild.Step { return []cbuild.Step{step} },
	}
}
