// Service traces one call of the C library that it is given, and prints each
// span with its parent. It stands for a user's program, in a module of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/nvtx"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

type keeper struct{ spans []sdktrace.ReadOnlySpan }

func (k *keeper) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	k.spans = append(k.spans, spans...)
	return nil
}

func (*keeper) Shutdown(context.Context) error { return nil }

func main() {
	var exported keeper
	gpu, err := otelgpu.Start(context.Background(), otelgpu.WithSpanExporter(&exported))
	if errors.Is(err, otelgpu.ErrUnavailable) {
		fmt.Println("ErrUnavailable:", err)
	} else if err != nil {
		log.Fatal(err)
	}

	ctx, span := sdktrace.NewTracerProvider().Tracer("service").Start(context.Background(), "request")
	err = otelgpu.Do(ctx, func() error {
		defer nvtx.Push("go range").Pop()
		return infer()
	})
	span.End()
	if err := errors.Join(err, gpu.Shutdown(ctx)); err != nil {
		log.Fatal(err)
	}

	names := map[trace.SpanID]string{span.SpanContext().SpanID(): "request"}
	for _, s := range exported.spans {
		names[s.SpanContext().SpanID()] = s.Name()
	}
	for _, s := range exported.spans {
		fmt.Printf("%s > %s\n", names[s.Parent().SpanID()], s.Name())
	}
}
