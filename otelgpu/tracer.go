package otelgpu

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/health"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

const (
	// defaultTimeout applies to a context that has no deadline.
	defaultTimeout = 10 * time.Second

	pollPeriod    = 100 * time.Millisecond
	busyPeriod    = 5 * time.Millisecond // the least between polls, while records pile up
	hurriedPeriod = 5 * time.Millisecond // while somebody waits
)

// A source makes spans of what the GPU does. Its first methods are called on the
// tracer's own goroutine, since any of them may hang inside the driver.
type source interface {
	poll() error
	drain() error // what has piled up, when Backlog says so
	Backlog() <-chan struct{}
	Pause() error
	Resume() error
	close() error

	// checkpoint returns a function that polls, and reports whether everything
	// launched before the checkpoint has become spans.
	checkpoint() func() (bool, error)

	// These never touch the driver. After finish, the source makes no more spans.
	finish()
	stats() spanmap.Stats
}

// A Tracer exports the GPU work of this process. Its methods are safe for concurrent
// use. They return by their context's deadline even if the driver or the backend
// hangs; a context that has none gets ten seconds.
type Tracer struct {
	source   source // nil if the tracer does nothing
	exporter *otlp.Exporter
	resource *resource.Resource

	stoodAside bool // for another tool, which may be otelgpu run

	tasks    chan func()
	stopping chan struct{} // closed when the source is to close
	stopped  chan struct{} // closed when it has
	closeErr error

	shuttingDown atomic.Bool
	shutDown     chan struct{}

	monitorMu sync.Mutex
	monitor   *health.Monitor
}

func (t *Tracer) run(s source) {
	t.source = s
	t.tasks = make(chan func())
	t.stopping, t.stopped, t.shutDown = make(chan struct{}), make(chan struct{}), make(chan struct{})
	go t.loop()
}

func (t *Tracer) loop() {
	defer close(t.stopped)
	ticker := time.NewTicker(pollPeriod)
	defer ticker.Stop()
	var polled time.Time
	warned := false
	for {
		var err error
		select {
		case <-ticker.C:
			polled, err = time.Now(), t.source.poll()
			t.reportHealth()
		case <-t.source.Backlog():
			// Only a poll lets the mapper settle, and so keeps its memory small under load.
			if time.Since(polled) < busyPeriod {
				err = t.source.drain()
			} else {
				polled, err = time.Now(), t.source.poll()
			}
		case task := <-t.tasks:
			task()
		case <-t.stopping:
			t.closeErr = t.source.close()
			return
		}
		if err != nil && !warned {
			warned = true
			warn(err)
		}
	}
}

// errStopped is no error to a caller: what it asked of the tracer is moot.
var errStopped = errors.New("the tracer has been shut down")

// do runs task on the tracer's goroutine, and waits no longer than ctx allows.
func do[T any](ctx context.Context, t *Tracer, task func() (T, error)) (T, error) {
	var result, zero T
	done := make(chan error, 1)
	select {
	case t.tasks <- func() {
		var err error
		result, err = task()
		done <- err
	}:
	case <-t.stopping:
		return zero, errStopped
	case <-ctx.Done():
		return zero, gaveUp(ctx, "CUPTI")
	}
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return zero, gaveUp(ctx, "CUPTI")
	}
}

// within calls f, and waits for it no longer than ctx allows.
func within(ctx context.Context, what string, f func()) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return wait(ctx, what, done)
}

func wait(ctx context.Context, what string, done <-chan struct{}) error {
	select {
	case <-done: // Even if ctx has ended too.
		return nil
	default:
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return gaveUp(ctx, what)
	}
}

func gaveUp(ctx context.Context, on string) error {
	return fmt.Errorf("gave up waiting for %s: %w", on, context.Cause(ctx))
}

// awaitGPU returns once the work launched so far has ended, and its spans are queued.
func (t *Tracer) awaitGPU(ctx context.Context) error {
	caughtUp := t.source.checkpoint()
	for ctx.Err() == nil {
		if done, err := do(ctx, t, caughtUp); done || err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-time.After(hurriedPeriod):
		case <-ctx.Done():
		}
	}
	return gaveUp(ctx, "the GPU to finish its work, and CUPTI to report it")
}

// call runs a method of a tracer that has a source.
func (t *Tracer) call(ctx context.Context, verb string, method func(context.Context) error) error {
	if t == nil || t.source == nil {
		return nil
	}
	return withDeadline(ctx, verb, method)
}

// callOtherTool calls the library of otelgpu run, if the tracer stood aside for another tool.
func (t *Tracer) callOtherTool(ctx context.Context, verb string, function func(timeout time.Duration) error) error {
	if t == nil || !t.stoodAside {
		return nil
	}
	return withDeadline(ctx, verb, func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		return function(max(time.Until(deadline), 0))
	})
}

// withDeadline gives a method its default deadline, and its error a prefix.
func withDeadline(ctx context.Context, verb string, method func(context.Context) error) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	if err := method(ctx); err != nil && !errors.Is(err, errStopped) {
		return fmt.Errorf("otelgpu: %s: %w", verb, err)
	}
	return nil
}

// Flush waits for the work of the scopes that have returned, and delivers their
// spans. Giving up loses nothing. A service has no need of it: spans leave on
// their own within a second of their work.
func (t *Tracer) Flush(ctx context.Context) error {
	return errors.Join(t.callOtherTool(ctx, "flush", capture.FlushInjected), t.call(ctx, "flush", func(ctx context.Context) error {
		if err := t.awaitGPU(ctx); err != nil {
			return err
		}
		defer t.reportHealthWithin(ctx)
		return t.exporter.Flush(ctx)
	}))
}

// Shutdown delivers what it can, stops tracing, and lets [Start] work again. It
// waits for unfinished GPU work for half its time, and then counts that as lost.
// A second call only waits for the first.
//
// Do not pass a context that a signal has already cancelled: nothing more is delivered then.
func (t *Tracer) Shutdown(ctx context.Context) error {
	// The library of otelgpu run would flush at exit, but Go runs no exit handlers.
	return errors.Join(t.callOtherTool(ctx, "shutdown", capture.FlushInjected), t.call(ctx, "shutdown", func(ctx context.Context) error {
		if t.shuttingDown.Swap(true) {
			return wait(ctx, "an earlier Shutdown", t.shutDown)
		}
		defer close(t.shutDown)
		return t.stop(ctx)
	}))
}

func (t *Tracer) stop(ctx context.Context) error {
	// Each step leaves half of the time to those after it.
	step := func(f func(context.Context) error) error {
		deadline, _ := ctx.Deadline()
		ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
		return f(ctx)
	}
	defer running.CompareAndSwap(t, nil)
	defer t.reportHealthWithin(ctx)
	return errors.Join(
		step(t.awaitGPU),
		step(func(ctx context.Context) error {
			close(t.stopping)
			if err := wait(ctx, "CUPTI to stop", t.stopped); err != nil {
				return err
			}
			return t.closeErr
		}),
		step(func(ctx context.Context) error { return within(ctx, "the last spans", t.source.finish) }),
		t.exporter.Shutdown(ctx),
	)
}
