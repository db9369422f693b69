package spanmap

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// maxMemberLinks bounds the root span of a batch. Members past it still link to the batch.
const maxMemberLinks = 1024

// Settled emits the scopes that have finished. The slowest go first, so that they keep
// their detail when a limit is near.
func (k *spanSink) Settled(progress correlate.Progress, finished []*correlate.Scope) {
	k.budget.progress = progress
	reserved := 0 // spans that the scopes still to come need for their totals
	for _, s := range finished {
		switch {
		case s.Kind == correlate.Window && k.hideUnowned:
			k.drop(s, anomaly.Unowned)
		case !s.Sampled:
			k.outcomes.unsampled += s.Operations()
		default:
			for _, summary := range s.Summaries {
				k.stateOf(s).content.Merge(summary.Times())
			}
			if s.Kind == correlate.Batch {
				merged := k.mergeUnlessKept(s)
				if k.addShares(s); merged {
					k.releaseDetail(s)
					continue
				}
			}
			reserved += k.minimumSpans(s)
			k.finishing = append(k.finishing, s)
		}
	}
	slices.SortStableFunc(k.finishing, func(a, b *correlate.Scope) int {
		return cmp.Compare(k.stateOf(b).content.Duration(), k.stateOf(a).content.Duration())
	})
	for _, s := range k.finishing {
		reserved -= k.minimumSpans(s)
		k.finish(s, reserved)
	}
	k.finishing = bounded.Emptied(k.finishing)
	k.rollups.writeDue(progress.Now)
	k.shareRollups.writeDue(progress.Now)
	k.trees.trim(progress.Now)
}

func (k *spanSink) drop(s *correlate.Scope, reason anomaly.Reason) {
	k.outcomes.dropped += s.Operations()
	k.anomalies.Add(reason, s.Operations())
}

// represent counts operations whose spans have been written.
func (k *spanSink) represent(kind correlate.ScopeKind, ops uint64) {
	k.outcomes.represented += ops
	if kind == correlate.Batch {
		k.shareRollups.batchOps += ops
	}
}

func (k *spanSink) finish(s *correlate.Scope, reserved int) {
	switch k.emitScope(s, reserved) {
	case show:
		k.represent(s.Kind, s.Operations())
	case drop:
		k.drop(s, anomaly.RateLimited)
	case rollUp: // They count when the roll-up is written.
	}
	k.releaseDetail(s)
}

func (k *spanSink) releaseDetail(s *correlate.Scope) {
	state := k.stateOf(s)
	if state.tree != nil {
		k.trees.put(state.tree)
	}
	state.tree, state.marks = nil, markSet{}
}

// needsRange reports whether a scope's own range is still to be written. One that the
// program did not name is only worth writing for the sake of its content.
func (k *spanSink) needsRange(s *correlate.Scope) bool {
	if s.Range.Name == nil || k.originState(s).rangeWritten || k.detailOf(s) == DetailSummary {
		return false
	}
	return k.stateOf(s).content.Valid || s.HasName()
}

// minimumSpans returns the fewest spans in which a scope adds up.
func (k *spanSink) minimumSpans(s *correlate.Scope) int {
	state := k.stateOf(s)
	count := len(s.Summaries)
	if k.needsRange(s) || count == 0 && state.marks.count > 0 {
		count++
	}
	return count + state.tree.minimumSpans()
}

// emitScope writes a sampled scope in as much detail as its trace and the rate limit
// allow, after leaving room for some reserved spans.
func (k *spanSink) emitScope(s *correlate.Scope, reserved int) decision {
	state, minimum := k.stateOf(s), k.minimumSpans(s)
	if minimum == 0 && !state.content.Valid {
		return show
	}
	ledger := &k.originState(s).ledger
	if !s.Standalone {
		ledger = k.budget.ledgerOf(s.TraceID)
	}
	treeMinimum := state.tree.minimumSpans() * spanCost
	fixed := minimum*spanCost - treeMinimum + len(s.Summaries)*(summaryCost-spanCost) // all but the tree
	if k.needsRange(s) {
		fixed += costOf(s.Range.Name, s.Range.Attributes) - spanCost + min(len(s.Members), maxMemberLinks)*linkBytes
	}

	decided := k.budget.decide(state.detail, ledger, fixed+treeMinimum)
	switch decided {
	case rollUp:
		state.folded = true
		k.dropMarks(state)
		return k.rollUpScope(s, ledger)
	case drop:
		state.folded = true
	case show:
		allowance := k.budget.allowance(ledger) - fixed
		if state.maxSpans > 0 {
			allowance = min(allowance, state.maxSpans*spanCost)
		}
		if state.detail == DetailAuto && state.marks.bytes > allowance-treeMinimum {
			k.dropMarks(state)
		}
		ledger.spent += fixed + state.marks.bytes
		if state.tree != nil {
			byRate := min(max(k.budget.spansLeft()-reserved-minimum, 0), k.budget.traceLimit)*spanCost + treeMinimum
			ledger.spent += k.writeTree(s, max(min(allowance-state.marks.bytes, byRate), treeMinimum))
		}
		k.writeRangeAndSummaries(s, ledger)
	}
	return decided
}

// writeTree writes a scope's tree within a budget, and returns what that cost.
func (k *spanSink) writeTree(s *correlate.Scope, budget int) (cost int) {
	state := k.stateOf(s)
	result := k.folder.fold(state.tree, budget)
	state.folded = result.folded
	for i := range result.spans {
		span := &result.spans[i]
		parent := cmp.Or(span.parent, s.Root)
		if span.group == nil {
			k.writer.buildItem(&s.Destination, span.item, parent)
		} else {
			k.writer.buildGroup(&s.Destination, span.id, parent, span.name, span.group)
		}
		k.writer.writeWith(state.marks.take(span.id))
	}
	return result.cost
}

// writeRangeAndSummaries writes a scope's own range and its summaries. The first of
// these takes the marks that have found no other place.
func (k *spanSink) writeRangeAndSummaries(s *correlate.Scope, ledger *traceLedger) {
	w, state, origin := k.writer, k.stateOf(s), k.originState(s)
	marks := state.marks.takeAll()
	switch {
	case k.needsRange(s):
		w.buildScopeRange(s, state.content)
		w.writeWith(marks)
		origin.rangeWritten, marks = true, nil
	case len(s.Summaries) == 0 && len(marks) > 0:
		w.build(&s.Destination, trace.SpanID{}, s.Root, "gpu scope", attr.TypeRange, state.content)
		w.writeWith(marks)
	}

	var name *correlate.Name
	if s.HasName() {
		name = s.Range.Name
	}
	cpuWait := s.CPUWait // It counts in the first summary alone.
	for _, summary := range s.Summaries {
		id, parent := trace.SpanID{}, s.Root
		if state.detail == DetailSummary {
			// The first summary stands in for the scope's own range.
			if s.Range.Name != nil && !origin.rangeWritten {
				id, parent, origin.rangeWritten = s.Root, s.Parent, true
			} else if s.Parent.IsValid() {
				parent = s.Parent
			}
		}
		parts := w.buildSummary(&s.Destination, id, parent, s.Kind, summary, cpuWait)
		w.span.Attributes = spanattr.SummaryScope(w.span.Attributes, name, len(s.Members), s.Range.Attributes, s.IsLate() || summary.Late)
		w.addLabels(s.Account)
		w.add(attr.Explanation.String(explainSummary(&parts, s, summary)))
		id = w.span.SpanID
		w.writeWith(marks)
		marks, cpuWait = nil, 0
		ledger.spent += w.takeTextBytes()
		if s.Kind == correlate.Request {
			k.writeWaitBar(state.detail, ledger, &s.Destination, id, summary.Times(), &parts)
		}
	}
}

// rollUpScope adds a scope to the roll-up of the span under which it hangs, unless that
// would take more spans than the rate limit allows.
func (k *spanSink) rollUpScope(s *correlate.Scope, ledger *traceLedger) decision {
	if len(s.Summaries) == 0 {
		return rollUp
	}
	parent := s.Parent
	if k.originState(s).rangeWritten {
		parent = s.Root
	}
	if !k.rollups.has(ledger, parent) && !k.budget.canAffordRollup(ledger) {
		parent = trace.SpanID{} // Under any span, this work would seem to be that span's.
	}
	if !k.rollups.has(ledger, parent) && k.budget.isOverdrawn() {
		return drop
	}
	k.rollups.addScope(k.rollups.under(ledger, parent, &s.Destination, k.budget.progress.Now), s, k.stateOf(s).tree)
	return rollUp
}

// writeShareRollup writes a roll-up of some shares, unless even that is past the rate limit.
func (k *spanSink) writeShareRollup(s *share, shares uint64) {
	ledger := k.budget.ledgerOf(s.TraceID)
	if k.budget.decide(s.detail, ledger, spanCost) != show && k.budget.isOverdrawn() {
		k.anomalies.Add(anomaly.SharesDropped, shares)
		return
	}
	k.writeShare(s, ledger)
}
