package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const testVersion = "v0.0.0-test"

var binaryFolder string

func TestMain(m *testing.M) {
	// Under nohup, or in the background of a script, these are ignored, and a command would inherit
	// that. One that is caught here is back at its default in a command.
	for _, sig := range []os.Signal{syscall.SIGHUP, os.Interrupt} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	var err error
	if binaryFolder, err = os.MkdirTemp("", "otelgpu-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryFolder)
	m.Run()
}

// build leaves out the race detector, which would make the corpus take minutes.
var build = sync.OnceValue(func() error {
	flags := "-X github.com/otelgpu/go-otelgpu/internal/cli.version=" + testVersion
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags", flags, "-o", binaryFolder, ".").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
})

// command returns the real program, with none of the developer's OTEL_* variables.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	if testing.Short() {
		t.Skip("builds the command, which -short leaves out")
	}
	if err := build(); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(binaryFolder, "otelgpu"), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "OTEL_") })
	return cmd
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func TestVersionComesFromTheLinker(t *testing.T) {
	if got := succeed(t, command(t, "version")); !strings.HasPrefix(got, "otelgpu "+testVersion+" ") {
		t.Errorf("got %q", got)
	}
}

func TestSpansAloneGoToStandardOutput(t *testing.T) {
	var trace bytes.Buffer
	if _, err := kinetotest.Write(&trace, kinetotest.Options{KernelsPerStep: 9}); err != nil {
		t.Fatal(err)
	}
	cmd := command(t, "import", "--detail=summary", "--output", "-", "-")
	cmd.Stdin = &trace
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	spans, err := otlptest.ReadLines(bytes.NewReader(out))
	if err != nil || !slices.ContainsFunc(spans, func(s otlptest.Span) bool { return s.Attributes.Int("gpu.summary.op_count") == 10 }) {
		t.Errorf("got %v from:\n%s", err, out)
	}
}

// TestCorpus imports recordings from real GPUs, and has the result judged by a
// checker that shares no code with ours.
func TestCorpus(t *testing.T) {
	checker, python := testenv.Corpus(t, "tools", "check-spans"), testenv.Program(t, "python3", "python3")
	var recordings []string
	for _, format := range []string{"kineto", "nsys"} {
		found, err := filepath.Glob(filepath.Join(testenv.Corpus(t, "recordings", format), "*"))
		if err != nil || len(found) == 0 {
			t.Fatalf("the corpus has no %s recordings: %v", format, err)
		}
		recordings = append(recordings, found...)
	}
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	type mode struct{ importFlags, checkFlags []string }
	for _, recording := range recordings {
		modes := map[string]mode{"auto": {}, "all": {[]string{"--detail=all"}, []string{"--all"}}}
		if strings.Contains(recording, "dlrm") {
			modes["parent"] = mode{[]string{"--detail=all", "--traceparent", parent}, []string{"--all", "--parent", parent}}
		}
		for name, mode := range modes {
			t.Run(filepath.Base(recording)+"/"+name, func(t *testing.T) {
				t.Parallel()
				spans := filepath.Join(t.TempDir(), "spans.jsonl")
				messages := succeed(t, command(t, slices.Concat([]string{"import", "--output", spans, recording}, mode.importFlags)...))
				for _, sign := range []string{"left out", "repaired", "late (", "forced_watermark", "unmatched_range_end", "unclosed_range"} {
					if strings.Contains(messages, sign) {
						t.Errorf("a sound recording gave:\n%s", messages)
					}
				}
				t.Log(succeed(t, exec.Command(python, slices.Concat([]string{checker, "--summaries"}, mode.checkFlags, []string{recording, spans})...)))
			})
		}
	}
}
