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
	b.row("Do, sampled", target, r["do/span"] <= 0.5, format, r["do"], r["span"], r["do/span"])
	b.row("An NVTX push and pop, captured", target, r["nvtx/span"] <= 0.5, format, r["nvtx"], r["span"], r["nvtx/span"])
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

	r := result{"idle": median(timeEach(func() {}, map[string]func(){"idle": do(sampled)})["idle"])}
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
	turns := timeEach(read, map[string]func(){
		"span":      func() { _, span := tracer.Start(background, "forward"); span.End() },
		"do":        do(sampled),
		"unsampled": do(unsampled),
		"nvtx":      func() { nvtx.Push("attention").Pop() },
	})
	for name, times := range turns {
		// A shared machine changes speed, so each time is set against the span's of the same turn.
		ratios := make([]float64, len(times))
		for i := range times {
			ratios[i] = times[i] / turns["span"][i]
		}
		r[name], r[name+"/span"] = median(times), median(ratios)
	}
	r["unsampled allocations"] = testing.AllocsPerRun(1000, do(unsampled))
	return r
}

// timeEach returns each call's nanoseconds in each of many turns: the median of some
// bursts, with rest called between them. No call pays for collecting another's garbage.
func timeEach(rest func(), calls map[string]func()) map[string][]float64 {
	const turns, burstsPerTurn, callsPerBurst = 25, 50, 1000
	times := map[string][]float64{}
	for range turns {
		for name, call := range calls {
			runtime.GC()
			bursts := make([]float64, burstsPerTurn)
			for i := range bursts {
				began := time.Now()
				for range callsPerBurst {
					call()
				}
				bursts[i] = float64(time.Since(began)) / callsPerBurst
				rest()
			}
			times[name] = append(times[name], median(bursts))
		}
	}
	return times
}
