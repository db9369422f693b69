package spanmap

import (
	"maps"
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

const (
	// Programs that never end their ranges meet these limits.
	maxDepth   = 1024
	maxStarted = 1 << 14
)

// A rangeEvent is an activity.RangeEvent that waits for its time to be settled.
type rangeEvent struct {
	activity.RangeEvent
	label *label // nil for a scope with no name
	opens *scope
}

func (e *rangeEvent) members() int {
	if e.opens == nil {
		return 0
	}
	return len(e.opens.Members)
}

// A frame is an open range.
type frame struct {
	id      uint64
	since   int64
	segment item   // what is known so far of its span
	opens   *scope // if it is a scope

	outside, inside owner
}

func (m *Mapper) addRangeEvent(a *activity.RangeEvent) {
	e := m.eventPool.get()
	*e = rangeEvent{RangeEvent: *a}
	e.Scope, e.Name = nil, "" // One is the source's to reuse, the other may be long.
	switch a.Kind {
	case activity.Push:
		m.readScope(e, a)
	case activity.Start, activity.Mark:
		name, _, _ := rangename.Parse(a.Name)
		e.label = m.labels.ofRange(name, a.Domain)
	}

	e.Time = plausible(a.Time)
	at := e.Time
	if a.Kind == activity.Push || a.Kind == activity.Pop {
		th := m.thread(a.Thread)
		at = max(at, th.lastEvent) // Whatever the clock did, the stack's order holds.
		th.lastEvent = at
	}
	m.latest = max(m.latest, at)
	m.eventCount++
	m.pendingExtras += e.members()
	m.rangeEvents = append(m.rangeEvents, timed[rangeEvent]{at, m.eventCount, e})
}

// readScope works out a push's name, and the scope that it opens, if any.
func (m *Mapper) readScope(e *rangeEvent, a *activity.RangeEvent) {
	name, members, bad := rangename.Parse(a.Name)
	m.anomalies.Add(anomaly.BadContext, uint64(bad))
	switch {
	case len(members) > 1:
		e.opens = m.newScope(activity.Scope{Members: members})
	case len(members) == 1:
		e.opens = m.newScope(activity.Scope{Parent: members[0].SpanContext})
	case a.Scope != nil:
		e.opens = m.newScope(*a.Scope)
	case bad > 0:
		e.opens = m.newScope(activity.Scope{}) // It is for some other request than those around it.
	}
	switch {
	case name != "" || e.opens == nil:
		e.label = m.labels.ofRange(name, a.Domain)
	case len(members) == 1 && m.detail == DetailAll: // It is a range all the same.
		e.label = scopeLabel
	}
}

func (n *nester) takeRangeEvents(until int64) []timed[rangeEvent] {
	due, waiting := emptied(n.dueEvents), n.rangeEvents[:0]
	for _, e := range n.rangeEvents {
		if e.at < until {
			due = append(due, e)
		} else {
			waiting = append(waiting, e)
		}
	}
	clear(n.rangeEvents[len(waiting):])
	n.rangeEvents, n.dueEvents = waiting, due
	sortByTime(due)
	return due
}

func (m *Mapper) applyRangeEvent(e *rangeEvent) {
	m.pendingExtras -= e.members()
	switch e.Kind {
	case activity.Push:
		m.push(e)
	case activity.Pop:
		m.pop(e)
	case activity.Start:
		m.startRange(e)
	case activity.End:
		m.endRange(e)
	case activity.Mark:
		m.mark(e)
	}
	*e = rangeEvent{}
	m.eventPool.put(e)
}

func (e *rangeEvent) frame() frame {
	f := frame{id: e.ID, since: e.Time, opens: e.opens}
	f.segment.label, f.segment.thread, f.segment.Attributes = e.label, e.Thread, e.Attributes
	return f
}

// below returns the owner of what a thread begins on top of its first depth frames.
func (m *Mapper) below(th *thread, depth int) owner {
	if depth == 0 {
		return m.ambient()
	}
	return th.stack[depth-1].inside
}

// top returns the owner of what a thread begins now.
func (m *Mapper) top(threadID int64) owner {
	th := m.thread(threadID)
	return m.below(th, len(th.stack))
}

func (m *Mapper) push(e *rangeEvent) {
	th := m.thread(e.Thread)
	if len(th.stack) == maxDepth {
		m.abandon(&th.stack[0])
		m.remove(th, 0, e.Time)
	}
	th.stack = append(th.stack, e.frame())
	m.enter(th, len(th.stack)-1, e.Time)
}

func (m *Mapper) pop(e *rangeEvent) {
	th := m.thread(e.Thread)
	for i := len(th.stack) - 1; i >= 0; i-- {
		if th.stack[i].id == e.ID {
			m.remove(th, i, e.Time)
			return
		}
	}
	m.anomalies.Add(anomaly.UnmatchedRangeEnd, 1)
}

// remove closes a frame, which need not be the top one.
func (m *Mapper) remove(th *thread, i int, at int64) {
	f := &th.stack[i]
	wasScope, claim := f.opens != nil && !f.opens.Step, f.inside.claim
	m.remember(th, i, at)
	m.leave(f, at)
	th.stack = slices.Delete(th.stack, i, i+1)

	// A range that outlives its request must not draw later work into it.
	for ; wasScope && i < len(th.stack) && th.stack[i].inside.claim == claim; i++ {
		m.remember(th, i, at)
		th.stack[i].since = at
		m.cut(th, i, at)
	}
}

// enter begins a segment of the frame at some depth.
func (m *Mapper) enter(th *thread, depth int, at int64) {
	f := &th.stack[depth]
	s := f.opens
	switch {
	case s == nil:
		m.enterRange(f, m.below(th, depth), at)
		return
	case s.isAnybodys():
		f.inside, f.segment.Start = m.begin(s, f.segment.label), at
		s.head.thread, s.head.Attributes, s.head.segment = f.segment.thread, f.segment.Attributes, f.segment.segment
		s.hold()
		m.claimable.put(f.id, s)
		if s.Step || m.guessByProcess {
			m.openScopes = append(m.openScopes, s)
		}
	default:
		m.enterRange(f, m.unowned(), at)
	}
	f.inside.claim = f.id
}

func (m *Mapper) enterRange(f *frame, outside owner, at int64) {
	f.outside, f.inside, f.segment.Start = outside, outside, at
	outside.scope.hold()
	if f.segment.label == nil {
		return
	}
	f.segment.id = m.ids.newSpan()
	f.segment.node = m.nodeOf(outside, f.segment.label)
	f.inside.span, f.inside.node, f.inside.method = f.segment.id, f.segment.node, byThread
}

// leave ends a frame's segment.
func (m *Mapper) leave(f *frame, at int64) {
	f.segment.End = max(at, f.segment.Start)
	s := f.inside.scope
	switch {
	case s == f.opens:
		s.head.Start, s.head.End = f.segment.Start, f.segment.End
		s.head.segment, s.head.unclosed = f.segment.segment, f.segment.unclosed
		s.head.ended = true
		if i := slices.Index(m.openScopes, s); i >= 0 {
			m.openScopes = slices.Delete(m.openScopes, i, i+1)
		}
	case f.segment.label != nil:
		m.keep(&f.outside, &f.segment)
	}
	m.release(s)
}

func (m *Mapper) abandon(f *frame) {
	f.segment.unclosed = true
	m.anomalies.Add(anomaly.UnclosedRange, 1)
}

// startRange opens a start/end range. It is a leaf and holds no scope open,
// because its thread may move on to another request.
func (m *Mapper) startRange(e *rangeEvent) {
	if len(m.started) == maxStarted {
		for _, id := range slices.Sorted(maps.Keys(m.started))[:maxStarted/2] {
			m.abandon(m.started[id])
			m.closeStarted(id, e.Time)
		}
	}
	f := e.frame()
	f.outside, f.segment.Start = m.top(e.Thread), e.Time
	m.started[e.ID] = &f
}

func (m *Mapper) endRange(e *rangeEvent) {
	if m.started[e.ID] == nil {
		m.anomalies.Add(anomaly.UnmatchedRangeEnd, 1)
		return
	}
	m.closeStarted(e.ID, e.Time)
}

func (m *Mapper) closeStarted(id uint64, at int64) {
	m.keepLeaf(m.started[id], at)
	delete(m.started, id)
}

func (m *Mapper) keepLeaf(f *frame, end int64) {
	o := m.reopen(f.outside)
	o.scope.hold()
	f.segment.id, f.segment.node = m.ids.newSpan(), m.nodeOf(o, f.segment.label)
	f.segment.End = max(end, f.segment.Start)
	m.keep(&o, &f.segment)
	m.release(o.scope)
}

func (m *Mapper) closeAllRanges(at int64) {
	for _, id := range slices.Sorted(maps.Keys(m.started)) {
		m.abandon(m.started[id])
		m.closeStarted(id, at)
	}
	for _, id := range slices.Sorted(maps.Keys(m.threads)) {
		th := m.threads[id]
		for top := len(th.stack) - 1; top >= 0; top-- {
			m.abandon(&th.stack[top])
			m.remove(th, top, at)
		}
	}
}
