package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// The whole example runs against Jaeger in e2e/backends.

func python(t *testing.T, code string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(testenv.Fetched(t, "python"), "bin", "python"), "-B", "-c", code)
	cmd.Env = append(os.Environ(), "OTELGPU_SOCKET=")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestHelperNamesRangesAsGoDoesAndNeedsNoLibrary(t *testing.T) {
	got := python(t, `
from opentelemetry.trace import INVALID_SPAN_CONTEXT, SpanContext, TraceFlags
from otelgpu_context import flush, gpu_scope, range_name
with gpu_scope("idle"):
    assert range_name("no span") == "no span" and flush()
print(range_name("step", [(SpanContext(1, 2, False, TraceFlags(1)), 3), (INVALID_SPAN_CONTEXT, 1), (SpanContext(4, 5, False), 1)]))`)

	context := func(traceID, spanID byte, flags trace.TraceFlags) trace.SpanContext {
		return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{15: traceID}, SpanID: trace.SpanID{7: spanID}, TraceFlags: flags})
	}
	want := otelgpu.RangeName("step", otelgpu.Member{SpanContext: context(1, 2, 1), Weight: 3}, otelgpu.Member{SpanContext: context(4, 5, 0)})
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestKernelsAssemble(t *testing.T) {
	source := filepath.Join(t.TempDir(), "model.ptx")
	if err := os.WriteFile(source, []byte(python(t, "import model; print(model._PTX.decode())")), 0o600); err != nil {
		t.Fatal(err)
	}
	ptxas := filepath.Join(testenv.Fetched(t, "ptxas"), "bin", "ptxas")
	if out, err := exec.Command(ptxas, "--gpu-name", "sm_80", "--output-file", source+".cubin", source).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
