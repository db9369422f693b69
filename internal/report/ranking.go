package report

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/attr"
)

const (
	maxRanked = 50

	// A summary leaves the mapper together with its scope's root, so a name need not be remembered for long.
	maxRecentNames = 1024
)

// A ranking keeps the slowest scopes. Windows are all alike in length, so they
// are ranked apart, by busy time.
type ranking struct {
	scopes, windows []scope

	// The names of the latest root spans, in two generations.
	recent, older map[spanKey]string
}

type spanKey struct {
	trace trace.TraceID
	span  trace.SpanID
}

// A scope is one summary.
type scope struct {
	split
	root       spanKey
	summary    trace.SpanID
	device     deviceKey
	kind       string
	name       string // empty where the root is the application's span
	start      int64
	operations uint64
}

func (s scope) title() string { return cmp.Or(s.name, s.kind, "scope") }

func (s scope) weight() int64 {
	if s.kind == attr.ScopeWindow {
		return s.busy
	}
	return s.total()
}

func heaviestFirst(a, b scope) int {
	return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.start, b.start))
}

func newRanking() *ranking { return &ranking{recent: map[spanKey]string{}} }

func (r *ranking) addSummary(s *span) {
	root := spanKey{s.TraceID, s.ParentID}
	added := scope{
		split:      splitOf(s),
		root:       root,
		summary:    s.SpanID,
		device:     deviceKey{s.Resource, s.number(attr.DeviceID)},
		kind:       s.text(attr.ScopeKind),
		name:       cmp.Or(r.recent[root], r.older[root]),
		start:      s.Start,
		operations: uint64(s.number(attr.SummaryOpCount)),
	}
	list := r.listOf(added.kind)
	if at, _ := slices.BinarySearchFunc(*list, added, heaviestFirst); at < maxRanked {
		*list = slices.Insert(*list, at, added)
		*list = (*list)[:min(len(*list), maxRanked)]
	}
}

// addRange names the summaries of a scope's root, whichever comes first.
func (r *ranking) addRange(s *span) {
	if !s.has(attr.ScopeKind) {
		return
	}
	root := spanKey{s.TraceID, s.SpanID}
	list := *r.listOf(s.text(attr.ScopeKind))
	for i := range list {
		if list[i].root == root {
			list[i].name = s.Name
		}
	}
	if len(r.recent) >= maxRecentNames {
		r.recent, r.older = map[spanKey]string{}, r.recent
	}
	r.recent[root] = s.Name
}

func (r *ranking) listOf(kind string) *[]scope {
	if kind == attr.ScopeWindow {
		return &r.windows
	}
	return &r.scopes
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
