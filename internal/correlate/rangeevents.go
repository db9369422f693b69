package correlate

import (
	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// A rangeEvent is an activity.RangeEvent that waits for its time to be settled.
type rangeEvent struct {
	activity.RangeEvent
	name  *Name  // nil for a scope with no name
	opens *Scope // nil for an event that opens none

	number       uint64 // counts the events as they arrive
	mayBeClaimed bool   // as for a frame
}

func (e *rangeEvent) members() int {
	if e.opens == nil {
		return 0
	}
	return len(e.opens.spec.members)
}

// add queues an event.
func (n *nester) add(a *activity.RangeEvent) {
	e := n.eventPool.Get()
	*e = rangeEvent{RangeEvent: *a}
	e.Scope, e.Name = nil, "" // The source may reuse the scope, and the name may be long.
	switch a.Kind {
	case activity.Push:
		n.parsePush(e, a)
	case activity.Start, activity.Mark:
		e.name = n.names.ofRange(n.parser.Parse(a.Name).Name, a.Domain)
	}

	e.Time = clampTime(a.Time)
	at := e.Time
	if a.Kind == activity.Push || a.Kind == activity.Pop {
		// A thread's pushes and pops keep their order, even if its clock went back.
		th := n.thread(a.Thread)
		at = max(at, th.lastEvent)
		th.lastEvent = at
	}
	n.clock.observe(at)
	n.eventCount++
	e.number = n.eventCount
	n.pendingMembers += e.members()
	n.pending = append(n.pending, timed[rangeEvent]{at, e})
}

// parsePush works out a push's name, and the scope that it opens, if any.
func (n *nester) parsePush(e *rangeEvent, a *activity.RangeEvent) {
	parsed := n.parser.Parse(a.Name)
	n.config.Anomalies.Add(anomaly.BadContext, uint64(parsed.Malformed))
	n.config.Anomalies.Add(anomaly.MembersLeftOut, uint64(parsed.LeftOut))
	e.mayBeClaimed = parsed.MentionsContext
	switch {
	case parsed.IsScope:
		parsed.Scope.Lost = a.Scope != nil && a.Scope.Lost
		e.opens = n.scopes.create(scopeSpec{parsed.Scope, parsed.Members})
	case a.Scope != nil:
		e.opens = n.scopes.create(specOf(a.Scope))
	case parsed.Malformed > 0:
		// The range is for some unknown request, so the scopes around it must not get its work.
		e.opens = n.scopes.create(scopeSpec{})
	}
	switch {
	case parsed.Name != "" || e.opens == nil:
		e.name = n.names.ofRange(parsed.Name, a.Domain)
	case parsed.IsScope && len(parsed.Members) == 0 && n.config.NameBareContexts:
		e.name = scopeName
	}
}

// backlog counts a member as half an event, which is the most that it takes. So all the batches that
// the library can hold during a stall fit, and do not force the watermark past their own work.
func (n *nester) backlog() int { return len(n.pending) + n.pendingMembers/2 }

// firstDue returns the time of the earliest event that waits.
func (n *nester) firstDue() int64 {
	first := int64(forever)
	for _, e := range n.pending {
		first = min(first, e.at)
	}
	return first
}

// take returns the events before until, in order. The caller applies each.
func (n *nester) take(until int64) []timed[rangeEvent] {
	due, waiting := bounded.Emptied(n.due), n.pending[:0]
	for _, e := range n.pending {
		if e.at < until {
			due = append(due, e)
		} else {
			waiting = append(waiting, e)
		}
	}
	clear(n.pending[len(waiting):])
	n.pending, n.due = waiting, due
	sortByTime(due, func(e *rangeEvent) uint64 { return e.number })
	return due
}

func (n *nester) apply(e *rangeEvent) {
	n.pendingMembers -= e.members()
	switch e.Kind {
	case activity.Push:
		n.push(e)
	case activity.Pop:
		n.pop(e)
	case activity.Start:
		n.startRange(e)
	case activity.End:
		n.endRange(e)
	case activity.Mark:
		n.markOwner = n.top(e.Thread)
		n.mark = Mark{Name: e.name, Owner: &n.markOwner, Time: e.Time, Thread: e.Thread, Attributes: e.Attributes}
		for _, sink := range n.sinks {
			sink.Mark(&n.mark)
		}
	}
	*e = rangeEvent{}
	n.eventPool.Put(e)
}
