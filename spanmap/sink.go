package spanmap

import (
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// slowCall is the length from which DetailAuto shows a call that succeeded. A slow
// cudaMalloc or module load is often what explains idle time.
const slowCall = int64(time.Millisecond)

// A spanSink turns a correlator's records into spans. At DetailAll it writes each record
// at once. At DetailAuto it keeps them in their scope's tree until the scope finishes,
// since only then is the budget known (finish.go).
type spanSink struct {
	details     detailHistory
	hideUnowned bool
	anomalies   anomaly.Counts

	writer       *writer
	trees        treeSet
	budget       *budget
	rollups      rollupSet
	shareRollups shareRollupSet
	steps        stepPicker
	folder       folder
	failures     failureNames

	outcomes     outcomes
	item         item // reused for each record
	unusedStates []scopeState
	finishing    []*correlate.Scope
}

// outcomes counts the operations of finished scopes.
type outcomes struct{ represented, unsampled, dropped uint64 }

func newSpanSink(c *config, ids *correlate.IDs, anomalies anomaly.Counts, emit func(*Span)) *spanSink {
	w := newWriter(emit, ids)
	w.foldCounts = c.foldCounts
	k := &spanSink{
		details: detailHistory{first: c.detail}, hideUnowned: c.hideUnowned, anomalies: anomalies,
		writer: w, trees: newTreeSet(c.traceLimit), budget: newBudget(c, &w.emitted), steps: newStepPicker(),
		failures: newFailureNames(),
	}
	k.rollups, k.shareRollups = rollupSet{writer: w, onWritten: k.represent}, shareRollupSet{write: k.writeShareRollup}
	return k
}

// A scopeState is what the sink knows about a sampled scope.
type scopeState struct {
	detail Detail

	// These are empty once the scope has finished.
	tree    *tree
	marks   markSet
	content correlate.Interval // of all that will get spans

	failed   bool // one of its calls did
	maxSpans int  // in its tree, if it may have fewer than its trace allows

	// These are used on an origin alone, and hold for its late scopes too.
	ledger       traceLedger // of a standalone scope
	rangeWritten bool
	folded       bool              // its ranges did not all get spans under their own ids
	merged       bool              // it is a batch that was not kept
	totals       trace.SpanContext // in which it counts then
}

func (k *spanSink) stateOf(s *correlate.Scope) *scopeState {
	if state, ok := s.SinkState.(*scopeState); ok {
		return state
	}
	if len(k.unusedStates) == 0 {
		k.unusedStates = make([]scopeState, 16) // So a scope costs no allocation of its own.
	}
	state := &k.unusedStates[0]
	s.SinkState, k.unusedStates = state, k.unusedStates[1:]
	if s.IsLate() {
		state.detail = k.detailOf(s.Origin)
	} else {
		state.detail = k.details.at(s.Began)
	}
	return state
}

// originState returns the state of the scope that s continues, or else its own.
func (k *spanSink) originState(s *correlate.Scope) *scopeState {
	if s.IsLate() {
		s = s.Origin
	}
	return k.stateOf(s)
}

func (k *spanSink) detailOf(s *correlate.Scope) Detail { return k.stateOf(s).detail }

// keepsDetail reports whether an owner's records get spans.
func (k *spanSink) keepsDetail(o *correlate.Owner) bool {
	return o.Scope.Sampled && k.detailOf(o.Scope) != DetailSummary
}

func (k *spanSink) Operation(op *correlate.Operation) {
	if !k.keepsDetail(op.Owner) {
		return
	}
	it := &k.item
	*it = item{}
	it.OpSpec, it.start, it.end, it.stack = op.OpSpec, op.Start, op.End, op.Owner.Stack
	it.correlation, it.bytes, it.attributes = op.Correlation, op.Bytes, op.Attributes
	if op.Launch != nil {
		it.launched, it.launchDelay = true, op.Start-op.Launch.Start
	}
	if k.detailOf(op.Owner.Scope) == DetailAll {
		it.parent = op.LaunchID // The call stands between range and operation.
	}
	k.keep(op.Owner, it)
}

func (k *spanSink) Call(c *correlate.Call) {
	failed := isFailure(c.Status)
	if !k.keepsDetail(c.Owner) || k.detailOf(c.Owner.Scope) == DetailAuto && (c.End-c.Start < slowCall && !failed || c.CallerID.IsValid()) {
		return
	}
	it := &k.item
	*it = item{}
	it.Name, it.start, it.end, it.stack = c.Name, c.Start, c.End, c.Owner.Stack
	it.id, it.parent, it.correlation, it.thread, it.status = c.ID, c.CallerID, c.Correlation, c.Thread, c.Status
	if failed {
		it.Name, k.stateOf(c.Owner.Scope).failed = k.failures.of(c), true
	}
	k.keep(c.Owner, it)
}

func (k *spanSink) Range(r *correlate.Range) {
	if k.keepsDetail(r.Owner) {
		k.item = rangeItem(r)
		k.keep(r.Owner, &k.item)
	}
}

// keep writes an item, or adds it to its scope's tree. Unless the item has a parent
// already, that is its owner's span.
func (k *spanSink) keep(o *correlate.Owner, it *item) {
	s, state := o.Scope, k.stateOf(o.Scope)
	if it.parent == (trace.SpanID{}) {
		it.parent = o.Span
	}
	if s.IsLate() && k.originState(s).folded {
		it.parent = s.Root
	}
	state.content.Cover(it.start, it.end)
	if state.detail == DetailAll {
		k.writer.buildItem(&s.Destination, it, it.parent)
		k.writer.writeWith(state.marks.take(it.id))
		return
	}
	if state.tree == nil {
		state.tree = k.trees.get()
		if isStep(s) {
			state.tree.limit = min(state.tree.limit, maxStepSpans)
		}
	}
	if shrunk := k.trees.add(state.tree, it); shrunk {
		k.anomalies.Add(anomaly.OpenScopeMemory, 1)
	}
}
