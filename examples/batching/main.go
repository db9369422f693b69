// Batching shows dynamic batching: requests of different sizes share one pass through
// a model, and each one's trace says what part of the GPU's time was its own.
//
//	go run ./examples/batching -requests 20
//
// It makes its own requests, and sends telemetry where the standard OTEL_* variables
// say, or else to localhost:4317. With no GPU it computes on the CPU.
//
// What is new beside examples/inference is otelgpu.DoBatch, in batcher.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/examples/internal/model"
	"github.com/otelgpu/go-otelgpu/examples/internal/telemetry"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

var tracer = otel.Tracer("github.com/otelgpu/go-otelgpu/examples/batching")

func main() {
	requests := flag.Uint("requests", 10, "how many requests to make, all at once")
	wait := flag.Duration("wait", 5*time.Millisecond, "how long a request waits for others to share its batch")
	flag.Parse()
	if err := run(context.Background(), *requests, *wait); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, requests uint, wait time.Duration) error {
	sdk, err := telemetry.Start(ctx, "batching")
	if err != nil {
		return err
	}
	defer telemetry.ShutDown("telemetry", sdk.Shutdown)

	// A batch has no span of ours to take the service's name from, so it is given here.
	gpuTracer, err := otelgpu.Start(ctx, otelgpu.WithResource(sdk.Resource))
	if err != nil {
		slog.Warn("there will be no GPU spans", "reason", err)
	}
	engine := model.Load(ctx)
	defer engine.Close()
	// This runs first, so that the last records are collected while the GPU context exists.
	defer telemetry.ShutDown("GPU tracing", gpuTracer.Shutdown)

	b := &batcher{engine: engine, wait: wait, queue: make(chan *request)}
	var server, callers sync.WaitGroup
	server.Go(func() { b.serve(ctx) })
	errs := make([]error, requests)
	for i := range errs {
		callers.Go(func() { errs[i] = classify(ctx, b, 1+rand.N(maxRows)) })
	}
	callers.Wait()
	close(b.queue)
	server.Wait()
	return errors.Join(errs...)
}

// classify stands for a service's request handler.
func classify(ctx context.Context, b *batcher, rows int) error {
	ctx, span := tracer.Start(ctx, "classify", trace.WithAttributes(attribute.Int("rows", rows)))
	defer span.End()

	if _, err := b.infer(ctx, model.RandomInputs(rand.Uint64(), rows)); err != nil {
		span.SetStatus(codes.Error, err.Error())
		return err
	}
	fmt.Printf("trace %s: %d rows on %q\n", span.SpanContext().TraceID(), rows, b.engine.Device())
	return nil
}
