package spanmap

import (
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/anomaly"
)

const (
	maxLingering = 1 << 15 // placed launches that are kept for late operations
	usualExtras  = 4       // a recycled launch keeps room for no more
)

// A launch gathers all that shares one correlation id, in whatever order it comes.
type launch struct {
	id   uint64
	next *launch // in its bucket

	call   activity.Call // the outermost
	claim  uint64
	ops    *op     // not yet placed
	extras *extras // likewise

	owner owner // once placed

	position                 uint32 // in the queue, counting those that have left it
	hasCall, queued, lingers bool
}

// A ticket is a launch's place in the queue. It has all that is needed to leave the
// launch itself alone until it is due.
type ticket struct {
	timed[launch]
	earliest int64 // start of its operations
}

// extras holds what few launches have, and keeps the others small.
type extras struct {
	nested      []activity.Call // the calls other than the outermost
	allocations []activity.Allocation
}

func (l *launch) needExtras() *extras {
	if l.extras == nil {
		l.extras = new(extras)
	}
	return l.extras
}

type op struct {
	activity.Op
	next *op
}

// joiner holds launches until their time is settled.
type joiner struct {
	table     launchTable
	launches  []ticket // the queue
	dequeued  uint32
	joinedOps int
	lingering []timed[launch] // oldest first

	launchPool  pool[launch]
	opPool      pool[op]
	dueLaunches []timed[launch]
	dueOps      []timed[op]
}

func newJoiner() joiner {
	return joiner{table: launchTable{buckets: make([]*launch, 1024)}}
}

// queue returns the launch with an id, in line to be placed. Id 0 means unknown,
// and joins nothing.
func (j *joiner) queue(id uint64) *launch {
	l := j.table.find(id)
	if l == nil {
		l = j.launchPool.get()
		l.id = id
		j.table.insert(l)
	}
	if !l.queued {
		l.queued, l.position = true, j.dequeued+uint32(len(j.launches))
		j.launches = append(j.launches, ticket{timed[launch]{never, id, l}, forever})
	}
	return l
}

func (j *joiner) ticket(l *launch) *ticket { return &j.launches[l.position-j.dequeued] }

// waitUntil gives a call that has not come yet more time to do so.
func (j *joiner) waitUntil(l *launch, t int64) {
	if due := &j.ticket(l).at; !l.hasCall {
		*due = max(*due, t)
	}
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
		m.table.remove(l) // The id has come round again.
		l = m.queue(call.Correlation)
	}
	switch {
	case !l.hasCall:
		l.call, l.hasCall = *call, true
		l.owner = owner{} // If it was placed without its call, it now has a better claim.
	case l.owner.scope == nil && call.Start <= l.call.Start && call.End >= l.call.End:
		m.addNested(l, l.call)
		l.call = *call
	default:
		m.addNested(l, *call)
	}
	m.ticket(l).at = l.call.Start
}

func (m *Mapper) addNested(l *launch, call activity.Call) {
	x := l.needExtras()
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
	o := m.opPool.get()
	o.Op, o.next = *a, l.ops
	l.ops = o
	t := m.ticket(l)
	t.earliest = min(t.earliest, a.Start)
	// A blocking call is recorded when it returns, which is after its operation ends.
	m.waitUntil(l, a.End+skew)
}

func (m *Mapper) addAllocation(a activity.Allocation) {
	a.Time = plausible(a.Time)
	m.latest = max(m.latest, a.Time)
	var l *launch
	if a.Thread != 0 {
		l = m.queue(0)
		l.call = activity.Call{Thread: a.Thread, Start: a.Time}
		m.waitUntil(l, a.Time)
	} else {
		l = m.queue(a.Correlation)
		m.waitUntil(l, a.Time+skew)
	}
	x := l.needExtras()
	x.allocations = append(x.allocations, a)
	m.pendingExtras++
}

func (m *Mapper) addClaim(c activity.Claim, arrived int64) {
	l := m.queue(c.Correlation)
	l.claim = max(l.claim, c.Range)
	if l.ops == nil {
		m.waitUntil(l, arrived)
	}
}

// takeLaunches returns the launches due before until, in order, and the earliest
// start among the operations of the others.
func (j *joiner) takeLaunches(until int64) (due []timed[launch], earliest int64) {
	due, earliest = emptied(j.dueLaunches), forever
	// Those that wait close up towards the end. Most are there already, and keep their position.
	kept := len(j.launches)
	for i := kept - 1; i >= 0; i-- {
		l := &j.launches[i]
		if l.at < until {
			due = append(due, l.timed)
			continue
		}
		earliest = min(earliest, l.earliest)
		if kept--; kept != i {
			l.value.position, j.launches[kept] = j.dequeued+uint32(kept), *l
		}
	}
	j.launches, j.dueLaunches = slices.Delete(j.launches, 0, kept), due
	j.dequeued += uint32(kept)
	slices.Reverse(due)
	sortByTime(due)
	return due, earliest
}

// takeOps returns a launch's operations by start. The caller recycles each.
func (j *joiner) takeOps(l *launch) []timed[op] {
	ops := j.dueOps[:0]
	for o := l.ops; o != nil; o = o.next {
		ops = append(ops, timed[op]{o.Start, uint64(o.Stream), o})
	}
	sortByTime(ops)
	l.ops, j.dueOps = nil, ops
	j.joinedOps -= len(ops)
	return ops
}

func (j *joiner) recycleOp(o *op) {
	*o = op{}
	j.opPool.put(o)
}

// retire frees a launch that has been placed, unless more work may come for it.
func (m *Mapper) retire(l *launch, mayGetMore bool) {
	l.queued = false
	if x := l.extras; x != nil {
		count := len(x.nested) + len(x.allocations)
		m.pendingExtras -= count
		x.nested, x.allocations = emptied(x.nested), x.allocations[:0]
		if count > usualExtras {
			l.extras = nil
		}
	}
	switch {
	case l.lingers:
	case mayGetMore && l.id != 0:
		l.lingers = true
		m.lingering = append(m.lingering, timed[launch]{at: m.now, value: l})
	default:
		m.free(l)
	}
}

func (m *Mapper) expireLaunches() {
	for len(m.lingering) > maxLingering || len(m.lingering) > 0 && m.now-m.lingering[0].at > 2*maxWait {
		l := m.lingering[0].value
		m.lingering[0].value, m.lingering = nil, m.lingering[1:]
		if l.lingers = false; !l.queued {
			m.free(l)
		}
	}
}

func (j *joiner) free(l *launch) {
	j.table.remove(l)
	extras := l.extras
	*l = launch{}
	l.extras = extras
	j.launchPool.put(l)
}
