//go:build linux

package backends

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// programPatience allows for vLLM's start, which takes minutes on a busy machine.
const programPatience = 8 * time.Minute

// A program has processes of its own, all of which end with the test.
type program struct {
	t     *testing.T
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func startProgram(t *testing.T, env []string, args ...string) *program {
	t.Helper()
	p := &program{t, exec.Command(args[0], args[1:]...), filepath.Join(t.TempDir(), "log"), make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = env, log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The program gets its signal when this thread ends.
		defer close(p.ended)
		started <- p.cmd.Start()
		_ = p.cmd.Wait()
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		<-p.ended
		if text := p.messages(); t.Failed() {
			t.Logf("%s logged:\n%s", args[0], text[max(len(text)-5000, 0):])
		}
	})
	return p
}

func (p *program) messages() string { return string(readFile(p.t, p.log)) }

// await waits until the program is ready.
func (p *program) await(ready func() bool) {
	p.t.Helper()
	for deadline := time.After(programPatience); !ready(); {
		select {
		case <-p.ended:
			p.t.Fatalf("the program ended with %v", p.cmd.ProcessState)
		case <-deadline:
			p.t.Fatal("the program is not ready")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// stop asks the program to end, and waits until it has.
func (p *program) stop() {
	p.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.ended:
	case <-time.After(programPatience):
		p.t.Fatal("the program does not end")
	}
}
