package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

// A class says how an operation counts in the use of its device.
type class uint8

const (
	classCompute class = iota
	classCollective
	classPageable // a slow copy of pageable memory
	classTransfer // any other copy, or a memset
)

func classOf(op *operation) class {
	switch kind := op.Name.Kind; {
	case op.Name.Collective:
		return classCollective
	case op.IsSlowPageableCopy():
		return classPageable
	case kind == correlate.KindMemcpy || kind == correlate.KindMemset:
		return classTransfer
	}
	return classCompute
}

// A run is an operation that waits for the sweep.
type run struct {
	start, end int64
	class      class
	launched   bool // its launch was recorded
	host       idle.Launch
	gaps       *scopeGaps  // of its scope
	stretch    *stretch    // of host work before its launch, if that was long
	collective *collective // if it is one
}

// A sweeper replays one device's operations in the order in which they started. Since
// nothing starts between two of them, the latest end of each class says all about that time.
type sweeper struct {
	runs     []run
	unsorted bool

	window correlate.Interval
	now    int64 // all time before it is counted

	computeEnd, collectiveEnd, pageableEnd int64
	lastCollective                         *collective // the one that ends last
	lastPageable                           *scopeGaps  // of the copy that ends last

	busy, collective, exposed int64
	withoutWork               int64 // idle time before a request had arrived
	queued                    int64 // idle time after the next operation had been launched
}

func newSweeper() sweeper {
	return sweeper{computeEnd: math.MinInt64, collectiveEnd: math.MinInt64, pageableEnd: math.MinInt64}
}

func (w *sweeper) schedule(r run) {
	if last := len(w.runs) - 1; last >= 0 && r.start < w.runs[last].start {
		w.unsorted = true
	}
	w.runs = append(w.runs, r)
}

// sweep counts all device time up to until.
func (w *sweeper) sweep(until int64) {
	if w.unsorted {
		slices.SortStableFunc(w.runs, func(a, b run) int { return cmp.Compare(a.start, b.start) })
		w.unsorted = false
	}
	done := 0
	for ; done < len(w.runs) && w.runs[done].start <= until; done++ {
		w.start(&w.runs[done])
	}
	w.runs = slices.Delete(w.runs, 0, done)
	w.advance(until)
}

func (w *sweeper) start(r *run) {
	if !w.window.Valid {
		w.window.Cover(r.start, r.start)
		w.now = r.start
	}
	w.advance(r.start)
	if r.start > w.window.End {
		w.addGap(w.window.End, r)
		w.now = r.start
	}
	// Of an operation that is reported late, only the part after now still counts.
	w.window.End = max(w.window.End, r.end)
	switch {
	case r.class == classCompute:
		w.computeEnd = max(w.computeEnd, r.end)
	case r.class == classCollective && r.end > w.collectiveEnd:
		w.collectiveEnd, w.lastCollective = r.end, r.collective
	case r.class == classPageable && r.end > w.pageableEnd:
		w.pageableEnd, w.lastPageable = r.end, r.gaps
	}
}

// advance counts the time up to until, or to the end of all that has started if that is sooner.
func (w *sweeper) advance(until int64) {
	until = min(until, w.window.End)
	if !w.window.Valid || until <= w.now {
		return
	}
	// between is how much of the time from now to until lies between two times.
	between := func(from, to int64) int64 {
		if from, to = max(from, w.now), min(to, until); from < to {
			return to - from
		}
		return 0
	}
	w.busy += until - w.now
	w.collective += between(w.now, w.collectiveEnd)
	if exposed := between(w.computeEnd, w.collectiveEnd); exposed > 0 {
		w.exposed += exposed
		w.lastCollective.exposed += exposed
	}
	if alone := between(max(w.computeEnd, w.collectiveEnd), w.pageableEnd); alone > 0 {
		w.lastPageable.copying += alone
	}
	w.now = until
}

func (w *sweeper) addGap(start int64, r *run) {
	w.withoutWork += r.host.WithoutWork(start, r.start)
	if r.launched {
		from, until := r.host.Late(start, r.start)
		if from >= until {
			until = start
		}
		w.queued += r.start - until
	}
	gap := r.host.GapBetween(start, r.start)
	r.gaps.Add(gap)
	switch {
	case gap.IsLong():
		s := r.stretch
		if s == nil {
			s = new(stretch) // The launches did not foretell this gap, so only a scope can cover it.
		}
		s.start, s.end = r.host.Late(start, r.start)
		s.gap = gap
		r.gaps.stretches = append(r.gaps.stretches, s)
	case gap.Time > 0:
		r.gaps.times.Cover(start, r.start)
	}
}
