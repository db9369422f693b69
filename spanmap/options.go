package spanmap

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/mapperhook"
)

// The limits of DetailAuto.
const (
	DefaultTraceLimit = 1000
	MinTraceLimit     = 20
	DefaultRateLimit  = 5000
)

// Higher limits would only overflow.
const maxTraceLimit, maxRateLimit = 1 << 19, 1 << 26

type config struct {
	detail         Detail
	traceLimit     int
	rateLimit      int
	maxPending     int
	seed           []byte
	parent         trace.SpanContext
	sampler        sdktrace.Sampler
	resource       *resource.Resource
	meters         metric.MeterProvider
	hideUnowned    bool
	guessByProcess bool
	foldCounts     bool
	sinks          []correlate.Sink // beside the mapper's own
}

// An Option configures a [Mapper].
type Option interface{ apply(*config) }

type option func(*config)

func (o option) apply(c *config) { o(c) }

// WithDetail sets the level of detail. The default is [DetailAuto].
func WithDetail(detail Detail) Option {
	return option(func(c *config) { c.detail = detail })
}

// WithTraceLimit sets how many spans [DetailAuto] adds to one trace, at least
// [MinTraceLimit]. They average no more than 2,000 bytes.
func WithTraceLimit(spans int) Option {
	return option(func(c *config) { c.traceLimit = min(max(spans, MinTraceLimit), maxTraceLimit) })
}

// WithRateLimit sets how many spans a second [DetailAuto] makes from a live
// source. Zero means no limit.
func WithRateLimit(spansPerSecond int) Option {
	return option(func(c *config) { c.rateLimit = min(max(spansPerSecond, 0), maxRateLimit) })
}

// WithFoldCounts adds the count and the total time to the name of a folded span, as in
// "gemm ×212, 1.7 ms". In a waterfall such a span otherwise looks like one slow operation.
// Nearly every name is then new, which does not suit a backend that indexes span names.
func WithFoldCounts() Option {
	return option(func(c *config) { c.foldCounts = true })
}

// WithSeed makes ids repeatable: the same seed, options and events give the same
// spans. Different activity needs a different seed. The default is random.
func WithSeed(seed []byte) Option {
	return option(func(c *config) { c.seed = slices.Clone(seed) })
}

// WithParent hangs steps and windows under a span, in place of giving each a
// trace. Each still has a trace limit of its own.
func WithParent(parent trace.SpanContext) Option {
	return option(func(c *config) { c.parent = parent })
}

// WithSampler lets sampler decide which steps and windows get spans. By default, or if it
// is nil, all do. A request follows its own context, and a batch those of its members.
func WithSampler(sampler sdktrace.Sampler) Option {
	return option(func(c *config) { c.sampler = sampler })
}

// sample returns the sampler in the form that the correlator takes.
func (c *config) sample() func(trace.TraceID, string) bool {
	if c.sampler == nil {
		return nil
	}
	sampler, parent := c.sampler, trace.ContextWithSpanContext(context.Background(), c.parent)
	return func(id trace.TraceID, name string) bool {
		parameters := sdktrace.SamplingParameters{ParentContext: parent, TraceID: id, Name: name, Kind: trace.SpanKindInternal}
		return sampler.ShouldSample(parameters).Decision == sdktrace.RecordAndSample
	}
}

// WithResource sets the resource of spans until a scope names another.
func WithResource(res *resource.Resource) Option {
	return option(func(c *config) { c.resource = res })
}

// WithMeterProvider records metrics of all work, sampled or not. The default is none.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return option(func(c *config) { c.meters = provider })
}

// WithoutImplicitScopes makes no spans for work that nothing owns, and counts it
// as dropped. By default it falls into one-second windows, each a trace.
func WithoutImplicitScopes() Option {
	return option(func(c *config) { c.hideUnowned = true })
}

// WithProcessAttribution gives work from a thread with no scope to the only
// scope that is open in the process, if there is just one. That is a guess.
func WithProcessAttribution() Option {
	return option(func(c *config) { c.guessByProcess = true })
}

func init() {
	mapperhook.WithSink = func(sink correlate.Sink) any {
		return option(func(c *config) { c.sinks = append(c.sinks, sink) })
	}
}
