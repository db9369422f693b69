package otelgpu

import (
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// Detail says how much of a scope's work gets spans.
type Detail = spanmap.Detail

// The levels of detail.
const (
	// DetailAuto folds ranges and operations to keep within the trace and rate limits.
	DetailAuto = spanmap.DetailAuto
	// DetailAll keeps every range, API call and operation. It is for debugging.
	DetailAll = spanmap.DetailAll
	// DetailSummary keeps summaries and shares alone.
	DetailSummary = spanmap.DetailSummary
)

type config struct {
	mapping        []spanmap.Option
	exporter       sdktrace.SpanExporter
	resource       *resource.Resource
	meters         metric.MeterProvider
	capture        []cupti.Option
	detail         *Detail
	implicitScopes bool
	eventFallback  bool
}

// An Option configures [Start]. It overrides the variable that it names.
type Option interface{ apply(*config) }

type option func(*config)

func (o option) apply(c *config) { o(c) }

func mapping(o spanmap.Option) Option {
	return option(func(c *config) { c.mapping = append(c.mapping, o) })
}

// WithDetail sets the level of detail. The default is OTELGPU_DETAIL, or [DetailAuto].
func WithDetail(detail Detail) Option { return option(func(c *config) { c.detail = &detail }) }

// WithTraceLimit sets how many spans [DetailAuto] adds to one trace; less than 20
// means 20. The default is OTELGPU_TRACE_LIMIT, or 1,000.
func WithTraceLimit(spans int) Option { return mapping(spanmap.WithTraceLimit(spans)) }

// WithRateLimit sets how many spans a second [DetailAuto] makes; zero means no
// limit. The default is OTELGPU_RATE_LIMIT, or 5,000.
func WithRateLimit(spansPerSecond int) Option { return mapping(spanmap.WithRateLimit(spansPerSecond)) }

// WithFoldCounts adds the count and the total time to the name of a folded span, as in
// "gemm ×212, 1.7 ms", so that a waterfall shows them. The default is OTELGPU_FOLD_COUNTS, or off.
func WithFoldCounts() Option { return mapping(spanmap.WithFoldCounts()) }

// WithSpanExporter sends spans to exporter in place of OTLP. A tracer that starts
// owns it and shuts it down, so do not share it with a TracerProvider.
func WithSpanExporter(exporter sdktrace.SpanExporter) Option {
	return option(func(c *config) { c.exporter = exporter })
}

// WithResource sets the service to which GPU spans belong. The default is that of
// the span given to [Do]; else the last one seen; else the SDK's default.
func WithResource(res *resource.Resource) Option {
	return option(func(c *config) { c.resource = res })
}

// WithMeterProvider sets where metrics go. The default is the global provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return option(func(c *config) { c.meters = provider })
}

// WithImplicitScopes makes a trace of each second's work that no [Do] owns. By
// default such work shows only in metrics.
func WithImplicitScopes() Option {
	return option(func(c *config) { c.implicitScopes = true })
}

// WithProcessAttribution gives work that a library launches from its own threads
// to the only scope that is open, if there is just one. That is a guess, and its
// spans say so: it suits a service that runs one request on the GPU at a time.
func WithProcessAttribution() Option { return mapping(spanmap.WithProcessAttribution()) }

// WithWholeGraphs says whether each launch of a CUDA graph is timed as one operation,
// which costs the GPU far less than timing its nodes. CUPTI then reports nothing of a
// graph that was instantiated before [Start] or during a pause. The default is true if
// OTELGPU_GRAPHS is "whole".
func WithWholeGraphs(whole bool) Option {
	return option(func(c *config) { c.capture = append(c.capture, cupti.WithWholeGraphs(whole)) })
}

// WithEventFallback keeps the tracer of some use when the driver works but CUPTI is
// missing or taken. [Start] still returns its error, and each sampled scope that
// has [OnStream] then gets one span, timed with a pair of CUDA events.
func WithEventFallback() Option {
	return option(func(c *config) { c.eventFallback = true })
}
