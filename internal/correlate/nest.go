package correlate

import (
	"slices"
	"sort"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/idle"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

const (
	claimableScopes = 1 << 13
	maxHistory      = 1 << 15
)

// A thread is the state of one host thread at the clock's now.
type thread struct {
	id        int64
	stack     []frame
	lastEvent int64 // the time of the latest push or pop that has arrived, applied or not
	host      idle.Thread

	// While the watermark is forced, calls may yet arrive from inside ranges that have
	// closed. history has those ranges in the order in which they closed. It is
	// complete from knownSince on.
	history    []closedRange
	knownSince int64
}

type closedRange struct {
	start, end     int64
	innermostUntil int64 // before end, if a range of another domain was pushed and outlived it
	inside         Owner
}

// A nester replays range events in host order. It knows what is open on every thread,
// and so who owns a call. Every frame on a stack holds the scope that is inside it.
type nester struct {
	config *Config
	clock  *clock
	names  *names
	scopes *scopeSet
	sinks  []Sink

	parser         rangename.Parser
	pending, due   []timed[rangeEvent]
	pendingMembers int // of the batches that pending events open
	eventCount     uint64
	eventPool      bounded.Pool[rangeEvent]

	threads     map[int64]*thread
	lastThread  *thread
	frameCount  int               // on all stacks
	historySize int               // of all threads
	started     map[uint64]*frame // open start/end ranges
	nextCut     int64

	claimable  bounded.Cache[uint64, Scope] // by the id of the push
	openSteps  []*Scope
	openScopes []*Scope // kept only under GuessByProcess

	markOwner Owner
	mark      Mark
}

func newNester(config *Config, clock *clock, names *names, scopes *scopeSet, sinks []Sink) *nester {
	return &nester{
		config: config, clock: clock, names: names, scopes: scopes, sinks: sinks,
		threads:   map[int64]*thread{},
		started:   map[uint64]*frame{},
		nextCut:   never,
		claimable: bounded.NewCache[uint64, Scope](claimableScopes),
	}
}

func (n *nester) thread(id int64) *thread {
	if n.lastThread == nil || n.lastThread.id != id {
		th := n.threads[id]
		if th == nil {
			th = &thread{id: id, lastEvent: never, knownSince: never}
			n.threads[id] = th
		}
		n.lastThread = th
	}
	return n.lastThread
}

// advance moves the clock's now forward to t.
func (n *nester) advance(t int64) {
	now := max(n.clock.now, t)
	n.clock.now = now
	if now >= n.scopes.windowEnd {
		n.scopes.closeWindow()
	}
	if n.clock.live && now >= n.nextCut {
		n.cutSegments()
	}
}

// findOwner sets o to the owner of a call that a thread began at some time. A claim
// outranks the clock, so that no request ever gets another's work.
func (n *nester) findOwner(threadID, at int64, claim uint64, o *Owner) {
	var inside *Owner
	known := threadID != 0
	if known {
		inside, known = n.thread(threadID).openAt(at)
	}
	switch {
	case inside != nil && (claim == 0 || claim == inside.claim):
		*o = *inside
	case claim != 0 && n.claimable.Get(claim) != nil:
		*o = n.claimable.Get(claim).rootOwner(ByID)
	case claim != 0 || !known:
		if claim != 0 {
			n.scopes.participants.losses++ // The scope that made the claim never arrived.
		}
		*o = n.scopes.unowned()
		return
	default:
		*o = n.outsideRanges()
	}

	switch isWindow := o.Scope.Kind == Window; {
	case claim != 0 && !isWindow:
		o.Method = ByID
	case n.config.GuessByProcess && claim == 0 && o.claim == 0 && isWindow:
		if s := n.onlyOpenScope(); s != nil {
			*o = s.rootOwner(ByProcess)
		}
	}
}

// openAt returns the inside of the innermost range that was open at a time, if any.
func (th *thread) openAt(at int64) (inside *Owner, known bool) {
	closedLater := sort.Search(len(th.history), func(i int) bool { return th.history[i].end > at })
	for i := closedLater; i < len(th.history); i++ {
		if past := &th.history[i]; past.start <= at && at < past.innermostUntil {
			return &past.inside, true
		}
	}
	if at < th.knownSince {
		return nil, false
	}
	for i := len(th.stack) - 1; i >= 0; i-- {
		if th.stack[i].since <= at {
			return &th.stack[i].inside, true
		}
	}
	return nil, true
}

// addToHistory notes that the frame at some depth is closing.
func (n *nester) addToHistory(th *thread, depth int, end int64) {
	if !n.clock.forced() || n.historySize >= maxHistory || th.knownSince > n.clock.watermark {
		th.knownSince = end
		return
	}
	past := closedRange{th.stack[depth].since, end, end, th.stack[depth].inside}
	if depth+1 < len(th.stack) {
		past.innermostUntil = th.stack[depth+1].since
	}
	th.history = append(th.history, past)
	n.historySize++
}

// outsideRanges returns the owner of what a thread does while it has no range open.
func (n *nester) outsideRanges() Owner {
	if len(n.openSteps) > 0 {
		return n.openSteps[len(n.openSteps)-1].rootOwner(ByProcess)
	}
	return n.scopes.unowned()
}

// onlyOpenScope returns the innermost open scope, if all are on one thread.
func (n *nester) onlyOpenScope() *Scope {
	var innermost *Scope
	for _, s := range n.openScopes {
		if innermost != nil && s.Range.Thread != innermost.Range.Thread {
			return nil
		}
		innermost = s
	}
	return innermost
}

// trim forgets the history that no call can need, idle threads and old scopes.
func (n *nester) trim() {
	n.lastThread = nil
	for id, th := range n.threads {
		if stale := sort.Search(len(th.history), func(i int) bool { return th.history[i].end >= n.clock.watermark }); stale > 0 {
			th.knownSince = max(th.knownSince, th.history[stale-1].end)
			th.history = slices.Clone(th.history[stale:])
			n.historySize -= stale
		}
		if len(th.stack) == 0 && th.lastEvent < n.clock.now-longMemory {
			n.historySize -= len(th.history)
			delete(n.threads, id)
		}
	}
	n.claimable.Expire(n.clock.now, n.clock.memoryFor(n.claimable.Len()))
	n.eventPool.Trim()
}
