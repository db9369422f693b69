package cbuild

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const stranger = 54321 // a uid and gid that are nobody's

var recipe = Recipe{
	Name: "test", What: "one.o", Alternative: "do without",
	Sources: map[string][]byte{"one.c": []byte("int one = 1;\n")},
	Steps:   func(string) []Step { return []Step{{"out/one.o", []string{"-c", "one.c"}}} },
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file to another user")
	}
}

// build builds the recipe in a cache, and returns the path of its output.
func build(t *testing.T, cache string) string {
	t.Helper()
	t.Setenv("XDG_CACHE_HOME", cache)
	dir, err := recipe.Build(t.Context())
	check(t, err)
	return filepath.Join(dir, "out", "one.o")
}

func TestRacersShareOneBuild(t *testing.T) {
	cache, log := t.TempDir(), filepath.Join(t.TempDir(), "runs")
	check(t, os.WriteFile(log+".sh", []byte(`echo >>"`+log+`"; exec cc "$@"`), 0o600))
	t.Setenv("CC", "sh "+log+".sh")
	t.Setenv("XDG_CACHE_HOME", cache)
	var racers sync.WaitGroup
	for range 4 {
		racers.Go(func() {
			if _, err := recipe.Build(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	runs, _ := os.ReadFile(log)
	if left, _ := os.ReadDir(filepath.Join(cache, "otelgpu", "test")); len(runs) != 1 || len(left) != 1 {
		t.Errorf("the compiler ran %d times, and the cache has %v", len(runs), left)
	}
}

func TestADeletedOutputIsBuiltAgain(t *testing.T) {
	cache := t.TempDir()
	check(t, os.Remove(build(t, cache)))
	_, err := os.Stat(build(t, cache))
	check(t, err)
}

func TestKeyFollowsAllThatGoesIn(t *testing.T) {
	edited, renamed, flagged := recipe, recipe, recipe
	edited.Sources = map[string][]byte{"one.c": []byte("int one = 2;\n")}
	renamed.Sources = map[string][]byte{"two.c": recipe.Sources["one.c"]}
	flagged.Steps = func(string) []Step { return []Step{{"out/one.o", []string{"-c", "-g", "one.c"}}} }
	keys := map[string]bool{recipe.key([]string{"clang"}): true}
	for _, r := range []Recipe{recipe, edited, renamed, flagged} {
		keys[r.key([]string{"cc"})] = true
	}
	if len(keys) != 5 {
		t.Errorf("five builds have %d keys", len(keys))
	}
}

func TestAPermissiveUmaskMakesATrustedBuild(t *testing.T) {
	cache := t.TempDir()
	defer syscall.Umask(syscall.Umask(0))
	build(t, cache)
}

func TestACacheThatOthersCanChangeIsRefused(t *testing.T) {
	give := func(t *testing.T, path string) { needRoot(t); check(t, os.Lchown(path, stranger, stranger)) }
	chmod := func(mode os.FileMode) func(*testing.T, string) {
		return func(t *testing.T, path string) { check(t, os.Chmod(path, mode)) }
	}
	shareWithGroup := func(t *testing.T, path string) {
		needRoot(t)
		check(t, os.Chown(path, 0, stranger))
		chmod(0o775)(t, path)
	}

	// The cache is top/link/cache, where link leads to top/a/b. A path of "" is the output.
	for _, c := range []struct {
		name, path string
		change     func(*testing.T, string)
		want       string // empty if the cache is still fine
	}{
		{"a stranger's cache", "a/b/cache", give, "belongs to uid 54321"},
		{"a stranger's folder in it", "a/b/cache/otelgpu/test", give, "belongs to uid 54321"},
		{"a stranger's file", "", give, "belongs to uid 54321"},
		{"a stranger's link", "link", give, "belongs to uid 54321"},
		{"a stranger's folder behind a link", "a", give, "belongs to uid 54321"},
		{"an open folder", "a/b", chmod(0o777), "can be written by every user; run chmod go-w on it"},
		{"an open file", "", chmod(0o666), "can be written by every user"},
		{"an open, sticky file", "", chmod(0o666 | os.ModeSticky), "can be written by every user"},
		{"a group's folder", "a/b/cache", shareWithGroup, "can be written by its group; run chmod g-w on it"},
		{"a sticky folder", "a/b/cache", chmod(0o777 | os.ModeSticky), ""},
		{"a folder of root's group", "a", func(t *testing.T, path string) { needRoot(t); chmod(0o775)(t, path) }, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			top, err := filepath.EvalSymlinks(t.TempDir())
			check(t, err)
			check(t, os.MkdirAll(filepath.Join(top, "a", "b"), 0o755))
			check(t, os.Symlink("a/../a/b", filepath.Join(top, "link")))
			path, err := filepath.EvalSymlinks(build(t, filepath.Join(top, "link", "cache")))
			check(t, err)
			if c.path != "" {
				path = filepath.Join(top, c.path)
			}
			c.change(t, path)

			_, err = recipe.Build(t.Context())
			if c.want == "" {
				check(t, err)
			} else if err == nil || !strings.Contains(err.Error(), path+" "+c.want) ||
				!strings.HasSuffix(err.Error(), "set XDG_CACHE_HOME to a folder of your own, or do without") {
				t.Errorf("got %v, want %s %s", err, path, c.want)
			}
		})
	}
}

func TestNothingIsWrittenInAStrangersFolder(t *testing.T) {
	needRoot(t)
	cache := t.TempDir()
	check(t, os.Chown(cache, stranger, stranger))
	t.Setenv("XDG_CACHE_HOME", cache)
	_, err := recipe.Build(t.Context())
	if left, _ := os.ReadDir(cache); err == nil || len(left) > 0 {
		t.Errorf("got %v, and the folder has %v", err, left)
	}
}

func TestALoopOfLinksIsAnError(t *testing.T) {
	loop := filepath.Join(t.TempDir(), "loop")
	check(t, os.Symlink(loop, loop))
	t.Setenv("XDG_CACHE_HOME", loop)
	if _, err := recipe.Build(t.Context()); err == nil || !strings.Contains(err.Error(), "symbolic links") {
		t.Errorf("got %v", err)
	}
}

// An image is often built as root, and run as a user who can write nowhere in it.
func TestAnotherUserCanUseRootsCache(t *testing.T) {
	if os.Geteuid() == stranger {
		file, err := os.Open(build(t, os.Getenv("XDG_CACHE_HOME")))
		check(t, err)
		check(t, file.Close())
		return
	}
	needRoot(t)
	top := t.TempDir()
	check(t, os.Chmod(filepath.Dir(top), 0o755))
	build(t, top)
	binary, err := os.ReadFile("/proc/self/exe")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(top, "test"), binary, 0o755))

	child := exec.Command(filepath.Join(top, "test"), "-test.v", "-test.run=^"+t.Name()+"$")
	child.Dir, child.Env = top, append(os.Environ(), "PATH=") // It has no compiler.
	child.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: stranger}}
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestALibraryBesideTheCommand(t *testing.T) {
	needRoot(t)
	for _, c := range []struct {
		commandOwner, libraryOwner int
		commandMode, libraryMode   os.FileMode
		trusted                    bool
	}{
		{0, 0, 0o555, 0o444, true},
		{stranger, stranger, 0o755, 0o644, true},
		{0, 0, 0o777, 0o777, true}, // a file system with no permissions
		{0, stranger, 0o755, 0o644, false},
		{0, 0, 0o755, 0o666, false},
	} {
		command, library := filepath.Join(t.TempDir(), "command"), filepath.Join(t.TempDir(), "library")
		for _, err := range []error{
			os.WriteFile(command, nil, 0), os.Chown(command, c.commandOwner, 0), os.Chmod(command, c.commandMode),
			os.WriteFile(library, nil, 0), os.Chown(library, c.libraryOwner, 0), os.Chmod(library, c.libraryMode),
			os.Symlink(library, library+".link"),
		} {
			check(t, err)
		}
		for _, path := range []string{library, library + ".link"} {
			if err := CheckBeside(command, path); (err == nil) != c.trusted {
				t.Errorf("%+v, %s: %v", c, filepath.Base(path), err)
			}
		}
	}
}
