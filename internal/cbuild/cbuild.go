// Package cbuild compiles embedded C sources into the user's cache, once.
//
// What it builds is loaded into the user's programs, so it uses a cache only if no
// other local user can change what is in it.
package cbuild

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A Recipe says what to compile, and how.
type Recipe struct {
	// Name is the folder, under otelgpu in the cache, that holds this recipe's builds.
	Name string
	// What is the result's name in error messages.
	What string
	// Alternative, if set, is offered in every error as a way to do without the build.
	Alternative string

	// Sources are the files to compile, by name. They stay beside the outputs.
	Sources map[string][]byte
	// Steps returns the runs of the compiler, in order. They run in a temporary
	// folder, which then becomes dir.
	Steps func(dir string) []Step
}

// A Step is one run of the compiler.
type Step struct {
	Output string // a relative path
	Args   []string
}

// ReadSources returns the files of an embedded folder that match pattern, by base name.
func ReadSources(folder fs.FS, pattern string) map[string][]byte {
	sources := map[string][]byte{}
	names, _ := fs.Glob(folder, pattern) // Neither call can fail on embedded files.
	for _, name := range names {
		sources[path.Base(name)], _ = fs.ReadFile(folder, name)
	}
	return sources
}

// Build returns the folder that holds the recipe's outputs. Unless the cache has
// them, it compiles them with $CC, or else cc. Processes may call it concurrently.
func (r Recipe) Build(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err == nil {
		cache, err = filepath.Abs(cache)
	}
	if err != nil {
		return "", r.cacheError(err)
	}
	cc := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	dir := filepath.Join(cache, "otelgpu", r.Name, r.key(cc))

	err = r.verify(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err := r.install(ctx, cc, dir); err != nil {
			return "", err
		}
		err = r.verify(dir)
	}
	if err != nil {
		return "", r.cacheError(err)
	}
	return dir, nil
}

// key names a build by everything that goes into it.
func (r Recipe) key(cc []string) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%s %q %q\n", runtime.GOARCH, cc, r.Steps(""))
	for _, name := range slices.Sorted(maps.Keys(r.Sources)) {
		fmt.Fprintf(hash, "%s %d\n%s", name, len(r.Sources[name]), r.Sources[name])
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// verify returns nil if dir has every output and they can be trusted. If something is
// missing, and the path to it can be trusted, the error matches fs.ErrNotExist.
func (r Recipe) verify(dir string) error {
	for _, step := range r.Steps(dir) {
		if err := checkPath(filepath.Join(dir, step.Output)); err != nil {
			return err
		}
	}
	return nil
}

// install compiles in a temporary folder and renames it to dir, so that processes
// which race to be first each see a whole build or none.
func (r Recipe) install(ctx context.Context, cc []string, dir string) error {
	compiler, err := exec.LookPath(cc[0])
	if err == nil {
		compiler, err = filepath.Abs(compiler)
	}
	if err != nil {
		return fmt.Errorf("%s must be compiled once, and there is no C compiler named %s; %s",
			r.What, cc[0], r.remedies("install gcc or clang", "name one in CC"))
	}

	parent := filepath.Dir(dir)
	if err = os.MkdirAll(parent, 0o755); err == nil {
		err = checkPath(parent) // Somebody else may have made it in the meantime.
	}
	if err != nil {
		return r.cacheError(err)
	}
	defer tryLock(ctx, parent)() // The lock only saves work.
	if r.verify(dir) == nil {
		return nil
	}
	work, err := os.MkdirTemp(parent, "building-")
	if err != nil {
		return r.cacheError(err)
	}
	defer os.RemoveAll(work)

	steps := r.Steps(dir)
	if err := r.prepare(work, steps); err != nil {
		return r.cacheError(err)
	}
	for _, step := range steps {
		cmd := exec.CommandContext(ctx, compiler, slices.Concat(cc[1:], step.Args, []string{"-o", step.Output})...)
		cmd.Dir = work
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s could not compile %s (%w); %s\n%s", cc[0], r.What, err,
				r.remedies("install the C library's headers (libc6-dev or glibc-devel)", "name another compiler in CC"),
				strings.TrimSpace(string(out)))
		}
	}
	if err := r.publish(work, dir, steps); err != nil {
		return r.cacheError(err)
	}
	return nil
}

func (r Recipe) prepare(work string, steps []Step) error {
	var errs []error
	for name, text := range r.Sources {
		errs = append(errs, os.WriteFile(filepath.Join(work, name), text, 0o644))
	}
	for _, step := range steps {
		errs = append(errs, os.MkdirAll(filepath.Join(work, filepath.Dir(step.Output)), 0o755))
	}
	return cmp.Or(errs...)
}

// publish renames work to dir. Whatever the umask, only the owner may write to the
// result, and anybody may read it: a traced server may drop its privileges.
func (r Recipe) publish(work, dir string, steps []Step) error {
	for _, step := range steps {
		if err := os.Chmod(filepath.Join(work, step.Output), 0o755); err != nil {
			return err
		}
	}
	if err := os.Chmod(work, 0o755); err != nil {
		return err
	}
	if os.Rename(work, dir) == nil {
		return nil
	}
	if err := r.verify(dir); !errors.Is(err, fs.ErrNotExist) {
		return err // If that is nil, another process was first.
	}
	// A cleaner of old files has left a part of an earlier build.
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(work, dir)
}

func (r Recipe) cacheError(err error) error {
	if untrusted, ok := errors.AsType[*untrustedError](err); ok {
		return fmt.Errorf("another user could replace %s in the cache: %w; %s", r.What, err,
			r.remedies(untrusted.remedy, "set XDG_CACHE_HOME to a folder of your own"))
	}
	return fmt.Errorf("there is no cache to build %s in (%w); %s", r.What, err, r.remedies("set XDG_CACHE_HOME to a writable folder"))
}

// remedies lists ways out, as "a, b, or c".
func (r Recipe) remedies(ways ...string) string {
	ways = slices.DeleteFunc(append(ways, r.Alternative), func(way string) bool { return way == "" })
	if last := len(ways) - 1; last > 0 {
		ways[last] = "or " + ways[last]
	}
	return strings.Join(ways, ", ")
}

// An untrustedError says why another user could change a file or folder.
type untrustedError struct {
	path, fault string
	remedy      string // empty if the user cannot mend it
}

func (e *untrustedError) Error() string { return e.path + " " + e.fault }
