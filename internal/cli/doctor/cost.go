package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

const (
	costRounds = 101
	// costLaunches fit in the driver's queue, so that no launch waits for the GPU.
	costLaunches = 200
)

// measureCost times launches on the launching thread, under the default settings.
func measureCost(r reporter) Finding {
	r.begin(checkCost, "timing launches with tracing off", remedyGPU)
	gpu, err := workload.Open(0)
	if err != nil {
		return failed(checkCost, "the test kernels cannot run on GPU 0: "+err.Error(), remedyGPU)
	}
	ctx, cancel := patientContext()
	defer cancel()
	costs := map[string]time.Duration{}
	measure := func(mode string, sampler sdktrace.Sampler) (err error) {
		r.begin(checkCost, "timing launches with tracing "+mode, remedySelfTest)
		costs[mode], err = launchTime(gpu, sampler)
		return err
	}
	// The first time only warms up the GPU and the caches.
	err = errors.Join(measure("off", sdktrace.AlwaysSample()), measure("off", sdktrace.AlwaysSample()))

	r.begin(checkCost, "starting the tracer after CUDA", remedySelfTest)
	tracer, startErr := otelgpu.Start(ctx, otelgpu.WithSpanExporter(tracetest.NewNoopExporter()))
	err = errors.Join(err, startErr,
		measure("on", sdktrace.AlwaysSample()),
		measure("unsampled", sdktrace.NeverSample()),
		tracer.Pause(ctx),
		measure("paused", sdktrace.AlwaysSample()),
		tracer.Shutdown(ctx))
	if err != nil {
		return failed(checkCost, "launches could not be timed: "+err.Error(), remedySelfTest)
	}
	// A tracer that misses the work is cheap for the wrong reason.
	if seen, want := tracer.Stats().Operations.Seen, uint64(2*costRounds*costLaunches); seen != want {
		f := failed(checkCost, "a tracer that started after CUDA did not see the launches that were timed", remedySelfTest)
		f.Expected, f.Observed = fmt.Sprintf("%d operations", want), fmt.Sprintf("%d operations", seen)
		return f
	}

	f := passed(checkCost, fmt.Sprintf("time of one launch on its thread, as the median of %d scopes of %d", costRounds, costLaunches))
	if workload.Simulated(gpu.Device) {
		f.Observed = "the simulator's figures, not a GPU's: " + f.Observed
	}
	f.Figures = map[string]int64{}
	for _, mode := range []string{"off", "paused", "unsampled", "on"} {
		ns := costs[mode].Nanoseconds()
		f.Figures[mode+"_ns"] = ns
		line := fmt.Sprintf("%-9s %6d ns", mode, ns)
		if mode != "off" {
			line += fmt.Sprintf(" (%+d)", ns-costs["off"].Nanoseconds())
		}
		f.Details = append(f.Details, line)
	}
	return f
}

// patientContext replaces the tracer's own deadline, which a busy machine can miss. The
// parent process notices a real hang.
func patientContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), time.Hour)
}

func launchTime(gpu *workload.GPU, sampler sdktrace.Sampler) (time.Duration, error) {
	times := make([]time.Duration, costRounds)
	for i := range times {
		ctx := startSpan(context.Background(), sampler)
		err := gpu.Run(func() error {
			began := time.Now()
			defer func() { times[i] = time.Since(began) }()
			return otelgpu.Do(ctx, func() error { return gpu.Tick(gpu.Stream, costLaunches) })
		})
		if err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[costRounds/2] / costLaunches, nil
}
