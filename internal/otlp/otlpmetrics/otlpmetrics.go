// Package otlpmetrics sends the metrics of a command over OTLP, by the same rules
// as its spans. It stands apart so that services, which bring their own
// MeterProvider, do not link the metric SDK and its exporters through us.
package otlpmetrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelgpu/go-otelgpu/internal/otlp"
)

// A Backend is one connection, which any number of providers can share.
type Backend struct {
	endpoint   otlp.Endpoint
	exporter   sdkmetric.Exporter
	disconnect func()

	note func(error)
	once sync.Once
	off  atomic.Bool
}

// Dial returns the backend at an endpoint from otlp.Resolve(otlp.Metrics, ...).
// It calls note at most once, for the first export that fails. A backend that
// takes no metrics is not asked again, and with OTEL_METRICS_EXPORTER=none, never.
//
// Failed exports are not retried: the next one carries the totals.
func Dial(endpoint otlp.Endpoint, note func(error)) (*Backend, error) {
	b := &Backend{endpoint: endpoint, note: note}
	b.off.Store(strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_METRICS_EXPORTER")), "none"))
	dial := b.dialHTTP
	if endpoint.Protocol == otlp.GRPC {
		dial = b.dialGRPC
	}
	if err := dial(); err != nil {
		return nil, fmt.Errorf("cannot export metrics to %s: %w", endpoint, err)
	}
	return b, nil
}

func (b *Backend) dialGRPC() error {
	conn, err := b.endpoint.GRPCConn()
	if err != nil {
		return err
	}
	b.disconnect = func() { _ = conn.Close() }
	b.exporter, err = otlpmetricgrpc.New(context.Background(),
		otlpmetricgrpc.WithGRPCConn(conn),
		otlpmetricgrpc.WithHeaders(b.endpoint.Headers),
		otlpmetricgrpc.WithTimeout(b.endpoint.Timeout),
		otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig{Enabled: false}))
	if err != nil {
		b.disconnect()
	}
	return err
}

// dialHTTP sends protobuf even under http/json, as the SDK has nothing else.
func (b *Backend) dialHTTP() error {
	target, err := url.Parse(b.endpoint.Target)
	if err != nil {
		return errors.Unwrap(err)
	}
	client := b.endpoint.HTTPClient()
	b.disconnect = (&http.Client{Transport: client.Transport}).CloseIdleConnections
	client.Transport = transport{client.Transport, target}
	compression := otlpmetrichttp.NoCompression
	if b.endpoint.Gzip {
		compression = otlpmetrichttp.GzipCompression
	}
	b.exporter, err = otlpmetrichttp.New(context.Background(),
		otlpmetrichttp.WithHTTPClient(client),
		otlpmetrichttp.WithTLSClientConfig(nil), // the client has it
		otlpmetrichttp.WithEndpointURL(b.endpoint.Target),
		otlpmetrichttp.WithHeaders(b.endpoint.Headers),
		otlpmetrichttp.WithCompression(compression),
		otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{Enabled: false}))
	return err
}

var errNoMetrics = errors.New("no such path")

// transport keeps the URL's query, which the SDK's exporter drops, and turns the
// status that means "no metrics here" into an error that can be recognised.
type transport struct {
	next   http.RoundTripper
	target *url.URL
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL = t.target
	resp, err := t.next.RoundTrip(req)
	if err == nil && (resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusNotImplemented) {
		_ = resp.Body.Close()
		return nil, errNoMetrics
	}
	return resp, err
}

// NewProvider returns a provider that exports each OTEL_METRIC_EXPORT_INTERVAL,
// and once more when it is shut down.
func (b *Backend) NewProvider(res *resource.Resource) *sdkmetric.MeterProvider {
	return sdkmetric.NewMeterProvider(
		sdkmetric.WithResource(res),
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(shared{b.exporter, b})))
}

// Close ends the connection. Shut the providers down first.
func (b *Backend) Close() {
	b.off.Store(true)
	b.disconnect()
}

// shared is the exporter as a provider sees it: it never fails, since the SDK
// would log each failure, and it outlives the provider.
type shared struct {
	sdkmetric.Exporter
	backend *Backend
}

func (shared) Shutdown(context.Context) error { return nil }

func (s shared) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	if s.backend.off.Load() || len(metrics.ScopeMetrics) == 0 {
		return nil
	}
	// A provider that shuts down cancels an export that is under way, and makes a last one.
	if err := s.Exporter.Export(ctx, metrics); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		s.backend.failed(err)
	}
	return nil
}

func (b *Backend) failed(err error) {
	problem := &otlp.Error{
		Cause:  fmt.Sprintf("cannot export metrics to %s (%s)", b.endpoint, b.endpoint.Redact(err.Error())),
		Remedy: "Check that the backend runs there and takes metrics, or set OTEL_METRICS_EXPORTER=none.",
	}
	if errors.Is(err, errNoMetrics) || status.Code(err) == codes.Unimplemented {
		b.off.Store(true)
		problem = &otlp.Error{
			Cause:  fmt.Sprintf("%s takes no metrics, so it gets only spans", b.endpoint),
			Remedy: "For metrics, send to a Collector; to silence this note, set OTEL_METRICS_EXPORTER=none.",
		}
	}
	b.once.Do(func() { b.note(problem) })
}
