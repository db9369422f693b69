package otlp

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

func export(t *testing.T, spans ...*spanmap.Span) []byte {
	path := filepath.Join(t.TempDir(), "spans.jsonl")
	e := audited(t, NewBlocking(t.Context(), must(File(path)), Options{}))
	for _, s := range spans {
		e.Add(s)
	}
	for range 2 {
		noError(t, e.Shutdown(patient(t)))
	}
	e.Abort()
	wantCounts(t, e, uint64(len(spans)), 0, 0)
	return must(os.ReadFile(path))
}

func TestFileFormat(t *testing.T) {
	got := export(t, &spanmap.Span{
		Resource: testResource, TraceID: trace.TraceID{0xab, 15: 1}, SpanID: spanID(1), ParentID: spanID(0),
		Name: "gemm", Start: -5, End: 7, Attributes: []attribute.KeyValue{attribute.Int("n", 3), attribute.Bool("b", true)},
	})
	const want = `{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"inference"}}]},` +
		`"scopeSpans":[{"scope":{"name":"github.com/otelgpu/go-otelgpu"},"spans":[{` +
		`"traceId":"ab000000000000000000000000000001","spanId":"0000000000000002","parentSpanId":"0000000000000001",` +
		`"name":"gemm","kind":1,"startTimeUnixNano":"0","endTimeUnixNano":"7",` +
		`"attributes":[{"key":"n","value":{"intValue":"3"}},{"key":"b","value":{"boolValue":true}}],"status":{},"flags":1}]}]}]}` + "\n"
	if string(got) != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if got := export(t); len(got) != 0 {
		t.Errorf("with no spans: %s", got)
	}
}

func TestSameSpansGiveSameFile(t *testing.T) {
	t.Parallel()
	var spans []*spanmap.Span
	for n := range 2000 {
		spans = append(spans, kernel(n))
	}
	first := export(t, spans...)
	if !bytes.Equal(first, export(t, spans...)) {
		t.Error("the files differ")
	}
	for line := range bytes.Lines(first) {
		if len(line) > 1<<20 {
			t.Errorf("a line has %d bytes", len(line))
		}
	}
}

func goodFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "spans.jsonl")
	noError(t, os.WriteFile(path, []byte("good"), 0o644))
	return path
}

func wantUntouched(t *testing.T, path string) {
	t.Helper()
	if content, files := must(os.ReadFile(path)), must(os.ReadDir(filepath.Dir(path))); string(content) != "good" || len(files) != 1 {
		t.Errorf("the file has %d bytes, and the folder %v", len(content), files)
	}
}

func TestFailedRunKeepsTheGoodFile(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"context canceled", "aborted"} {
		path := goodFile(t)
		ctx, interrupt := context.WithCancel(t.Context())
		e := audited(t, NewBlocking(ctx, must(File(path)), Options{}))
		addBulky(e, 0, 500)
		noError(t, e.Flush(patient(t)))
		if how == "aborted" {
			e.Abort()
		}
		interrupt()
		wantError(t, e.Shutdown(patient(t)), "delivered 0 of 500 spans", how)
		wantCounts(t, e, 0, 0, 500)
		wantUntouched(t, path)
	}
}

func TestFileThatCannotTakeItsName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "spans.jsonl")
	e := audited(t, NewLive(must(File(path)), Options{}))
	addBulky(e, 0, 5)
	noError(t, os.Mkdir(path, 0o755))
	wantError(t, e.Shutdown(patient(t)), "delivered 0 of 5 spans", "cannot write", "spans.jsonl")
	wantCounts(t, e, 0, 0, 5)
}
