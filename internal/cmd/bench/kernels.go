//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

const (
	// The SDK route runs flat out. These rates, in kernels a second, keep otelgpu
	// nearly as busy, with room left on two cores for the simulator and the sink.
	allRate, defaultRate = 250_000, 1_000_000

	largeScope = 10_000
)

func (b *bench) kernels() {
	r := b.medians(b.job("sdk"), b.job("all"), b.job("auto"))
	sdk, all, auto := r[0], r[1], r[2]
	const format = "%.2f µs, against %.1f µs: %.1f× less"
	b.row("CPU per kernel, all detail", "10× less than the SDK route", sdk["ns"] >= 10*all["ns"] && all["drops"] == 0,
		format, all["ns"]/1e3, sdk["ns"]/1e3, sdk["ns"]/all["ns"])
	b.row("CPU per kernel, default detail", "25× less than the SDK route", sdk["ns"] >= 25*auto["ns"] && auto["drops"] == 0,
		format, auto["ns"]/1e3, sdk["ns"]/1e3, sdk["ns"]/auto["ns"])
	b.row("Allocations per kernel, default and all", "under 0.1", max(auto["allocations"], all["allocations"]) < 0.1,
		"%.3f and %.3f, against %.0f", auto["allocations"], all["allocations"], sdk["allocations"])
}

func measureAllDetail() result {
	return measure(allRate, 4*time.Second, largeScope, otelgpu.WithDetail(otelgpu.DetailAll))
}

func measureDefaultDetail() result {
	return measure(defaultRate, 4*time.Second, largeScope, otelgpu.WithRateLimit(0))
}

// measure gives what tracing adds to the whole process's cost for each kernel. The
// same work with no tracer shows the cost of making and pacing it. At a low rate that
// cost is as large as tracing's, so a short sample of it would swamp the result with noise.
func measure(rate int, length time.Duration, kernelsPerScope int, options ...otelgpu.Option) result {
	s := newService(rate)
	untraced := s.measure(length/2, kernelsPerScope)

	s.startTracing(options...)
	s.measure(time.Second, kernelsPerScope) // Pools and caches fill.
	r := s.measure(length, kernelsPerScope)
	r["ns"] -= untraced["ns"]
	r["allocations"] -= untraced["allocations"]
	r["MiB"] = memoryMiB("VmHWM")
	r["drops"] = s.stop()
	return r
}

// measure gives the whole process's cost for each kernel, less the simulator's.
func (s *service) measure(length time.Duration, kernelsPerScope int) result {
	requests := int(length.Seconds()) * s.rate / kernelsPerScope
	s.flush()
	before, simulated := used(), s.gpu.Counts().CPU
	s.serve(requests, kernelsPerScope)
	rate := float64(s.launched) / time.Since(s.began).Seconds()
	s.flush()
	before.cpu += s.gpu.Counts().CPU - simulated

	r := before.per(requests * kernelsPerScope)
	r["rate"] = rate
	return r
}

// measureSDKRoute sends the spans that otelgpu makes of the model's kernels, but
// through the SDK's tracer, a blocking batch processor and otlptracegrpc.
func measureSDKRoute() result {
	kept := tracetest.NewInMemoryExporter()
	s := newService(allRate).startTracing(otelgpu.WithDetail(otelgpu.DetailAll), otelgpu.WithSpanExporter(kept))
	s.serve(1, kernelsPerPass)
	s.flush()
	kernels := slices.DeleteFunc(kept.GetSpans(), func(span tracetest.SpanStub) bool {
		return span.Attributes[0] != attr.Type.String("kernel")
	})
	s.stop()

	ctx := context.Background()
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(must(otlptracegrpc.New(ctx)), sdktrace.WithBlocking()))
	tracer := provider.Tracer("bench")
	ctx = trace.ContextWithRemoteSpanContext(ctx, kernels[0].Parent)
	send := func(passes int) {
		var attributes []attribute.KeyValue
		for range passes {
			for i := range kernels {
				k := &kernels[i]
				attributes = append(attributes[:0], k.Attributes...)
				_, span := tracer.Start(ctx, k.Name, trace.WithTimestamp(k.StartTime), trace.WithAttributes(attributes...))
				span.End(trace.WithTimestamp(k.EndTime))
			}
		}
		check(provider.ForceFlush(ctx))
	}
	send(10)
	before := used()
	send(100)
	return before.per(100 * len(kernels))
}

func (b *bench) server() {
	r := b.run("server")
	core := r["ns"] * r["rate"] / 1e7
	b.row("A busy LLM server: 40,000 kernels/s", "5% of a core, and 64 MiB", core <= 5 && r["MiB"] <= 64 && r["drops"] == 0,
		"%.1f%% of a core (%.2f µs each); %.0f MiB in all", core, r["ns"]/1e3, r["MiB"])
}

// measureServer runs for a minute, with a scope for each decode step of 500 kernels.
func measureServer() result { return measure(40_000, time.Minute, 500) }

func (b *bench) flood() {
	r := b.run("flood")
	b.row("1,000,000 kernels/s for a minute", "no drops", r["drops"] == 0 && r["rate"] >= 0.99e6,
		"%.0f drops at %.0f/s; %.2f µs each, %.0f MiB", r["drops"], r["rate"], r["ns"]/1e3, r["MiB"])
}

func measureFlood() result { return measure(1_000_000, time.Minute, largeScope) }
