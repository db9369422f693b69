package correlate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// Programs that never end their ranges meet these limits, and their oldest ranges are closed.
const (
	maxDepth   = 1024    // pushed on one thread
	maxFrames  = 1 << 16 // pushed on all threads, which also caps the open scopes
	maxStarted = 1 << 14
)

// A frame is an open range.
type frame struct {
	id     uint64
	since  int64
	record Range  // of its current segment, as far as that is known
	opens  *Scope // if it is a scope

	// Libraries that write version 1 of the stream claim work for a range that has
	// "traceparent=" anywhere in its name, even if that makes no scope.
	mayBeClaimed bool

	outside, inside Owner
}

func (e *rangeEvent) frame() frame {
	return frame{id: e.ID, since: e.Time, opens: e.opens, mayBeClaimed: e.mayBeClaimed, record: Range{Name: e.name, Thread: e.Thread, Attributes: e.Attributes}}
}

// below returns the owner of what a thread begins on top of its first depth frames.
func (n *nester) below(th *thread, depth int) Owner {
	if depth == 0 {
		return n.outsideRanges()
	}
	return th.stack[depth-1].inside
}

// top returns the owner of what a thread begins now.
func (n *nester) top(threadID int64) Owner {
	th := n.thread(threadID)
	return n.below(th, len(th.stack))
}

func (n *nester) push(e *rangeEvent) {
	if n.frameCount == maxFrames {
		n.closeOldestThreads(e.Time)
	}
	th := n.thread(e.Thread)
	if len(th.stack) == maxDepth {
		n.markUnclosed(&th.stack[0])
		n.remove(th, 0, e.Time)
	}
	th.stack = append(th.stack, e.frame())
	n.frameCount++
	n.enter(th, len(th.stack)-1, e.Time)
}

func (n *nester) pop(e *rangeEvent) {
	th := n.thread(e.Thread)
	for i := len(th.stack) - 1; i >= 0; i-- {
		if th.stack[i].id == e.ID {
			n.remove(th, i, e.Time)
			return
		}
	}
	n.config.Anomalies.Add(anomaly.UnmatchedRangeEnd, 1)
}

// remove closes a frame, which need not be the top one.
func (n *nester) remove(th *thread, i int, at int64) {
	f := &th.stack[i]
	wasScope, claim := f.opens != nil && !f.opens.spec.Step, f.inside.claim
	n.addToHistory(th, i, at)
	n.leave(f, at)
	th.stack = slices.Delete(th.stack, i, i+1)
	n.frameCount--

	// A range that outlives its request must not draw later work into that request.
	for ; wasScope && i < len(th.stack) && th.stack[i].inside.claim == claim; i++ {
		n.addToHistory(th, i, at)
		th.stack[i].since = at
		n.cut(th, i, at)
	}
}

// enter begins a segment of the frame at some depth.
func (n *nester) enter(th *thread, depth int, at int64) {
	f := &th.stack[depth]
	f.record.Start = at
	if f.opens != nil && f.opens.spec.Lost {
		n.scopes.participants.losses++
	}
	switch s := f.opens; {
	case s == nil:
		n.enterRange(f, n.below(th, depth))
		if f.mayBeClaimed && f.inside.Scope.Kind != Window {
			n.claimable.Put(f.id, f.inside.Scope)
		}
		return
	case s.hasOwner():
		n.enterScope(f, s)
	default:
		n.enterRange(f, n.scopes.unowned())
	}
	f.inside.claim = f.id
}

func (n *nester) enterScope(f *frame, s *Scope) {
	n.scopes.begin(s, f.record.Name)
	f.inside = s.rootOwner(ByThread)
	s.Range.Thread, s.Range.Attributes, s.Range.Segment = f.record.Thread, f.record.Attributes, f.record.Segment
	n.claimable.Put(f.id, s)
	if s.Kind == Step {
		n.openSteps = append(n.openSteps, s)
	}
	if n.config.GuessByProcess {
		n.openScopes = append(n.openScopes, s)
	}
}

func (n *nester) enterRange(f *frame, outside Owner) {
	f.outside, f.inside = outside, outside
	outside.Scope.hold()
	if f.record.Name == nil {
		return
	}
	f.record.ID, f.record.Stack = n.config.IDs.NewSpan(), n.names.stack(outside.Stack, f.record.Name)
	f.inside.Span, f.inside.Stack, f.inside.Method = f.record.ID, f.record.Stack, ByThread
}

// leave ends a frame's segment.
func (n *nester) leave(f *frame, at int64) {
	f.record.End = max(at, f.record.Start)
	s := f.inside.Scope
	switch {
	case s == f.opens:
		s.Range.Start, s.Range.End = f.record.Start, f.record.End
		s.Range.Segment, s.Range.Unclosed = f.record.Segment, f.record.Unclosed
		n.openSteps, n.openScopes = without(n.openSteps, s), without(n.openScopes, s)
	case f.record.Name != nil:
		n.emitRange(&f.record, &f.outside)
	}
	n.scopes.release(s)
}

func without(scopes []*Scope, s *Scope) []*Scope {
	if i := slices.Index(scopes, s); i >= 0 {
		return slices.Delete(scopes, i, i+1)
	}
	return scopes
}

func (n *nester) emitRange(r *Range, owner *Owner) {
	r.Owner = owner
	for _, sink := range n.sinks {
		sink.Range(r)
	}
	r.Owner = nil
}

func (n *nester) markUnclosed(f *frame) {
	f.record.Unclosed = true
	n.config.Anomalies.Add(anomaly.UnclosedRange, 1)
}

// startRange opens a start/end range. It owns no work and holds no scope open,
// because its thread may move on to another request.
func (n *nester) startRange(e *rangeEvent) {
	if len(n.started) == maxStarted {
		for _, id := range slices.Sorted(maps.Keys(n.started))[:maxStarted/2] {
			n.markUnclosed(n.started[id])
			n.closeStarted(id, e.Time)
		}
	}
	f := e.frame()
	f.outside, f.record.Start = n.top(e.Thread), e.Time
	n.started[e.ID] = &f
}

func (n *nester) endRange(e *rangeEvent) {
	if n.started[e.ID] == nil {
		n.config.Anomalies.Add(anomaly.UnmatchedRangeEnd, 1)
		return
	}
	n.closeStarted(e.ID, e.Time)
}

func (n *nester) closeStarted(id uint64, at int64) {
	n.emitStarted(n.started[id], at)
	delete(n.started, id)
}

// emitStarted ends a segment of a start/end range, whose scope may have finished.
func (n *nester) emitStarted(f *frame, end int64) {
	owner := &f.inside // A started range has no inside, so this is free.
	*owner = f.outside
	n.scopes.redirectIfFinished(owner)
	owner.Scope.hold()
	f.record.ID, f.record.Stack = n.config.IDs.NewSpan(), n.names.stack(owner.Stack, f.record.Name)
	f.record.End = max(end, f.record.Start)
	n.emitRange(&f.record, owner)
	n.scopes.release(owner.Scope)
	*owner = Owner{}
}

func (n *nester) closeThread(th *thread, at int64) {
	for top := len(th.stack) - 1; top >= 0; top-- {
		n.markUnclosed(&th.stack[top])
		n.remove(th, top, at)
	}
	th.stack = nil
}

// closeOldestThreads closes half of all pushed ranges, beginning with the threads whose
// innermost range is oldest.
func (n *nester) closeOldestThreads(at int64) {
	ids := sortedKeysWhere(n.threads, func(th *thread) bool { return len(th.stack) > 0 })
	lastPush := func(id int64) int64 {
		stack := n.threads[id].stack
		return stack[len(stack)-1].since
	}
	slices.SortStableFunc(ids, func(a, b int64) int { return cmp.Compare(lastPush(a), lastPush(b)) })
	for ; n.frameCount > maxFrames/2; ids = ids[1:] {
		n.closeThread(n.threads[ids[0]], at)
	}
}

func (n *nester) closeAll(at int64) {
	for _, id := range slices.Sorted(maps.Keys(n.started)) {
		n.markUnclosed(n.started[id])
		n.closeStarted(id, at)
	}
	for _, id := range slices.Sorted(maps.Keys(n.threads)) {
		n.closeThread(n.threads[id], at)
	}
}
