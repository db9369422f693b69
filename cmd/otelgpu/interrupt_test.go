//go:build unix

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
)

func TestCtrlC(t *testing.T) {
	var trace bytes.Buffer
	if _, err := kinetotest.Write(&trace, kinetotest.Options{Size: 20 << 20}); err != nil {
		t.Fatal(err)
	}
	for _, stage := range []string{"reading", "sending"} {
		t.Run(stage, func(t *testing.T) {
			receiver, err := otlptest.Start()
			if err != nil {
				t.Fatal(err)
			}
			defer receiver.Close()
			receiver.SetFaults(otlptest.Faults{Hang: true})
			folder := t.TempDir()
			output := filepath.Join(folder, "spans.jsonl")
			if err := os.WriteFile(output, []byte("old"), 0o644); err != nil {
				t.Fatal(err)
			}

			var stderr strings.Builder
			cmd := command(t, "import", "--detail=all", "--endpoint", receiver.GRPCEndpoint(), "--output", output, "--html", output+".html", "-")
			cmd.Stderr = &stderr
			stdin, err := cmd.StdinPipe()
			if err != nil {
				t.Fatal(err)
			}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			// Once the pipe has taken this much, the import is under way.
			if _, err := stdin.Write(trace.Bytes()); err != nil {
				t.Fatal(err)
			}
			if stage == "sending" {
				stdin.Close()
				for deadline := time.Now().Add(time.Minute); len(receiver.Requests()) == 0; time.Sleep(10 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatal("nothing was sent")
					}
				}
			}
			if err := cmd.Process.Signal(os.Interrupt); err != nil {
				t.Fatal(err)
			}

			err = cmd.Wait()
			if said := stderr.String(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(said, "interrupted") || !strings.Contains(said, "were delivered") {
				t.Errorf("got %v:\n%s", err, said)
			}
			content, _ := os.ReadFile(output)
			if left, _ := os.ReadDir(folder); len(left) != 1 || string(content) != "old" {
				t.Errorf("the folder holds %v, and the output %.20q", left, content)
			}
		})
	}
}
