// Package child runs a command as if this process were not between it and the shell.
package child

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// Run starts cmd, passes signals on to it, and waits for it. The command stays in
// this process's group, so the terminal and job control reach it directly.
//
// Run returns with those signals still caught, and sent to the channel: the one
// that ended the command may not have reached this process yet.
func Run(cmd *exec.Cmd) (*os.ProcessState, <-chan os.Signal, error) {
	signals := make(chan os.Signal, 16)
	for _, sig := range forwarded {
		// One that is ignored, as under nohup, must stay so for the command.
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	// Losing the reader of our messages is no reason to leave the command behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := cmd.Start(); err != nil {
		signal.Stop(signals)
		return nil, nil, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case sig := <-signals:
			if !fromKeyboard(sig, cmd.Process.Pid) {
				_ = cmd.Process.Signal(sig) // It may just have ended.
			}
		case err := <-ended:
			if cmd.ProcessState == nil {
				return nil, signals, fmt.Errorf("waiting for it: %w", err)
			}
			return cmd.ProcessState, signals, nil
		}
	}
}

// PassOn returns the status to exit with, after a command that ended in state. If a
// signal killed the command, it ends this process with the same one, since a shell
// breaks out of a loop only for a real death by SIGINT.
func PassOn(state *os.ProcessState) int {
	status, ok := state.Sys().(syscall.WaitStatus)
	if !ok || !status.Signaled() {
		return state.ExitCode()
	}
	die(status.Signal())
	return 128 + int(status.Signal()) // The first process of a container cannot die that way.
}
