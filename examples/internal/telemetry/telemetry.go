// Package telemetry sets up the OpenTelemetry SDK for the examples' own spans and
// metrics. Nothing here is for otelgpu: if your service has such code, keep it.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// An SDK is the global providers, running.
type SDK struct {
	Resource *resource.Resource
	Shutdown func(context.Context) error
}

// Start sends telemetry where the standard OTEL_* variables say, or else to localhost.
func Start(ctx context.Context, service string) (*SDK, error) {
	otel.SetTextMapPropagator(propagation.TraceContext{})
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return &SDK{Shutdown: func(context.Context) error { return nil }}, nil
	}

	res, err := resource.New(ctx,
		resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", service)),
		resource.WithFromEnv()) // last, so that OTEL_SERVICE_NAME wins
	if err != nil {
		return nil, fmt.Errorf("describing the service: %w", err)
	}

	traceOptions := []sdktrace.TracerProviderOption{sdktrace.WithResource(res)}
	if os.Getenv("OTEL_TRACES_EXPORTER") != "none" {
		exporter, err := newSpanExporter(ctx)
		if err != nil {
			return nil, fmt.Errorf("making the span exporter: %w", err)
		}
		traceOptions = append(traceOptions, sdktrace.WithBatcher(exporter))
	}
	metricOptions := []sdkmetric.Option{sdkmetric.WithResource(res)}
	if os.Getenv("OTEL_METRICS_EXPORTER") != "none" {
		exporter, err := newMetricExporter(ctx)
		if err != nil {
			return nil, fmt.Errorf("making the metric exporter: %w", err)
		}
		metricOptions = append(metricOptions, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}

	traces, metrics := sdktrace.NewTracerProvider(traceOptions...), sdkmetric.NewMeterProvider(metricOptions...)
	otel.SetTracerProvider(traces)
	otel.SetMeterProvider(metrics)
	stop := func(ctx context.Context) error { return errors.Join(traces.Shutdown(ctx), metrics.Shutdown(ctx)) }
	return &SDK{res, stop}, nil
}

// The exporters read the OTEL_EXPORTER_OTLP_* variables themselves, but leave the
// protocol to us. Given no endpoint, they would try TLS on localhost.

func newSpanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch overHTTP, local := route("TRACES"); {
	case overHTTP && local:
		return otlptracehttp.New(ctx, otlptracehttp.WithInsecure())
	case overHTTP:
		return otlptracehttp.New(ctx)
	case local:
		return otlptracegrpc.New(ctx, otlptracegrpc.WithInsecure())
	default:
		return otlptracegrpc.New(ctx)
	}
}

func newMetricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	switch overHTTP, local := route("METRICS"); {
	case overHTTP && local:
		return otlpmetrichttp.New(ctx, otlpmetrichttp.WithInsecure())
	case overHTTP:
		return otlpmetrichttp.New(ctx)
	case local:
		return otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithInsecure())
	default:
		return otlpmetricgrpc.New(ctx)
	}
}

// route picks a signal's protocol as otelgpu does, so that both reach the same backend.
func route(signal string) (overHTTP, local bool) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	endpoint := setting("ENDPOINT")
	if protocol := setting("PROTOCOL"); protocol != "" {
		return protocol != "grpc", endpoint == ""
	}
	u, err := url.Parse(endpoint)
	return err == nil && (strings.Trim(u.Path, "/") != "" || u.Port() == "4318"), endpoint == ""
}

// ShutDown gives one part of the program a few seconds to finish. Losing the last
// telemetry is worth a warning, but does not make the program fail.
func ShutDown(what string, stop func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := stop(ctx); err != nil {
		slog.Warn("shutting down "+what, "error", err)
	}
}
