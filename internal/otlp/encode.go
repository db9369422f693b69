package otlp

import (
	"encoding/binary"
	"math"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

const (
	// maxOrigins is the size at which the cache of resources is emptied.
	maxOrigins = 256

	// usualSpanBytes is a size that few spans exceed.
	usualSpanBytes = 3 << 10

	// maxKeptBufferBytes keeps one huge span from pinning a huge buffer for good.
	maxKeptBufferBytes = 1 << 20
)

// An encoder turns spans into OTLP protobuf. What it has cached never changes the result.
type encoder struct {
	limits  Limits
	buf     []byte
	latest  part
	last    *origin
	origins map[*resource.Resource]*origin
	fields  fieldCache
	commons commonCache
}

func (e *encoder) origin(r *resource.Resource) *origin {
	if r == nil {
		r = resource.Default()
	}
	if e.last != nil && e.last.resource == r {
		return e.last
	}
	if e.last = e.origins[r]; e.last != nil {
		return e.last
	}
	o := newOrigin(r)
	if e.origins == nil || len(e.origins) >= maxOrigins {
		e.origins = map[*resource.Resource]*origin{}
	}
	e.origins[r], e.last = o, o
	return o
}

// encode returns s as a part of one span, which lasts until the next call. It writes into
// room if that is large enough for most spans, which saves a copy.
func (e *encoder) encode(room []byte, s *spanmap.Span) *part {
	p := &e.latest
	p.from, p.spans, p.attributes = e.origin(s.Resource), 1, countAttributes(s)
	if cap(room) >= usualSpanBytes {
		p.data = e.appendSpan(room, s)
		return p
	}
	p.data = e.appendSpan(e.buf[:0], s)
	if len(p.data) <= maxKeptBufferBytes {
		e.buf = p.data
	}
	return p
}

// countAttributes includes those of events and links, and those that the limits will drop.
func countAttributes(s *spanmap.Span) int {
	n := len(s.Attributes)
	for i := range s.Events {
		n += len(s.Events[i].Attributes)
	}
	for i := range s.Links {
		n += len(s.Links[i].Attributes)
	}
	return n
}

// appendSpan appends s as a field of ScopeSpans.
func (e *encoder) appendSpan(b []byte, s *spanmap.Span) []byte {
	const usualLengthBytes = 2
	b = append(b, tagSpan, 0, 0)
	start := len(b)
	b = appendIDs(b, s.TraceID, s.SpanID, s.TraceState)
	if s.ParentID.IsValid() {
		b = append(append(b, tagSpanParent, 8), s.ParentID[:]...)
	}
	kept, truncated := e.limits.keep(s.Attributes, e.limits.Attributes)
	var common *encodedCommon
	if len(s.Common) > 0 && !truncated && len(kept) >= len(s.Common) {
		common = e.commons.get(s)
		b = append(b, common.encoded[:common.nameBytes]...)
	} else {
		b = e.fields.appendName(b, s.Name)
	}
	b = append(b, tagSpanKind, kindInternal)
	b = appendTime(b, tagSpanStart, s.Start)
	b = appendTime(b, tagSpanEnd, s.End)
	own := kept
	if common != nil {
		b, own = append(b, common.encoded[common.nameBytes:]...), kept[len(s.Common):]
	}
	b = e.fields.appendAttributes(b, own)
	b = appendCount(b, tagSpanDroppedAttributes, len(s.Attributes)-len(kept))
	events, links := first(s.Events, e.limits.Events), first(s.Links, e.limits.Links)
	for i := range events {
		b = e.appendEvent(b, &events[i])
	}
	b = appendCount(b, tagSpanDroppedEvents, len(s.Events)-len(events))
	for i := range links {
		b = e.appendLink(b, &links[i])
	}
	b = appendCount(b, tagSpanDroppedLinks, len(s.Links)-len(links))
	b = appendStatus(b, s.Failure)
	b = binary.LittleEndian.AppendUint32(binary.AppendUvarint(b, tagSpanFlags), uint32(s.TraceFlags)|flagSampled)

	size, lengthAt := uint64(len(b)-start), start-usualLengthBytes
	if needed := protowire.SizeVarint(size); needed != usualLengthBytes {
		b = slices.Replace(b, lengthAt, start, make([]byte, needed)...)
	}
	binary.PutUvarint(b[lengthAt:], size)
	return b
}

func appendStatus(b []byte, failure string) []byte {
	b, start := begin(b, tagSpanStatus)
	if failure != "" {
		b = append(appendText(b, tagStatusMessage, failure), tagStatusCode, statusError)
	}
	return end(b, start)
}

func appendIDs(b []byte, traceID trace.TraceID, spanID trace.SpanID, state trace.TraceState) []byte {
	b = append(append(b, tagTraceID, 16), traceID[:]...)
	b = append(append(b, tagSpanID, 8), spanID[:]...)
	if state.Len() == 0 {
		return b
	}
	// TraceState.String would allocate. A valid state is ASCII.
	b, start := begin(b, tagTraceState)
	state.Walk(func(key, value string) bool {
		b = append(append(append(append(b, key...), '='), value...), ',')
		return true
	})
	return end(b[:len(b)-1], start)
}

func (e *encoder) appendEvent(b []byte, event *spanmap.Event) []byte {
	b, start := begin(b, tagSpanEvent)
	b = appendTime(b, tagEventTime, event.Time)
	b = appendText(b, tagEventName, event.Name)
	kept, _ := e.limits.keep(event.Attributes, e.limits.EventAttributes)
	b = appendAttributes(b, tagEventAttribute, kept)
	return end(appendCount(b, tagEventDropped, len(event.Attributes)-len(kept)), start)
}

func (e *encoder) appendLink(b []byte, link *trace.Link) []byte {
	to := link.SpanContext
	flags := uint32(to.TraceFlags()) | flagRemoteKnown
	if to.IsRemote() {
		flags |= flagRemote
	}
	b, start := begin(b, tagSpanLink)
	b = appendIDs(b, to.TraceID(), to.SpanID(), to.TraceState())
	kept, _ := e.limits.keep(link.Attributes, e.limits.LinkAttributes)
	b = appendAttributes(b, tagLinkAttribute, kept)
	b = appendCount(b, tagLinkDropped, len(link.Attributes)-len(kept))
	return end(binary.LittleEndian.AppendUint32(append(b, tagLinkFlags), flags), start)
}

func appendAttributes(b []byte, tag byte, attrs []attribute.KeyValue) []byte {
	for i := range attrs {
		b = appendAttribute(b, tag, &attrs[i])
	}
	return b
}

func appendAttribute(b []byte, tag byte, kv *attribute.KeyValue) []byte {
	b, start := begin(b, tag)
	b = appendText(b, tagKey, string(kv.Key))
	return end(appendValue(b, tagValue, &kv.Value), start)
}

// appendValue appends v as an AnyValue message.
func appendValue(b []byte, tag byte, v *attribute.Value) []byte {
	b, start := begin(b, tag)
	switch v.Type() {
	case attribute.STRING:
		b = appendText(b, tagString, v.AsString())
	case attribute.INT64:
		b = binary.AppendUvarint(append(b, tagInt), uint64(v.AsInt64()))
	case attribute.BOOL:
		b = append(b, tagBool, byte(protowire.EncodeBool(v.AsBool())))
	case attribute.FLOAT64:
		b = binary.LittleEndian.AppendUint64(append(b, tagDouble), math.Float64bits(v.AsFloat64()))
	case attribute.BYTESLICE:
		b = protowire.AppendBytes(append(b, tagBytes), v.AsByteSlice())
	case attribute.MAP:
		var inner int
		b, inner = begin(b, tagMap)
		b = end(appendAttributes(b, tagElement, v.AsMap()), inner)
	case attribute.EMPTY:
	default:
		b = appendList(b, v)
	}
	return end(b, start)
}

// appendList allocates, since an attribute gives its list only as a copy. Of the
// mapper's spans, only summaries have lists.
func appendList(b []byte, list *attribute.Value) []byte {
	b, start := begin(b, tagArray)
	values := elements(*list)
	for i := range values {
		b = appendValue(b, tagElement, &values[i])
	}
	return end(b, start)
}

func elements(list attribute.Value) []attribute.Value {
	switch list.Type() {
	case attribute.INT64SLICE:
		return convert(list.AsInt64Slice(), attribute.Int64Value)
	case attribute.STRINGSLICE:
		return convert(list.AsStringSlice(), attribute.StringValue)
	case attribute.FLOAT64SLICE:
		return convert(list.AsFloat64Slice(), attribute.Float64Value)
	case attribute.BOOLSLICE:
		return convert(list.AsBoolSlice(), attribute.BoolValue)
	}
	return list.AsSlice()
}
