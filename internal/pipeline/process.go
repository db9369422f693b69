package pipeline

import (
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/live/agent"
	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/health"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// statsPeriod is how old a process's figures in a status may be while it is sending.
const statsPeriod = 50 * time.Millisecond

// A tracedProcess is the agent.Sink of one process.
type tracedProcess struct {
	*Consumer
	agent.Process
	session  *Session
	resource *resource.Resource
	recorder *recent.Recorder // nil if snapshots are off

	published   atomic.Pointer[spanmap.Stats] // for other goroutines; never nil
	publishedAt time.Time

	monitor    *health.Monitor
	stopMeters func()
	checkedAt  time.Time
}

func (s *Session) openProcess(process agent.Process) agent.Sink {
	// What a process says of itself wins over our own environment.
	res := liveResource(slices.Concat(s.Resource(process.Executable).Attributes(), process.Attributes)...)
	provider, stopMeters := s.meters(res)
	options := []spanmap.Option{spanmap.WithParent(process.Parent), spanmap.WithSampler(s.sampler), spanmap.WithRateLimit(s.config.Limits.RateLimit)}
	if s.metrics != nil {
		options = append(options, spanmap.WithMeterProvider(provider))
	}
	t := &tracedProcess{
		Consumer: s.NewConsumer(res, options...), Process: process, session: s, resource: res,
		monitor: health.NewMonitor(provider, func(error) {}), stopMeters: stopMeters,
	}
	if s.ring != nil {
		t.recorder = s.ring.Recorder(res)
	}
	t.published.Store(new(spanmap.Stats))

	s.processMu.Lock()
	s.processes++
	s.open[t] = true
	s.processMu.Unlock()
	if s.Verbose {
		s.console.Printf("tracing %v", process)
	}
	return t
}

func (t *tracedProcess) Add(batch *activity.Batch) {
	if t.recorder != nil {
		t.recorder.Add(batch)
	}
	if len(t.session.exports) > 0 { // Otherwise no spans are made at any level.
		t.mapper.SetDetail(spanmap.Detail(t.session.detail.Load()))
	}
	t.Consumer.Add(batch)
	if time.Since(t.publishedAt) < statsPeriod {
		return
	}
	stats := t.mapper.Stats()
	t.published.Store(&stats)
	t.publishedAt = time.Now()
	if time.Since(t.checkedAt) < healthPeriod {
		return
	}
	t.checkedAt = time.Now()
	t.monitor.Update(stats.Anomalies, 0)
	t.session.healthMu.Lock()
	defer t.session.healthMu.Unlock()
	t.session.warner.Update(stats.Anomalies, 0)
}

func (t *tracedProcess) Close() {
	t.session.processMu.Lock()
	delete(t.session.open, t)
	t.session.processMu.Unlock()
	t.Consumer.Close()
	stats := t.mapper.Stats()
	t.monitor.Update(stats.Anomalies, 0)
	t.stopMeters()
	if t.session.Verbose {
		t.session.console.Printf("%v is gone, after %s", t.Process, console.Plural(stats.Seen, "GPU operation"))
	}
}
