package otlp

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

// sdkTimeout is what the SDK's batch processor allows an exporter.
const sdkTimeout = 30 * time.Second

// SDK returns a destination that feeds any exporter of the SDK, and shuts it down
// at the end. As under the SDK's own processors, retrying is up to the exporter.
func SDK(exporter sdktrace.SpanExporter) Destination { return sdkExporter{exporter} }

type sdkExporter struct{ exporter sdktrace.SpanExporter }

// Exporters are used to batches of some hundreds of spans, one at a time.
func (sdkExporter) traits() traits { return traits{requestBytes: 256 << 10} }

func (s sdkExporter) send(ctx context.Context, b batch) (inUse bool, _ *failure) {
	ctx, cancel := context.WithTimeout(ctx, sdkTimeout)
	defer cancel()
	spans, err := decodeSpans(b)
	if err == nil {
		err = guard(func() error { return s.exporter.ExportSpans(ctx, spans) })
	}
	if err != nil {
		return false, &failure{kind: refused, error: err}
	}
	return false, nil
}

func (s sdkExporter) close(ctx context.Context) error {
	return guard(func() error { return s.exporter.Shutdown(ctx) })
}

// guard keeps a panic on our goroutine, where the host cannot catch it, from
// ending the process.
func guard(call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the span exporter panicked: %v", p)
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("the span exporter failed: %w", err)
	}
	return nil
}

func decodeSpans(b batch) ([]sdktrace.ReadOnlySpan, error) {
	spans := make([]sdktrace.ReadOnlySpan, 0, b.spans())
	for _, p := range b {
		var message tracepb.ScopeSpans
		if err := proto.Unmarshal(p.data, &message); err != nil {
			return nil, err
		}
		for _, s := range message.Spans {
			spans = append(spans, decodeSpan(p.from, s))
		}
	}
	return spans, nil
}

func decodeSpan(from *origin, s *tracepb.Span) sdktrace.ReadOnlySpan {
	own := decodeContext(s.TraceId, s.SpanId, s.TraceState, s.Flags)
	span := spanmap.Span{
		Resource: from.resource, TraceID: own.TraceID(), SpanID: own.SpanID(), TraceState: own.TraceState(),
		Name: s.Name, Start: int64(s.StartTimeUnixNano), End: int64(s.EndTimeUnixNano),
		Attributes: decodeAttributes(s.Attributes), Failure: s.Status.GetMessage(),
	}
	copy(span.ParentID[:], s.ParentSpanId)
	for _, e := range s.Events {
		span.Events = append(span.Events, spanmap.Event{Name: e.Name, Time: int64(e.TimeUnixNano), Attributes: decodeAttributes(e.Attributes)})
	}
	for _, l := range s.Links {
		span.Links = append(span.Links, trace.Link{
			SpanContext: decodeContext(l.TraceId, l.SpanId, l.TraceState, l.Flags), Attributes: decodeAttributes(l.Attributes),
		})
	}
	return withDroppedCounts(span.Snapshot(), s)
}

// withDroppedCounts adds what the limits cut from s, for which a spanmap.Span has no fields.
func withDroppedCounts(span sdktrace.ReadOnlySpan, s *tracepb.Span) sdktrace.ReadOnlySpan {
	if s.DroppedAttributesCount+s.DroppedEventsCount+s.DroppedLinksCount == 0 && len(s.Events)+len(s.Links) == 0 {
		return span
	}
	stub := tracetest.SpanStubFromReadOnlySpan(span)
	stub.DroppedAttributes, stub.DroppedEvents, stub.DroppedLinks =
		int(s.DroppedAttributesCount), int(s.DroppedEventsCount), int(s.DroppedLinksCount)
	for i, e := range s.Events {
		stub.Events[i].DroppedAttributeCount = int(e.DroppedAttributesCount)
	}
	for i, l := range s.Links {
		stub.Links[i].DroppedAttributeCount = int(l.DroppedAttributesCount)
	}
	return stub.Snapshot()
}

func decodeContext(traceID, spanID []byte, traceState string, flags uint32) trace.SpanContext {
	state, _ := trace.ParseTraceState(traceState) // it was printed from a valid one
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID:    trace.TraceID(traceID),
		SpanID:     trace.SpanID(spanID),
		TraceState: state,
		TraceFlags: trace.TraceFlags(flags),
		Remote:     flags&flagRemote != 0,
	})
}

func decodeAttributes(kvs []*commonpb.KeyValue) []attribute.KeyValue {
	return convert(kvs, func(kv *commonpb.KeyValue) attribute.KeyValue {
		return attribute.KeyValue{Key: attribute.Key(kv.Key), Value: decodeValue(kv.Value)}
	})
}

func decodeValue(value *commonpb.AnyValue) attribute.Value {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return attribute.StringValue(v.StringValue)
	case *commonpb.AnyValue_IntValue:
		return attribute.Int64Value(v.IntValue)
	case *commonpb.AnyValue_DoubleValue:
		return attribute.Float64Value(v.DoubleValue)
	case *commonpb.AnyValue_BoolValue:
		return attribute.BoolValue(v.BoolValue)
	case *commonpb.AnyValue_BytesValue:
		return attribute.ByteSliceValue(v.BytesValue)
	case *commonpb.AnyValue_KvlistValue:
		return attribute.MapValue(decodeAttributes(v.KvlistValue.GetValues())...)
	case *commonpb.AnyValue_ArrayValue:
		return typedSlice(convert(v.ArrayValue.GetValues(), decodeValue))
	}
	return attribute.Value{}
}

// typedSlice gives a list of one type the typed form that every exporter knows.
func typedSlice(values []attribute.Value) attribute.Value {
	kind := attribute.STRING
	for i, v := range values {
		if i > 0 && v.Type() != kind {
			return attribute.SliceValue(values...)
		}
		kind = v.Type()
	}
	switch kind {
	case attribute.STRING:
		return attribute.StringSliceValue(convert(values, attribute.Value.AsString))
	case attribute.INT64:
		return attribute.Int64SliceValue(convert(values, attribute.Value.AsInt64))
	case attribute.FLOAT64:
		return attribute.Float64SliceValue(convert(values, attribute.Value.AsFloat64))
	case attribute.BOOL:
		return attribute.BoolSliceValue(convert(values, attribute.Value.AsBool))
	}
	return attribute.SliceValue(values...)
}

func convert[From, To any](in []From, f func(From) To) []To {
	if len(in) == 0 {
		return nil
	}
	out := make([]To, len(in))
	for i, v := range in {
		out[i] = f(v)
	}
	return out
}
