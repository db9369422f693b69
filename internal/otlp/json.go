package otlp

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// OTLP/JSON differs from protobuf's own JSON in its hex ids, and protojson would
// be many times slower. So a table describes the fields that the encoder writes,
// and one loop turns its bytes into JSON.

type jsonKind uint8

const (
	jsonText jsonKind = iota
	jsonHex
	jsonBase64
	jsonNumber
	jsonInt64 // in quotes, as JSON's numbers lack the precision
	jsonBool
	jsonDouble
	jsonObject
	jsonArray // of objects; the encoder writes them one after another
)

type jsonField struct {
	prefix string // the name, in quotes, and a colon
	kind   jsonKind
	fields jsonFields // of an object
}

// jsonFields is indexed by tag.
type jsonFields []jsonField

var jsonSpan, jsonResource = jsonSchema()

func jsonSchema() (span, resource jsonFields) {
	value := make(jsonFields, tagBytes+1) // filled below, since it contains itself
	keyValue := jsonFields{
		tagKey:   {`"key":`, jsonText, nil},
		tagValue: {`"value":`, jsonObject, value},
	}
	copy(value, jsonFields{
		tagString: {`"stringValue":`, jsonText, nil},
		tagBool:   {`"boolValue":`, jsonBool, nil},
		tagInt:    {`"intValue":`, jsonInt64, nil},
		tagDouble: {`"doubleValue":`, jsonDouble, nil},
		tagArray:  {`"arrayValue":`, jsonObject, jsonFields{tagElement: {`"values":`, jsonArray, value}}},
		tagMap:    {`"kvlistValue":`, jsonObject, jsonFields{tagElement: {`"values":`, jsonArray, keyValue}}},
		tagBytes:  {`"bytesValue":`, jsonBase64, nil},
	})
	var (
		attributes = jsonField{`"attributes":`, jsonArray, keyValue}
		traceID    = jsonField{`"traceId":`, jsonHex, nil}
		spanID     = jsonField{`"spanId":`, jsonHex, nil}
		traceState = jsonField{`"traceState":`, jsonText, nil}
		name       = jsonField{`"name":`, jsonText, nil}
		dropped    = jsonField{`"droppedAttributesCount":`, jsonNumber, nil}
		flags      = jsonField{`"flags":`, jsonNumber, nil}
	)
	event := jsonFields{
		tagEventTime: {`"timeUnixNano":`, jsonInt64, nil}, tagEventName: name, tagEventAttribute: attributes, tagEventDropped: dropped,
	}
	link := jsonFields{
		tagTraceID: traceID, tagSpanID: spanID, tagTraceState: traceState, tagLinkAttribute: attributes, tagLinkDropped: dropped, tagLinkFlags: flags,
	}
	status := jsonFields{tagStatusMessage: {`"message":`, jsonText, nil}, tagStatusCode: {`"code":`, jsonNumber, nil}}
	span = jsonFields{
		tagTraceID:       traceID,
		tagSpanID:        spanID,
		tagTraceState:    traceState,
		tagSpanParent:    {`"parentSpanId":`, jsonHex, nil},
		tagSpanName:      name,
		tagSpanKind:      {`"kind":`, jsonNumber, nil},
		tagSpanStart:     {`"startTimeUnixNano":`, jsonInt64, nil},
		tagSpanEnd:       {`"endTimeUnixNano":`, jsonInt64, nil},
		tagSpanAttribute: attributes,
		tagSpanEvent:     {`"events":`, jsonArray, event},
		tagSpanLink:      {`"links":`, jsonArray, link},
		tagSpanStatus:    {`"status":`, jsonObject, status},
		tagSpanFlags:     flags,

		tagSpanDroppedAttributes: dropped,
		tagSpanDroppedEvents:     {`"droppedEventsCount":`, jsonNumber, nil},
		tagSpanDroppedLinks:      {`"droppedLinksCount":`, jsonNumber, nil},
	}
	return span, jsonFields{tagElement: attributes}
}

// appendJSON appends b as one request, on one line.
func appendJSON(out []byte, b batch) []byte {
	out = append(out, `{"resourceSpans":[`...)
	for _, group := range b.groups() {
		from := group[0].from
		out = append(separate(out), `{"resource":`...)
		out = appendObject(out, from.encoded, jsonResource)
		out = append(out, `,"scopeSpans":[{"scope":{"name":"`+attr.Scope+`"},"spans":[`...)
		for _, p := range group {
			for rest := p.data; len(rest) > 0; {
				var span []byte
				_, _, span, rest = nextField(rest)
				out = appendObject(separate(out), span, jsonSpan)
			}
		}
		out = append(out, `]}]`...)
		if from.schemaURL != "" {
			out = appendQuoted(append(out, `,"schemaUrl":`...), []byte(from.schemaURL))
		}
		out = append(out, '}')
	}
	return append(out, `]}`...)
}

// separate appends a comma, unless an array or object has just begun.
func separate(out []byte) []byte {
	if last := out[len(out)-1]; last == '[' || last == '{' {
		return out
	}
	return append(out, ',')
}

func appendObject(out, message []byte, fields jsonFields) []byte {
	out = append(out, '{')
	for previous := uint64(0); len(message) > 0; {
		tag, n, data, rest := nextField(message)
		field := &fields[tag]
		if tag != previous {
			out = append(separate(out), field.prefix...)
		}
		switch field.kind {
		case jsonText:
			out = appendQuoted(out, data)
		case jsonHex:
			out = append(hex.AppendEncode(append(out, '"'), data), '"')
		case jsonBase64:
			out = append(base64.StdEncoding.AppendEncode(append(out, '"'), data), '"')
		case jsonNumber:
			out = strconv.AppendUint(out, n, 10)
		case jsonInt64:
			out = append(strconv.AppendInt(append(out, '"'), int64(n), 10), '"')
		case jsonBool:
			out = strconv.AppendBool(out, n != 0)
		case jsonDouble:
			out = appendDouble(out, math.Float64frombits(n))
		case jsonObject:
			out = appendObject(out, data, field.fields)
		case jsonArray:
			if tag == previous {
				out[len(out)-1] = ',' // the array goes on after all
			} else {
				out = append(out, '[')
			}
			out = append(appendObject(out, data, field.fields), ']')
		}
		previous, message = tag, rest
	}
	return append(out, '}')
}

func appendDouble(out []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(out, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(out, `"-Infinity"`...)
	}
	return strconv.AppendFloat(out, f, 'g', -1, 64)
}

// appendQuoted appends valid UTF-8 as a JSON string.
func appendQuoted(out, text []byte) []byte {
	const digits = "0123456789abcdef"
	out = append(out, '"')
	from := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out, from = append(out, text[from:i]...), i+1
		if c < ' ' {
			out = append(out, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		} else {
			out = append(out, '\\', c)
		}
	}
	return append(append(out, text[from:]...), '"')
}
