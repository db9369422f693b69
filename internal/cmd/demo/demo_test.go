package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/internal/cmd/demo/example"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

func TestDemo(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("builds the example, and needs Linux")
	}
	program, err := example.Build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	otelgpu, err := example.BuildOtelgpu(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	batching, err := example.BuildBatching(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	run := func(t *testing.T, endpoint string) (out, html string) {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
		t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
		var text bytes.Buffer
		d := demo{out: &text, log: t.Output(), style: style{width: 100}, program: program, batching: batching, otelgpu: otelgpu,
			html: filepath.Join(t.TempDir(), "demo.html"), simulate: true}
		if err := d.run(t.Context()); err != nil {
			t.Fatalf("%v\n%s", err, &text)
		}
		return text.String(), d.html
	}

	t.Run("by itself", func(t *testing.T) {
		out, html := run(t, "")
		t.Log(out)
		for _, want := range []string{
			`Using a SIMULATED GPU`,
			`(?m)^classify .*\n└─ POST .*\n   └─ POST /infer .*\n      └─ forward `,
			`├─ mix .*\n.*├─ linear +3\.9 ms +█+\n.*└─ relu `,
			`blocked [\d.]+ .s by trace [0-9a-f]{32}`,
			`timeline of all 12 requests`,
			`(?m)^chat .*\n├─ gpu prefill .*\n└─ gpu decode `,
			`[\d.]+ ms went to the prefill of trace [0-9a-f]{32}`,
		} {
			if !regexp.MustCompile(want).MatchString(out) {
				t.Errorf("nothing matches %s in:\n%s", want, out)
			}
		}
		if page, err := os.ReadFile(html); err != nil || !bytes.Contains(page, []byte(cudasim.DeviceName)) {
			t.Errorf("the timeline does not say that it is simulated (%v)", err)
		}
	})

	t.Run("with a backend", func(t *testing.T) {
		backend, err := otlptest.Start()
		if err != nil {
			t.Fatal(err)
		}
		defer backend.Close()
		out, _ := run(t, backend.HTTPEndpoint())
		out, batched, _ := strings.Cut(out, "And these")
		if !slices.ContainsFunc(backend.Spans(), func(s span) bool { return s.Name == "gpu decode" && strings.Contains(batched, s.TraceID) }) {
			t.Errorf("the backend has no decode of these traces%s", batched)
		}
		traces := regexp.MustCompile(`[0-9a-f]{32}`).FindAllString(out, -1)
		if len(traces) != 12 {
			t.Errorf("want 12 trace ids in:\n%s", out)
		}
		for _, id := range traces {
			if !slices.ContainsFunc(backend.Spans(), func(s span) bool { return s.TraceID == id && s.Name == "softmax" }) {
				t.Errorf("trace %s has no kernel in the backend", id)
			}
		}
	})
}

func TestWaterfall(t *testing.T) {
	kernel := otlptest.Attributes{"gpu.activity.type": "kernel", "gpu.op.count": int64(1)}
	spans := []span{
		{TraceID: "t", SpanID: "k", ParentID: "c", Name: "a\x1b[2Jkernel", Start: 1e6, End: 2e6, Attributes: kernel},
		{TraceID: "t", SpanID: "c", ParentID: "r", Name: "cuLaunchKernel", Start: 2, End: 3, Attributes: otlptest.Attributes{"gpu.activity.type": "call"}},
		{TraceID: "t", SpanID: "s", ParentID: "r", Name: "gpu summary", Start: 1, End: 2e6, Attributes: otlptest.Attributes{"gpu.activity.type": "summary"},
			Links: []otlptest.Link{{TraceID: "other"}}},
		{TraceID: "t", SpanID: "r", ParentID: "lost", Name: "request", End: 5e5},
		{TraceID: "other", SpanID: "x", Name: "other", Start: -9e9, End: 1e6, Attributes: kernel},
	}
	var out strings.Builder
	writeWaterfall(&out, spans, "t", style{width: 50})
	want := `request             500.0 µs  ─────
├─ gpu summary        2.0 ms  ░░░░░░░░░░░░░░░░░░░░
└─ a\x1b[2Jkernel     1.0 ms            ██████████
(trace other)                 ▒▒▒▒▒▒▒▒▒▒
`
	if got, _, _ := strings.Cut(out.String(), "\n\n"); got+"\n" != want {
		t.Error(cmp.Diff(want, got+"\n"))
	}
}
