// Service is instrumented to trace itself, and is run under another tool.
package main

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/nvtx"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func main() {
	tracer, err := otelgpu.Start(context.Background())
	if !errors.Is(err, otelgpu.ErrUnavailable) {
		log.Fatalf("Start did not stand aside: %v", err)
	}
	gpu, err := cudasim.Open()
	if err != nil {
		log.Fatal(err)
	}
	gpu.Synchronize() // starts CUDA

	if err := tracer.Pause(context.Background()); err != nil {
		log.Fatal(err)
	}
	gpu.Kernel("paused", time.Microsecond)
	if err := tracer.Resume(context.Background()); err != nil || tracer.SetDetail(otelgpu.DetailAll) == nil {
		log.Fatalf("Resume returned %v, or SetDetail pretended to work", err)
	}

	var requests sync.WaitGroup
	for n := range byte(8) {
		ctx := trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: trace.TraceID{15: n + 1}, SpanID: trace.SpanID{7: n + 1}, TraceFlags: trace.FlagsSampled,
		}))
		requests.Go(func() {
			_ = otelgpu.Do(ctx, func() error {
				time.Sleep(time.Millisecond) // would move a goroutine that was not locked
				defer nvtx.Push("layer").Pop()
				gpu.Kernel("k"+string('1'+rune(n)), time.Microsecond)
				return nil
			})
		})
	}
	requests.Wait()
	if err := tracer.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
