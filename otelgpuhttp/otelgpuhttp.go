// Package otelgpuhttp lets you look at a service's GPU tracing, and change it, while the
// service runs. Mount the handler as you would that of net/http/pprof, on a port that
// only operators can reach: it has no authentication of its own.
//
//	mux.Handle("/debug/otelgpu/", otelgpuhttp.Handler(gpu))
//
// It answers these requests, each but the last with the status as JSON:
//
//	GET  status
//	POST pause?for=30s
//	POST resume?for=30s
//	POST detail?level=auto|all|summary&for=30s
//	GET  snapshot?format=html|json|chrome&last=10s
//
// A change with the parameter for undoes itself after that time. A snapshot shows the last
// seconds of all GPU work, sampled or not.
package otelgpuhttp

import (
	"context"
	"maps"
	"net/http"
	"os"
	"path/filepath"

	"github.com/otelgpu/go-otelgpu/internal/control"
	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/internal/tracerhook"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// An Option configures a [Handler].
type Option interface{ apply(*config) }

type config struct{ snapshotMemory int }

type option func(*config)

func (o option) apply(c *config) { o(c) }

// WithSnapshotMemory sets how many bytes of recent activity are kept for snapshots. The
// default is 4 MiB. Zero turns snapshots off, and saves the cost of keeping anything.
func WithSnapshotMemory(bytes int) Option {
	return option(func(c *config) { c.snapshotMemory = bytes })
}

// Handler returns the handler for a tracer, which starts to keep recent activity for
// snapshots. Make one handler for a tracer. If the tracer is not using CUPTI, every
// request is answered with an error that says so.
func Handler(tracer *otelgpu.Tracer, options ...Option) http.Handler {
	c := config{snapshotMemory: recent.DefaultCapacity}
	for _, o := range options {
		o.apply(&c)
	}
	t := &target{Tracer: tracer, capture: tracerhook.CaptureOf(tracer)}
	if t.capture == nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "this process is not tracing the GPU itself: see the error of otelgpu.Start, or under otelgpu run use otelgpu ctl",
				http.StatusServiceUnavailable)
		})
	}
	if c.snapshotMemory > 0 {
		t.ring = recent.NewRing(c.snapshotMemory)
		t.capture.RecordTo(t.ring)
	}
	return control.NewHandler(t)
}

type target struct {
	*otelgpu.Tracer
	capture tracerhook.Capture
	ring    *recent.Ring
}

func (t *target) Recent() *recent.Ring { return t.ring }

func (t *target) SetPaused(ctx context.Context, paused bool) error {
	if paused {
		return t.Pause(ctx)
	}
	return t.Resume(ctx)
}

func (t *target) Status() control.Status {
	stats, paused := t.Stats(), t.capture.IsPaused()
	maps.Copy(stats.Anomalies, stats.Drops)
	executable, _ := os.Executable() // The name is only for a person.
	return control.Status{
		Paused: paused, Detail: t.capture.Detail(), Operations: stats.Operations.Seen, Anomalies: stats.Anomalies,
		Spans: control.Spans{Delivered: stats.Spans.Delivered, Queued: stats.Spans.Queued, Lost: stats.Spans.Dropped + stats.Spans.Rejected},
		Processes: []control.Process{{
			PID: int64(os.Getpid()), Executable: filepath.Base(executable), Operations: stats.Operations.Seen,
			Paused: paused, CanPause: true, PauseLosesGraphOwners: t.capture.LosesGraphOwners(),
		}},
	}
}
