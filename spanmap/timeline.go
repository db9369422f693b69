package spanmap

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
)

// sweeper replays operations in device order.
type sweeper struct {
	devices     []*device
	deviceByID  map[uint32]*device
	lastDevice  *device
	swept       int64
	round       int // how many sweeps there have been
	unswept     int
	summaryPool pool[summary]
	tabs        []*label // with one open
}

func newSweeper() sweeper { return sweeper{swept: never, deviceByID: map[uint32]*device{}} }

// A lane is what an operation needs to run: a stream, and a kind of engine. It is
// one word so that a run fits in registers.
type lane uint64

const (
	streamBits lane = math.MaxUint32
	copyEngine lane = 1 << 32
	wasQueued  lane = 1 << 33 // set on a run that waited, and no part of the lane
)

// clashes reports whether work in one lane is in the way of work in the other.
func (l lane) clashes(other lane) bool {
	return (l^other)&streamBits == 0 || (l^other)&copyEngine == 0
}

// A run is an operation as a timeline sees it.
type run struct {
	at, end int64 // at is when it is queued, or starts
	of      *summary
	lane    lane
}

// An agenda holds runs to come. They are mostly added in order.
type agenda struct {
	runs     []run
	unsorted bool
}

func (a *agenda) add(r run) {
	if last := len(a.runs) - 1; last >= 0 && r.at < a.runs[last].at {
		a.unsorted = true
	}
	a.runs = append(a.runs, r)
}

func (a *agenda) sorted() []run {
	if a.unsorted {
		slices.SortFunc(a.runs, func(a, b run) int { return cmp.Compare(a.at, b.at) })
		a.unsorted = false
	}
	return a.runs
}

func (a *agenda) keepLast(n int) { a.runs = slices.Delete(a.runs, 0, len(a.runs)-n) }

// runsByEnd is a heap. It changes by heap.Fix alone, since Push and Pop would allocate.
type runsByEnd []run

func (h runsByEnd) Len() int           { return len(h) }
func (h runsByEnd) Less(i, j int) bool { return h[i].end < h[j].end }
func (h runsByEnd) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (runsByEnd) Push(any)             {}
func (runsByEnd) Pop() any             { return nil }

// A timeline sweeps one device's operations in order of time.
type timeline struct {
	now            int64
	queued, starts agenda
	running        runsByEnd
	stalled        []*summary // with work queued and none running
}

// schedule hands the sweep an operation that has been waiting since queued.
func (w *sweeper) schedule(sum *summary, op *activity.Op, queued int64) {
	t := &sum.device.onTime
	if sum.behindSweep {
		t = &sum.device.late
	} else {
		queued = max(queued, w.swept)
	}
	needs := lane(op.Stream)
	if op.Kind == activity.Memcpy {
		needs |= copyEngine
	}
	if queued < op.Start {
		t.queued.add(run{queued, op.End, sum, needs})
		needs |= wasQueued
	}
	t.starts.add(run{op.Start, op.End, sum, needs})
	sum.scope.hold()
	w.unswept++
}

// sweep accounts for all device time up to until.
func (m *Mapper) sweep(until int64) {
	m.swept = max(m.swept, until)
	m.round++
	for _, d := range m.devices {
		m.sweepTimeline(&d.onTime, m.swept)
		m.sweepTimeline(&d.late, forever)
	}
}

func (m *Mapper) sweepTimeline(t *timeline, until int64) {
	queued, starts := t.queued.sorted(), t.starts.sorted()
	for len(starts) > 0 || len(t.running) > 0 {
		next := int64(forever)
		if len(t.running) > 0 {
			next = t.running[0].end
		}
		if len(starts) > 0 {
			next = min(next, starts[0].at)
		}
		if len(queued) > 0 {
			next = min(next, queued[0].at)
		}
		if next > until {
			break
		}
		t.passTime(next)
		switch {
		case len(queued) > 0 && queued[0].at == next:
			t.enqueue(&queued[0])
			queued = queued[1:]
		case len(starts) > 0 && starts[0].at == next:
			t.start(&starts[0])
			starts = starts[1:]
		default:
			m.release(t.end().scope)
			m.unswept--
		}
	}
	t.queued.keepLast(len(queued))
	t.starts.keepLast(len(starts))
}

// passTime charges a stretch in which nothing changed to those who were stalled.
func (t *timeline) passTime(until int64) {
	elapsed := until - t.now
	t.now = until
	if elapsed == 0 {
		return
	}
	for _, sum := range t.stalled {
		blocked := false
		for i := range t.running {
			r := &t.running[i]
			if other := r.of.scope; other.tenant != sum.scope.tenant && sum.waitsFor(r.lane) {
				blocked = true
				sum.blockers.blame(other, elapsed, until)
			}
		}
		if blocked {
			sum.blocked += elapsed
		} else {
			sum.idleQueued += elapsed
		}
	}
}

func (t *timeline) enqueue(r *run) {
	r.of.wait(r.lane, +1)
	t.checkStalled(r.of)
}

func (t *timeline) start(r *run) {
	sum := r.of
	if r.lane&wasQueued != 0 {
		sum.wait(r.lane&^wasQueued, -1)
	}
	if sum.running++; sum.running == 1 {
		sum.busySince = t.now
	}
	if t.running = append(t.running, *r); len(t.running) > 1 {
		heap.Fix(&t.running, len(t.running)-1)
	}
	t.checkStalled(sum)
}

func (t *timeline) end() *summary {
	sum := t.running[0].of
	if t.running = swapDelete(t.running, 0); len(t.running) > 1 {
		heap.Fix(&t.running, 0)
	}
	if sum.running--; sum.running == 0 {
		sum.busy += t.now - sum.busySince
	}
	t.checkStalled(sum)
	return sum
}

func (t *timeline) checkStalled(sum *summary) {
	stalled := sum.running == 0 && len(sum.waiting) > 0
	switch {
	case stalled && !sum.stalled:
		t.stalled = append(t.stalled, sum)
	case !stalled && sum.stalled:
		t.stalled = swapDelete(t.stalled, slices.Index(t.stalled, sum))
	}
	sum.stalled = stalled
}

func swapDelete[T any](s []T, i int) []T {
	var zero T
	last := len(s) - 1
	if i < last {
		s[i] = s[last]
	}
	s[last] = zero
	return s[:last]
}
