//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"context"
	"log"
	"runtime"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/nvtx"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func (b *bench) calls() {
	r := b.medians(b.job("calls"))[0]
	const format, target = "%.0f ns, against %.0f ns: %.2f of it", "half of a bare SDK span"
	b.row("Do, sampled", target, r["do"] <= r["span"]/2, format, r["do"], r["span"], r["do"]/r["span"])
	b.row("An NVTX push and pop, captured", target, r["nvtx"] <= r["span"]/2, format, r["nvtx"], r["span"], r["nvtx"]/r["span"])
	b.row("Do, unsampled and with no tracer", "no allocation", r["unsampled allocations"]+r["idle allocations"] == 0,
		"%.0f ns and %.0f ns; %.0f and %.0f allocations", r["unsampled"], r["idle"], r["unsampled allocations"], r["idle allocations"])
}

// measureCalls times what the application's own thread pays.
func measureCalls() result {
	background := context.Background()
	tracer := sdktrace.NewTracerProvider().Tracer("bench")
	sampled, _ := tracer.Start(background, "forward")
	unsampled, _ := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample())).Tracer("bench").Start(background, "forward")
	do := func(ctx context.Context) func() {
		return func() { check(otelgpu.Do(ctx, func() error { return nil })) }
	}

	r := timeEach(func() {}, map[string]func(){"idle": do(sampled)})
	r["idle allocations"] = testing.AllocsPerRun(1000, do(sampled))

	// A tracer would read in the background, on the other core. That work is counted elsewhere.
	source := must(cupti.Open())
	read := func() {
		check(source.Read(func(b *activity.Batch) {
			if len(b.Losses) > 0 {
				log.Fatal("ranges were lost, which is cheaper than capturing them: ", b.Losses)
			}
		}))
	}
	for name, ns := range timeEach(read, map[string]func(){
		"span":      func() { _, span := tracer.Start(background, "forward"); span.End() },
		"do":        do(sampled),
		"unsampled": do(unsampled),
		"nvtx":      func() { nvtx.Push("attention").Pop() },
	}) {
		r[name] = ns
	}
	r["unsampled allocations"] = testing.AllocsPerRun(1000, do(unsampled))
	return r
}

// timeEach returns each call's median nanoseconds over many bursts, with rest
// called between them. No call pays for collecting another's garbage.
func timeEach(rest func(), calls map[string]func()) result {
	const turns, burstsPerTurn, callsPerBurst = 8, 50, 1000
	samples := map[string][]float64{}
	for range turns {
		for name, call := range calls {
			runtime.GC()
			for range burstsPerTurn {
				began := time.Now()
				for range callsPerBurst {
					call()
				}
				samples[name] = append(samples[name], float64(time.Since(began))/callsPerBurst)
				rest()
			}
		}
	}
	r := result{}
	for name, values := range samples {
		r[name] = median(values)
	}
	return r
}
