package cudasim

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const (
	childVariable      = "CUDASIM_TEST"
	violationsVariable = "CUDASIM_VIOLATIONS"
)

// Versions are the values of [Config.CUDA] that live tests should cover: the
// oldest 12.x, the newest 12.x and the newest 13.x.
var Versions = []string{"12.1", "12.9", "13.2"}

// ForTest is [Build] for a test, which then fails if any process with the returned
// environment breaks a rule. Under -short, our own declarations stand in for
// NVIDIA's headers, and only the reported version follows cfg.CUDA.
func ForTest(tb testing.TB, cfg Config) *Libraries {
	tb.Helper()
	libs, violations := buildForTest(tb, cfg)
	tb.Cleanup(func() {
		for _, v := range violations() {
			tb.Errorf("a CUDA or CUPTI rule was broken: %s", v)
		}
	})
	return libs
}

// Env returns the environment of [ForTest].
func Env(tb testing.TB, cfg Config) []string {
	tb.Helper()
	return ForTest(tb, cfg).Env
}

var apiVersions = map[string]int{
	"12.1": 18, "12.2": 20, "12.4": 22, "12.6": 24, "12.8": 26, "12.9": 28, "13.1": 130101, "13.2": 130200,
}

func buildForTest(tb testing.TB, cfg Config) (libs *Libraries, violations func() []string) {
	tb.Helper()
	if runtime.GOOS != "linux" {
		tb.Skip("the simulator runs only on Linux")
	}
	if testing.Short() {
		if cfg.APIVersion == 0 {
			cfg.APIVersion = apiVersions[cfg.CUDA]
		}
		cfg.CUDA = ""
	}
	for _, set := range cfg.headerSets() {
		testenv.Fetched(tb, set)
	}
	cfg.strict = true
	libs, err := Build(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	report := filepath.Join(tb.TempDir(), "violations")
	libs.Env = append(libs.Env, violationsVariable+"="+report)
	return libs, func() []string {
		text, _ := os.ReadFile(report) // there is none until a rule is broken
		return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
}

// Run runs the current test or benchmark again in a child process on the simulator,
// and calls f only there. The child's output, failure or skip becomes the test's,
// and a broken rule fails it. Code around Run runs in both processes, so call it
// once in a test or subtest, and put everything in f.
func Run(tb testing.TB, cfg Config, f func(*GPU)) {
	tb.Helper()
	if !runIfChild(tb, f) {
		runChild(tb, Env(tb, cfg))
	}
}

func runIfChild(tb testing.TB, f func(*GPU)) bool {
	tb.Helper()
	switch os.Getenv(childVariable) {
	case "":
		return false
	case tb.Name():
	default:
		tb.Fatalf("cudasim.Run was called within the child of %s", os.Getenv(childVariable))
	}
	gpu, err := Open()
	if err != nil {
		tb.Fatal(err)
	}
	f(gpu)
	return true
}

func runChild(tb testing.TB, env []string) {
	tb.Helper()
	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	cmd := exec.Command(self, childArguments(tb)...)
	// By default the race detector sleeps for a second at exit.
	env = append(env, childVariable+"="+tb.Name(), "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	cmd.Env = env
	dieWithParent(cmd)
	runtime.LockOSThread() // the child dies with the thread that started it
	out, err := cmd.CombinedOutput()
	runtime.UnlockOSThread()

	if b, ok := tb.(*testing.B); ok && err == nil {
		// The child's results stand in for the parent's, which would time a process.
		for line := range bytes.Lines(out) {
			if !bytes.Equal(line, []byte("PASS\n")) {
				os.Stdout.Write(line)
			}
		}
		b.SkipNow()
	}
	// The margin keeps tools from reading the child's verdicts as the parent's.
	text := "| " + strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", "\n| ")
	switch {
	case err != nil:
		tb.Errorf("on the simulator: %v\n%s", err, text)
	case bytes.Contains(out, []byte("--- SKIP: "+tb.Name()+" (")):
		tb.Skipf("on the simulator:\n%s", text)
	case !bytes.Contains(out, []byte("--- PASS: "+tb.Name()+" (")):
		tb.Errorf("the child process did not finish the test:\n%s", text)
	default:
		tb.Logf("on the simulator:\n%s", text)
	}
}

func childArguments(tb testing.TB) []string {
	levels := strings.Split(tb.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	pattern := strings.Join(levels, "/")
	args := []string{"-test.v", "-test.run=" + pattern}
	if _, ok := tb.(*testing.B); ok {
		args = []string{"-test.run=^$", "-test.bench=" + pattern}
	}
	// The child times out first, so that its stacks are the ones shown.
	if t, ok := tb.(*testing.T); ok {
		if deadline, ok := t.Deadline(); ok {
			args = append(args, "-test.timeout="+max(time.Until(deadline)*9/10, time.Second).String())
		}
	}
	flag.Visit(func(f *flag.Flag) {
		switch f.Name {
		case "test.short", "test.benchtime", "test.benchmem", "test.gocoverdir":
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	return args
}
