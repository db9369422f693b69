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
	overhead  int // the most that a request needs beside the spans
}

func newOrigin(r *resource.Resource) *origin {
	o := &origin{resource: r, encoded: appendAttributes(nil, tagElement, r.Attributes()), schemaURL: validText(r.SchemaURL())}
	o.overhead = len(o.envelope(maxRequestBytes))
	return o
}

// envelope returns what goes before so many bytes of o's spans in a request.
func (o *origin) envelope(spanBytes int) []byte {
	inner := protowire.AppendBytes([]byte{tagResource}, o.encoded)
	if o.schemaURL != "" {
		inner = appendText(inner, tagSchemaURL, o.schemaURL)
	}
	inner = binary.AppendUvarint(append(inner, tagScopeSpans), uint64(len(scopeField)+spanBytes))
	inner = append(inner, scopeField...)
	return append(binary.AppendUvarint([]byte{tagResourceSpans}, uint64(len(inner)+spanBytes)), inner...)
}
