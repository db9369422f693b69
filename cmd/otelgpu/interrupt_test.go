//go:build unix

package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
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
	for _, stage := range []string{"reading", "sending", "flushing", "hanging up"} {
		t.Run(stage, func(t *testing.T) {
			content, sig := trace.Bytes(), os.Interrupt
			switch stage {
			case "flushing": // The spans fit in the queue.
				content = content[:200<<10]
			case "hanging up":
				if sig = syscall.SIGHUP; signal.Ignored(sig) {
					t.Skip("SIGHUP is ignored here, and so by the command")
				}
			}
			receiver, err := otlptest.Start()
			if err != nil {
				t.Fatal(err)
			}
			defer receiver.Close()
			receiver.SetFaults(otlptest.Faults{Hang: true})
			folder := t.TempDir()
			output := writeOld(t, folder)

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
			if _, err := stdin.Write(content); err != nil {
				t.Fatal(err)
			}
			if stage == "sending" || stage == "flushing" {
				stdin.Close()
				for deadline := time.Now().Add(time.Minute); len(receiver.Requests()) == 0; time.Sleep(10 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatal("nothing was sent")
					}
				}
			}
			if err := cmd.Process.Signal(sig); err != nil {
				t.Fatal(err)
			}

			err = cmd.Wait()
			said := stderr.String()
			if cmd.ProcessState.ExitCode() != 1 || strings.Count(said, "delivered") != 1 || strings.Contains(said, "more time") {
				t.Errorf("got %v:\n%s", err, said)
			}
			for _, want := range []string{"interrupted", "were delivered to", output + " was left as it was", output + ".html was not written"} {
				if !strings.Contains(said, want) {
					t.Errorf("%q is not in:\n%s", want, said)
				}
			}
			content, _ = os.ReadFile(output)
			if left, _ := os.ReadDir(folder); len(left) != 1 || string(content) != "old" {
				t.Errorf("the folder holds %v, and the output %.20q", left, content)
			}
		})
	}
}

func TestNohupKeepsTheImportGoing(t *testing.T) {
	var trace bytes.Buffer
	if _, err := kinetotest.Write(&trace, kinetotest.Options{}); err != nil {
		t.Fatal(err)
	}
	plain := command(t, "import", "-")
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", `trap "" HUP; exec "$@"`, "sh"}, plain.Args...)...)
	cmd.Env = plain.Env
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, err = stdin.Write(trace.Bytes())
	if err := errors.Join(err, cmd.Process.Signal(syscall.SIGHUP), stdin.Close(), cmd.Wait()); err != nil {
		t.Error(err)
	}
}

func TestClosedOutputLeavesNoTemporaryFile(t *testing.T) {
	var trace bytes.Buffer
	if _, err := kinetotest.Write(&trace, kinetotest.Options{}); err != nil {
		t.Fatal(err)
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	folder := t.TempDir()
	cmd := command(t, "import", "--output", "-", "--html", writeOld(t, folder), "-")
	cmd.Stdin, cmd.Stdout = &trace, writer
	err = cmd.Run()
	if left, _ := os.ReadDir(folder); len(left) != 1 || cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("got %v, and the folder holds %v", err, left)
	}
}

func writeOld(t *testing.T, folder string) string {
	t.Helper()
	path := filepath.Join(folder, "output")
	if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
