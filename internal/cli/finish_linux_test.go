package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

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
			flags := &outputFlags{
				detail: detailFlag{spanmap.DetailAll}, traceLimit: 100,
				output: filepath.Join(folder, "spans"), chrome: filepath.Join(folder, "chrome"), html: writeFile(t, folder, "page", []byte("old")),
			}
			p, err := openPipeline(t.Context(), flags, pipelineOptions{console: newConsole(new(strings.Builder)), live: true})
			if err != nil {
				t.Fatal(err)
			}
			defer p.abort()
			rec, err := recording.Read(t.Context(), bytes.NewReader(text.Bytes()), nil)
			if err != nil {
				t.Fatal(err)
			}
			c := p.consumer(p.resource("test"))
			for batch := range rec.Processes[0].Batches() {
				c.Add(batch)
			}
			c.Close()

			if err := p.finish(t.Context()); err == nil || !strings.Contains(err.Error(), "gave up on "+pipe) {
				t.Errorf("got %v", err)
			}
			if readFile(t, flags.html) == "old" {
				t.Error("the other files were not written")
			}
		})
	}
}
