//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const livePatience = 2 * time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(livePatience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A machine has a simulated GPU, and testdata/program.c to run on it.
type machine struct {
	*testing.T
	env       []string
	program   string
	simulator string // its folder
}

var compilingProgram sync.Mutex

func newMachine(t *testing.T, config cudasim.Config) *machine {
	t.Helper()
	t.Parallel()
	headers := testenv.CUDAHeaders(t, "13.2")
	libs := cudasim.ForTest(t, config)
	m := &machine{T: t, simulator: libs.Dir, program: filepath.Join(binaryFolder, "program"+config.Sanitizer)}
	m.env = slices.DeleteFunc(libs.Env, func(v string) bool {
		return strings.HasPrefix(v, "OTEL") || strings.HasPrefix(v, "TRACE") || strings.HasPrefix(v, "NVTX")
	})
	var flags []string
	if config.Sanitizer != "" {
		flags = []string{"-fsanitize=" + config.Sanitizer, "-g"}
		m.env = append(m.env, "CC=cc "+strings.Join(flags, " "))
	}
	compilingProgram.Lock()
	defer compilingProgram.Unlock()
	if _, err := os.Stat(m.program); err != nil {
		testenv.CC(t, append(flags, "-O1", "testdata/program.c", "-o", m.program,
			"-isystem", headers, "-I"+libs.Dir, "-L"+libs.Dir, "-lcudasim", "-ldl", "-lpthread")...)
	}
	return m
}

// otelgpu returns the command, in a session with no terminal.
func (m *machine) otelgpu(args ...string) *exec.Cmd {
	m.Helper()
	cmd := command(m.T, args...)
	cmd.Env, cmd.SysProcAttr = m.env, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// trace runs a command that must succeed, and returns its spans and our messages.
func (m *machine) trace(args ...string) (liveSpans, string) {
	m.Helper()
	file := filepath.Join(m.TempDir(), "spans.jsonl")
	messages := succeed(m.T, m.otelgpu(append([]string{"run", "--output", file, "--"}, args...)...))
	return readLiveSpans(m.T, file), messages
}

// A process has been started, and is killed at the end of the test.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	log    string // the file that has its standard error

	stdoutPipe io.Closer
}

func (m *machine) start(cmd *exec.Cmd) *process {
	m.Helper()
	p := &process{t: m.T, cmd: cmd, log: filepath.Join(m.TempDir(), "stderr")}
	log, err := os.Create(p.log)
	check(m.T, err)
	defer log.Close()
	// Unlike StdinPipe's, this pipe outlasts the process, for those that it leaves behind.
	stdin, toStdin, err := os.Pipe()
	check(m.T, err)
	defer stdin.Close()
	cmd.Stdin, cmd.Stderr, p.stdin = stdin, log, toStdin
	stdout, err := cmd.StdoutPipe()
	check(m.T, err)
	p.stdout, p.stdoutPipe = bufio.NewReader(stdout), stdout
	check(m.T, cmd.Start())
	m.Cleanup(func() {
		_ = toStdin.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return p
}

func (p *process) line() string {
	p.t.Helper()
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		p.t.Fatalf("%v ended its output: %v\n%s", p.cmd, err, p.messages())
	}
	return strings.TrimSpace(line)
}

// do gives commands to testdata/program.c, and returns its answer to the last.
func (p *process) do(commands ...string) (answer int) {
	p.t.Helper()
	for _, c := range commands {
		_, err := fmt.Fprintln(p.stdin, c)
		check(p.t, err)
		answer, err = strconv.Atoi(p.line())
		check(p.t, err)
	}
	return answer
}

func (p *process) messages() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

func (p *process) await(message string) {
	p.t.Helper()
	eventually(p.t, strconv.Quote(message), func() bool { return strings.Contains(p.messages(), message) })
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(sig))
}

// wait returns how the process ended, such as "exit status 3" or "signal: killed".
func (p *process) wait() string {
	timer := time.AfterFunc(livePatience, func() { _ = p.cmd.Process.Kill() })
	defer timer.Stop()
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.String()
}

func (p *process) wantEnd(want string) {
	p.t.Helper()
	if got := p.wait(); got != want {
		p.t.Fatalf("%v ended with %s, want %s\n%s", p.cmd, got, want, p.messages())
	}
}

// finish ends the process's input, after which it must succeed.
func (p *process) finish() {
	p.t.Helper()
	check(p.t, p.stdin.Close())
	p.wantEnd("exit status 0")
}

// socket returns a path that is short enough, which a test's own folder may not be.
func (m *machine) socket() string {
	file, err := os.CreateTemp(binaryFolder, "socket")
	check(m.T, err)
	check(m.T, file.Close())
	check(m.T, os.Remove(file.Name()))
	return file.Name()
}

// A sidecar is otelgpu agent, listening.
type sidecar struct {
	*process
	output string
}

func (m *machine) startAgent(socket string, flags ...string) sidecar {
	m.Helper()
	output := filepath.Join(m.TempDir(), "spans.jsonl")
	p := m.start(m.otelgpu(append([]string{"agent", "--socket", socket, "--output", output}, flags...)...))
	p.await("listening at")
	return sidecar{p, output}
}

func (s sidecar) stop() liveSpans {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	s.wantEnd("exit status 0")
	return readLiveSpans(s.t, s.output)
}

// startProgram starts testdata/program.c as a container beside a sidecar would.
func (m *machine) startProgram(socket string) *process {
	m.Helper()
	cmd := exec.Command(m.program)
	cmd.Env = slices.Concat(m.env, injection.Environment(strings.TrimSpace(succeed(m.T, m.otelgpu("library"))), socket))
	return m.start(cmd)
}

func traceparentOf(request int) string { return fmt.Sprintf("00-%032x-%016x-01", request, request) }

// pushFor is the command that opens a request's scope.
func pushFor(request int) string { return "push traceparent=" + traceparentOf(request) }

type liveSpans []otlptest.Span

func readLiveSpans(t *testing.T, file string) liveSpans {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	spans, err := otlptest.ReadLines(bytes.NewReader(text))
	check(t, err)
	return spans
}

func (all liveSpans) named(t *testing.T, name string) otlptest.Span {
	t.Helper()
	i := slices.IndexFunc(all, func(s otlptest.Span) bool { return s.Name == name })
	if i < 0 {
		t.Fatalf("there is no span named %q", name)
	}
	return all[i]
}

// path names a span and those above it, such as "request 1 > layer > gemm".
func (all liveSpans) path(s otlptest.Span) string {
	if s.ParentID == "" {
		return s.Name
	}
	if i := slices.IndexFunc(all, func(p otlptest.Span) bool { return p.SpanID == s.ParentID && p.TraceID == s.TraceID }); i >= 0 {
		return all.path(all[i]) + " > " + s.Name
	}
	if request, err := strconv.ParseInt(s.ParentID, 16, 32); err == nil && s.TraceID == fmt.Sprintf("%032x", request) {
		return fmt.Sprintf("request %d > %s", request, s.Name)
	}
	return "? > " + s.Name
}

// wantPaths checks the paths of all spans of a type.
func (all liveSpans) wantPaths(t *testing.T, kind string, want ...string) {
	t.Helper()
	var got []string
	for _, s := range all {
		if s.Attributes.Text("gpu.activity.type") == kind {
			got = append(got, all.path(s))
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("%s spans (-want +got):\n%s", kind, diff)
	}
}

func (all liveSpans) operations() (count int64) {
	for _, s := range all {
		count += s.Attributes.Int("gpu.op.count")
	}
	return count
}

func wantMessages(t *testing.T, messages string, want ...string) {
	t.Helper()
	for _, message := range want {
		if !strings.Contains(messages, message) {
			t.Errorf("the messages lack %q:\n%s", message, messages)
		}
	}
}

func (m *machine) startReceiver() *otlptest.Receiver {
	m.Helper()
	receiver, err := otlptest.Start()
	check(m.T, err)
	m.Cleanup(receiver.Close)
	return receiver
}
