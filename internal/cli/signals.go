package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// untilStopped returns a context that Ctrl-C, SIGTERM or a closed terminal ends.
// A second Ctrl-C ends the program at once.
func untilStopped(ctx context.Context) (_ context.Context, release func()) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if signal.Ignored(syscall.SIGHUP) { // under nohup
		return ctx, stop
	}
	// This stays caught, since both the shell and the terminal may send it.
	ctx, stopHangups := signal.NotifyContext(ctx, syscall.SIGHUP)
	return ctx, func() {
		stopHangups()
		stop()
	}
}

// outliveReaders makes a write to a closed standard stream fail, where it would
// end the program and leave temporary files behind.
func outliveReaders() (release func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}
