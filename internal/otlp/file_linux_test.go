package otlp

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestFullDevice(t *testing.T) {
	e := audited(t, NewBlocking(t.Context(), must(File("/dev/full")), Options{QueueBytes: smallQueue}))
	addBulky(e, 0, 1000)
	err := e.Shutdown(patient(t))
	if wantError(t, err, "delivered 0 of 1000 spans", "/dev/full"); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Shutdown: %v", err)
	}
	wantCounts(t, e, 0, 0, 1000)
}

// A limit on file size fails a write half-way, as a full disk does. It applies to
// a whole process, so the test runs in one of its own.
func TestDiskFillsMidway(t *testing.T) {
	const inChild = "OTELGPU_TEST_SMALL_DISK"
	if os.Getenv(inChild) == "" {
		t.Parallel()
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestDiskFillsMidway$", "-test.v")
		child.Env = append(os.Environ(), inChild+"=1")
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	noError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}))
	path := goodFile(t)
	for _, e := range []*Exporter{NewBlocking(t.Context(), must(File(path)), Options{}), NewLive(must(File(path)), Options{})} {
		addBulky(audited(t, e), 0, 3000)
		wantError(t, e.Shutdown(patient(t)), "delivered 0 of 3000 spans", "spans.jsonl", "file too large")
		wantCounts(t, e, 0, 0, 3000)
	}
	wantUntouched(t, path)
}
