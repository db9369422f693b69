package pipeline

import (
	"context"
	"crypto/rand"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/sdk"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/control"
	"github.com/otelgpu/go-otelgpu/internal/live/agent"
	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlpmetrics"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/health"
	"github.com/otelgpu/go-otelgpu/nvmlmetrics"
)

const (
	healthPeriod = time.Second

	// gracePeriod is how long processes that are still running get to finish.
	gracePeriod = time.Second

	// lastExportTime is how long a backend gets to take the last spans and metrics.
	lastExportTime = 5 * time.Second

	// lastMetricsTime is the least that metrics get, since they end with the count of spans.
	lastMetricsTime = time.Second
)

// A Session is a live pipeline for the processes that connect to a socket. Open it, defer
// Abort, and call Serve, StopServing and Finish in turn.
type Session struct {
	*Pipeline
	Verbose bool // set before Serve, it makes the session say who comes and goes

	metrics *otlpmetrics.Backend // nil with no backend
	server  *agent.Server

	stopWatching func()

	ring   *recent.Ring // nil if snapshots are off
	detail atomic.Uint32

	healthMu sync.Mutex
	warner   *health.Monitor // explains each reason once, whichever process has it

	processMu sync.Mutex
	open      map[*tracedProcess]bool
	processes int // that have ever connected
}

// OpenSession is Open for running processes, which must never wait for a destination.
func OpenSession(ctx context.Context, config Config) (*Session, error) {
	p, err := open(ctx, config, true)
	if err != nil {
		return nil, err
	}
	s := &Session{Pipeline: p, open: map[*tracedProcess]bool{}}
	s.detail.Store(uint32(config.Limits.Detail))
	if config.SnapshotMemory > 0 {
		s.ring = recent.NewRing(config.SnapshotMemory)
	}
	if len(p.exports) > 0 { // A report alone shows all work, whatever sampler the shell names.
		var warnings []error
		p.sampler, warnings = envconfig.ReadSampler()
		p.warnOfVariables(warnings)
	}
	s.warner = health.NewMonitor(noop.NewMeterProvider(), s.warn)
	endpoint, err := p.endpoint(otlp.Metrics)
	if endpoint != nil {
		s.metrics, err = otlpmetrics.Dial(*endpoint, func(note error) { s.console.Printf("%v", note) })
	}
	if err != nil {
		p.Abort()
		return nil, err
	}
	return s, nil
}

// Processes returns how many processes have connected.
func (s *Session) Processes() int {
	s.processMu.Lock()
	defer s.processMu.Unlock()
	return s.processes
}

// connected returns the processes that are being traced now.
func (s *Session) connected() []*tracedProcess {
	s.processMu.Lock()
	defer s.processMu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

func (s *Session) warn(err error) { s.console.Warnf("%v", err) }

// Serve traces the processes that connect to listener, until StopServing.
func (s *Session) Serve(listener *net.UnixListener) {
	s.stopWatching = s.startOwnMetrics()
	s.server = agent.Serve(listener, agent.Options{
		Open:    s.openProcess,
		Control: func(server *agent.Server) http.Handler { return control.NewHandler(sessionControl{s, server}) },
		Warn:    func(message string) { s.console.Warnf("%s", message) },
	})
}

// StopServing returns once every process's spans and metrics are queued.
func (s *Session) StopServing() {
	if n := s.server.Close(gracePeriod); n > 0 {
		s.console.Warnf("stopped tracing %s that had not ended", console.Plural(n, "program"))
	}
}

// Finish follows StopServing. Files are written whatever becomes of ctx or the backend.
func (s *Session) Finish(ctx context.Context) error {
	backendCtx, cancel := context.WithTimeout(ctx, lastExportTime)
	defer cancel()
	err := s.finish(context.WithoutCancel(ctx), backendCtx)
	s.stopWatching()
	if s.metrics != nil {
		deadline, _ := backendCtx.Deadline()
		metricsCtx, cancel := context.WithTimeout(ctx, max(time.Until(deadline), lastMetricsTime))
		defer cancel()
		s.metrics.Close(metricsCtx)
	}
	return err
}

// meters returns the provider of a resource's metrics, and what queues the last of them.
func (s *Session) meters(res *resource.Resource) (provider metric.MeterProvider, stop func()) {
	if s.metrics == nil {
		return noop.NewMeterProvider(), func() {}
	}
	meters := s.metrics.NewProvider(res)
	return meters, func() { _ = meters.Shutdown(context.Background()) } // It only queues, which cannot fail.
}

// liveResource describes a running process. Of two attributes with one key, the later counts.
//
// Each process gets a service.instance.id of its own, or the counters of a service's
// workers would overwrite each other. An id that the user gave, often that of a whole
// pod, becomes its prefix. A pid would not do, as containers repeat them.
func liveResource(attributes ...attribute.KeyValue) *resource.Resource {
	const instanceID = attribute.Key("service.instance.id")
	all := append([]attribute.KeyValue{
		attribute.String("telemetry.sdk.name", "opentelemetry"),
		attribute.String("telemetry.sdk.language", "go"),
		attribute.String("telemetry.sdk.version", sdk.Version()),
	}, attributes...)
	id := rand.Text()
	if given, _ := resource.NewSchemaless(all...).Set().Value(instanceID); given.AsString() != "" {
		id = given.AsString() + "/" + id[:8]
	}
	return resource.NewSchemaless(append(all, instanceID.String(id))...)
}

// startOwnMetrics reports what belongs to no one process as the command's own metrics: the
// state of the devices, and the spans that the backend took and lost.
func (s *Session) startOwnMetrics() (stop func()) {
	if s.metrics == nil {
		return func() {}
	}
	provider, stopMeters := s.meters(liveResource(append(s.environment.Attributes(), attribute.String("service.name", "otelgpu"))...))
	monitor := health.NewMonitor(provider, func(error) {}) // The exporter gives its own warnings.
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		// NVML can take a second to start, which the traced command need not wait for.
		devices, err := nvmlmetrics.Start(nvmlmetrics.WithMeterProvider(provider))
		if err != nil && s.Verbose {
			s.console.Printf("%v", err)
		}
		defer devices.Shutdown(ctx) //nolint:errcheck // ctx has ended by then, so this does not wait for NVML.
		defer stopMeters()
		for ticks := time.Tick(healthPeriod); ctx.Err() == nil; {
			select {
			case <-ticks:
			case <-ctx.Done():
			}
			if s.toBackend {
				stats := s.exports[0].Stats()
				monitor.Update(stats.Anomalies, stats.Delivered)
			}
		}
	}()
	return func() {
		cancel()
		select {
		case <-stopped:
		case <-time.After(lastExportTime): // NVML can hang on a failing GPU.
		}
	}
}
