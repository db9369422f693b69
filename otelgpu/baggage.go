package otelgpu

import (
	"context"
	"os"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"
)

// baggageKeys returns the keys of the baggage that becomes labels. Baggage is the
// caller's text and may be private, so no other key is ever read.
var baggageKeys = sync.OnceValue(func() []string {
	return strings.FieldsFunc(os.Getenv("OTELGPU_BAGGAGE_LABELS"), func(r rune) bool { return r == ',' || r == ' ' })
})

// MemberOf returns the [Member] for a request's context: its span, and as labels the
// baggage that OTELGPU_BAGGAGE_LABELS lists. Set its Weight and Phase for each batch.
func MemberOf(ctx context.Context) Member {
	return Member{SpanContext: trace.SpanContextFromContext(ctx), Labels: appendBaggageLabels(ctx, nil)}
}

func appendBaggageLabels(ctx context.Context, labels []Label) []Label {
	for _, key := range baggageKeys() {
		if value := baggage.FromContext(ctx).Member(key).Value(); value != "" {
			labels = append(labels, Label{Key: key, Value: value})
		}
	}
	return labels
}
