package spanmap_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// Any exporter of the SDK can take the mapper's spans. They come in bursts, of which
// a batch processor would drop most unless it is told to block.
func ExampleSpan_Snapshot() {
	exporter := tracetest.NewInMemoryExporter()
	processor := sdktrace.NewBatchSpanProcessor(exporter, sdktrace.WithBlocking())

	mapper := spanmap.New(func(s *spanmap.Span) { processor.OnEnd(s.Snapshot()) })
	mapper.Add(&activity.Batch{
		Ranges: []activity.RangeEvent{
			{Kind: activity.Push, Time: 100, Thread: 1, ID: 1,
				Name: "decode traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
			{Kind: activity.Pop, Time: 300, Thread: 1, ID: 1},
		},
		Calls: []activity.Call{{Name: "cudaLaunchKernel", Start: 150, End: 200, Thread: 1, Correlation: 7}},
		Ops:   []activity.Op{{Kind: activity.Kernel, Name: "gemm", Start: 250, End: 900, Correlation: 7}},
	})
	mapper.Close()
	if err := processor.ForceFlush(context.Background()); err != nil {
		log.Fatal(err)
	}

	for _, s := range exporter.GetSpans() {
		fmt.Println(s.SpanContext.TraceID(), s.Name)
	}
	if err := processor.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 0af7651916cd43dd8448eb211c80319c gemm
	// 0af7651916cd43dd8448eb211c80319c decode
	// 0af7651916cd43dd8448eb211c80319c gpu summary
}

func TestSnapshotSharesNoAttributes(t *testing.T) {
	attributes := []attribute.KeyValue{attribute.Int("n", 1)}
	span := spanmap.Span{Attributes: attributes, Events: []spanmap.Event{{Attributes: attributes}}, Links: []trace.Link{{Attributes: attributes}}}
	snapshot := span.Snapshot()
	attributes[0] = attribute.Int("n", 2)
	for _, kept := range [][]attribute.KeyValue{snapshot.Attributes(), snapshot.Events()[0].Attributes, snapshot.Links()[0].Attributes} {
		if kept[0].Value.AsInt64() != 1 {
			t.Errorf("the snapshot changed with its span: %v", kept)
		}
	}
}
