package otlp

import (
	"encoding/binary"

	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// scopeField is our instrumentation scope, as a field of ScopeSpans.
var scopeField = protowire.AppendBytes([]byte{tagScope}, appendText(nil, tagScopeName, attr.Scope))

// An origin is a resource, encoded once for all of its spans.
type origin struct {
	resource  *resource.Resource
	encoded   []byte // as a Resource message
	schemaURL string
	head      []byte // the fields of ResourceSpans that come before ScopeSpans
	overhead  int    // the most that a request needs beside the spans
}

func newOrigin(r *resource.Resource) *origin {
	o := &origin{resource: r, encoded: appendAttributes(nil, tagElement, r.Attributes()), schemaURL: validText(r.SchemaURL())}
	o.head = protowire.AppendBytes([]byte{tagResource}, o.encoded)
	if o.schemaURL != "" {
		o.head = appendText(o.head, tagSchemaURL, o.schemaURL)
	}
	o.overhead = len(o.envelope(maxRequestBytes))
	return o
}

// envelope returns what goes before so many bytes of o's spans in a request.
func (o *origin) envelope(spanBytes int) []byte {
	scopeBytes := len(scopeField) + spanBytes
	b := append(make([]byte, 0, o.overhead), tagResourceSpans)
	b = binary.AppendUvarint(b, uint64(len(o.head)+1+protowire.SizeBytes(scopeBytes)))
	b = append(append(b, o.head...), tagScopeSpans)
	return append(binary.AppendUvarint(b, uint64(scopeBytes)), scopeField...)
}
