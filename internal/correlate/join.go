package correlate

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
)

// Extras that have held more calls and allocations than this are not recycled, so
// that one unusual launch does not keep its memory for ever.
const maxRecycledExtras = 4

// A list of operations is recycled unless it had room for so many more than four times its own.
const maxSpareOps = 64

// A launch gathers all that shares one correlation id, in whatever order it comes.
type launch struct {
	id           uint64
	nextInBucket uint64 // a position in the queue
	timing       *launchTiming
	findable     bool // false if the id is unknown, or a later launch has reused it
	launchParts
}

type launchParts struct {
	claim  uint64
	extras *launchExtras
	call   hostCall     // the outermost
	op     [1]Operation // the first to come
}

// A hostCall is a call that waits to be placed. One with no name has not come.
type hostCall struct {
	name       *Name
	start, end int64
	thread     int64
	status     uint32
}

// launchExtras holds what few launches have, which keeps the others small.
type launchExtras struct {
	ops         *[]Operation // all of them, if there are several
	nested      []hostCall   // the calls other than the outermost
	allocations []activity.Allocation
	placed      placement // if earlier parts of the launch have been placed
}

func (l *launch) hasCall() bool { return l.call.name != nil }
func (l *launch) hasOp() bool   { return l.op[0].OpSpec != nil }

// ops returns the launch's operations, which are valid until it is recycled.
func (l *launch) ops() []Operation {
	switch {
	case l.extras != nil && l.extras.ops != nil:
		return *l.extras.ops
	case l.hasOp():
		return l.op[:]
	}
	return nil
}

func (l *launch) wasPlaced() bool { return l.extras != nil && l.extras.placed.owner.Scope != nil }

// waitUntil gives a call that has not come yet more time to do so.
func (l *launch) waitUntil(t int64) {
	if !l.hasCall() {
		l.timing.due = max(l.timing.due, t)
	}
}

// A joiner gathers operations, calls, claims and allocations into launches, and holds
// each until its time is settled. A launch is due when its call began or, while it has
// no call, when that can no longer be expected.
type joiner struct {
	queue   launchQueue
	recent  recentLaunches
	waiting int // operations, nested calls and allocations in the queue

	extrasPool  bounded.Pool[launchExtras]
	opPool      bounded.Pool[[]Operation] // A graph's nodes lie side by side, which spares the cache.
	dueLaunches []timed[launch]
	unusedLists [][]attribute.KeyValue
	prefetchSum uint64 // keeps the compiler from removing the reads
}

func newJoiner() joiner { return joiner{queue: newLaunchQueue()} }

func (j *joiner) backlog() int { return j.queue.waiting + j.waiting }

// launchFor returns the queued launch with an id. A new one starts with what is
// remembered of earlier parts with that id.
func (j *joiner) launchFor(id uint64) *launch {
	if l := j.queue.find(id); l != nil {
		return l
	}
	l := j.queue.add(id)
	if id <= j.recent.highestID {
		j.restore(l)
	}
	return l
}

func (j *joiner) restore(l *launch) {
	if past, ok := j.recent.byID[l.id]; ok {
		l.call, l.claim = past.call, past.claim
		j.extrasOf(l).placed = past.placed
	}
}

func (j *joiner) extrasOf(l *launch) *launchExtras {
	if l.extras == nil {
		l.extras = j.extrasPool.Get()
	}
	return l.extras
}

func (j *joiner) addCall(name *Name, given *activity.Call) {
	l := j.launchFor(given.Correlation)
	if l.hasCall() && !l.call.mayNest(given) {
		// The id has been reused for another launch.
		l.findable = false
		delete(j.recent.byID, l.id)
		l = j.launchFor(given.Correlation)
	}
	to := &l.call
	switch {
	case !l.hasCall():
		if l.extras != nil {
			l.extras.placed = placement{} // The call tells the owner better than an earlier guess did.
		}
	case !l.wasPlaced() && given.Start <= l.call.start && given.End >= l.call.end:
		*j.newNested(l) = l.call
	default:
		to = j.newNested(l)
	}
	to.name, to.start, to.end, to.thread, to.status = name, given.Start, given.End, given.Thread, given.Status
	l.timing.due = l.call.start
}

func (j *joiner) newNested(l *launch) *hostCall {
	x := j.extrasOf(l)
	x.nested = append(x.nested, hostCall{})
	j.waiting++
	return &x.nested[len(x.nested)-1]
}

// mayNest reports whether one call may have been made by the other. The times of a
// call with no thread cannot be trusted, so it may nest with any.
func (c *hostCall) mayNest(other *activity.Call) bool {
	return c.thread == 0 || other.Thread == 0 || c.thread == other.Thread && c.start <= other.End && other.Start <= c.end
}

// addOp takes an operation that a live source delivered at some time, which is never for a recording.
func (j *joiner) addOp(spec *OpSpec, op *activity.Op, arrived int64) {
	j.waiting++
	l := j.launchFor(op.Correlation)
	to := &l.op[0]
	if l.hasOp() {
		x := j.extrasOf(l)
		if x.ops == nil {
			x.ops = j.opPool.Get()
			*x.ops = append(*x.ops, *to)
		}
		*x.ops = append(*x.ops, Operation{})
		to = &(*x.ops)[len(*x.ops)-1]
	}
	to.OpSpec, to.Start, to.End, to.Bytes = spec, op.Start, op.End, op.Bytes
	if len(op.Attributes) > 0 {
		to.attributes = bounded.Carve(&j.unusedLists, 64)
		*to.attributes = op.Attributes
	}
	l.timing.firstStart = min(l.timing.firstStart, op.Start)
	// A call is recorded when it returns. A blocking copy does so just after its operation
	// ends, and the launch of a large graph may do so long after its first nodes have.
	l.waitUntil(op.End + skew)
	if l.findable {
		l.waitUntil(arrived)
	}
}

func (j *joiner) addAllocation(a activity.Allocation) {
	var l *launch
	if a.Thread != 0 {
		l = j.launchFor(0)
		l.call = hostCall{thread: a.Thread, start: a.Time}
		l.waitUntil(a.Time)
	} else {
		l = j.launchFor(a.Correlation)
		l.waitUntil(a.Time + skew)
	}
	x := j.extrasOf(l)
	x.allocations = append(x.allocations, a)
	j.waiting++
}

func (j *joiner) addClaim(c activity.Claim, arrived int64) {
	l := j.launchFor(c.Correlation)
	l.claim = max(l.claim, c.Range)
	if !l.hasOp() {
		l.waitUntil(arrived)
	}
}

// take returns the launches due before until, in order, and the earliest start among
// the operations of the others. The caller recycles each, and then compacts the queue.
func (j *joiner) take(until int64) (due []timed[launch], firstStart int64) {
	j.dueLaunches, firstStart = j.queue.take(bounded.Emptied(j.dueLaunches), until)
	sortByTime(j.dueLaunches, func(l *launch) uint64 { return l.id })
	return j.dueLaunches, firstStart
}

func sortByStart(ops []Operation) {
	// They usually come in order, and this loop sees that far faster than a sort does.
	for i := 1; i < len(ops); i++ {
		if ops[i-1].Start >= ops[i].Start {
			slices.SortFunc(ops, func(a, b Operation) int {
				return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Stream, b.Stream))
			})
			return
		}
	}
}

// recycle takes back the memory of a launch that has been placed.
func (j *joiner) recycle(l *launch) {
	j.waiting -= len(l.ops())
	if x := l.extras; x != nil {
		if x.ops != nil && cap(*x.ops) <= maxSpareOps+4*len(*x.ops) {
			*x.ops = (*x.ops)[:0]
			j.opPool.Put(x.ops)
		}
		count := len(x.nested) + len(x.allocations)
		j.waiting -= count
		if count <= maxRecycledExtras {
			*x = launchExtras{nested: bounded.Emptied(x.nested), allocations: x.allocations[:0]}
			j.extrasPool.Put(x)
		}
	}
}

// prefetched is how many launches are brought into the cache at once.
const prefetched = 32

// prefetch reads a word from each cache line of the next few launches. They have waited long
// enough to have left the cache, and this way the processor fetches them side by side.
func (j *joiner) prefetch(launches []timed[launch]) {
	for _, due := range launches[:min(len(launches), prefetched)] {
		l := due.value
		j.prefetchSum += l.id + uint64(l.call.end) + l.op[0].Bytes
	}
}

func (j *joiner) trim() {
	j.queue.spare.Trim()
	j.extrasPool.Trim()
	j.opPool.Trim()
}

// A timed is a pointer with its sort key, so that sorting need not follow the pointer.
type timed[T any] struct {
	at    int64
	value *T
}

// sortByTime breaks a tie by a number.
func sortByTime[T any](s []timed[T], number func(*T) uint64) {
	// Events usually come in order, and this loop sees that far faster than a sort does.
	inOrder := 1
	for inOrder < len(s) && s[inOrder-1].at < s[inOrder].at {
		inOrder++
	}
	if inOrder >= len(s) {
		return
	}
	slices.SortFunc(s, func(a, b timed[T]) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Compare(number(a.value), number(b.value))
	})
}
