// Package harness runs real backends and otelgpu's own programs for a test, all on
// loopback. What it starts ends with the test, and shows its log if the test fails.
package harness

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"
)

// maxWait is generous, since it only matters when a test fails or the machine is busy.
const maxWait = 90 * time.Second

// Eventually waits until check returns nil, and fails with its last error.
func Eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(maxWait)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", maxWait, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

var addressesGiven sync.Map

// FreeAddress returns a loopback address that nothing listens on, and never the same one twice.
func FreeAddress(t *testing.T) string {
	t.Helper()
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		address := listener.Addr().String()
		listener.Close()
		if _, given := addressesGiven.LoadOrStore(address, true); !given {
			return address
		}
	}
}

// A Server is a program that can be killed, and started again at the same addresses.
type Server struct {
	t     *testing.T
	args  []string
	env   []string // all of it, so that no variable of the caller's redirects it
	ready string   // what it logs once it listens
	log   *os.File
	kill  func()
}

func startServer(t *testing.T, ready string, env []string, args ...string) *Server {
	t.Helper()
	s := &Server{t: t, args: args, env: append([]string{}, env...), ready: ready, log: logFile(t, filepath.Base(args[0])), kill: func() {}}
	t.Cleanup(s.Kill)
	s.Start()
	return s
}

// Start returns once the server listens.
func (s *Server) Start() {
	s.t.Helper()
	logged := func() int {
		text, _ := os.ReadFile(s.log.Name())
		return bytes.Count(text, []byte(s.ready))
	}
	before := logged()

	cmd := exec.Command(s.args[0], s.args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = s.env, s.log, s.log
	dieWithParent(cmd)
	started, ended := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // the server dies with the thread that started it
		defer close(ended)
		started <- cmd.Start()
		_ = cmd.Wait()
	}()
	if err := <-started; err != nil {
		s.t.Fatal(err)
	}
	s.kill = func() {
		_ = cmd.Process.Kill()
		<-ended
	}

	Eventually(s.t, func() error {
		select {
		case <-ended:
			s.t.Fatalf("%s ended with %v", s.args[0], cmd.ProcessState)
		default:
		}
		if logged() == before {
			return errors.New(s.args[0] + " is not ready")
		}
		return nil
	})
}

// Kill ends the server with no chance to save anything.
func (s *Server) Kill() { s.kill() }

// logFile returns a file whose end is shown if the test fails.
func logFile(t *testing.T, name string) *os.File {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		f.Close()
		if text, _ := os.ReadFile(f.Name()); t.Failed() && len(text) > 0 {
			t.Logf("%s logged:\n%s", name, text[max(len(text)-3000, 0):])
		}
	})
	return f
}

// Output runs a command to its end, and returns its standard output.
func Output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	out, err := output(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s%s", cmd, err, out, &stderr)
	}
	return out, nil
}
