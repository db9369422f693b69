package main

import (
	"io"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// writeTimeline turns the received GPU spans back into the mapper's, which is what a report reads.
func writeTimeline(path, title string, spans []span) error {
	r := report.New(report.Options{Title: title, Timeline: true})
	var service *resource.Resource
	for _, s := range spans {
		if typeOf(s) == "" {
			continue
		}
		if service == nil {
			service = resource.NewSchemaless(keyValues(s.Resource)...)
		}
		ids := spanContext(s.TraceID, s.SpanID)
		mapped := spanmap.Span{
			Resource: service, TraceID: ids.TraceID(), SpanID: ids.SpanID(),
			ParentID: spanContext(s.TraceID, s.ParentID).SpanID(),
			Name:     s.Name, Start: s.Start, End: s.End, Attributes: keyValues(s.Attributes),
		}
		for _, l := range s.Links {
			mapped.Links = append(mapped.Links, trace.Link{SpanContext: spanContext(l.TraceID, l.SpanID), Attributes: keyValues(l.Attributes)})
		}
		r.Add(&mapped)
	}
	return atomicfile.Write(path, func(w io.Writer) error { return r.WriteHTML(w, nil) })
}

// spanContext leaves an absent id zero.
func spanContext(traceID, spanID string) trace.SpanContext {
	var c trace.SpanContextConfig
	c.TraceID, _ = trace.TraceIDFromHex(traceID)
	c.SpanID, _ = trace.SpanIDFromHex(spanID)
	return trace.NewSpanContext(c)
}

func keyValues(attributes otlptest.Attributes) []attribute.KeyValue {
	var out []attribute.KeyValue
	for key, value := range attributes {
		switch v := value.(type) {
		case string:
			out = append(out, attribute.String(key, v))
		case int64:
			out = append(out, attribute.Int64(key, v))
		case float64:
			out = append(out, attribute.Float64(key, v))
		case bool:
			out = append(out, attribute.Bool(key, v))
		case []any:
			if numbers := elements[int64](v); len(numbers) > 0 {
				out = append(out, attribute.Int64Slice(key, numbers))
			} else {
				out = append(out, attribute.StringSlice(key, elements[string](v)))
			}
		}
	}
	return out
}

func elements[T any](values []any) []T {
	var out []T
	for _, value := range values {
		if v, ok := value.(T); ok {
			out = append(out, v)
		}
	}
	return out
}
