package spanmap

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	// A roll-up is written once nothing was added to it for a while, or when it is old.
	rollupQuiet  = int64(5 * time.Second)
	rollupMaxAge = int64(time.Minute)
	maxRollups   = 1 << 13
)

// A rollup merges the scopes and shares of a trace that can afford no more spans. It
// and its ledger point to each other until it is written.
type rollup struct {
	correlate.Destination
	ledger        *traceLedger
	began, latest int64

	parent    trace.SpanID // where the first scope would have hung
	kind      correlate.ScopeKind
	scopes    int64
	summaries []*correlate.Summary // one for each device
	cpuWait   int64
	totals    [correlate.OpKinds]group

	shares share
}

// addScope merges a scope in. Its tree may be nil.
func (r *rollup) addScope(s *correlate.Scope, parent trace.SpanID, t *tree) {
	if r.scopes == 0 {
		r.parent, r.kind = parent, s.Kind
	}
	r.scopes++
	r.cpuWait += s.CPUWait
	for _, summary := range s.Summaries {
		i := slices.IndexFunc(r.summaries, func(merged *correlate.Summary) bool { return merged.Device == summary.Device })
		if i < 0 {
			i, r.summaries = len(r.summaries), append(r.summaries, correlate.NewSummary(summary.Device))
		}
		r.summaries[i].Merge(summary)
	}
	if t != nil {
		for kind := range r.totals {
			r.totals[kind].merge(&t.totals[kind])
		}
	}
}

// A rollupSet holds the roll-ups that wait to be written.
type rollupSet struct {
	writer *writer
	open   []*rollup // oldest first
}

// of returns the roll-up of a trace, to which the caller adds something.
func (set *rollupSet) of(l *traceLedger, to *correlate.Destination, now int64) *rollup {
	if l.rollup == nil {
		l.rollup = &rollup{Destination: *to, ledger: l, began: now}
		set.open = append(set.open, l.rollup)
	}
	l.rollup.latest = now
	return l.rollup
}

// writeDue writes the roll-ups that have waited long enough, and the oldest if there are too many.
func (set *rollupSet) writeDue(now int64) {
	surplus := len(set.open) - maxRollups
	set.open = slices.DeleteFunc(set.open, func(r *rollup) bool {
		surplus--
		if surplus < 0 && now-r.latest < rollupQuiet && now-r.began < rollupMaxAge {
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
	before := w.emitted
	for _, summary := range r.summaries {
		w.buildSummary(&r.Destination, trace.SpanID{}, r.parent, r.kind, summary, r.cpuWait)
		w.add(attr.ScopeCount.Int64(r.scopes))
		w.write()
		r.cpuWait = 0
	}
	for kind := range r.totals {
		if r.totals[kind].count > 0 {
			w.buildGroup(&r.Destination, trace.SpanID{}, r.parent, otherNames[kind], &r.totals[kind])
			w.write()
		}
	}
	if r.shares.batches > 0 {
		w.writeShare(&r.Destination, &r.shares)
	}
	r.ledger.spent += int(w.emitted-before) * spanCost
	r.ledger.rollup = nil
}
