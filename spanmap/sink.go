package spanmap

import (
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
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
	content correlate.Interval // of all that will get spans; its operations count once it has finished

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
	return k.newState(s)
}

func (k *spanSink) newState(s *correlate.Scope) *scopeState {
	state := bounded.Carve(&k.unusedStates, 16) // So a scope costs no allocation of its own.
	s.SinkState = state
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

// detailedState returns the state of a scope whose records get spans, and otherwise nil.
func (k *spanSink) detailedState(s *correlate.Scope) *scopeState {
	if !s.Sampled {
		return nil
	}
	if state := k.stateOf(s); state.detail != DetailSummary {
		return state
	}
	return nil
}

func (k *spanSink) Launch(l *correlate.Launch) {
	s := l.Owner.Scope
	state := k.detailedState(s)
	if state == nil {
		return
	}
	for i := range l.NewCalls {
		if c := &l.NewCalls[i]; state.detail == DetailAll || (c.End-c.Start >= slowCall || isFailure(c.Status)) && !c.CallerID.IsValid() {
			k.keepCall(c, state)
		}
	}
	var caller trace.SpanID
	if l.Call != nil && state.detail == DetailAll {
		caller = l.Call.ID // The call stands between range and operation.
	}
	var it item
	it.parent, it.stack, it.method = k.parentFor(l.Owner, caller), l.Owner.Stack, l.Owner.Method
	it.correlation, it.launched = l.Correlation, l.Call != nil
	for i := range l.Ops {
		op := &l.Ops[i]
		it.name, it.spec, it.start, it.end, it.bytes, it.attributes = op.Name, op.OpSpec, op.Start, op.End, op.Bytes, op.Attributes()
		if it.launched {
			it.launchDelay = op.Start - l.Call.Start
		}
		k.keep(s, state, &it)
	}
}

func (k *spanSink) keepCall(c *correlate.Call, state *scopeState) {
	var it item
	it.name, it.start, it.end, it.stack = c.Name, c.Start, c.End, c.Owner.Stack
	it.id, it.parent, it.correlation, it.thread, it.status = c.ID, k.parentFor(c.Owner, c.CallerID), c.Correlation, c.Thread, c.Status
	if isFailure(c.Status) {
		it.name, state.failed = k.failures.of(c), true
	}
	state.content.Cover(it.start, it.end)
	k.keep(c.Owner.Scope, state, &it)
}

func (k *spanSink) Range(r *correlate.Range) {
	if state := k.detailedState(r.Owner.Scope); state != nil {
		it := rangeItem(r)
		it.parent = k.parentFor(r.Owner, trace.SpanID{})
		state.content.Cover(it.start, it.end)
		k.keep(r.Owner.Scope, state, &it)
	}
}

// parentFor returns the span under which a record goes: the call that caused it, if that
// has a span, or else its owner's.
func (k *spanSink) parentFor(o *correlate.Owner, caller trace.SpanID) trace.SpanID {
	switch s := o.Scope; {
	case s.IsLate() && k.originState(s).folded:
		return s.Root
	case caller != trace.SpanID{}:
		return caller
	}
	return o.Span
}

// keep writes an item, or adds it to its scope's tree.
func (k *spanSink) keep(s *correlate.Scope, state *scopeState, it *item) {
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
