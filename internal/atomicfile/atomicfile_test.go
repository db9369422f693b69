//go:build unix

package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
	if left, _ := filepath.Glob(filepath.Join(filepath.Dir(path), ".*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestReplacesOnlyOnSuccess(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("n", 250))
	check(t, os.WriteFile(path, []byte("old"), 0o600))
	oops := errors.New("oops")
	err := Write(path, func(w io.Writer) error {
		check(t, text(strings.Repeat("x", 1<<20))(w))
		return oops
	})
	if !errors.Is(err, oops) {
		t.Errorf("Write: %v", err)
	}
	wantContent(t, path, "old")

	check(t, Write(path, text("new")))
	wantContent(t, path, "new")
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("the mode became %v", info.Mode())
	}
}

func TestCommitFailsAfterAFailedWriteOrAbort(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	check(t, os.WriteFile(path, []byte("old"), 0o644))
	for _, spoil := range []func(*File){
		(*File).Abort,
		func(f *File) {
			check(t, f.file.Close())
			_, _ = f.Write([]byte("lost"))
		},
	} {
		f, err := Create(path)
		check(t, err)
		if spoil(f); f.Commit() == nil {
			t.Error("Commit succeeded")
		}
		wantContent(t, path, "old")
	}
}

func TestSymlinksStay(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.MkdirAll("deep/er", 0o755))
	check(t, os.Symlink("deep/er", "folder"))
	check(t, os.Symlink("../target", "deep/er/second"))
	check(t, os.Symlink("folder/second", "first"))
	for _, content := range []string{"through dangling links", "through good ones"} {
		check(t, Write("first", text(content)))
		wantContent(t, "deep/target", content)
		if _, err := os.Readlink("first"); err != nil {
			t.Errorf("the link is gone: %v", err)
		}
	}
}

func TestNamedPipe(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	check(t, unix.Mkfifo(path, 0o600))
	done := make(chan error)
	go func() { done <- Write(path, text("through")) }()
	wantContent(t, path, "through")
	check(t, <-done)
	if info, _ := os.Stat(path); info.Mode().Type() != fs.ModeNamedPipe {
		t.Errorf("the pipe became %v", info.Mode())
	}
}

// As after the shell's ">> log": the file is added to, and neither replaced nor closed.
func TestRedirectedOutput(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	log, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	check(t, err)
	defer log.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = log
	for i, name := range []string{"-", "/dev/stdout", fmt.Sprintf("/dev/fd/%d", log.Fd())} {
		check(t, Write(name, text(fmt.Sprint(i))))
	}
	check(t, text("!")(log))
	wantContent(t, path, "012!")
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("folder", 0o755))
	check(t, os.Symlink("loop", "loop"))
	for name, want := range map[string]string{
		"":            `cannot write "": the name is empty`,
		"folder":      `cannot write "folder": is a directory`,
		"missing/out": `cannot write "missing/out": no such file or directory`,
		"loop":        `cannot write "loop": too many levels of symbolic links`,
	} {
		if _, err := Create(name); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
