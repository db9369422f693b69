// Package example runs examples/inference and examples/batching as child processes, for the demo and for tests.
package example

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Build compiles the example into dir, and returns the program's path. The
// working folder must be in this module, or in one that requires it.
func Build(ctx context.Context, dir string) (string, error) {
	return build(ctx, dir, "examples/inference")
}

// BuildBatching is Build for examples/batching.
func BuildBatching(ctx context.Context, dir string) (string, error) {
	return build(ctx, dir, "examples/batching")
}

// BuildOtelgpu is Build for the otelgpu command.
func BuildOtelgpu(ctx context.Context, dir string) (string, error) {
	return build(ctx, dir, "cmd/otelgpu")
}

func build(ctx context.Context, dir, pkg string) (string, error) {
	program := filepath.Join(dir, filepath.Base(pkg))
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", program, "github.com/otelgpu/go-otelgpu/"+pkg)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return program, nil
}

// WithEndpoint returns env with all its telemetry settings replaced by one OTLP endpoint.
func WithEndpoint(env []string, endpoint string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(v string) bool { return strings.HasPrefix(v, "OTEL_") })
	return append(env, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint)
}

// Service is the example, listening on a loopback port.
type Service struct {
	Addr   string
	Device string // what it computes on

	program string
	env     []string
	cmd     *exec.Cmd
	stop    context.CancelFunc
}

var listening = regexp.MustCompile(`^listening on (\S+), computing on (.*)\n`)

// Start returns once the service listens. The service's log goes to log. A launcher
// is a command that runs it, such as "otelgpu run --".
func Start(ctx context.Context, program string, env []string, log io.Writer, launcher ...string) (*Service, error) {
	ctx, stop := context.WithCancel(ctx)
	args := slices.Concat(launcher, []string{program, "-addr", "127.0.0.1:0"})
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.Stderr = env, log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Minute
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("starting the service: %w", err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	match := listening.FindStringSubmatch(line)
	if match == nil {
		stop()
		return nil, fmt.Errorf("the service did not start listening: %w", cmd.Wait())
	}
	return &Service{Addr: match[1], Device: match[2], program: program, env: env, cmd: cmd, stop: stop}, nil
}

// Stop sends SIGTERM, and waits while the service delivers its last spans. It may be called again.
func (s *Service) Stop() error {
	s.stop()
	if s.cmd.ProcessState == nil {
		_ = s.cmd.Wait() // it reports the cancellation even after a clean exit
	}
	if !s.cmd.ProcessState.Success() {
		return fmt.Errorf("the service ended with %v", s.cmd.ProcessState)
	}
	return nil
}

var traceLine = regexp.MustCompile(`(?m)^trace ([0-9a-f]{32}):`)

// Call runs the client with the given flags, and returns the id of each request's trace.
func (s *Service) Call(ctx context.Context, log io.Writer, flags ...string) ([]string, error) {
	return Run(ctx, s.program, s.env, log, append([]string{"-client", "-addr", s.Addr}, flags...)...)
}

// Run runs a program that makes requests, and returns the id of each request's trace.
func Run(ctx context.Context, program string, env []string, log io.Writer, flags ...string) ([]string, error) {
	var stdout bytes.Buffer
	cmd := exec.CommandContext(ctx, program, flags...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &stdout, log
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%s failed: %w", filepath.Base(program), err)
	}
	var ids []string
	for _, match := range traceLine.FindAllStringSubmatch(stdout.String(), -1) {
		ids = append(ids, match[1])
	}
	return ids, nil
}
