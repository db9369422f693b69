// Package idle says why a GPU had nothing to run. The findings of a report and the
// explanation on a span both use it, so they name the same causes.
//
// The cause of a gap is found from the operation that ends it. If that was launched in
// good time, the host is not to blame and the gap has no cause here. Otherwise the cause
// is what the launching thread did beforehand.
package idle

import "time"

const (
	// LongGap divides the pauses between launches from stretches of other host work.
	LongGap = int64(500 * time.Microsecond)

	// LongGapAfterWait is less, since a host that has just waited had time to get ahead.
	LongGapAfterWait = int64(100 * time.Microsecond)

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

// A Gap is the part of an idle time for which the host is to blame.
type Gap struct {
	Copying   int64 // the host was held by a slow pageable copy
	Time      int64 // the rest
	AfterWait bool
}

// IsLong reports whether the gap is a stretch of host work, rather than a pause.
func (g Gap) IsLong() bool { return g.Time >= LongGap || g.AfterWait && g.Time >= LongGapAfterWait }

// GapBetween returns the host's part in an idle time that ended when the operation started.
func (l *Launch) GapBetween(start, end int64) Gap {
	from, until := l.Late(start, end)
	if from >= until {
		return Gap{}
	}
	copying := l.before.lastCopy.overlap(from, until)
	if l.isSlowCopy {
		copying = min(copying+l.call.overlap(from, until), until-from)
	}
	rest, wait := until-from-copying, l.before.wait
	if l.before.lastCopy.isSet() && rest < LongGap {
		// The thread could not launch ahead, because the copy held it.
		return Gap{Copying: until - from}
	}
	return Gap{copying, rest, wait.isSet() && wait.start <= from+latency && wait.end >= from-latency}
}

// A Tally gathers the gaps of one scope. Whether a wait is at fault depends on how many
// there were, so the causes are known only when the scope has finished. The zero value is ready.
type Tally struct {
	short, long, copying Total
	afterWait            [3]Total // by lengthClass
}

// The classes of gap after a wait.
const (
	brief    = iota // under LongGapAfterWait
	moderate        // under LongGap
	lengthy
)

func lengthClass(g Gap) int {
	switch {
	case g.Time >= LongGap:
		return lengthy
	case g.IsLong():
		return moderate
	}
	return brief
}

// Add counts a gap.
func (t *Tally) Add(g Gap) {
	if g.Copying > 0 {
		t.copying.Add(Total{1, g.Copying})
	}
	switch one := (Total{1, g.Time}); {
	case g.Time == 0:
	case g.AfterWait:
		t.afterWait[lengthClass(g)].Add(one)
	case g.IsLong():
		t.long.Add(one)
	default:
		t.short.Add(one)
	}
}

// IsStall reports whether a gap that was added is a SyncStall. A scope that is not one step
// or request may hold any number of steps.
func (t *Tally) IsStall(g Gap, isOneStep bool) bool {
	return g.AfterWait && t.blamesWaits(lengthClass(g), isOneStep)
}

// blamesWaits counts the lengthy gaps by themselves, so that a step's many short stalls do
// not claim the one gap in which it loads its data.
func (t *Tally) blamesWaits(class int, isOneStep bool) bool {
	if class == lengthy {
		return isOneStep && t.afterWait[lengthy].Count >= ManyWaits
	}
	return t.afterWait[brief].Count+t.afterWait[moderate].Count+t.afterWait[lengthy].Count >= ManyWaits
}

// Totals gives each gap to one cause. A brief gap after one of a few waits gets none.
func (t *Tally) Totals(isOneStep bool) Totals {
	totals := Totals{LaunchBound: t.short, HostGap: t.long, PageableCopy: t.copying}
	for class, total := range t.afterWait {
		if t.blamesWaits(class, isOneStep) {
			totals[SyncStall].Add(total)
		} else if class != brief {
			totals[HostGap].Add(total)
		}
	}
	return totals
}

// Merge adds the gaps of another scope.
func (t *Tally) Merge(other *Tally) {
	t.short.Add(other.short)
	t.long.Add(other.long)
	t.copying.Add(other.copying)
	for class, total := range other.afterWait {
		t.afterWait[class].Add(total)
	}
}
