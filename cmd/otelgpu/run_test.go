//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/sdk"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

func TestRunMapsAllOfNVTX(t *testing.T) {
	for _, version := range cudasim.Versions {
		t.Run(version, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{CUDA: version})
			spans, messages := m.trace(m.program, "start", "pop", "push job traceparent="+traceparentOf(1), "nvtx")
			const job, wide = "request 1 > job", "request 1 > job > wide é€😀"
			spans.wantPaths(t, "range", job, wide, wide+" > across threads", wide+" > registered", job+" > unclosed")
			spans.wantPaths(t, "kernel", wide+" > in_wide", wide+" > beside_start", wide+" > registered > in_domain", job+" > unclosed > in_unclosed")
			wantMessages(t, messages, "unmatched_range_end (times: 1)", "unclosed_range (times: 2)")

			registered := spans.named(t, "registered")
			if a := registered.Attributes; a.Text("gpu.range.domain") != "library" || a.Text("gpu.range.category") != "layers" || a.Int("gpu.range.payload") != -42 {
				t.Errorf("the registered range has %v", a)
			}
			if e := registered.Events; len(e) != 1 || e[0].Name != "checkpoint" || e[0].Attributes["gpu.range.payload"] != 0.5 {
				t.Errorf("the marks are %v", e)
			}
			if a := spans.named(t, "unclosed").Attributes; a["gpu.range.unclosed"] != true {
				t.Errorf("the unclosed range has %v", a)
			}
		})
	}
}

func TestLibraryUnderSanitizers(t *testing.T) {
	for _, sanitizer := range []string{"address", "thread"} {
		t.Run(sanitizer, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{Sanitizer: sanitizer})
			m.env = append(m.env, "OTELGPU_DETAIL=summary", "OTEL_SERVICE_NAME="+strings.Repeat("long", 10_000))
			_, messages := m.trace(m.program, "push early", "pop", pushFor(1), "push early", "start", "serve 1", "pop", "nvtx")
			wantMessages(t, messages, "for 10004 GPU operations")
		})
	}
}

func TestRunKeepsWorkersApart(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	m.env = append(m.env, "OTEL_RESOURCE_ATTRIBUTES=team=ml,rank=none,service.instance.id=pod-7", "API_TOKEN=hunter2")
	var script string
	var want []string
	for n := 1; n <= 8; n++ {
		script += fmt.Sprintf(`OTEL_SERVICE_NAME=worker%d OTEL_RESOURCE_ATTRIBUTES=rank=%%3%[1]d "$0" '%s' 'kernel k%[1]d' pop & `, n, pushFor(n))
		want = append(want, fmt.Sprintf("request %d > k%[1]d", n))
	}
	spans, _ := m.trace("sh", "-c", `sh -c "$1" "$0"`, m.program, script+"wait")
	spans.wantPaths(t, "kernel", want...)

	pids, instances, correlations := map[any]bool{}, map[any]bool{}, map[any]bool{}
	for n := 1; n <= 8; n++ {
		kernel := spans.named(t, fmt.Sprint("k", n))
		pid, instance := kernel.Resource["process.pid"], kernel.Resource["service.instance.id"]
		pids[pid], instances[instance], correlations[kernel.Attributes["gpu.correlation.id"]] = true, true, true
		want := otlptest.Attributes{
			"service.name": fmt.Sprint("worker", n), "team": "ml", "rank": strconv.Itoa(n),
			"process.executable.name": "program", "process.pid": pid, "service.instance.id": instance,
			"telemetry.sdk.name": "opentelemetry", "telemetry.sdk.language": "go", "telemetry.sdk.version": sdk.Version(),
		}
		if !strings.HasPrefix(fmt.Sprint(instance), "pod-7/") {
			t.Errorf("the instance %v has lost the id that was given", instance)
		}
		if diff := cmp.Diff(want, kernel.Resource); diff != "" {
			t.Errorf("resource (-want +got):\n%s", diff)
		}
	}
	if len(pids) != 8 || len(instances) != 8 || len(correlations) != 1 {
		t.Errorf("got the pids %v, the instances %v, and the correlation ids %v, which should clash", pids, instances, correlations)
	}
}

func TestRunFindsTheOwnerOfWork(t *testing.T) {
	for name, c := range map[string]struct {
		variable string
		commands []string
		want     []string
		message  string
	}{
		"no context":       {"", []string{"kernel k"}, []string{"gpu window > k"}, ""},
		"plain functions":  {"", []string{"start", "plain-" + pushFor(1), "kernel a", "plain-pop", "kernel b"}, []string{"request 1 > a", "gpu window > b"}, ""},
		"TRACEPARENT":      {"TRACEPARENT=" + traceparentOf(7), []string{"kernel a", pushFor(1), "kernel b"}, []string{"request 7 > gpu window > a", "request 1 > b"}, ""},
		"bad TRACEPARENT":  {"TRACEPARENT=7", []string{"kernel k"}, []string{"gpu window > k"}, "TRACEPARENT is not of the form"},
		"unsampled parent": {"TRACEPARENT=" + strings.TrimSuffix(traceparentOf(7), "1") + "0", []string{"kernel k"}, nil, "TRACEPARENT is not sampled"},
		"sampler":          {"OTEL_TRACES_SAMPLER=always_off", []string{"kernel a", pushFor(1), "kernel b"}, []string{"request 1 > b"}, "OTEL_TRACES_SAMPLER did not sample"},
		"detail variable":  {"OTELGPU_DETAIL=all", []string{"kernel k"}, []string{"gpu window > cudaLaunchKernel > k"}, ""},
		"CUDA starts inside ranges": {
			"", []string{pushFor(9), "pop", pushFor(1), "push load", pushFor(2), "kernel a", "pop", "kernel b", "pop", "pop", "kernel c"},
			[]string{"request 2 > a", "request 1 > load > b", "gpu window > c"}, "",
		},
		"worker forked during a request": {
			"", []string{pushFor(1), "fork kernel a;" + pushFor(2) + ";kernel b", "kernel c"},
			[]string{"gpu window > a", "request 2 > b", "request 1 > c"}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			if c.variable != "" {
				m.env = append(m.env, c.variable)
			}
			spans, messages := m.trace(append([]string{m.program}, c.commands...)...)
			spans.wantPaths(t, "kernel", c.want...)
			wantMessages(t, messages, c.message)
		})
	}
}

func TestRunNestsAsDeepAsTheManualSays(t *testing.T) {
	for depth, evicted := range map[int]int{1023: 0, 1100: 77} { // The request's scope is one more.
		t.Run(strconv.Itoa(depth), func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			m.env = append(m.env, "OTELGPU_DETAIL=all")
			spans, messages := m.trace(m.program, "start", "push job traceparent="+traceparentOf(1), fmt.Sprint("nest ", depth), "kernel after", "pop")
			spans.wantPaths(t, "kernel", "request 1 > job > "+strings.Repeat("nested > ", depth)+"cudaLaunchKernel > deepest",
				"request 1 > job > cudaLaunchKernel > after")
			if want := fmt.Sprintf("unclosed_range (times: %d)", evicted); strings.Contains(messages, want) != (evicted > 0) || strings.Contains(messages, "unmatched") {
				t.Errorf("the messages are:\n%s", messages)
			}
		})
	}
}

func TestRunTimesGraphsWhole(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	file := filepath.Join(t.TempDir(), "spans.jsonl")
	succeed(t, m.otelgpu("run", "--graphs", "whole", "--output", file, m.program, pushFor(1), "graph"))
	spans := readLiveSpans(t, file)
	spans.wantPaths(t, "graph", "request 1 > Graph")
	spans.wantPaths(t, "kernel")

	m.env = append(m.env, "OTELGPU_GRAPHS=yes")
	spans, messages := m.trace(m.program, pushFor(1), "graph", "pop")
	spans.wantPaths(t, "graph")
	wantMessages(t, messages, "OTELGPU_GRAPHS is neither", "for 2 GPU operations")
}

func TestProgramPausesItself(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	file := filepath.Join(t.TempDir(), "spans.jsonl")
	p := m.start(m.otelgpu("run", "--output", file, m.program))
	if early, paused, resumed := p.do("pause"), p.do("kernel before", "pause"), p.do("kernel paused", "resume"); early != -1 || paused != 0 || resumed != 0 {
		t.Errorf("the calls returned %d, %d and %d", early, paused, resumed)
	}
	p.do("kernel after")
	p.finish()
	if names := readLiveSpans(t, file).kernelNames(); !slices.Equal(names, []string{"after", "before"}) {
		t.Errorf("the kernels are %v", names)
	}
}

func TestRunSharesABatch(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	spans, _ := m.trace(m.program, "push step traceparent="+traceparentOf(1)+";weight=3 traceparent="+traceparentOf(2), "kernel k", "pop")
	spans.wantPaths(t, "kernel", "step > k")
	spans.wantPaths(t, "share", "request 1 > gpu share", "request 2 > gpu share")
	for _, s := range spans {
		if a := s.Attributes; s.Name == "gpu share" && a.Int("gpu.batch.share_ns") != 250*a.Int("gpu.batch.weight") {
			t.Errorf("a share of 1000 ns has %v", a)
		}
	}
}

func TestRunSendsMetricsForEachProcess(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	receiver := m.startReceiver()
	succeed(t, m.otelgpu("run", "--endpoint", receiver.GRPCEndpoint(), "--html", os.DevNull, "--", "sh", "-c",
		`OTEL_SERVICE_NAME=a "$0" "bulk 3000" pop && OTEL_SERVICE_NAME=b "$0" "$1" "bulk 5"`, m.program,
		strings.TrimSuffix(pushFor(1), "1")+"0"))

	got := map[string]float64{}
	for _, p := range receiver.Points() {
		got[strings.TrimSpace(p.Resource.Text("service.name")+" "+p.Name+" "+p.Attributes.Text("otelgpu.reason"))] = p.Value
	}
	for series, want := range map[string]float64{
		"a gpu.op.count": 3000, "a gpu.op.time": 300000, "a otelgpu.anomalies unmatched_range_end": 1,
		"b gpu.op.count":         5, // though it is not sampled
		"otelgpu hw.temperature": 45,
		"otelgpu otelgpu.spans":  float64(len(receiver.Spans())),
	} {
		if got[series] != want {
			t.Errorf("%s is %v, want %v", series, got[series], want)
		}
	}
	if n := liveSpans(receiver.Spans()).operations(); n != 3000 {
		t.Errorf("the spans hold %d operations", n)
	}
}

func TestRunWritesFilesThoughTheBackendHangs(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	receiver, folder := m.startReceiver(), t.TempDir()
	receiver.SetFaults(otlptest.Faults{Hang: true})
	m.env = append(m.env, "OTEL_METRICS_EXPORTER=none")
	messages := succeed(t, m.otelgpu("run", "--endpoint", receiver.HTTPEndpoint(), "--output", folder+"/spans", "--html", folder+"/page", m.program, "kernel k"))
	wantMessages(t, messages, "delivered 0 of", "a timeline of 1 GPU operation went to")
	readLiveSpans(t, folder+"/spans").wantPaths(t, "kernel", "gpu window > k")
}

func TestRunSaysWhyThereWasNoWork(t *testing.T) {
	for name, c := range map[string]struct {
		config  cudasim.Config
		command string
		want    string
	}{
		"no CUDA":     {cudasim.Config{}, "push a", "never started CUDA"},
		"no launches": {cudasim.Config{}, "start", "no GPU work was reported"},
		"no CUPTI":    {cudasim.Config{NoCUPTI: true}, "kernel k", "is not traced: "},
		"CUPTI taken": {cudasim.Config{Settings: cudasim.Settings{cudasim.Taken: 1}}, "kernel k", "has taken CUPTI"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, c.config)
			if c.config.NoCUPTI {
				m.env = append(m.env, "OTELGPU_CUPTI_PATH="+filepath.Join(t.TempDir(), "libcupti.so.12"))
			}
			wantMessages(t, succeed(t, m.otelgpu("run", m.program, c.command)), c.want)
		})
	}
}

func TestRunRefusesBeforeItStartsTheCommand(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	for _, c := range []struct {
		variables, args []string
		end, message    string
	}{
		{nil, []string{"run"}, "exit status 2", "run needs a command"},
		{nil, []string{"run", "--output=-", "true"}, "exit status 2", "standard output is the command's"},
		{nil, []string{"run", "--rate-limit=-1", "true"}, "exit status 2", "--rate-limit must be"},
		{nil, []string{"run", "no-such-command"}, "exit status 1", "cannot run no-such-command: executable file not found"},
		{[]string{"XDG_CACHE_HOME=" + t.TempDir(), "CC=no-such-cc"}, []string{"run", "true"}, "exit status 1", "install gcc or clang"},
		{nil, []string{"agent"}, "exit status 2", "--socket or OTELGPU_SOCKET"},
		{nil, []string{"agent", "--socket-mode=rw"}, "exit status 2", "in octal"},
	} {
		cmd := m.otelgpu(c.args...)
		cmd.Env = append(cmd.Environ(), c.variables...)
		p := m.start(cmd)
		p.wantEnd(c.end)
		wantMessages(t, p.messages(), c.message)
	}
}

func TestRunUsesTheLibraryBesideIt(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	release := t.TempDir()
	cmd := m.otelgpu("run", m.program, "kernel k")
	succeed(t, m.otelgpu("library", filepath.Join(release, "libotelgpu.so")))
	succeed(t, exec.Command("cp", cmd.Path, release))
	link := filepath.Join(t.TempDir(), "otelgpu")
	check(t, os.Symlink(filepath.Join(release, "otelgpu"), link))
	cmd.Path, cmd.Env = link, append(cmd.Env, "CC=no-such-cc")
	wantMessages(t, succeed(t, cmd), "Top kernels")
}

func (m *machine) buildGo(pkg string, env ...string) string {
	program := filepath.Join(m.TempDir(), "program")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", program, pkg)
	cmd.Env = append(os.Environ(), env...)
	succeed(m.T, cmd)
	return program
}

// This is also what a service does under Nsight Systems.
func TestRunTracesAServiceThatStandsAside(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	spans, _ := m.trace(m.buildGo("./testdata/service", "CGO_ENABLED=1"))
	var want []string
	for n := 1; n <= 8; n++ {
		want = append(want, fmt.Sprintf("request %d > layer > k%[1]d", n))
	}
	spans.wantPaths(t, "kernel", want...)
}

func TestRunTracesGoWithoutCgo(t *testing.T) {
	// The kernels are still running when the program wants to end.
	m := newMachine(t, cudasim.Config{Settings: cudasim.Settings{cudasim.KernelNanos: 5e6}})
	receiver := m.startReceiver()
	m.env = append(m.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+receiver.GRPCEndpoint())
	out := succeed(t, m.otelgpu("run", m.buildGo("../../examples/purego", "CGO_ENABLED=0"), "-requests=32"))

	spans := liveSpans(receiver.Spans())
	got, want := map[string]string{}, map[string]string{}
	for _, match := range regexp.MustCompile(`trace (\w+): (\d+) tokens`).FindAllStringSubmatch(out, -1) {
		want[match[1]] = "generate > decode > decode_kernel " + match[2] + ",1,1"
	}
	for _, s := range spans {
		if s.Name == "decode_kernel" {
			got[s.TraceID] += spans.path(s) + " " + s.Attributes.Text("gpu.kernel.grid")
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || len(want) != 32 {
		t.Errorf("kernels by trace (-want +got):\n%s\n%s", diff, out)
	}
}
