package otlptest

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"

	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/encoding/protojson"
)

// Attributes holds values as string, int64, float64, bool, []byte, []any,
// Attributes or nil.
type Attributes map[string]any

// Int returns an integer attribute, or 0.
func (a Attributes) Int(key string) int64 {
	n, _ := a[key].(int64)
	return n
}

// Text returns a string attribute, or "".
func (a Attributes) Text(key string) string {
	s, _ := a[key].(string)
	return s
}

// A Span is a received span. Ids are in hex, and times in Unix nanoseconds.
type Span struct {
	Resource   Attributes
	Scope      string
	TraceID    string
	SpanID     string
	ParentID   string // empty on a root
	TraceState string
	Name       string
	Kind       string // such as SPAN_KIND_INTERNAL
	Start, End int64
	Attributes Attributes
	Events     []Event
	Links      []Link
	Status     string // empty if unset; else such as "STATUS_CODE_ERROR: out of memory"

	DroppedAttributes, DroppedEvents, DroppedLinks int
}

// An Event is an instant within a Span.
type Event struct {
	Name              string
	Time              int64
	Attributes        Attributes
	DroppedAttributes int
}

// A Link points from a Span to another.
type Link struct {
	TraceID, SpanID, TraceState string
	Attributes                  Attributes
	DroppedAttributes           int
}

// ReadLines decodes OTLP/JSON lines, as the Collector's file exporter writes them.
func ReadLines(r io.Reader) ([]Span, error) {
	var spans []Span
	lines := bufio.NewReader(r)
	for n := 1; ; n++ {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(line) == 0 {
			return spans, nil
		}
		var req coltracepb.ExportTraceServiceRequest
		if err := protojson.Unmarshal(idsToBase64(line), &req); err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		spans = append(spans, decodeSpans(&req)...)
	}
}

var hexID = regexp.MustCompile(`"(traceId|spanId|parentSpanId)": ?"[0-9a-fA-F]*"`)

// idsToBase64 undoes the one way in which OTLP/JSON departs from protobuf's JSON.
func idsToBase64(doc []byte) []byte {
	return hexID.ReplaceAllFunc(doc, func(member []byte) []byte {
		parts := bytes.Split(member, []byte(`"`))
		id, _ := hex.AppendDecode(nil, parts[3])
		return fmt.Appendf(nil, `"%s":"%s"`, parts[1], base64.StdEncoding.EncodeToString(id))
	})
}

func decodeSpans(req *coltracepb.ExportTraceServiceRequest) []Span {
	var spans []Span
	for _, rs := range req.GetResourceSpans() {
		resource := decodeAttributes(rs.GetResource().GetAttributes())
		for _, ss := range rs.GetScopeSpans() {
			for _, s := range ss.GetSpans() {
				span := Span{
					Resource:   resource,
					Scope:      ss.GetScope().GetName(),
					TraceID:    hex.EncodeToString(s.TraceId),
					SpanID:     hex.EncodeToString(s.SpanId),
					ParentID:   hex.EncodeToString(s.ParentSpanId),
					TraceState: s.TraceState,
					Name:       s.Name,
					Kind:       s.Kind.String(),
					Start:      int64(s.StartTimeUnixNano),
					End:        int64(s.EndTimeUnixNano),
					Attributes: decodeAttributes(s.Attributes),

					DroppedAttributes: int(s.DroppedAttributesCount),
					DroppedEvents:     int(s.DroppedEventsCount),
					DroppedLinks:      int(s.DroppedLinksCount),
				}
				if code := s.Status.GetCode(); code != 0 {
					span.Status = code.String() + ": " + s.Status.GetMessage()
				}
				for _, e := range s.Events {
					span.Events = append(span.Events, Event{e.Name, int64(e.TimeUnixNano), decodeAttributes(e.Attributes), int(e.DroppedAttributesCount)})
				}
				for _, l := range s.Links {
					span.Links = append(span.Links, Link{
						hex.EncodeToString(l.TraceId), hex.EncodeToString(l.SpanId), l.TraceState, decodeAttributes(l.Attributes), int(l.DroppedAttributesCount),
					})
				}
				spans = append(spans, span)
			}
		}
	}
	return spans
}

// mostAttributes returns the largest number of attributes in one ResourceSpans message.
func mostAttributes(req *coltracepb.ExportTraceServiceRequest) (most int) {
	for _, rs := range req.GetResourceSpans() {
		n := len(rs.GetResource().GetAttributes())
		for _, ss := range rs.GetScopeSpans() {
			for _, s := range ss.GetSpans() {
				n += len(s.Attributes)
				for _, e := range s.Events {
					n += len(e.Attributes)
				}
				for _, l := range s.Links {
					n += len(l.Attributes)
				}
			}
		}
		most = max(most, n)
	}
	return most
}

func decodeAttributes(kvs []*commonpb.KeyValue) Attributes {
	attrs := make(Attributes, len(kvs))
	for _, kv := range kvs {
		attrs[kv.Key] = decodeValue(kv.Value)
	}
	return attrs
}

func decodeValue(value *commonpb.AnyValue) any {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return v.StringValue
	case *commonpb.AnyValue_IntValue:
		return v.IntValue
	case *commonpb.AnyValue_DoubleValue:
		return v.DoubleValue
	case *commonpb.AnyValue_BoolValue:
		return v.BoolValue
	case *commonpb.AnyValue_BytesValue:
		return v.BytesValue
	case *commonpb.AnyValue_KvlistValue:
		return decodeAttributes(v.KvlistValue.GetValues())
	case *commonpb.AnyValue_ArrayValue:
		list := []any{}
		for _, element := range v.ArrayValue.GetValues() {
			list = append(list, decodeValue(element))
		}
		return list
	}
	return nil
}
