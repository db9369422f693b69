package otelgpu

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/tracerhook"
)

func init() {
	tracerhook.CaptureOf = func(tracer any) tracerhook.Capture {
		if source := tracer.(*Tracer).captureSource(); source != nil {
			return source
		}
		return nil
	}
}

// captureSource returns nil unless the tracer is using CUPTI.
func (t *Tracer) captureSource() *captureSource {
	if t == nil {
		return nil
	}
	source, _ := t.source.(*captureSource)
	return source
}

// Pause stops recording new work, and with that most of the cost of tracing. What
// was launched earlier is still exported. Under otelgpu run it pauses that command's
// library in this process; under another tool it returns an error.
func (t *Tracer) Pause(ctx context.Context) error { return t.setPaused(ctx, "pause", true) }

// Resume undoes [Tracer.Pause]. With a CUPTI older than that of CUDA 13.1 Update 1,
// which confuses graph launches after a restart, their work then has no owner.
func (t *Tracer) Resume(ctx context.Context) error { return t.setPaused(ctx, "resume", false) }

func (t *Tracer) setPaused(ctx context.Context, verb string, paused bool) error {
	method := source.Resume
	if paused {
		method = source.Pause
	}
	return errors.Join(
		t.callOtherTool(ctx, verb, func(timeout time.Duration) error { return capture.SetInjectedPaused(paused, timeout) }),
		t.call(ctx, verb, func(ctx context.Context) error {
			_, err := do(ctx, t, func() (any, error) { return nil, method(t.source) })
			return err
		}))
}

// SetDetail changes the level of detail of the scopes that begin from now on. Unlike a
// pause it leaves CUPTI running, so metrics go on and graphs keep their owners. It returns
// an error if another tool, such as otelgpu run, makes this process's spans.
func (t *Tracer) SetDetail(detail Detail) error {
	if _, err := detail.MarshalText(); err != nil {
		return fmt.Errorf("otelgpu: %w", err)
	}
	if source := t.captureSource(); source != nil {
		source.detail.Store(uint32(detail))
	} else if t != nil && t.stoodAside {
		return errors.New("otelgpu: another tool makes this process's spans; under otelgpu run, use otelgpu ctl detail")
	}
	return nil
}
