package otlp

import (
	"math"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/envvar"
)

// Limits are the span limits of the OpenTelemetry specification. A span keeps the
// first of its attributes, events and links, and says how many it dropped.
type Limits struct {
	ValueLength                     int // in characters
	Attributes, Events, Links       int // of a span
	EventAttributes, LinkAttributes int // of each event or link
}

const unlimited = math.MaxInt

// defaultLimits are the specification's, except for events. The mapper itself keeps
// those to 128, unless it is asked for every detail.
var defaultLimits = Limits{
	ValueLength: unlimited, Attributes: 128, Events: unlimited, Links: 128, EventAttributes: 128, LinkAttributes: 128,
}

// ReadLimits returns the defaults, changed by the OTEL_*_LIMIT variables.
func ReadLimits() (limits *Limits, warnings []error) {
	var env envvar.Reader
	l := defaultLimits
	env.Int(&l.ValueLength, 0, "characters", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
	env.Int(&l.Attributes, 0, "attributes", "OTEL_ATTRIBUTE_COUNT_LIMIT")
	l.EventAttributes, l.LinkAttributes = l.Attributes, l.Attributes
	env.Int(&l.Attributes, 0, "attributes", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
	env.Int(&l.EventAttributes, 0, "attributes", "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT")
	env.Int(&l.LinkAttributes, 0, "attributes", "OTEL_LINK_ATTRIBUTE_COUNT_LIMIT")
	env.Int(&l.Events, 0, "events", "OTEL_SPAN_EVENT_COUNT_LIMIT")
	env.Int(&l.Links, 0, "links", "OTEL_SPAN_LINK_COUNT_LIMIT")
	return &l, env.Warnings
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }

// keep returns the first count attributes, with long values truncated. It returns a
// copy only if it truncated one.
func (l *Limits) keep(attrs []attribute.KeyValue, count int) (kept []attribute.KeyValue, copied bool) {
	kept = first(attrs, count)
	if l.ValueLength == unlimited {
		return kept, false
	}
	for i := range kept {
		if value, changed := truncate(kept[i].Value, l.ValueLength); changed {
			if !copied {
				kept, copied = slices.Clone(kept), true
			}
			kept[i].Value = value
		}
	}
	return kept, copied
}

// truncate cuts each string in v to length characters, and each byte string to length bytes.
func truncate(v attribute.Value, length int) (_ attribute.Value, changed bool) {
	element := func(v attribute.Value) attribute.Value {
		v, cut := truncate(v, length)
		changed = changed || cut
		return v
	}
	switch v.Type() {
	case attribute.STRING:
		if text := v.AsString(); len(text) > length {
			for at := range text {
				if length--; length < 0 {
					return attribute.StringValue(text[:at]), true
				}
			}
		}
	case attribute.BYTESLICE:
		if data := v.AsByteSlice(); len(data) > length {
			return attribute.ByteSliceValue(data[:length]), true
		}
	case attribute.STRINGSLICE, attribute.SLICE:
		v = typedSlice(convert(elements(v), element))
	case attribute.MAP:
		v = attribute.MapValue(convert(v.AsMap(), func(kv attribute.KeyValue) attribute.KeyValue {
			return attribute.KeyValue{Key: kv.Key, Value: element(kv.Value)}
		})...)
	}
	return v, changed
}
