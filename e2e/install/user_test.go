//go:build linux && cgo

package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// run returns a command's standard output. A nil env is this process's own.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, env, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(command, " "), err, &stdout, &stderr)
	}
	return stdout.String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A user has a home of their own, and with it a module cache and settings for git
// and Go. Nothing that they do reaches the network: modules come from the files in
// the real module cache, and git may use only file URLs.
type user struct {
	home string
	env  []string
}

func newUser(t *testing.T) *user {
	var host struct{ GOCACHE, GOMODCACHE, GOROOT, CC string }
	check(t, json.Unmarshal([]byte(run(t, testenv.Root(), nil, "go", "env", "-json")), &host))
	home := t.TempDir()
	return &user{home, []string{
		"HOME=" + home,
		"PATH=" + strings.Join([]string{filepath.Join(home, "go", "bin"), filepath.Join(host.GOROOT, "bin"), os.Getenv("PATH")}, ":"),
		"CC=" + host.CC,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GOPROXY=file://" + filepath.Join(host.GOMODCACHE, "cache", "download"), "GOSUMDB=off", "GOTOOLCHAIN=local",
		// With paths trimmed, what was compiled in another home is found in the build cache.
		"GOCACHE=" + host.GOCACHE, "GOFLAGS=-trimpath -modcacherw",
	}}
}

func (u *user) with(env ...string) *user { return &user{u.home, slices.Concat(u.env, env)} }

func (u *user) shell(t *testing.T, dir, script string) string {
	t.Helper()
	return run(t, dir, u.env, "bash", "-euo", "pipefail", "-c", script)
}

// publish commits the working tree, with its new files, to a repository of its own.
func publish(t *testing.T) (repository string) {
	if _, err := os.Stat(filepath.Join(testenv.Root(), ".git")); err != nil {
		testenv.Missing(t, "the git repository", "run this test in a clone")
	}
	repository = t.TempDir()
	listing := run(t, testenv.Root(), nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(listing, "\x00"), "\x00") {
		from, to := filepath.Join(testenv.Root(), name), filepath.Join(repository, name)
		info, err := os.Stat(from)
		if errors.Is(err, fs.ErrNotExist) {
			continue // deleted, and not yet committed
		}
		check(t, err)
		content, err := os.ReadFile(from)
		check(t, err)
		check(t, os.MkdirAll(filepath.Dir(to), 0o755))
		check(t, os.WriteFile(to, content, info.Mode()))
	}
	// A fixed date gives the same tree the same version, which the build cache then knows.
	newUser(t).with("GIT_AUTHOR_DATE=2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z").shell(t, repository, `
		git init --quiet
		git add --all
		git -c user.name=test -c user.email=test@example.invalid commit --quiet --message snapshot`)
	return repository
}

// blocks returns the shell blocks under a heading of docs/installing.md, which must have n.
func blocks(t *testing.T, heading string, n int) (scripts []string) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "installing.md"))
	check(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		scripts = append(scripts, match[1])
	}
	if len(scripts) != n {
		t.Fatalf("installing.md has %d blocks under %q, and should have %d", len(scripts), heading, n)
	}
	return scripts
}

// instructions returns the two blocks of a way to install both the command and the Go library.
func instructions(t *testing.T, heading string) (command, library string) {
	scripts := blocks(t, heading, 2)
	return scripts[0], scripts[1]
}
