package report

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const maxRanked = 50

// A ranking keeps the slowest scopes. Windows are all alike in length, so they
// are ranked apart, by busy time.
type ranking struct {
	scopes, windows []scope
}

// A scope is one summary.
type scope struct {
	split
	trace      trace.TraceID
	summary    trace.SpanID
	device     deviceKey
	kind       string
	name       string
	start      int64
	operations uint64
}

func (s scope) weight() int64 {
	if s.kind == attr.ScopeWindow {
		return s.busy
	}
	return s.total()
}

func heaviestFirst(a, b scope) int {
	return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.start, b.start))
}

func (r *ranking) add(s *span) {
	added := scope{
		split:      splitOf(s),
		trace:      s.TraceID,
		summary:    s.SpanID,
		device:     deviceKey{s.Resource, s.number(attr.DeviceID)},
		kind:       s.text(attr.ScopeKind),
		name:       cmp.Or(s.text(attr.ScopeName), s.text(attr.ScopeKind)),
		start:      s.Start,
		operations: uint64(s.number(attr.SummaryOpCount)),
	}
	list := &r.scopes
	if added.kind == attr.ScopeWindow {
		list = &r.windows
	}
	if at, _ := slices.BinarySearchFunc(*list, added, heaviestFirst); at < maxRanked {
		*list = slices.Insert(*list, at, added)
		*list = (*list)[:min(len(*list), maxRanked)]
	}
}

// top returns the ranking that says most, with its heading.
func (r *ranking) top() (heading string, scopes []scope) {
	if len(r.scopes) == 0 {
		return "Busiest windows", r.windows
	}
	for _, s := range r.scopes {
		if s.kind != attr.ScopeStep {
			return "Slowest scopes", r.scopes
		}
	}
	return "Slowest steps", r.scopes
}
