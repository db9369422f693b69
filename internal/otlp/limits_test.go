package otlp

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func linksTo(n int, attrs ...attribute.KeyValue) []trace.Link {
	to := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{9}, SpanID: spanID(9)})
	return slices.Repeat([]trace.Link{{SpanContext: to, Attributes: attrs}}, n)
}

func TestReadLimits(t *testing.T) {
	for name, value := range map[string]string{
		"OTEL_ATTRIBUTE_COUNT_LIMIT": "9", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "20", "OTEL_LINK_ATTRIBUTE_COUNT_LIMIT": "0",
		"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "50", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT": "-1",
		"OTEL_SPAN_EVENT_COUNT_LIMIT": "5", "OTEL_SPAN_LINK_COUNT_LIMIT": "many",
	} {
		t.Setenv(name, value)
	}
	want := Limits{ValueLength: 50, Attributes: 20, Events: 5, Links: 128, EventAttributes: 9, LinkAttributes: 0}
	if got, warnings := ReadLimits(); *got != want || len(warnings) != 2 {
		t.Errorf("got %+v, with %v", got, warnings)
	}
}

func TestLimitsHoldOnEveryRoute(t *testing.T) {
	t.Parallel()
	attrs := []attribute.KeyValue{
		attribute.String("text", "déjà vu"), attribute.StringSlice("list", []string{"kernel", "k"}),
		{Key: "map", Value: attribute.MapValue(attribute.String("in", "inner"))}, attribute.Int("last", 123456),
	}
	s := bulky(0)
	s.Attributes, s.Common, s.Links = attrs, attrs[:1], linksTo(3, attrs...)
	s.Events = slices.Repeat([]spanmap.Event{{Name: "a long name", Attributes: attrs}}, 4)
	limits := Limits{ValueLength: 4, Attributes: 3, Events: 1, Links: 2, EventAttributes: 2, LinkAttributes: 1}

	eachRoute(t, Options{Limits: &limits}, []*spanmap.Span{s}, func(t *testing.T, spans []otlptest.Span) {
		got, want := spans[0], spans[0]
		list := []any{"kern", "k"}
		want.Attributes = otlptest.Attributes{"text": "déjà", "list": list, "map": otlptest.Attributes{"in": "inne"}}
		want.Events = []otlptest.Event{{Name: "a long name", Attributes: otlptest.Attributes{"text": "déjà", "list": list}, DroppedAttributes: 2}}
		want.Links = slices.Repeat([]otlptest.Link{{
			TraceID: trace.TraceID{9}.String(), SpanID: spanID(9).String(), Attributes: otlptest.Attributes{"text": "déjà"}, DroppedAttributes: 3,
		}}, 2)
		want.DroppedAttributes, want.DroppedEvents, want.DroppedLinks = 1, 3, 1
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
	if text := attrs[0].Value.AsString(); text != "déjà vu" {
		t.Errorf("the mapper's own attribute became %q", text)
	}
}

func TestRequestsFitHostedBackends(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		e := live(t, endpoint, Options{})
		const spans = 2000
		for n := range spans {
			s := kernel(n)
			switch {
			case n%100 == 0:
				s.Links = linksTo(200, attribute.Int("a", 1), attribute.Int("b", 2))
			case n > 1750:
				s.Name = strings.Repeat("\x01", 1500) // JSON needs six bytes for each.
			}
			e.Add(s)
		}
		noError(t, e.Shutdown(patient(t)))
		wantAll(t, r, spans)
		for _, request := range r.Requests() {
			if request.Bytes >= 1_000_000 || request.Attributes >= 8192 {
				t.Errorf("a request has %d bytes, and %d attributes under one resource", request.Bytes, request.Attributes)
			}
		}
		if first := sorted(r.Spans())[0]; len(first.Links) != 128 || first.DroppedLinks != 72 {
			t.Errorf("a span kept %d links and dropped %d", len(first.Links), first.DroppedLinks)
		}
	})
}
