// Package injection finds or builds the library that traces a foreign process: the
// C core of package capture, with csrc as its host and no Go runtime.
package injection

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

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
func Find(ctx context.Context) (string, error) {
	if self, err := os.Executable(); err == nil { // on Linux, with links resolved
		if beside := filepath.Join(filepath.Dir(self), FileName); exists(beside) {
			return beside, nil
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", noCache(err)
	}
	cc := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	files := sources()
	library := filepath.Join(cache, "otelgpu", "injection", cacheKey(cc, files), FileName)
	if exists(library) {
		return library, nil
	}
	if err := compile(ctx, cc, files, library); err != nil {
		return "", err
	}
	return library, nil
}

func noCache(err error) error {
	return fmt.Errorf("there is no cache to build %s in (%w); set XDG_CACHE_HOME to a writable folder, or %s", FileName, err, prebuiltRemedy)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// sources returns the text of each file by its name.
func sources() map[string][]byte {
	files := map[string][]byte{}
	for pattern, folder := range map[string]embed.FS{"*": capture.Sources, "csrc/*": hostSources} {
		names, _ := fs.Glob(folder, pattern) // Neither can fail on embedded files.
		for _, name := range names {
			files[filepath.Base(name)], _ = folder.ReadFile(name)
		}
	}
	delete(files, "host.c") // that of a Go program
	return files
}

func cacheKey(cc []string, files map[string][]byte) string {
	hash := sha256.New()
	fmt.Fprintln(hash, runtime.GOARCH, cc, flags)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(hash, "%s %d\n%s", name, len(files[name]), files[name])
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// compile works in a folder of its own and then renames, so that commands which
// race to be first each see a whole library or none.
func compile(ctx context.Context, cc []string, files map[string][]byte, library string) error {
	compiler, err := exec.LookPath(cc[0])
	if err == nil {
		compiler, err = filepath.Abs(compiler)
	}
	if err != nil {
		return fmt.Errorf("%s must be compiled once, and there is no C compiler named %s; install gcc or clang, name one in CC, or %s",
			FileName, cc[0], prebuiltRemedy)
	}
	if err := os.MkdirAll(filepath.Dir(library), 0o755); err != nil {
		return noCache(err)
	}
	work, err := os.MkdirTemp(filepath.Dir(library), "building-")
	if err != nil {
		return noCache(err)
	}
	defer os.RemoveAll(work)

	args := slices.Concat(cc[1:], flags, []string{"-o", FileName})
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := os.WriteFile(filepath.Join(work, name), files[name], 0o644); err != nil {
			return noCache(err)
		}
		if filepath.Ext(name) == ".c" {
			args = append(args, name)
		}
	}
	cmd := exec.CommandContext(ctx, compiler, append(args, "-ldl", "-lpthread")...)
	cmd.Dir = work
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s could not compile %s (%w); install the C library's headers (libc6-dev or glibc-devel), name another compiler in CC, or %s\n%s",
			cc[0], FileName, err, prebuiltRemedy, strings.TrimSpace(string(out)))
	}
	return os.Rename(filepath.Join(work, FileName), library)
}
