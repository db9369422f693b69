// Package idle says why a GPU had nothing to run. The findings of a report and the
// explanation on a span both use it, so they name the same causes.
//
// A gap is judged by the operation that ends it. If that was launched in good time, the
// host is not to blame and the gap has no cause here. Otherwise the cause is what the
// launching thread did beforehand.
package idle

import "time"

const (
	// LongGap divides the pauses between launches from stretches of other host work.
	LongGap = int64(500 * time.Microsecond)

	// ManyWaits is how often a step must wait for the GPU before the waits are at fault.
	// A step that reads its result back waits once or twice.
	ManyWaits = 4

	// SlowCopy is the device time from which a pageable copy is a transfer of data.
	// Shorter ones read or set a value, which pinned memory would not make faster.
	SlowCopy = int64(20 * time.Microsecond)

	// latency is how long an idle GPU may take to start what was launched, and how long a
	// thread may take to notice that the GPU has finished.
	latency = int64(20 * time.Microsecond)
)

// A Cause is a reason for which the host gave a GPU no work.
type Cause uint8

// The causes.
const (
	LaunchBound  Cause = iota // it launched more slowly than the GPU ran
	HostGap                   // it did other work for a long time
	SyncStall                 // it waited for the GPU many times in a step
	PageableCopy              // it staged a copy of memory that is not pinned

	NumCauses = 4
)

func (c Cause) String() string {
	return [NumCauses]string{"launch_bound", "host_gap", "sync_stall", "pageable_copy"}[c]
}

type interval struct{ start, end int64 }

func (i interval) isSet() bool { return i.end > i.start }

func (i interval) overlap(start, end int64) int64 { return max(min(i.end, end)-max(i.start, start), 0) }

// A Thread is what one host thread has done since its latest launch. The zero value is ready.
type Thread struct {
	wait     interval // from the start of its first wait for the GPU to the end of its last
	lastCopy interval // the call of that launch, if it made a slow pageable copy
}

// Waited notes a call that waited for the GPU.
func (t *Thread) Waited(start, end int64) {
	if !t.wait.isSet() {
		t.wait.start = start
	}
	t.wait.end = end
}

// Launched notes a call that launched work, and sets l to what led up to it. Before
// notBefore there was no work to launch, as when no request had arrived.
func (t *Thread) Launched(l *Launch, start, end, notBefore int64, isSlowCopy bool) {
	l.before, l.call, l.notBefore, l.isSlowCopy, l.known = *t, interval{start, end}, notBefore, isSlowCopy, true
	if *t = (Thread{}); isSlowCopy {
		t.lastCopy = l.call
	}
}

// A Launch is the host's part in the start of one operation. The zero Launch stands for an
// operation that the host cannot have held up, such as a later node of a graph.
type Launch struct {
	before     Thread
	call       interval
	notBefore  int64
	isSlowCopy bool
	known      bool
}

// Late returns the part of a gap before the operation for which its launch is to blame.
// If there is none, from is not before until.
func (l *Launch) Late(start, end int64) (from, until int64) {
	if !l.known {
		return end, end
	}
	return max(start, l.notBefore), min(end, l.call.end+latency)
}

// WithoutWork returns how much of a gap passed before there was any work to launch.
func (l *Launch) WithoutWork(start, end int64) int64 {
	if !l.known || l.notBefore <= start {
		return 0
	}
	return min(l.notBefore, end) - start
}

// A Total adds up gaps.
type Total struct{ Count, Time int64 }

// Add adds other to t.
func (t *Total) Add(other Total) {
	t.Count += other.Count
	t.Time += other.Time
}

// Totals has a Total for each cause.
type Totals [NumCauses]Total

// A Tally gathers the gaps of one scope. Whether a wait is at fault depends on how many
// there were, so the causes are known only when the scope has finished. The zero value is ready.
type Tally struct {
	short, long, shortAfterWait, longAfterWait, copying Total
}

// A Gap is how a Tally counted one gap.
type Gap struct {
	Time      int64 // that was put down to the host, apart from copying
	AfterWait bool
}

// IsLong reports whether the gap is a stretch of host work, rather than a pause.
func (g Gap) IsLong() bool { return g.Time >= LongGap }

// Add counts a gap, which ended when the operation of l started.
func (t *Tally) Add(start, end int64, l *Launch) Gap {
	from, until := l.Late(start, end)
	if from >= until {
		return Gap{}
	}
	copying := l.before.lastCopy.overlap(from, until)
	if l.isSlowCopy {
		copying = min(copying+l.call.overlap(from, until), until-from)
	}
	wait := l.before.wait
	gap := Gap{until - from - copying, wait.isSet() && wait.start <= from+latency && wait.end >= from-latency}
	if l.before.lastCopy.isSet() && !gap.IsLong() {
		// The thread could not launch ahead, because the copy held it.
		copying, gap = until-from, Gap{}
	}
	if copying > 0 {
		t.copying.Add(Total{1, copying})
	}
	switch one := (Total{1, gap.Time}); {
	case gap.Time == 0:
	case gap.AfterWait && gap.IsLong():
		t.longAfterWait.Add(one)
	case gap.AfterWait:
		t.shortAfterWait.Add(one)
	case gap.IsLong():
		t.long.Add(one)
	default:
		t.short.Add(one)
	}
	return gap
}

// BlamesWaitsForLongGaps reports whether the long gaps that followed a wait are a
// SyncStall, rather than a HostGap. A scope that is not one step or request may hold
// any number of steps, each with a single wait.
func (t *Tally) BlamesWaitsForLongGaps(isOneStep bool) bool {
	return isOneStep && t.longAfterWait.Count >= ManyWaits
}

// Totals gives each gap to one cause. A short gap after one of a few waits gets none.
func (t *Tally) Totals(isOneStep bool) Totals {
	totals := Totals{LaunchBound: t.short, HostGap: t.long, PageableCopy: t.copying}
	if t.shortAfterWait.Count+t.longAfterWait.Count >= ManyWaits {
		totals[SyncStall] = t.shortAfterWait
	}
	if t.BlamesWaitsForLongGaps(isOneStep) {
		totals[SyncStall].Add(t.longAfterWait)
	} else {
		totals[HostGap].Add(t.longAfterWait)
	}
	return totals
}

// Merge adds the gaps of another scope.
func (t *Tally) Merge(other *Tally) {
	t.short.Add(other.short)
	t.long.Add(other.long)
	t.shortAfterWait.Add(other.shortAfterWait)
	t.longAfterWait.Add(other.longAfterWait)
	t.copying.Add(other.copying)
}
