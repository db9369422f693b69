package correlate

import (
	"cmp"
	"slices"
)

// A sweeper replays the operations of every device in the order in which they ran. Each
// operation holds its scope from when it is scheduled until the sweep passes its end.
type sweeper struct {
	devices []*deviceSweeps // by device index
	swept   int64           // all device time before this is accounted for
	sweeps  int             // how many there have been
	unswept int             // operations
	release func(*Scope)
}

// deviceSweeps keeps late operations apart, since they can only be compared with each other.
type deviceSweeps struct{ onTime, late deviceSweep }

func newSweeper(release func(*Scope)) sweeper { return sweeper{swept: never, release: release} }

// schedule hands the sweep an operation that has been waiting since queued.
func (w *sweeper) schedule(s *Summary, op *Operation, queued int64) {
	if s.deviceSweep == nil {
		s.deviceSweep = w.sweepFor(s)
	}
	d := s.deviceSweep
	if !s.Late {
		queued = max(queued, w.swept)
	}
	needs := lane(op.Stream)
	if op.Name.Kind == KindMemcpy {
		needs |= copyLane
	}
	if s.Ops == 1 && s.scope.Kind == Batch && !s.Late {
		d.enqueues.add(run{max(s.OpTimes.Start, w.swept), 0, s, firstLaunch})
	}
	if queued < op.Start {
		d.addQueued(s, needs, queued, op.Start)
		needs |= wasQueued
	}
	d.starts.add(run{op.Start, op.End, s, needs})
	s.scope.hold()
	w.unswept++
}

func (w *sweeper) sweepFor(s *Summary) *deviceSweep {
	for len(w.devices) <= s.Device.Index {
		w.devices = append(w.devices, new(deviceSweeps))
	}
	if s.Late {
		return &w.devices[s.Device.Index].late
	}
	return &w.devices[s.Device.Index].onTime
}

// sweep accounts for all device time up to until.
func (w *sweeper) sweep(until int64) {
	w.swept = max(w.swept, until)
	w.sweeps++
	for _, d := range w.devices {
		w.unswept -= d.onTime.sweep(w.swept, w.release) + d.late.sweep(forever, w.release)
	}
}

func (w *sweeper) occupancyOf(device *Device) *occupancy {
	return &w.devices[device.Index].onTime.occupancy
}

func (w *sweeper) forgetOldTurns() {
	for _, d := range w.devices {
		d.onTime.occupancy.forgetOldTurns(w.swept)
		d.late.occupancy.turns = nil
	}
}

// A lane is what an operation needs in order to run: a stream, and a kind of engine.
// Work is in the way of other work if their lanes share either. It is one word so that
// a run fits in registers.
type lane uint64

const (
	copyLane  lane = 1 << 32
	wasQueued lane = 1 << 33 // set on the start of a run that waited; no part of the lane

	// firstLaunch is no lane. It marks the entry among the enqueues at which a batch begins.
	firstLaunch lane = 1 << 34
)

// An engineSet has a bit for each kind of engine.
type engineSet uint8

const (
	computeEngine engineSet = 1 << iota // for all but copies
	copyEngine
	bothEngines = computeEngine | copyEngine
)

func (l lane) stream() uint32 { return uint32(l) }

func (l lane) engine() engineSet {
	if l&copyLane != 0 {
		return copyEngine
	}
	return computeEngine
}

// A run is an operation as the sweep sees it.
type run struct {
	// A start has the operation's start and end. An enqueue has the time at which some
	// operations were queued, and in place of an end their number.
	at, end int64
	summary *Summary
	lane    lane
}

// A runList holds runs that the sweep has not reached. They are mostly added in order.
type runList struct {
	runs     []run
	unsorted bool
}

func (l *runList) add(r run) {
	if last := len(l.runs) - 1; last >= 0 && r.at < l.runs[last].at {
		l.unsorted = true
	}
	l.runs = append(l.runs, r)
}

func (l *runList) sorted() []run {
	if l.unsorted {
		slices.SortFunc(l.runs, func(a, b run) int { return cmp.Compare(a.at, b.at) })
		l.unsorted = false
	}
	return l.runs
}

func (l *runList) keepLast(n int) { l.runs = slices.Delete(l.runs, 0, len(l.runs)-n) }

// runsByEnd is a binary heap, with the run that ends first on top. Package heap would
// allocate for each run, and call through an interface for each comparison.
type runsByEnd []run

func (h *runsByEnd) push(r *run) {
	runs := append(*h, *r)
	*h = runs
	for i := len(runs) - 1; i > 0 && runs[i].end < runs[(i-1)/2].end; i = (i - 1) / 2 {
		runs[i], runs[(i-1)/2] = runs[(i-1)/2], runs[i]
	}
}

func (h *runsByEnd) pop() {
	runs := swapDelete(*h, 0)
	*h = runs
	for i, child := 0, 1; child < len(runs); i, child = child, 2*child+1 {
		if child+1 < len(runs) && runs[child+1].end < runs[child].end {
			child++
		}
		if runs[child].end >= runs[i].end {
			return
		}
		runs[i], runs[child] = runs[child], runs[i]
	}
}

// sweepState is the state of one summary's operations at the sweep's present. The
// summary is stalled exactly when it has something queued and nothing running.
type sweepState struct {
	deviceSweep *deviceSweep // in which they are scheduled
	running     int
	busySince   int64
	queued      []queuedCount // each lane at most once, and no count is zero
	stallState
}

type queuedCount struct {
	lane  lane
	count int
}

// countQueued notes that some operations more, or one fewer, are queued for a lane. It
// reports whether that changed the set of lanes.
func (s *sweepState) countQueued(l lane, change int) bool {
	for i := range s.queued {
		if q := &s.queued[i]; q.lane == l {
			if q.count += change; q.count > 0 {
				return false
			}
			s.queued = swapDelete(s.queued, i)
			return true
		}
	}
	s.queued = append(s.queued, queuedCount{l, change})
	return true
}

// A deviceSweep replays one device's operations.
type deviceSweep struct {
	now              int64
	enqueues, starts runList
	queuedUntil      int64 // the latest start among the operations of the last enqueue
	running          runsByEnd
	stalls           stallTracker
	occupancy        occupancy
}

// addQueued notes that an operation was queued for a lane until it started.
//
// If the one before it was still queued then, the lane was wanted all along, and one entry
// serves both. That spares the sweep most of a graph's entries, and of a busy device's.
func (d *deviceSweep) addQueued(s *Summary, needs lane, from, until int64) {
	if runs := d.enqueues.runs; len(runs) > 0 && from <= d.queuedUntil {
		if last := &runs[len(runs)-1]; last.summary == s && last.lane == needs && last.at <= from {
			last.end++
			d.queuedUntil = max(d.queuedUntil, until)
			return
		}
	}
	d.enqueues.add(run{from, 1, s, needs})
	d.queuedUntil = until
}

// sweep goes through the events up to until, and returns how many operations ended.
func (d *deviceSweep) sweep(until int64, release func(*Scope)) (ended int) {
	enqueues, starts := d.enqueues.sorted(), d.starts.sorted()
	d.queuedUntil = never // Another entry may now be the last.
	for len(starts) > 0 || len(d.running) > 0 {
		next := int64(forever)
		if len(d.running) > 0 {
			next = d.running[0].end
		}
		if len(starts) > 0 {
			next = min(next, starts[0].at)
		}
		if len(enqueues) > 0 {
			next = min(next, enqueues[0].at)
		}
		if next > until {
			break
		}
		if d.stalls.count > 0 && len(d.running) > 0 && next > d.now {
			d.stalls.record(d.running, d.now, next)
		}
		d.now = next
		switch {
		case len(enqueues) > 0 && enqueues[0].at == next:
			d.enqueue(&enqueues[0])
			enqueues = enqueues[1:]
		case len(starts) > 0 && starts[0].at == next:
			d.start(&starts[0])
			starts = starts[1:]
		default:
			release(d.end().scope)
			ended++
		}
	}
	d.enqueues.keepLast(len(enqueues))
	d.starts.keepLast(len(starts))
	d.stalls.flush()
	return ended
}

func (d *deviceSweep) enqueue(r *run) {
	if s := r.summary; r.lane == firstLaunch {
		d.occupancy.advance(d.now, d.occupancy.holder)
		s.busyAtLaunch = d.occupancy.busy
	} else if s.countQueued(r.lane, int(r.end)) && s.running == 0 {
		// Other work may be in the way of the new lane, so this is a new stall.
		d.stalls.end(s, d.now)
		d.stalls.begin(s, d.now)
	}
}

func (d *deviceSweep) start(r *run) {
	s := r.summary
	d.stalls.end(s, d.now)
	if r.lane&wasQueued != 0 {
		s.countQueued(r.lane&^wasQueued, -1)
	}
	if s.running++; s.running == 1 {
		s.busySince = d.now
		d.occupancy.begin(s, d.now)
	}
	d.running.push(r)
}

func (d *deviceSweep) end() *Summary {
	s := d.running[0].summary
	d.running.pop()
	if s.running--; s.running == 0 {
		s.Busy += d.now - s.busySince
		d.occupancy.end(s, d.now, d.running)
		if len(s.queued) > 0 {
			d.stalls.begin(s, d.now)
		}
	}
	return s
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
