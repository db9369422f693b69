//go:build linux && cgo

package install

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// The version of the commit that publish makes, less its hash.
const version = "0.0.0-20260101000000-"

func TestInstalling(t *testing.T) {
	testenv.Program(t, "git", "git")
	testenv.Program(t, "make", "make")
	// Users take their modules from this cache.
	run(t, testenv.Root(), nil, "go", "mod", "download")
	repository := publish(t)
	url := "URL=file://" + repository

	for _, heading := range []string{"From a checkout", "From a git URL"} {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			u := newUser(t).with(url)
			installCommand, addLibrary := instructions(t, heading)
			u.installCommand(t, t.TempDir(), installCommand).doMainJobs(t)
			if u.compiledLibraries() != 1 {
				t.Errorf("otelgpu run left %d libraries in the user's cache", u.compiledLibraries())
			}
			u.traceOwnService(t, addLibrary)
		})
	}

	t.Run("From a release", func(t *testing.T) {
		t.Parallel()
		glibc := testenv.Fetched(t, "glibc")
		maintainer := newUser(t).with(url, "OTELGPU_TEST_CACHE="+testenv.Cache())
		maintainer.shell(t, maintainer.home, `git clone --quiet "$URL" clone && make -C clone dist`)
		dist := filepath.Join(maintainer.home, "clone", "dist")
		if found, _ := filepath.Glob(filepath.Join(dist, "otelgpu_"+version+"*_linux_"+runtime.GOARCH+".tar.gz")); len(found) != 1 {
			t.Errorf("make dist wrote:\n%s", run(t, dist, nil, "ls"))
		}
		t.Run("archive", func(t *testing.T) { installArchive(t, dist, maintainer.shell(t, repository, "git ls-files")) })
		t.Run("wheel", func(t *testing.T) { installWheel(t, dist).runsOnOldGlibc(t, glibc) })
	})
}

func installArchive(t *testing.T, dist, sourceFiles string) {
	u := newUser(t).with("GOPROXY=off")
	installCommand, addLibrary := instructions(t, "From an archive")
	otelgpu := u.installCommand(t, dist, installCommand)
	for name := range strings.Lines(sourceFiles) {
		if _, err := os.Stat(filepath.Join(u.home, "otelgpu", strings.TrimSpace(name))); err != nil {
			t.Errorf("the archive lacks a file: %v", err)
		}
	}
	// As a system's administrator might: a link to the command, and no compiler.
	link := filepath.Join(t.TempDir(), "otelgpu")
	check(t, os.Symlink(otelgpu.path, link))
	command{u.with("PATH="+filepath.Dir(link), "CC="), link}.doMainJobs(t)
	if u.compiledLibraries() != 0 {
		t.Error("otelgpu run did not use the archive's library")
	}
	u.traceOwnService(t, addLibrary)
}

func (u *user) compiledLibraries() int {
	found, _ := filepath.Glob(filepath.Join(u.home, ".cache", "otelgpu", "injection", "*", injection.FileName))
	return len(found)
}

// A command is an installed otelgpu.
type command struct {
	user *user
	path string
}

func (u *user) installCommand(t *testing.T, dir, script string) command {
	lines := strings.Split(strings.TrimSpace(u.shell(t, dir, script+"command -v otelgpu")), "\n")
	path := lines[len(lines)-1]
	if !strings.HasPrefix(path, u.home) {
		t.Fatalf("the shell finds %s, which is not what was installed", path)
	}
	return command{u, path}
}

func (c command) run(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, c.user.home, c.user.env, append([]string{c.path}, args...)...)
}

func (c command) doMainJobs(t *testing.T) {
	c.describesItself(t)
	c.importsARecording(t)
	c.runsAProgram(t)
}

func (c command) describesItself(t *testing.T) {
	for args, want := range map[string]string{
		"--help":                       "Examples:",
		"import --help":                "Examples:",
		"run --help":                   "Examples:",
		"version":                      "otelgpu v" + version,
		"completion zsh":               "#compdef otelgpu",
		"completion fish":              "complete -c otelgpu",
		"__complete im":                "import",
		"__complete import --detail s": "summary",
	} {
		if out := c.run(t, strings.Fields(args)...); !strings.Contains(out, want) {
			t.Errorf("otelgpu %s does not print %q:\n%s", args, want, out)
		}
	}
	// This fails unless the script gave bash a completion for the command.
	c.user.shell(t, c.user.home, "source <("+c.path+" completion bash); complete -p otelgpu")
}

func (c command) importsARecording(t *testing.T) {
	file, err := os.Create(filepath.Join(c.user.home, "trace.json"))
	check(t, err)
	want, err := kinetotest.Write(file, kinetotest.Options{Size: 100 << 10, KernelsPerStep: 10})
	check(t, err)
	check(t, file.Close())

	spans, err := otlptest.ReadLines(strings.NewReader(c.run(t, "import", "--output", "-", "trace.json")))
	check(t, err)
	var count, duration int64
	for _, span := range kernels(spans) {
		count += span.Attributes.Int("gpu.op.count")
		duration += span.Attributes.Int("gpu.op.duration_ns")
	}
	if count == 0 || count != int64(want.Kernels) || duration != want.KernelTime {
		t.Errorf("the import has %d kernels taking %d ns; the recording has %+v", count, duration, want)
	}
}

func (c command) runsAProgram(t *testing.T) {
	simulator := cudasim.ForTest(t, cudasim.Config{})
	program := testenv.Compile(t, "foreign", "testdata/foreign.c", "-I", simulator.Dir, "-L", simulator.Dir, "-lcudasim")

	backend := startBackend(t)
	command{c.user.on(simulator), c.path}.run(t, "run", "--endpoint", backend.GRPCEndpoint(), "--", program)
	wantKernels(t, "otelgpu run", backend)
}

// traceOwnService adds the library to a new module, and runs the result.
func (u *user) traceOwnService(t *testing.T, addLibrary string) {
	const traceID, spanID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	dir := filepath.Join(u.home, "service")
	check(t, os.CopyFS(dir, os.DirFS("testdata/service")))
	u.shell(t, dir, "go mod init example.test/service\n"+addLibrary+"go build")

	backend := startBackend(t)
	u.on(cudasim.ForTest(t, cudasim.Config{})).with("OTEL_EXPORTER_OTLP_ENDPOINT="+backend.GRPCEndpoint()).
		shell(t, dir, "./service 00-"+traceID+"-"+spanID+"-01")
	for _, span := range wantKernels(t, "the service", backend) {
		if span.TraceID != traceID || span.ParentID != spanID {
			t.Errorf("%s is under span %s of trace %s", span.Name, span.ParentID, span.TraceID)
		}
	}
}

// on takes from the simulator's environment only what is the simulator's.
func (u *user) on(simulator *cudasim.Libraries) *user {
	return u.with(slices.DeleteFunc(slices.Clone(simulator.Env), func(v string) bool {
		return !strings.HasPrefix(v, "CUDASIM_") && !strings.HasPrefix(v, "LD_LIBRARY_PATH=")
	})...)
}

func startBackend(t *testing.T) *otlptest.Receiver {
	backend, err := otlptest.Start()
	check(t, err)
	t.Cleanup(backend.Close)
	return backend
}

func kernels(spans []otlptest.Span) []otlptest.Span {
	return slices.DeleteFunc(spans, func(s otlptest.Span) bool { return s.Attributes.Text("gpu.activity.type") != "kernel" })
}

// wantKernels checks for those that both programs in testdata launch.
func wantKernels(t *testing.T, from string, backend *otlptest.Receiver) []otlptest.Span {
	spans := kernels(backend.Spans())
	var names []string
	for _, span := range spans {
		names = append(names, span.Name)
	}
	if slices.Sort(names); !slices.Equal(names, []string{"attend", "embed", "score"}) {
		t.Errorf("%s sent the kernels %v", from, names)
	}
	return spans
}
