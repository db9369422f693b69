package correlate

import (
	"slices"
	"unique"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

const (
	trackedKernels, trackedBlockers = 1024, 32

	// While all summaries together track more than maxTrackedKernels, a table that is
	// still small stays within fewTrackedKernels, and a larger one stops growing.
	maxTrackedKernels, fewTrackedKernels = 1 << 17, 32
)

// A Summary accounts for one scope's time on one device.
type Summary struct {
	Totals
	Device *Device

	// Late means that its operations came after their time was swept, so they were
	// compared only with each other.
	Late bool

	// Usage says to which accounts its time is charged. Time in which several scopes ran
	// is split equally, and a batch's time by weight. So the usage of all summaries,
	// sampled or not, adds up to the time for which the device was busy.
	Usage []Usage

	// Gaps says why the host was late with its operations after the first. IdleBefore is how
	// long the device was idle within the scope before that one, if the host was at work.
	Gaps       idle.Tally
	IdleBefore int64

	kernels  bounded.Top[unique.Handle[string], struct{}]
	blockers bounded.Top[tenant, tenantRun]

	scope *Scope
	sweep int // for a late summary, the sweep that handles it
	sweepState
	occupancyState
}

// Totals are the figures of a summary. Once its scope has finished, the Busy, Blocked
// and Idle times are never negative, and add up to the duration of its Times.
type Totals struct {
	Ops     int64
	OpTimes Interval // from the first launch to the end of the last operation

	Busy       int64 // at least one of its operations ran
	Blocked    int64 // none ran, one was queued, and another tenant's work was in its way
	IdleQueued int64 // none ran, one was queued, and nothing visible was in its way

	KernelTime, CopyTime, CollectiveTime int64 // together, the time of all operations
	CopyBytes                            int64
	Allocs, Frees                        MemoryTotal

	allocationTimes Interval
}

// A MemoryTotal adds up allocations or frees.
type MemoryTotal struct{ Count, Bytes int64 }

func (t *MemoryTotal) add(other MemoryTotal) {
	t.Count += other.Count
	t.Bytes += other.Bytes
}

// NewSummary returns an empty summary, into which a sink can merge others.
func NewSummary(device *Device) *Summary {
	s := new(Summary)
	s.init(device)
	return s
}

func (s *Summary) init(device *Device) {
	s.Device, s.kernels.Limit, s.blockers.Limit = device, trackedKernels, trackedBlockers
}

// addGapBefore counts the host's part in the idle time before an operation that is about to be added.
func (s *Summary) addGapBefore(op *Operation, host *idle.Launch) {
	switch {
	case s.Ops > 0 && op.Start > s.OpTimes.End:
		s.Gaps.Add(host.GapBetween(s.OpTimes.End, op.Start))
	case s.Ops == 0 && s.scope.Kind != Window && !s.scope.IsLate():
		if gap := host.GapBetween(max(op.Device.lastEnd, s.scope.Began), op.Start); gap.Time >= idle.LongGap {
			s.IdleBefore = gap.Time
		}
	}
}

// addOp counts an operation, which began to count as the scope's time when it was launched.
func (s *Summary) addOp(op *Operation, launched int64) {
	op.Device.lastEnd = max(op.Device.lastEnd, op.End)
	s.OpTimes.Cover(launched, op.End)
	s.Ops++
	switch elapsed := op.Duration(); {
	case op.Name.Kind == KindMemcpy:
		s.CopyTime += elapsed
		s.CopyBytes += int64(op.Bytes)
	case op.Name.Kind == KindMemset:
		s.CopyTime += elapsed
	case op.Name.Collective:
		s.CollectiveTime += elapsed
	default:
		s.KernelTime += elapsed
	}
}

func (s *Summary) addAllocation(a *Allocation) {
	s.allocationTimes.Cover(a.Time, a.Time)
	if a.Bytes < 0 {
		s.Frees.add(MemoryTotal{1, -a.Bytes})
	} else {
		s.Allocs.add(MemoryTotal{1, a.Bytes})
	}
}

// Times returns OpTimes or, if there was no operation, the times of the allocations.
func (s *Totals) Times() Interval {
	if s.OpTimes.Valid {
		return s.OpTimes
	}
	return s.allocationTimes
}

// Idle returns the time that was neither busy nor blocked. IdleQueued is a part of it.
func (s *Totals) Idle() int64 { return s.Times().Duration() - s.Busy - s.Blocked }

// Merge adds another summary. The two may overlap in time, so the result is stretched,
// or its blocked time cut, as far as is needed for its parts to add up.
func (s *Summary) Merge(other *Summary) {
	s.OpTimes.Merge(other.OpTimes)
	s.allocationTimes.Merge(other.allocationTimes)
	s.Ops += other.Ops
	s.Gaps.Merge(&other.Gaps)
	s.Busy += other.Busy
	s.usage += other.usage
	s.OpTimes.End = max(s.OpTimes.End, s.OpTimes.Start+s.Busy)
	s.Blocked = min(s.Blocked+other.Blocked, s.OpTimes.Duration()-s.Busy)
	s.IdleQueued = min(s.IdleQueued+other.IdleQueued, s.Idle())
	s.KernelTime += other.KernelTime
	s.CopyTime += other.CopyTime
	s.CollectiveTime += other.CollectiveTime
	s.CopyBytes += other.CopyBytes
	s.Allocs.add(other.Allocs)
	s.Frees.add(other.Frees)
	s.kernels.Merge(&other.kernels, func(_, _ *struct{}) {})
	s.blockers.Merge(&other.blockers, (*tenantRun).merge)
}

// A KernelTime is the device time of the kernels of one family.
type KernelTime struct {
	Name string
	Time int64
}

// TopKernels fills buffer, up to its capacity, with the kernels that took most time,
// most first. It also returns the time of all others.
func (s *Summary) TopKernels(buffer []KernelTime) (top []KernelTime, rest int64) {
	top = buffer[:0]
	for _, e := range s.kernels.Entries() {
		top = insertRanked(top, KernelTime{e.Key.Value(), e.Weight}, func(a, b KernelTime) bool {
			return a.Time > b.Time || a.Time == b.Time && a.Name < b.Name
		})
	}
	rest = s.kernels.Total()
	for _, k := range top {
		rest -= k.Time
	}
	return top, rest
}

// insertRanked inserts v into a sorted list that never outgrows its capacity.
func insertRanked[T any](list []T, v T, before func(a, b T) bool) []T {
	i := len(list)
	for i > 0 && before(v, list[i-1]) {
		i--
	}
	if i == cap(list) {
		return list
	}
	return slices.Insert(list[:min(len(list), cap(list)-1)], i, v)
}

// pendingKernelTime gathers the time of consecutive launches of one kernel in one
// summary. It is stored in the kernel's Name, which spares each launch a lookup.
type pendingKernelTime struct {
	summary *Summary
	time    int64
}

// A summarySet makes and recycles the summaries of open scopes. The zero value is ready.
type summarySet struct {
	pool           bounded.Pool[Summary]
	pendingNames   []*Name // those with pending time
	trackedKernels int     // in all summaries
}

// of returns the summary in which a scope's operation counts. Operations behind the sweep
// get a late summary for each sweep, since the time around them has been forgotten.
func (set *summarySet) of(scope *Scope, device *Device, behindSweep bool, sweep int) *Summary {
	for _, s := range scope.Summaries {
		if s.Device == device && s.Late == behindSweep && (!behindSweep || s.sweep == sweep) {
			return s
		}
	}
	s := set.pool.Get()
	s.init(device)
	s.scope, s.Late, s.sweep = scope, behindSweep, sweep
	scope.Summaries = append(scope.Summaries, s)
	return s
}

func (set *summarySet) addKernelTime(s *Summary, name *Name, elapsed int64) {
	if name.pending.summary == nil {
		set.pendingNames = append(set.pendingNames, name)
	} else if name.pending.summary != s {
		set.flushKernelTime(name)
	}
	name.pending.summary = s
	name.pending.time += elapsed
}

func (set *summarySet) flushKernelTime(name *Name) {
	kernels := &name.pending.summary.kernels
	before := len(kernels.Entries())
	if set.trackedKernels > maxTrackedKernels {
		kernels.Limit = max(cap(kernels.Entries()), fewTrackedKernels)
	}
	kernels.Add(name.Family, name.pending.time)
	set.trackedKernels += len(kernels.Entries()) - before
	name.pending = pendingKernelTime{}
}

// flushKernelTimes must be called before any summary is read.
func (set *summarySet) flushKernelTimes() {
	for _, name := range set.pendingNames {
		set.flushKernelTime(name)
	}
	set.pendingNames = bounded.Emptied(set.pendingNames)
}

// mergeLate leaves a scope at most one late summary for each device.
func (set *summarySet) mergeLate(scope *Scope) {
	kept := scope.Summaries[:0]
	for _, s := range scope.Summaries {
		i := slices.IndexFunc(kept, func(k *Summary) bool { return k.Late && k.Device == s.Device })
		if i < 0 || !s.Late {
			kept = append(kept, s)
			continue
		}
		set.trackedKernels -= len(kept[i].kernels.Entries())
		kept[i].Merge(s)
		set.trackedKernels += len(kept[i].kernels.Entries())
		set.recycle(s)
	}
	clear(scope.Summaries[len(kept):])
	scope.Summaries = kept
}

func (set *summarySet) recycle(summaries ...*Summary) {
	for _, s := range summaries {
		set.trackedKernels -= len(s.kernels.Entries())
		s.kernels.Reset()
		s.blockers.Reset()
		*s = Summary{Usage: bounded.Emptied(s.Usage), kernels: s.kernels, blockers: s.blockers, sweepState: sweepState{queued: s.queued[:0]}}
		set.pool.Put(s)
	}
}
