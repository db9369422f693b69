package cli

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
)

func TestMain(m *testing.M) {
	// A developer's own settings must not send these tests' spans anywhere.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

type result struct {
	status         int
	stdout, stderr string
	output         string
}

// execute runs a command line in this process.
func execute(t *testing.T, stdin io.Reader, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	status := Main(t.Context(), args, stdin, &stdout, &stderr)
	return result{status: status, stdout: stdout.String(), stderr: stderr.String()}
}

// importToFile runs import with --output, and keeps what that wrote.
func importToFile(t *testing.T, stdin io.Reader, args ...string) result {
	t.Helper()
	path := filepath.Join(t.TempDir(), "spans.jsonl")
	r := execute(t, stdin, append([]string{"import", "--output", path}, args...)...)
	content, _ := os.ReadFile(path) // a failure shows in the status
	r.output = string(content)
	return r
}

// want checks the exit status, and that standard error holds each message.
func (r result) want(t *testing.T, status int, messages ...string) result {
	t.Helper()
	if r.status != status {
		t.Fatalf("exit status %d, want %d; stderr:\n%s", r.status, status, r.stderr)
	}
	for _, message := range messages {
		if !strings.Contains(r.stderr, message) {
			t.Errorf("stderr lacks %q:\n%s", message, r.stderr)
		}
	}
	return r
}

func (r result) spans(t *testing.T) []otlptest.Span {
	t.Helper()
	spans, err := otlptest.ReadLines(strings.NewReader(r.output))
	if err != nil || len(spans) == 0 {
		t.Fatalf("got %d spans and %v; stderr:\n%s", len(spans), err, r.stderr)
	}
	return spans
}

func writeFile(t *testing.T, folder, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// smallTrace returns a PyTorch trace of one step: a copy and nine kernels.
func smallTrace(t *testing.T, rank int) []byte {
	t.Helper()
	var text bytes.Buffer
	if _, err := kinetotest.Write(&text, kinetotest.Options{Rank: rank, KernelsPerStep: 9}); err != nil {
		t.Fatal(err)
	}
	return text.Bytes()
}

func startReceiver(t *testing.T) *otlptest.Receiver {
	t.Helper()
	receiver, err := otlptest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(receiver.Close)
	return receiver
}
