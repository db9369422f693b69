package spanmap

import (
	"cmp"
	"slices"
	"time"
	"unique"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// An SDK never forgets a series, and by default allows an instrument 2,000. So the first
// kernels get a series whatever their time, and the rest of the room is kept for heavy
// kernels that come later.
const (
	maxFirstNames, maxFirstSeries = 200, 1000
	maxEarnedSeries               = 800

	// To earn a series, a kernel needs one part in this many of its device's kernel time in
	// a period. The share that it needs doubles after every so many earned series.
	earningShare, seriesPerDoubling = 1024, 128
	earningPeriod                   = int64(time.Minute)

	trackedCandidates = 2 * earningShare
)

// A seriesQuota rations the series of kernels among all devices.
type seriesQuota struct {
	firstNames    map[unique.Handle[string]]bool
	first, earned int // series
}

// takeFirst reports whether a kernel gets a series for being among the first.
func (q *seriesQuota) takeFirst(family unique.Handle[string]) bool {
	if q.first >= maxFirstSeries || len(q.firstNames) >= maxFirstNames && !q.firstNames[family] {
		return false
	}
	if q.firstNames == nil {
		q.firstNames = map[unique.Handle[string]]bool{}
	}
	q.firstNames[family] = true
	q.first++
	return true
}

// isEarned reports whether a kernel's part of some time earns it a series.
func (q *seriesQuota) isEarned(part, whole int64) bool {
	return q.earned < maxEarnedSeries && part > whole/(earningShare>>(q.earned/seriesPerDoubling))
}

// opCounts is what has gathered for a name since it was last published.
type opCounts struct {
	name               *correlate.Name
	count, time, bytes int64
}

// An opSeries gathers the operations of one family on one device.
type opSeries struct {
	opCounts
	description          *correlate.Description // that for which the options were made
	options, copyOptions []metric.AddOption
}

// A candidate is a kernel with no series.
type candidate = bounded.Entry[unique.Handle[string], opCounts]

type seriesKey struct {
	kind   correlate.Kind
	family unique.Handle[string]
}

// An opSeriesSet gathers one device's operations by name. A kernel with no series is a
// candidate for one, and until then counts as "other kernels".
type opSeriesSet struct {
	quota   *seriesQuota
	series  map[seriesKey]*opSeries
	changed []*opSeries // exactly those whose count is not zero
	byName  [512]struct {
		name   *correlate.Name
		series *opSeries
	}

	candidates  bounded.Top[unique.Handle[string], opCounts] // by their time in this period
	periodStart int64
	kernelTime  int64 // in this period
	lastPeriod  int64 // the kernel time of the period before
}

func newOpSeriesSet(quota *seriesQuota) *opSeriesSet {
	set := &opSeriesSet{quota: quota, series: map[seriesKey]*opSeries{}}
	set.candidates.Limit = trackedCandidates
	set.candidates.OnEvict = func(e *candidate) {
		set.addTo(set.seriesOf(otherNames[correlate.KindKernel]), e.Value)
	}
	return set
}

func (set *opSeriesSet) add(name *correlate.Name, elapsed, bytes int64) {
	isKernel := name.Kind == correlate.KindKernel
	if isKernel {
		set.kernelTime += elapsed
	}
	slot := &set.byName[name.Serial%uint32(len(set.byName))]
	if slot.name != name {
		if isKernel && set.series[seriesKey{name.Kind, name.Family}] == nil && !set.quota.takeFirst(name.Family) {
			c := set.candidates.Add(name.Family, elapsed)
			c.name, c.count, c.time = name, c.count+1, c.time+elapsed
			return
		}
		slot.name, slot.series = name, set.seriesOf(name)
	}
	set.addTo(slot.series, opCounts{count: 1, time: elapsed, bytes: bytes})
}

func (set *opSeriesSet) seriesOf(name *correlate.Name) *opSeries {
	key := seriesKey{name.Kind, name.Family}
	if set.series[key] == nil {
		set.series[key] = &opSeries{opCounts: opCounts{name: name}}
	}
	return set.series[key]
}

func (set *opSeriesSet) addTo(s *opSeries, added opCounts) {
	if s.count == 0 && added.count > 0 {
		set.changed = append(set.changed, s)
	}
	s.count += added.count
	s.time += added.time
	s.bytes += added.bytes
}

// drain publishes each series that has changed, and then sets its counts to zero.
func (set *opSeriesSet) drain(now int64, publish func(*opSeries)) {
	set.drainCandidates()
	if now >= set.periodStart+earningPeriod || now < set.periodStart {
		set.periodStart, set.lastPeriod, set.kernelTime = now, set.kernelTime, 0
		set.candidates.Reset()
	}
	for _, s := range set.changed {
		publish(s)
		s.opCounts = opCounts{name: s.name}
	}
	set.changed = set.changed[:0]
}

// drainCandidates moves the counts of each candidate to a series that it has earned, or
// else to "other kernels". The heaviest choose first.
func (set *opSeriesSet) drainCandidates() {
	var active []*candidate
	for i := range set.candidates.Entries() {
		if e := &set.candidates.Entries()[i]; e.Value.count > 0 {
			active = append(active, e)
		}
	}
	slices.SortStableFunc(active, func(a, b *candidate) int {
		return cmp.Compare(b.Weight, a.Weight)
	})
	for _, e := range active {
		name := otherNames[correlate.KindKernel]
		if set.quota.isEarned(e.Weight, max(set.kernelTime, set.lastPeriod)) {
			name = e.Value.name
			set.quota.earned++
		}
		set.addTo(set.seriesOf(name), e.Value)
		e.Value = opCounts{}
	}
}
