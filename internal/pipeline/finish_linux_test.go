package pipeline

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
	"github.com/otelgpu/go-otelgpu/internal/recording"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func TestLiveRunGivesUpOnAStalledPipe(t *testing.T) {
	var text bytes.Buffer
	if _, err := kinetotest.Write(&text, kinetotest.Options{}); err != nil {
		t.Fatal(err)
	}
	for _, stalled := range []string{"spans", "chrome"} {
		t.Run(stalled, func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			pipe := filepath.Join(folder, stalled)
			if err := syscall.Mkfifo(pipe, 0o600); err != nil {
				t.Fatal(err)
			}
			reader, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				t.Fatal(err)
			}
			defer reader.Close()
			outputs := Outputs{Spans: filepath.Join(folder, "spans"), Chrome: filepath.Join(folder, "chrome"), HTML: filepath.Join(folder, "page")}
			if err := os.WriteFile(outputs.HTML, []byte("old"), 0o600); err != nil {
				t.Fatal(err)
			}
			p, err := OpenSession(t.Context(), Config{
				Outputs: outputs, Limits: envconfig.Limits{Detail: spanmap.DetailAll}, Console: console.New(io.Discard),
			})
			if err != nil {
				t.Fatal(err)
			}
			defer p.Abort()
			rec, err := recording.Read(t.Context(), bytes.NewReader(text.Bytes()), nil)
			if err != nil {
				t.Fatal(err)
			}
			c := p.NewConsumer(p.Resource("test"))
			for batch := range rec.Processes[0].Batches() {
				c.Add(batch)
			}
			c.Close()

			if err := p.Pipeline.Finish(t.Context()); err == nil || !strings.Contains(err.Error(), "gave up on "+pipe) {
				t.Errorf("got %v", err)
			}
			if page, _ := os.ReadFile(outputs.HTML); string(page) == "old" {
				t.Error("the other files were not written")
			}
		})
	}
}
