package spanmap

import (
	"slices"
	"unique"

	"github.com/otelgpu/go-otelgpu/activity"
)

// A summary shows the top few kernels, and keeps count of a good many more.
const shownKernels, trackedKernels = 5, 1024

// A summary accounts for one scope's time on one device.
type summary struct {
	scope       *scope
	device      *device
	behindSweep bool
	round       int

	span, allocating          extent
	ops                       int64
	busy, blocked, idleQueued int64
	kernel, copy, collective  int64 // together, the time of all operations
	copyBytes                 int64
	allocs, frees             tally
	kernels                   map[unique.Handle[string]]int64
	blockers                  blockers

	// The state of the sweep.
	running   int
	busySince int64
	waiting   []waiter
	stalled   bool
}

type tally struct{ count, bytes int64 }

func (t *tally) add(other tally) { t.count, t.bytes = t.count+other.count, t.bytes+other.bytes }

type waiter struct {
	lane  lane
	count int
}

// summaryOf returns the summary in which a scope's operation counts. Those behind
// the sweep get a further one, since they cannot be merged with time that is gone.
func (w *sweeper) summaryOf(s *scope, d *device, behindSweep bool) *summary {
	for _, sum := range s.summaries {
		if sum.device == d && sum.behindSweep == behindSweep && (!behindSweep || sum.round == w.round) {
			return sum
		}
	}
	sum := w.newSummary(d)
	sum.scope, sum.behindSweep, sum.round = s, behindSweep, w.round
	s.summaries = append(s.summaries, sum)
	return sum
}

// mergeLateSummaries leaves a scope one further summary for each device.
func (w *sweeper) mergeLateSummaries(s *scope) {
	kept := s.summaries[:0]
	for _, sum := range s.summaries {
		i := slices.IndexFunc(kept, func(k *summary) bool { return k.behindSweep && k.device == sum.device })
		if i < 0 || !sum.behindSweep {
			kept = append(kept, sum)
			continue
		}
		kept[i].merge(sum)
		w.recycleSummaries(sum)
	}
	s.summaries = kept
}

func (w *sweeper) newSummary(d *device) *summary {
	sum := w.summaryPool.get()
	if sum.kernels == nil {
		sum.kernels = map[unique.Handle[string]]int64{}
	}
	sum.device = d
	return sum
}

func (w *sweeper) recycleSummaries(summaries ...*summary) {
	for _, sum := range summaries {
		clear(sum.kernels)
		*sum = summary{kernels: sum.kernels, blockers: sum.blockers.emptied(), waiting: sum.waiting[:0]}
		w.summaryPool.put(sum)
	}
}

// addOp counts an operation whose launch, or own start, was at began.
func (s *summary) addOp(it *item, began int64) {
	s.span.cover(began, it.End)
	s.ops++
	elapsed := it.End - it.Start
	switch {
	case it.Kind == activity.Memcpy:
		s.copy += elapsed
		s.copyBytes += int64(it.Bytes)
	case it.Kind == activity.Memset:
		s.copy += elapsed
	case it.label.collective:
		s.collective += elapsed
	default:
		s.kernel += elapsed
	}
}

// A tab gathers one kernel's time for one summary, which spares a map lookup for each launch.
type tab struct {
	of   *summary
	time int64
}

func (w *sweeper) chargeKernel(l *label, sum *summary, elapsed int64) {
	if l.tab.of == nil {
		w.tabs = append(w.tabs, l)
	} else if l.tab.of != sum {
		l.payTab()
	}
	l.tab.of, l.tab.time = sum, l.tab.time+elapsed
}

func (l *label) payTab() {
	l.tab.of.addKernelTime(l.family, l.tab.time)
	l.tab = tab{}
}

func (w *sweeper) payTabs() {
	for _, l := range w.tabs {
		l.payTab()
	}
	w.tabs = emptied(w.tabs)
}

func (s *summary) addKernelTime(name unique.Handle[string], elapsed int64) {
	if len(s.kernels) >= trackedKernels {
		if _, tracked := s.kernels[name]; !tracked {
			return
		}
	}
	s.kernels[name] += elapsed
}

func (s *summary) addAllocation(a *activity.Allocation) {
	s.allocating.cover(a.Time, a.Time)
	if a.Bytes < 0 {
		s.frees.add(tally{1, -a.Bytes})
	} else {
		s.allocs.add(tally{1, a.Bytes})
	}
}

// times returns the summary's start and end.
func (s *summary) times() extent {
	if s.span.valid {
		return s.span
	}
	return s.allocating
}

func (s *summary) idle() int64 {
	times := s.times()
	return times.duration() - s.busy - s.blocked
}

// wait notes that one operation more, or one fewer, is queued for a lane.
func (s *summary) wait(l lane, change int) {
	for i := range s.waiting {
		if w := &s.waiting[i]; w.lane == l {
			if w.count += change; w.count == 0 {
				s.waiting = swapDelete(s.waiting, i)
			}
			return
		}
	}
	s.waiting = append(s.waiting, waiter{l, change})
}

func (s *summary) waitsFor(taken lane) bool {
	for _, w := range s.waiting {
		if w.lane.clashes(taken) {
			return true
		}
	}
	return false
}

// merge adds another scope's summary. The two may overlap in time, so the result
// is stretched, or its blocked time cut, as far as its parts need to add up.
func (s *summary) merge(other *summary) {
	s.span.merge(other.span)
	s.allocating.merge(other.allocating)
	s.ops += other.ops
	s.busy += other.busy
	s.span.end = max(s.span.end, s.span.start+s.busy)
	s.blocked = min(s.blocked+other.blocked, s.span.duration()-s.busy)
	s.idleQueued = min(s.idleQueued+other.idleQueued, s.idle())
	s.kernel += other.kernel
	s.copy += other.copy
	s.collective += other.collective
	s.copyBytes += other.copyBytes
	s.allocs.add(other.allocs)
	s.frees.add(other.frees)
	for name, elapsed := range other.kernels {
		s.addKernelTime(name, elapsed)
	}
	s.blockers.merge(&other.blockers)
}

// topKernels returns the names with the most time, and their times.
func (s *summary) topKernels(names []string, times []int64) ([]string, []int64) {
	for handle, elapsed := range s.kernels {
		name, i := handle.Value(), len(names)
		for i > 0 && (times[i-1] < elapsed || times[i-1] == elapsed && names[i-1] > name) {
			i--
		}
		if i < shownKernels {
			keep := min(len(names), shownKernels-1)
			names, times = slices.Insert(names[:keep], i, name), slices.Insert(times[:keep], i, elapsed)
		}
	}
	return names, times
}
