package pipeline

import (
	"context"
	"crypto/rand"
	"net"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/sdk"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/live/agent"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlpmetrics"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/health"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/spanmap"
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

	healthMu  sync.Mutex
	warner    *health.Monitor // explains each reason once, whichever process has it
	processes int
}

// OpenSession is Open for running processes, which must never wait for a destination.
func OpenSession(ctx context.Context, config Config) (*Session, error) {
	p, err := open(ctx, config, true)
	if err != nil {
		return nil, err
	}
	s := &Session{Pipeline: p}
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
	s.healthMu.Lock()
	defer s.healthMu.Unlock()
	return s.processes
}

func (s *Session) warn(err error) { s.console.Warnf("%v", err) }

// Serve traces the processes that connect to listener, until StopServing.
func (s *Session) Serve(listener *net.UnixListener) {
	s.stopWatching = s.watchExport()
	s.server = agent.Serve(listener, agent.Options{
		Open: s.openProcess,
		Warn: func(message string) { s.console.Warnf("%s", message) },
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

// watchExport reports the spans that the backend took and lost as the command's own
// metrics, since all processes share one queue.
func (s *Session) watchExport() (stop func()) {
	if !s.toBackend {
		return func() {}
	}
	provider, stopMeters := s.meters(liveResource(append(s.environment.Attributes(), attribute.String("service.name", "otelgpu"))...))
	monitor := health.NewMonitor(provider, func(error) {}) // The exporter gives its own warnings.
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		defer stopMeters()
		for ticks := time.Tick(healthPeriod); ctx.Err() == nil; {
			select {
			case <-ticks:
			case <-ctx.Done():
			}
			stats := s.exports[0].Stats()
			monitor.Update(stats.Anomalies, stats.Delivered)
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// A tracedProcess is the agent.Sink of one process.
type tracedProcess struct {
	*Consumer
	agent.Process
	session    *Session
	monitor    *health.Monitor
	stopMeters func()
	checked    time.Time
}

func (s *Session) openProcess(process agent.Process) agent.Sink {
	if s.Verbose {
		s.console.Printf("tracing %v", process)
	}
	s.healthMu.Lock()
	s.processes++
	s.healthMu.Unlock()

	// What a process says of itself wins over our own environment.
	res := liveResource(slices.Concat(s.Resource(process.Executable).Attributes(), process.Attributes)...)
	provider, stopMeters := s.meters(res)
	options := []spanmap.Option{spanmap.WithParent(process.Parent), spanmap.WithSampler(s.sampler), spanmap.WithRateLimit(s.config.Limits.RateLimit)}
	if s.metrics != nil {
		options = append(options, spanmap.WithMeterProvider(provider))
	}
	return &tracedProcess{
		Consumer: s.NewConsumer(res, options...), Process: process, session: s,
		monitor: health.NewMonitor(provider, func(error) {}), stopMeters: stopMeters,
	}
}

func (t *tracedProcess) Add(batch *activity.Batch) {
	t.Consumer.Add(batch)
	if time.Since(t.checked) < healthPeriod {
		return
	}
	t.checked = time.Now()
	counts := anomaly.Counts(t.mapper.Stats().Anomalies)
	t.monitor.Update(counts, 0)
	t.session.healthMu.Lock()
	defer t.session.healthMu.Unlock()
	t.session.warner.Update(counts, 0)
}

func (t *tracedProcess) Close() {
	t.Consumer.Close()
	stats := t.mapper.Stats()
	t.monitor.Update(stats.Anomalies, 0)
	t.stopMeters()
	if t.session.Verbose {
		t.session.console.Printf("%v is gone, after %s", t.Process, console.Plural(stats.Seen, "GPU operation"))
	}
}
