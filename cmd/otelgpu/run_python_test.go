//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func python(t *testing.T) string { return filepath.Join(testenv.Fetched(t, "python"), "bin", "python") }

func TestPythonWorkGoesToTheCurrentSpanOrToNobody(t *testing.T) {
	for _, way := range []string{
		"threads", "with_asyncio", "with_uvloop", "with_a_task_factory", "one_call", "ranges_across_await", "streaming_from_a_pool",
		"tasks_made_directly", "another_event_loop", "greenlets", "batch", "forked_workers",
	} {
		t.Run(way, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			file := filepath.Join(t.TempDir(), "spans.jsonl")
			run := m.start(m.otelgpu("run", "--output", file, fmt.Sprint("--python-spans=", way != "one_call"),
				python(t), "-B", "testdata/requests_in_python.py", way))
			launched := run.line()
			run.finish()
			spans := readLiveSpans(t, file)
			if got := strconv.FormatInt(spans.operations(), 10); got != launched || strings.Contains(run.messages(), "Traceback") {
				t.Errorf("%s kernels of %s arrived:\n%s", got, launched, run.messages())
			}
			for _, s := range spans {
				if s.Attributes.Text("gpu.activity.type") != "kernel" {
					continue
				}
				want := map[string]string{"nobody": "gpu window", "step": "step"}[s.Name]
				if want == "" {
					want = "request " + s.Name
				}
				if path := spans.path(s); !strings.HasPrefix(path, want+" > ") {
					t.Errorf("%s should be under %s", path, want)
				}
			}
		})
	}
}

func TestRunAddsToTheUsersPythonVariables(t *testing.T) {
	const folder = "FOLDER"
	for name, c := range map[string]struct {
		flags, env    []string
		want, warning string
	}{
		"none":              {want: folder + " unset unset true"},
		"empty":             {env: []string{"PYTHONPATH=", "VLLM_PLUGINS="}, want: folder + " otelgpu unset true"},
		"their own":         {env: []string{"PYTHONPATH=/a:/b", "VLLM_PLUGINS=x,y"}, want: "/a:/b:" + folder + " x,y,otelgpu unset true"},
		"off by flag":       {flags: []string{"--vllm=false"}, env: []string{"VLLM_PLUGINS=x"}, want: "unset x unset false"},
		"off by variable":   {env: []string{"OTELGPU_VLLM=False", "PYTHONPATH=/a"}, want: "/a unset unset false"},
		"the flag wins":     {flags: []string{"--vllm"}, env: []string{"OTELGPU_VLLM=false"}, want: folder + " unset unset true"},
		"a bad variable":    {env: []string{"OTELGPU_VLLM=no"}, want: folder + " unset unset true", warning: "OTELGPU_VLLM is ignored"},
		"spans alone":       {flags: []string{"--python-spans", "--vllm=false"}, want: folder + " unset otelgpu false"},
		"a foreign context": {flags: []string{"--python-spans"}, env: []string{"OTEL_PYTHON_CONTEXT=x"}, want: folder + " unset x true", warning: "does nothing"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			m.env = slices.DeleteFunc(m.env, func(v string) bool { return strings.HasPrefix(v, "PYTHONPATH=") || strings.HasPrefix(v, "VLLM_") })
			m.env = append(m.env, c.env...)
			run := m.start(m.otelgpu(slices.Concat([]string{"run"}, c.flags, []string{"sh", "-c",
				`dirname "$OTELGPU_SOCKET"; echo "${PYTHONPATH-unset} ${VLLM_PLUGINS-unset} ${OTEL_PYTHON_CONTEXT-unset} $OTELGPU_VLLM"`})...))
			ours := filepath.Join(run.line(), "otelgpu-python")
			if got := strings.ReplaceAll(run.line(), ours, folder); got != c.want {
				t.Errorf("the command has %q, want %q", got, c.want)
			}
			run.finish()
			wantMessages(t, run.messages(), c.warning)
			if _, err := os.Stat(ours); err == nil {
				t.Errorf("%s was left behind", ours)
			}
		})
	}
}

func TestRunLoadsNothingIntoOtherPythonPrograms(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	run := m.start(m.otelgpu("run", python(t), "-B", "-c", `import opentelemetry.trace, sys; print("otelgpu" in sys.modules)`))
	if loaded := run.line(); loaded != "False" {
		t.Errorf("the program says %s", loaded)
	}
	run.finish()
}

func TestPythonHooksStayOffWhenTheSDKIsDisabled(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	m.env = append(m.env, "OTEL_SDK_DISABLED=true")
	run := m.start(m.otelgpu("run", "--python-spans", python(t), "-B", "-c",
		`import asyncio, opentelemetry.trace; print(hasattr(asyncio.BaseEventLoop.create_task, "__wrapped__"))`))
	if wrapped := run.line(); wrapped != "False" {
		t.Errorf("the program says %s", wrapped)
	}
	run.finish()
}

func TestLibraryComesWithThePythonPackage(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	volume := t.TempDir()
	for range 2 { // A pod's init container may run again.
		succeed(t, m.otelgpu("library", filepath.Join(volume, "libotelgpu.so")))
	}
	// The program is not traced, so all of this must do nothing.
	cmd := exec.Command(python(t), "-B", "-c", `
import importlib.metadata, otelgpu
(plugin,) = importlib.metadata.entry_points(group="vllm.general_plugins")
plugin.load()()
otelgpu.follow_spans()
with otelgpu.gpu_scope("forward"):
    assert otelgpu.flush() and otelgpu.range_name("no span") == "no span"`)
	cmd.Env = []string{"PYTHONPATH=" + filepath.Join(volume, "otelgpu-python"), "OTEL_PYTHON_CONTEXT=otelgpu"}
	if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("%v\n%s", err, out)
	}
}
