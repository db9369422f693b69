//go:build cgo && linux && (amd64 || arm64)

package otelgpuhttp_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/otelgpu"
	"github.com/otelgpu/go-otelgpu/otelgpuhttp"
)

func want(t *testing.T, h http.Handler, request string, parts ...string) {
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, "/debug/otelgpu/"+target, nil))
	for _, part := range parts {
		if !strings.Contains(w.Body.String(), part) {
			t.Errorf("the answer to %s lacks %s: %d %.1000s", request, part, w.Code, w.Body)
		}
	}
}

func TestHandlerControlsATracer(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		exporter := tracetest.NewInMemoryExporter()
		tracer, err := otelgpu.Start(t.Context(), otelgpu.WithSpanExporter(exporter), otelgpu.WithDetail(otelgpu.DetailSummary))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = tracer.Shutdown(t.Context()) }()
		request := func(parent trace.SpanContext, kernel string) {
			t.Helper()
			ctx := trace.ContextWithSpanContext(t.Context(), parent)
			_ = otelgpu.Do(ctx, func() error { gpu.Kernel(kernel, time.Microsecond); return nil })
			if err := tracer.Flush(ctx); err != nil {
				t.Fatal(err)
			}
		}
		h := otelgpuhttp.Handler(tracer)
		want(t, h, "GET status", `"paused":false`, `"detail":"summary"`, `"snapshot_capacity_bytes":4194304`)
		request(capturetest.Request(1), "folded_away")
		kinds := gpu.Counts().EnabledKinds
		want(t, h, "POST detail?level=auto", `"detail":"auto"`, `"operations":1`)
		if gpu.Counts().EnabledKinds != kinds {
			t.Error("a change of detail touched CUPTI")
		}
		request(capturetest.Request(2), "shown")
		request(capturetest.Request(3).WithTraceFlags(0), "unsampled")
		want(t, h, "POST pause", `"paused":true`, `"pause_loses_graph_owners":true`)
		request(capturetest.Request(4), "paused")

		var names []string
		for _, span := range exporter.GetSpans() {
			names = append(names, span.Name)
		}
		if slices.Sort(names); !slices.Equal(names, []string{"gpu summary", "gpu summary", "shown"}) {
			t.Errorf("the spans are %q", names)
		}
		want(t, h, "GET snapshot?format=chrome", "folded_away", "shown", "unsampled", capturetest.Request(1).TraceID().String())
		want(t, h, "GET snapshot", "<!doctype html>")
		want(t, otelgpuhttp.Handler(tracer, otelgpuhttp.WithSnapshotMemory(0)), "GET snapshot", "turned off")
	})
}

func TestHandlerOfATracerThatDoesNothing(t *testing.T) {
	for _, tracer := range []*otelgpu.Tracer{nil, {}} {
		want(t, otelgpuhttp.Handler(tracer), "POST pause", "not tracing the GPU itself")
	}
}
