package correlate

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
)

const (
	// maxLookBack is how many of a log's last entries are searched for a tenant.
	maxLookBack = 8

	// A window of up to this many entries is read at once, and all its tenants are blockers.
	maxShortWindow = 16

	// From each half of a longer window, so many of the heaviest tenants become blockers.
	// A summary shows three, and one more may be its own tenant.
	leadersPerHalf = 4

	// A leader is minor if it has less than one part in this many of a half with many tenants.
	minorShare = 256
)

// A runLog lists, in order of time, which tenants ran in the way of some stalls. A
// stretch is a time in which the same operations ran.
//
// Over any window of the log, a tenant was blocked for the sum of all occupied times,
// less the sum of its own alone times.
type runLog struct {
	entries     []logEntry
	sealed      int // a window begins or ends here, so earlier entries must not change
	openWindows int
	pending     []halfWindow

	stretch    []*Summary // one for each tenant that runs in the current stretch
	stretchEnd int64
}

// A logEntry adds up some consecutive stretches of one tenant.
type logEntry struct {
	tenantRun
	latest      *Scope // the tenant's scope that ran last, and for how long since another did
	latestRan   int64
	tenantIndex int32
	ran         int64
	occupied    int64 // time in which anything ran; each stretch counts in one entry only
	alone       int64 // time in which no other tenant ran
}

func (e *logEntry) addRun(s *Scope, elapsed int64) {
	if e.latest != s {
		e.latest, e.latestRan = s, 0
	}
	e.ran += elapsed
	if e.latestRan += elapsed; e.latestRan > e.scopeRan {
		e.scope, e.scopeRan = s, e.latestRan
	}
}

// A logWindow is the part of a log that one or more stalls of a summary cover.
type logWindow struct {
	log      *runLog
	from, to int // to is set when it closes
	isOpen   bool
}

func (w *logWindow) close() {
	if w.isOpen {
		w.isOpen, w.to = false, len(w.log.entries)
		w.log.sealed = w.to
		w.log.openWindows--
	}
}

func (l *runLog) beginStretch(end int64) { l.stretch, l.stretchEnd = l.stretch[:0], end }

// continueStretch makes l add to the current stretch of another log, so that the sums of
// both together count no time twice.
func (l *runLog) continueStretch(other *runLog) {
	l.stretch, l.stretchEnd = append(l.stretch[:0], other.stretch...), other.stretchEnd
}

func (l *runLog) hasInStretch(t tenant) bool {
	for _, s := range l.stretch {
		if s.scope.tenant == t {
			return true
		}
	}
	return false
}

// entryFor returns an entry of the summary's tenant that may still change.
func (l *runLog) entryFor(s *Summary, tenantIndex int32, now int64) *logEntry {
	for i := len(l.entries) - 1; i >= max(l.sealed, len(l.entries)-maxLookBack); i-- {
		if l.entries[i].tenantIndex == tenantIndex {
			return &l.entries[i]
		}
	}
	l.entries = append(l.entries, logEntry{tenantRun: tenantRun{scope: s.scope, at: now}, tenantIndex: tenantIndex})
	return &l.entries[len(l.entries)-1]
}

// onlyTenantSince reports whether the entries from a position on are few, and all of t.
func (l *runLog) onlyTenantSince(position int, t tenant) bool {
	if len(l.entries)-position > maxLookBack {
		return false
	}
	for i := position; i < len(l.entries); i++ {
		if l.entries[i].scope.tenant != t {
			return false
		}
	}
	return true
}

func (l *runLog) reset() {
	l.entries, l.sealed = bounded.Emptied(l.entries), 0
	l.stretch = bounded.Emptied(l.stretch[:cap(l.stretch)])
}

// A halfWindow is the part of a long window on one side of its pivot.
type halfWindow struct {
	summary *Summary
	first   int32 // the entry next to the pivot
	step    int32 // -1 or +1, away from the pivot
	length  int32
}

// A logReader adds up windows of logs, and charges the results to their summaries.
//
// Reading each window by itself would take time in proportion to the number of stalls
// for every operation. So a long window is split at a pivot: the position in it that is
// the multiple of the highest power of two. Long windows that overlap mostly share their
// pivot, and one scan outward from there passes the far end of each.
type logReader struct {
	epoch   int // counts the flushes
	indexes map[tenant]int32
	totals  []tenantTotal // by tenant index
	logs    []*runLog     // with pending halves

	// The state of the current scan.
	scan     int
	tenants  int
	occupied int64
	leaders  []int32 // the tenants that ran longest, longest first
}

// A tenantTotal adds up a tenant's entries in one scan.
type tenantTotal struct {
	tenantRun
	ran, alone int64
	scan       int // the rest is zero unless this is the current scan
}

// indexOf returns the number by which the summary's tenant is known until the next flush.
func (r *logReader) indexOf(s *Summary) int32 {
	if s.tenantEpoch == r.epoch+1 {
		return s.tenantIndex
	}
	index, ok := r.indexes[s.scope.tenant]
	if !ok {
		if r.indexes == nil {
			r.indexes = map[tenant]int32{}
		}
		index = int32(len(r.totals))
		r.indexes[s.scope.tenant], r.totals = index, append(r.totals, tenantTotal{})
	}
	s.tenantIndex, s.tenantEpoch = index, r.epoch+1
	return index
}

// request has a window charged to a summary, by the end of the next readAll.
func (r *logReader) request(s *Summary, w *logWindow) {
	if w.from < w.to {
		r.requestEntries(s, w.log, w.from, w.to)
	}
	w.to = w.from
}

func (r *logReader) requestEntries(s *Summary, log *runLog, from, to int) {
	if to-from <= maxShortWindow {
		for i := from; i < to; i++ {
			e := &log.entries[i]
			s.addBlocked(e.occupied)
			if e.scope.tenant == s.scope.tenant {
				s.addBlocked(-e.alone)
			} else {
				s.addBlocker(&e.tenantRun, e.ran)
			}
		}
		return
	}
	if len(log.pending) == 0 {
		r.logs = append(r.logs, log)
	}
	pivot := 0
	if from > 0 {
		pivot = to &^ (1<<(bits.Len(uint((from-1)^to))-1) - 1)
	}
	if from < pivot {
		log.pending = append(log.pending, halfWindow{s, int32(pivot - 1), -1, int32(pivot - from)})
	}
	if pivot < to {
		log.pending = append(log.pending, halfWindow{s, int32(pivot), +1, int32(to - pivot)})
	}
}

// readAll charges all that was requested. After it, the logs must be emptied.
func (r *logReader) readAll() {
	for _, log := range r.logs {
		slices.SortFunc(log.pending, func(a, b halfWindow) int {
			if a.first != b.first {
				return cmp.Compare(a.first, b.first)
			}
			return cmp.Compare(a.step*(1<<30)+a.length, b.step*(1<<30)+b.length)
		})
		var scanning halfWindow // its length is how far the scan has got
		for _, h := range log.pending {
			if h.first != scanning.first || h.step != scanning.step {
				scanning = halfWindow{first: h.first, step: h.step}
				r.scan, r.tenants, r.occupied, r.leaders = r.scan+1, 0, 0, r.leaders[:0]
			}
			for ; scanning.length < h.length; scanning.length++ {
				r.add(&log.entries[h.first+h.step*scanning.length])
			}
			r.charge(log, h)
		}
		log.pending = bounded.Emptied(log.pending)
	}
	r.epoch++
	r.logs, r.totals = bounded.Emptied(r.logs), bounded.Emptied(r.totals)
	clear(r.indexes)
}

// add takes the next entry into the current scan.
func (r *logReader) add(e *logEntry) {
	total := &r.totals[e.tenantIndex]
	if total.scan != r.scan {
		*total = tenantTotal{scan: r.scan}
		r.tenants++
	}
	total.merge(&e.tenantRun)
	total.ran += e.ran
	total.alone += e.alone
	r.occupied += e.occupied

	i := slices.Index(r.leaders, e.tenantIndex)
	switch {
	case i >= 0:
	case len(r.leaders) < leadersPerHalf:
		i, r.leaders = len(r.leaders), append(r.leaders, e.tenantIndex)
	case total.outranks(&r.totals[r.leaders[leadersPerHalf-1]]):
		i = leadersPerHalf - 1
	default:
		return
	}
	for ; i > 0 && total.outranks(&r.totals[r.leaders[i-1]]); i-- {
		r.leaders[i] = r.leaders[i-1]
	}
	r.leaders[i] = e.tenantIndex
}

func (t *tenantTotal) outranks(other *tenantTotal) bool {
	return t.ran > other.ran || t.ran == other.ran && t.at < other.at
}

// charge gives the summary of a half what the scan has found so far.
func (r *logReader) charge(log *runLog, h halfWindow) {
	s := h.summary
	own := r.indexOf(s)
	s.addBlocked(r.occupied)
	if total := &r.totals[own]; total.scan == r.scan {
		s.addBlocked(-total.alone)
	}

	// A tenant whose turn goes on past an end of the half is a blocker even if it is no
	// leader, so that the parts of its turn add up.
	var buffer [leadersPerHalf + 2]int32
	blockers := buffer[:0]
	for _, end := range [...][2]int32{{h.first, -h.step}, {h.first + h.step*(h.length-1), h.step}} {
		index, beyond := log.entries[end[0]].tenantIndex, int(end[0]+end[1])
		goesOn := beyond < 0 || beyond == len(log.entries) || log.entries[beyond].tenantIndex == index
		if goesOn && !slices.Contains(blockers, index) {
			blockers = append(blockers, index)
		}
	}
	for _, index := range r.leaders {
		total := &r.totals[index]
		isMinor := r.tenants > trackedBlockers && total.ran < r.occupied/minorShare
		if !slices.Contains(blockers, index) && (!isMinor || s.wouldRank(total.scope.tenant, total.ran)) {
			blockers = append(blockers, index)
		}
	}
	for _, index := range blockers {
		if index != own {
			s.addBlocker(&r.totals[index].tenantRun, r.totals[index].ran)
		}
	}
}

// wouldRank reports whether a tenant is a blocker already, or would be among the heaviest.
// Leaving the other minor ones out keeps the table small when thousands take turns.
func (s *Summary) wouldRank(who tenant, elapsed int64) bool {
	heavier := 0
	for _, e := range s.blockers.Entries() {
		if e.Key == who {
			return true
		}
		if e.Weight > elapsed {
			heavier++
		}
	}
	return heavier < leadersPerHalf
}

// addBlocked moves some of the summary's stalled time from idle to blocked.
func (s *Summary) addBlocked(elapsed int64) {
	s.Blocked += elapsed
	s.IdleQueued -= elapsed
}

func (s *Summary) addBlocker(first *tenantRun, elapsed int64) {
	if elapsed > 0 {
		s.blockers.Add(first.scope.tenant, elapsed).merge(first)
	}
}
