package spanmap

import (
	"slices"
	"sort"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	recentScopes = 1 << 13
	maxHistory   = 1 << 15
)

// A method is how an operation's owner was found, from most to least certain.
type method uint8

const (
	byID method = iota
	byThread
	byProcess
	byNothing
)

func (how method) String() string { return [...]string{"id", "thread", "process", "none"}[how] }

// An owner is a place in a scope's tree.
type owner struct {
	scope  *scope
	span   trace.SpanID
	claim  uint64 // the range id that claims of work launched here carry
	node   int32
	method method
}

// A thread is the state of one host thread at the mapper's present.
type thread struct {
	id        int64
	stack     []frame
	lastEvent int64 // the latest push or pop that has arrived, applied or not

	// While the watermark is forced, calls may yet arrive from inside ranges that
	// have closed. history has those ranges in the order they closed, and forgotten
	// is when the latest one closed that it does not have.
	history   []pastRange
	forgotten int64
}

type pastRange struct {
	start, end int64
	topUntil   int64 // before end, if a range of another domain was pushed and outlived it
	inside     owner
}

// nester knows what is open on every thread.
type nester struct {
	now     int64 // how far host time has been replayed
	nextCut int64

	rangeEvents, dueEvents []timed[rangeEvent]
	eventCount             uint64
	eventPool              pool[rangeEvent]

	threads     map[int64]*thread
	lastThread  *thread
	historySize int
	started     map[uint64]*frame // start/end ranges
	claimable   cache[uint64, scope]
	claimedAge  int64

	openScopes  []*scope // steps, and under WithProcessAttribution requests and batches
	window      *scope
	windowEnd   int64
	spareScopes []scope
	finishing   []*scope
}

func newNester() nester {
	return nester{
		now:       never,
		nextCut:   never,
		threads:   map[int64]*thread{},
		started:   map[uint64]*frame{},
		claimable: newCache[uint64, scope](recentScopes),
	}
}

func (n *nester) thread(id int64) *thread {
	if n.lastThread == nil || n.lastThread.id != id {
		if n.threads[id] == nil {
			n.threads[id] = &thread{id: id, lastEvent: never, forgotten: never}
		}
		n.lastThread = n.threads[id]
	}
	return n.lastThread
}

// advance moves the present forward to t.
func (m *Mapper) advance(t int64) {
	m.now = max(m.now, t)
	if m.window != nil && m.now >= m.windowEnd {
		m.closeWindow()
	}
	if m.live && m.now >= m.nextCut {
		m.cutSegments()
	}
}

// findOwner sets o to the owner of a call that a thread began at some time. A claim
// outranks the clock, so that no request ever gets another's work.
func (m *Mapper) findOwner(threadID, at int64, claim uint64, o *owner) {
	var inside *owner
	known := threadID != 0
	if known {
		inside, known = m.thread(threadID).openAt(at)
	}
	switch {
	case inside != nil && (claim == 0 || claim == inside.claim):
		*o = *inside
	case claim != 0 && m.claimable.get(claim) != nil:
		*o = m.claimable.get(claim).rootOwner(byID)
	case claim != 0 || !known:
		*o = m.unowned()
		return
	default:
		*o = m.ambient()
	}

	switch {
	case claim != 0 && !o.scope.isWindow():
		o.method = byID
	case m.guessByProcess && claim == 0 && o.claim == 0 && o.scope.isWindow():
		if s := m.onlyOpenScope(); s != nil {
			*o = s.rootOwner(byProcess)
		}
	}
}

// openAt returns the inside of the innermost range that was open at a time, if any.
func (th *thread) openAt(at int64) (inside *owner, known bool) {
	closedLater := sort.Search(len(th.history), func(i int) bool { return th.history[i].end > at })
	for i := closedLater; i < len(th.history); i++ {
		if past := &th.history[i]; past.start <= at && at < past.topUntil {
			return &past.inside, true
		}
	}
	if at < th.forgotten {
		return nil, false
	}
	for i := len(th.stack) - 1; i >= 0; i-- {
		if th.stack[i].since <= at {
			return &th.stack[i].inside, true
		}
	}
	return nil, true
}

// remember notes that the frame at some depth is closing.
func (m *Mapper) remember(th *thread, depth int, end int64) {
	if m.forced() && m.historySize < maxHistory && th.forgotten <= m.promised {
		past := pastRange{th.stack[depth].since, end, end, th.stack[depth].inside}
		if depth+1 < len(th.stack) {
			past.topUntil = th.stack[depth+1].since
		}
		th.history = append(th.history, past)
		m.historySize++
	} else {
		th.forgotten = end
	}
}

// ambient returns the owner of what a thread does outside all its ranges.
func (m *Mapper) ambient() owner {
	for _, s := range slices.Backward(m.openScopes) {
		if s.kind == attr.ScopeStep {
			return s.rootOwner(byProcess)
		}
	}
	return m.unowned()
}

// onlyOpenScope returns the innermost open scope, if all are on one thread.
func (m *Mapper) onlyOpenScope() *scope {
	var innermost *scope
	for _, s := range m.openScopes {
		if innermost != nil && s.head.thread != innermost.head.thread {
			return nil
		}
		innermost = s
	}
	return innermost
}

// forgetThreads drops the history that no call can need, and idle threads.
func (m *Mapper) forgetThreads() {
	m.lastThread = nil
	for id, th := range m.threads {
		if stale := sort.Search(len(th.history), func(i int) bool { return th.history[i].end >= m.promised }); stale > 0 {
			th.forgotten = max(th.forgotten, th.history[stale-1].end)
			th.history = slices.Clone(th.history[stale:])
			m.historySize -= stale
		}
		if len(th.stack) == 0 && th.lastEvent < m.now-2*maxWait {
			m.historySize -= len(th.history)
			delete(m.threads, id)
		}
	}
	if m.now-m.claimedAge > 2*maxWait {
		m.claimedAge = m.now
		m.claimable.age()
	}
}
