package spanmap

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	// A roll-up of scopes is written once nothing was added to it for a while, or when it is old.
	rollupQuiet  = int64(5 * time.Second)
	rollupMaxAge = int64(time.Minute)
	maxRollups   = 1 << 13

	// The most that one costs, on two devices.
	rollupCost = (2 + correlate.OpKinds) * spanCost

	// So many spans of a trace can have roll-ups at once, even if its budget is spent.
	alwaysAllowedParents = 4

	totalsLength = int64(time.Second)
)

// A rollup merges scopes that get no spans of their own. Either they hang under one span
// of a trace that can afford no more, or they are a second's batches that were not kept.
type rollup struct {
	correlate.Destination
	rollupKey
	id            trace.SpanID // of the totals of batches, whose first summary is the root of a trace
	began, latest int64

	kind      correlate.ScopeKind
	account   *correlate.Account // nil unless all its scopes have the same
	scopes    int64
	ops       uint64
	summaries []*correlate.Summary // one for each device
	cpuWait   int64
	totals    [correlate.OpKinds]group
}

// A rollupKey is zero for the totals of batches.
type rollupKey struct {
	ledger *traceLedger
	parent trace.SpanID
}

// A rollupSet holds the roll-ups of scopes that wait to be written.
type rollupSet struct {
	writer    *writer
	onWritten func(kind correlate.ScopeKind, ops uint64)

	open       []*rollup // oldest first
	byKey      map[rollupKey]*rollup
	pendingOps uint64
}

func (set *rollupSet) has(l *traceLedger, parent trace.SpanID) bool {
	return set.byKey[rollupKey{l, parent}] != nil
}

// under returns the roll-up of the scopes under a span.
func (set *rollupSet) under(l *traceLedger, parent trace.SpanID, to *correlate.Destination, now int64) *rollup {
	r := set.byKey[rollupKey{l, parent}]
	if r == nil {
		r = set.begin(rollupKey{l, parent}, to, now)
		l.rollups++
	}
	r.latest = now
	return r
}

// totalsFor returns the totals into which a batch that ended at some time is merged.
func (set *rollupSet) totalsFor(s *correlate.Scope, end int64) *rollup {
	r := set.byKey[rollupKey{}]
	if r == nil || end-r.began >= totalsLength || r.Resource != s.Resource {
		to := correlate.Destination{Resource: s.Resource, TraceID: set.writer.ids.NewTrace(), WallOffset: s.WallOffset}
		r = set.begin(rollupKey{}, &to, end)
		r.id = set.writer.ids.NewSpan()
	}
	return r
}

func (set *rollupSet) begin(key rollupKey, to *correlate.Destination, now int64) *rollup {
	if set.byKey == nil {
		set.byKey = map[rollupKey]*rollup{}
	}
	r := &rollup{Destination: *to, rollupKey: key, began: now}
	set.byKey[key], set.open = r, append(set.open, r)
	return r
}

// addScope merges a scope into a roll-up. Its tree may be nil.
func (set *rollupSet) addScope(r *rollup, s *correlate.Scope, t *tree) {
	if r.scopes == 0 {
		r.kind, r.account = s.Kind, s.Account
	} else if r.account != nil && r.account.Key != s.Account.Key {
		r.account = nil
	}
	r.scopes++
	r.ops += s.Operations()
	set.pendingOps += s.Operations()
	r.cpuWait += s.CPUWait
	for _, summary := range s.Summaries {
		i := slices.IndexFunc(r.summaries, func(merged *correlate.Summary) bool { return merged.Device == summary.Device })
		if i < 0 {
			i, r.summaries = len(r.summaries), append(r.summaries, correlate.NewSummary(summary.Device))
		}
		r.summaries[i].Merge(summary)
	}
	if t != nil {
		t.addTotalsTo(&r.totals)
	}
}

func (r *rollup) isDue(now int64) bool {
	if r.ledger == nil {
		return now-totalsLength >= r.began
	}
	return now-r.latest >= rollupQuiet || now-r.began >= rollupMaxAge
}

// writeDue writes the roll-ups that have waited long enough, and the oldest if there are too many.
func (set *rollupSet) writeDue(now int64) {
	surplus := len(set.open) - maxRollups
	set.open = slices.DeleteFunc(set.open, func(r *rollup) bool {
		if surplus--; surplus < 0 && !r.isDue(now) {
			return false
		}
		set.write(r)
		return true
	})
}

func (set *rollupSet) flush() {
	for _, r := range set.open {
		set.write(r)
	}
	set.open = nil
}

func (set *rollupSet) write(r *rollup) {
	w := set.writer
	before, id, parent := w.emitted, r.id, r.parent
	for _, summary := range r.summaries {
		parts := w.buildSummary(&r.Destination, id, parent, r.kind, summary, r.cpuWait)
		w.add(attr.ScopeCount.Int64(r.scopes), attr.Explanation.String(explainMerged(&parts, r.scopes)))
		if r.account != nil {
			if r.account.Name != "" {
				w.add(attr.ScopeName.String(r.account.Name))
			}
			w.addLabels(r.account)
		}
		w.write()
		if r.cpuWait = 0; id.IsValid() {
			id, parent = trace.SpanID{}, id
		}
	}
	for kind := range r.totals {
		if r.totals[kind].count > 0 {
			w.buildGroup(&r.Destination, trace.SpanID{}, parent, otherNames[kind], &r.totals[kind])
			w.write()
		}
	}
	if textBytes := w.takeTextBytes(); r.ledger != nil {
		r.ledger.spent += int(w.emitted-before)*spanCost + textBytes
		r.ledger.rollups--
	}
	if set.byKey[r.rollupKey] == r {
		delete(set.byKey, r.rollupKey)
	}
	set.pendingOps -= r.ops
	set.onWritten(r.kind, r.ops)
}
