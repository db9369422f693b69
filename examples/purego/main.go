//go:build linux

// Purego gets its kernels under its own spans with no cgo. otelgpu run does the
// capturing, and scope.go tells it whose work is whose:
//
//	export OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4317
//	CGO_ENABLED=0 otelgpu run -- go run ./examples/purego
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/otelgpu/go-otelgpu/examples/internal/telemetry"
)

var tracer = otel.Tracer("github.com/otelgpu/go-otelgpu/examples/purego")

func main() {
	requests := flag.Uint("requests", 8, "how many requests to make, all at once")
	flag.Parse()
	if err := run(context.Background(), *requests); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, requests uint) error {
	sdk, err := telemetry.Start(ctx, "purego")
	if err != nil {
		return err
	}
	defer telemetry.ShutDown("telemetry", sdk.Shutdown)
	device, err := openGPU()
	if err != nil {
		return err
	}

	errs := make([]error, requests)
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() { errs[i] = generate(ctx, device, 100+i) })
	}
	callers.Wait()
	return errors.Join(append(errs, flushGPU(5*time.Second))...)
}

// generate stands for a service's request handler.
func generate(ctx context.Context, device *gpu, tokens int) error {
	ctx, span := tracer.Start(ctx, "generate")
	defer span.End()
	fmt.Printf("trace %s: %d tokens\n", span.SpanContext().TraceID(), tokens)
	return gpuScope(ctx, "decode", func() error { return device.decode(tokens) })
}
