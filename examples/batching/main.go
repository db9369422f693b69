// Batching shows continuous batching, as a server of a language model does it. Some
// short chats are stalled by one long prompt, and each chat's own trace says so.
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
	"os"
	"sync"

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
	chats := flag.Uint("requests", 4, "how many chats to run beside the long prompt")
	flag.Parse()
	if err := run(context.Background(), *chats); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, chats uint) error {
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

	b := &batcher{engine: engine, queue: make(chan *request, chats+1)}
	var callers sync.WaitGroup
	errs := make([]error, chats+1)
	for i := range errs {
		name, tenant, prompt, reply := "chat", "acme", 8+i%8, 40
		if i == len(errs)-1 {
			name, tenant, prompt, reply = "summarise", "bulk", 1200, 4
		}
		// This stands for a service's request handler.
		ctx, span := tracer.Start(ctx, name, trace.WithAttributes(attribute.Int("prompt_tokens", prompt)))
		r := newRequest(ctx, tenant, prompt, reply)
		b.queue <- r
		callers.Go(func() {
			defer span.End()
			<-r.done
			if errs[i] = r.err; r.err != nil {
				span.SetStatus(codes.Error, r.err.Error())
				return
			}
			fmt.Printf("trace %s: %s read %d tokens and wrote %d, on %q\n", span.SpanContext().TraceID(), name, prompt, len(r.reply), engine.Device())
		})
	}
	close(b.queue)
	b.serve(ctx)
	callers.Wait()
	return errors.Join(errs...)
}

// newRequest makes up a prompt of some length, which must be at least 1, as must the reply's.
func newRequest(ctx context.Context, tenant string, promptLength, replyLength int) *request {
	r := &request{ctx: ctx, tenant: tenant, length: replyLength, done: make(chan struct{})}
	for token := range promptLength {
		r.prompt = append(r.prompt, token)
	}
	return r
}
