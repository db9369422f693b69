// Package otlpmetrics sends the metrics of a command over OTLP, by the same rules
// as its spans. It stands apart so that services, which bring their own
// MeterProvider, do not link the metric SDK and its exporter through us.
package otlpmetrics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/envvar"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
)

// maxQueueBytes holds an hour or more of one process's exports.
const maxQueueBytes = 8 << 20

// A Backend is one connection and one queue, which any number of providers can share.
//
// An export only joins the queue, so no provider waits for the network. The queue is sent
// in order, and retried for as long as an outage lasts: under delta temporality, no later
// export repeats the counts of a lost one.
type Backend struct {
	endpoint otlp.Endpoint
	client   *otlp.MetricsClient
	encoder  *encoder
	interval time.Duration
	note     func(error)

	// A warning or an outage that passed must not use up the note for a later loss.
	warningOnce, lossOnce sync.Once

	cancel context.CancelFunc
	wake   chan struct{}
	done   chan struct{} // closed when the sender has ended

	mu         sync.Mutex
	queue      []export // oldest first; it lacks what is being sent
	queueBytes int
	closed     bool // nothing more joins the queue
}

// An export is what one provider collected at one time, as an OTLP request.
type export struct {
	from    *exporter
	request []byte
}

// Dial returns the backend at an endpoint from otlp.Resolve(otlp.Metrics, ...). It calls
// note for a bad variable, for the first outage or warning, and for the first loss. A backend
// that takes no metrics is not asked again.
func Dial(endpoint otlp.Endpoint, note func(error)) (*Backend, error) {
	encoder, err := newEncoder()
	if err != nil {
		return nil, err
	}
	client, err := otlp.DialMetrics(endpoint)
	if err != nil {
		return nil, err
	}
	var env envvar.Reader
	ms := 60_000
	env.Int(&ms, 1, "milliseconds", "OTEL_METRIC_EXPORT_INTERVAL")
	// The SDK obeys these two, but would ignore a bad value in silence.
	env.Choice([]string{"cumulative", "delta", "lowmemory"}, "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE")
	env.Choice([]string{"explicit_bucket_histogram", "base2_exponential_bucket_histogram"}, "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION")
	for _, warning := range env.Warnings {
		note(warning)
	}

	ctx, cancel := context.WithCancel(context.Background())
	b := &Backend{
		endpoint: endpoint, client: client, encoder: encoder, interval: time.Duration(ms) * time.Millisecond, note: note,
		cancel: cancel, wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	go b.send(ctx)
	return b, nil
}

// NewProvider returns a provider that exports each OTEL_METRIC_EXPORT_INTERVAL,
// and once more when it is shut down.
func (b *Backend) NewProvider(res *resource.Resource) *sdkmetric.MeterProvider {
	reader := sdkmetric.NewPeriodicReader(&exporter{b.encoder, b}, sdkmetric.WithInterval(b.interval))
	return sdkmetric.NewMeterProvider(sdkmetric.WithResource(res), sdkmetric.WithReader(reader))
}

// Close sends what is queued, for as long as ctx lasts, and ends the connection.
// Shut the providers down first.
func (b *Backend) Close(ctx context.Context) {
	b.refuseMore()
	defer context.AfterFunc(ctx, b.cancel)()
	<-b.done
	b.cancel()
	b.client.Close()
}

func (b *Backend) refuseMore() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.wakeSender()
}

func (b *Backend) wakeSender() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// add queues an export, and reports whether older ones were dropped to make room.
func (b *Backend) add(e export) (dropped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return false
	}
	for len(b.queue) > 0 && b.queueBytes+len(e.request) > maxQueueBytes {
		b.removeFirst(1)
		dropped = true
	}
	b.queue, b.queueBytes = append(b.queue, e), b.queueBytes+len(e.request)
	b.wakeSender()
	return dropped
}

func (b *Backend) removeFirst(n int) {
	for _, e := range b.queue[:n] {
		b.queueBytes -= len(e.request)
	}
	b.queue = slices.Delete(b.queue, 0, n)
}

// take joins the first exports into one request, which protobuf allows. It takes no two
// of one provider, since some backends refuse a request that has a series twice.
func (b *Backend) take() (request []byte, closed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := map[*exporter]bool{}
	for _, e := range b.queue {
		if taken[e.from] || len(request) > 0 && len(request)+len(e.request) > otlp.RequestBytes {
			break
		}
		request, taken[e.from] = append(request, e.request...), true
	}
	b.removeFirst(len(taken))
	return request, b.closed
}

func (b *Backend) send(ctx context.Context) {
	defer close(b.done)
	for {
		request, closed := b.take()
		if request == nil {
			if closed {
				return
			}
			<-b.wake
			continue
		}
		switch err := b.client.Send(ctx, request, b.noteWarning); {
		case errors.Is(err, otlp.ErrUnsupported):
			b.refuseMore()
			b.noteLoss(&otlp.Error{
				Cause:  fmt.Sprintf("%s takes no metrics, so it gets only spans", b.endpoint),
				Remedy: "For metrics, send to a Collector; to silence this note, set OTEL_METRICS_EXPORTER=none.",
			})
			return
		case err != nil:
			b.noteLoss(err)
		}
	}
}

func (b *Backend) noteWarning(err error) { b.warningOnce.Do(func() { b.note(err) }) }
func (b *Backend) noteLoss(err error)    { b.lossOnce.Do(func() { b.note(err) }) }

// An exporter is the backend as one provider sees it. It never fails, since the SDK
// would log each failure.
type exporter struct {
	*encoder
	backend *Backend
}

func (e *exporter) Export(_ context.Context, metrics *metricdata.ResourceMetrics) error {
	if len(metrics.ScopeMetrics) == 0 {
		return nil
	}
	request, err := e.encode(metrics)
	if err != nil {
		e.backend.noteLoss(fmt.Errorf("cannot encode metrics: %w", err))
	}
	if len(request) > 0 && e.backend.add(export{e, request}) {
		e.backend.noteLoss(&otlp.Error{
			Cause:  fmt.Sprintf("%s has taken no metrics for so long that the oldest were dropped", e.backend.endpoint),
			Remedy: "Check that the backend runs there, or set OTEL_METRICS_EXPORTER=none.",
		})
	}
	return nil
}

func (*exporter) ForceFlush(context.Context) error { return nil }
func (*exporter) Shutdown(context.Context) error   { return nil }
