package spanmap

import (
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// A recycled extras keeps room for no more than this many calls and allocations.
const usualExtras = 4

// A launch gathers all that shares one correlation id, in whatever order it comes.
type launch struct {
	id         uint64
	sameBucket uint64
	ticket     *ticket
	findable   bool
	parts
}

type parts struct {
	hasCall, hasOp bool
	claim          uint64
	extras         *extras
	call           activity.Call // the outermost
	op             activity.Op   // the first to come
}

// extras holds what few launches have, and keeps the others small.
type extras struct {
	ops         *op             // the others, latest first
	nested      []activity.Call // the calls other than the outermost
	allocations []activity.Allocation
	owner       owner // if the launch has been placed before
}

type op struct {
	activity.Op
	next *op
}

func (l *launch) wasPlaced() bool { return l.extras != nil && l.extras.owner.scope != nil }

// waitUntil gives a call that has not come yet more time to do so.
func (l *launch) waitUntil(t int64) {
	if !l.hasCall {
		l.ticket.due = max(l.ticket.due, t)
	}
}

// joiner holds launches until their time is settled.
type joiner struct {
	launches  launchQueue
	joinedOps int
	lingering lingering

	extrasPool  pool[extras]
	opPool      pool[op]
	dueLaunches []timed[launch]
	dueOps      []timed[activity.Op]
}

func newJoiner() joiner { return joiner{launches: newLaunchQueue()} }

// queue returns the launch with an id, in line to be placed.
func (j *joiner) queue(id uint64) *launch {
	l := j.launches.find(id)
	if l == nil {
		l = j.launches.add(id)
		if id <= j.lingering.highest {
			j.revive(l)
		}
	}
	return l
}

func (j *joiner) extrasOf(l *launch) *extras {
	if l.extras == nil {
		l.extras = j.extrasPool.get()
	}
	return l.extras
}

func (m *Mapper) addCall(call *activity.Call) {
	if call.End < call.Start || call.Start < earliestTime || call.End > latestTime {
		mended := *call
		mended.Start = plausible(call.Start)
		mended.End = max(plausible(call.End), mended.Start)
		call = &mended
	}
	m.latest = max(m.latest, call.End)
	l := m.queue(call.Correlation)
	if l.hasCall && !nests(&l.call, call) {
		l.findable = false // The id has come round again.
		delete(m.lingering.byID, l.id)
		l = m.queue(call.Correlation)
	}
	switch {
	case !l.hasCall:
		l.call, l.hasCall = *call, true
		if l.extras != nil {
			l.extras.owner = owner{} // If it was placed without its call, it now has a better claim.
		}
	case !l.wasPlaced() && call.Start <= l.call.Start && call.End >= l.call.End:
		m.addNested(l, l.call)
		l.call = *call
	default:
		m.addNested(l, *call)
	}
	l.ticket.due = l.call.Start
}

func (m *Mapper) addNested(l *launch, call activity.Call) {
	x := m.extrasOf(l)
	x.nested = append(x.nested, call)
	m.pendingExtras++
}

// nests reports whether one call may have been made by the other. A call with no
// thread may have an untrue time too.
func nests(a, b *activity.Call) bool {
	return a.Thread == 0 || b.Thread == 0 || a.Thread == b.Thread && a.Start <= b.End && b.Start <= a.End
}

func (m *Mapper) addOp(a *activity.Op) {
	if a.End < a.Start || a.End == 0 && a.Start == 0 || a.Start < earliestTime || a.End > latestTime {
		m.lose(anomaly.BadTimestamps, 1)
		return
	}
	m.stats.Seen++
	m.stats.Pending++
	m.joinedOps++
	m.latest = max(m.latest, a.End)

	l := m.queue(a.Correlation)
	if l.hasOp {
		x, o := m.extrasOf(l), m.opPool.get()
		o.Op, o.next = *a, x.ops
		x.ops = o
	} else {
		l.op, l.hasOp = *a, true
	}
	l.ticket.earliest = min(l.ticket.earliest, a.Start)
	// A blocking call is recorded when it returns, which is after its operation ends.
	l.waitUntil(a.End + skew)
}

func (m *Mapper) addAllocation(a activity.Allocation) {
	a.Time = plausible(a.Time)
	m.latest = max(m.latest, a.Time)
	var l *launch
	if a.Thread != 0 {
		l = m.queue(0)
		l.call = activity.Call{Thread: a.Thread, Start: a.Time}
		l.waitUntil(a.Time)
	} else {
		l = m.queue(a.Correlation)
		l.waitUntil(a.Time + skew)
	}
	x := m.extrasOf(l)
	x.allocations = append(x.allocations, a)
	m.pendingExtras++
}

func (m *Mapper) addClaim(c activity.Claim, arrived int64) {
	l := m.queue(c.Correlation)
	l.claim = max(l.claim, c.Range)
	if !l.hasOp {
		l.waitUntil(arrived)
	}
}

// takeLaunches returns the launches due before until, in order, and the earliest
// start among the operations of the others.
func (j *joiner) takeLaunches(until int64) (due []timed[launch], earliest int64) {
	j.dueLaunches, earliest = j.launches.take(emptied(j.dueLaunches), until)
	sortByTime(j.dueLaunches)
	return j.dueLaunches, earliest
}

// opsOf returns a launch's operations by start. They last until it is retired.
func (j *joiner) opsOf(l *launch) []timed[activity.Op] {
	ops := j.dueOps[:0]
	if l.extras != nil {
		for o := l.extras.ops; o != nil; o = o.next {
			ops = append(ops, timed[activity.Op]{o.Start, uint64(o.Stream), &o.Op})
		}
	}
	if l.hasOp {
		ops = append(ops, timed[activity.Op]{l.op.Start, uint64(l.op.Stream), &l.op})
	}
	if len(ops) > 1 {
		slices.Reverse(ops)
		sortByTime(ops)
	}
	j.dueOps = ops
	return ops
}

// retire empties a launch that has been placed.
func (m *Mapper) retire(l *launch) {
	if l.hasOp {
		m.joinedOps--
	}
	if x := l.extras; x != nil {
		for x.ops != nil {
			o := x.ops
			x.ops, *o = o.next, op{}
			m.opPool.put(o)
			m.joinedOps--
		}
		count := len(x.nested) + len(x.allocations)
		m.pendingExtras -= count
		if count <= usualExtras {
			*x = extras{nested: emptied(x.nested), allocations: x.allocations[:0]}
			m.extrasPool.put(x)
		}
	}
	l.parts = parts{}
}
