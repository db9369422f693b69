package otelgpu_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func runModel() error { return nil }

func Example() {
	ctx := context.Background()
	gpu, err := otelgpu.Start(ctx)
	if err != nil {
		log.Print(err) // says why and what to do; gpu is still usable and does nothing
	}
	defer func() {
		if err := gpu.Shutdown(context.Background()); err != nil {
			log.Print(err)
		}
	}()

	ctx, span := otel.Tracer("ranker").Start(ctx, "forward")
	defer span.End()
	if err := otelgpu.Do(ctx, runModel); err != nil {
		span.RecordError(err)
	}
}

func ExampleDoBatch() {
	type request struct {
		ctx    context.Context
		tokens uint64
	}
	batch := []request{{context.Background(), 12}, {context.Background(), 300}}

	members := make([]otelgpu.Member, len(batch))
	for i, r := range batch {
		members[i] = otelgpu.Member{SpanContext: trace.SpanContextFromContext(r.ctx), Weight: r.tokens}
	}
	err := otelgpu.DoBatch(context.Background(), members, runModel, otelgpu.Named("prefill"))
	fmt.Println(err)
	// Output: <nil>
}

func ExampleRangeName() {
	ctx := propagation.TraceContext{}.Extract(context.Background(),
		propagation.MapCarrier{"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"})

	fmt.Println(otelgpu.RangeName("decode", otelgpu.Member{SpanContext: trace.SpanContextFromContext(ctx), Weight: 3}))
	// Output: decode traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01;weight=3
}
