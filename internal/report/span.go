package report

import (
	"cmp"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// kind says what a span or an event is. The names are those of gpu.activity.type.
type kind string

const (
	kindKernel  kind = "kernel"
	kindMemcpy  kind = "memcpy"
	kindMemset  kind = "memset"
	kindGraph   kind = "graph"
	kindRange   kind = attr.TypeRange
	kindCall    kind = attr.TypeCall
	kindSummary kind = attr.TypeSummary
	kindMark    kind = "mark"
)

func (k kind) isOperation() bool {
	return k == kindKernel || k == kindMemcpy || k == kindMemset || k == kindGraph
}

// A span is a mapper's span with its attributes at hand.
type span struct {
	*spanmap.Span
	attributes
	kind kind
}

// readSpan reports false for spans that show no activity of their own, such as shares.
func readSpan(s *spanmap.Span) (span, bool) {
	attrs := attributes(s.Attributes)
	k := kind(attrs.text(attr.Type))
	return span{s, attrs, k}, k.isOperation() || k == kindRange || k == kindCall || k == kindSummary
}

// fullName tells apart the kernels that share a short name.
func (s *span) fullName() string { return cmp.Or(s.text(attr.KernelName), s.Name) }

type attributes []attribute.KeyValue

func (a attributes) lookup(key attribute.Key) (attribute.Value, bool) {
	for i := range a {
		if a[i].Key == key {
			return a[i].Value, true
		}
	}
	return attribute.Value{}, false
}

func (a attributes) has(key attribute.Key) bool {
	_, ok := a.lookup(key)
	return ok
}

func (a attributes) text(key attribute.Key) string {
	value, _ := a.lookup(key)
	return value.AsString()
}

func (a attributes) number(key attribute.Key) int64 {
	value, _ := a.lookup(key)
	return value.AsInt64()
}

func (a attributes) flag(key attribute.Key) bool {
	value, _ := a.lookup(key)
	return value.AsBool()
}

// processName describes a process, as in "train.py 4711" or "rank 3".
func processName(res *resource.Resource) string {
	attrs := attributes(res.Attributes())
	if attrs.has(attr.Rank) {
		return fmt.Sprintf("rank %d", attrs.number(attr.Rank))
	}
	name := cmp.Or(attrs.text(attr.ExecutableName), attrs.text("service.name"))
	if name == "" || strings.HasPrefix(name, "unknown_service") {
		name = "process"
	}
	if attrs.has(attr.ProcessID) {
		return fmt.Sprintf("%s %d", name, attrs.number(attr.ProcessID))
	}
	return name
}
