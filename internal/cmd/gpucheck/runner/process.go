//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// An outcome is how a step's process ended.
type outcome struct {
	output  string
	err     error
	aborted bool
}

func (o outcome) exitedWith(status int) bool {
	exit, ok := errors.AsType[*exec.ExitError](o.err)
	return ok && exit.ExitCode() == status
}

// runProcess runs a command with its output in PATH.txt. When the limit passes or ctx ends,
// it writes the stacks of the command and of all that it started to PATH.stacks, and ends them.
func runProcess(ctx context.Context, cmd *exec.Cmd, path string, limit time.Duration) (result outcome) {
	file, err := os.Create(path + ".txt")
	if err != nil {
		return outcome{err: err}
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return outcome{err: err}
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	select {
	case result.err = <-ended:
	case <-ctx.Done(): // Do not wait for it again: a process that is stuck in the driver may never end.
		pids := family(cmd.Process.Pid)
		result.err, result.aborted = errors.Join(ctx.Err(), saveStacks(path+".stacks", pids)), true
		abort(pids)
	}
	// Nothing of this step may share the GPU with the next. The group is usually empty.
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)

	output, err := os.ReadFile(file.Name())
	result.output, result.err = string(output), errors.Join(result.err, err)
	return result
}

// saveStacks gives up after a time, since reading /proc blocks while a process that is
// stuck in the driver holds its memory map. What it has written by then is kept.
func saveStacks(path string, pids []int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	described := make(chan struct{})
	go func() {
		defer close(described)
		describeProcesses(file, pids)
	}()
	select {
	case <-described:
	case <-time.After(windDownTime / 2):
		_, err = file.WriteString("\nReading the rest took too long.\n")
	}
	return errors.Join(err, file.Close())
}

// abort ends processes in a way that makes them print their own stacks. On SIGABRT Go prints
// its goroutines, and Python's faulthandler its threads. SIGQUIT would not do, since otelgpu
// run passes that one on and prints nothing.
func abort(pids []int) {
	pids = slices.Clone(pids)
	signal := func(sig syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, sig) // It may have ended by itself.
		}
	}
	signal(syscall.SIGABRT)
	for deadline := time.Now().Add(windDownTime / 3); len(pids) > 0 && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
		pids = slices.DeleteFunc(pids, func(pid int) bool { return !readStatus(pid).running })
	}
	signal(syscall.SIGKILL)
}
