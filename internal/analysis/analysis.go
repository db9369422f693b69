// Package analysis computes what the reports show, from a correlator's records. It never
// formats: package report does that.
//
// A [Collector] gathers the records of any number of processes in bounded memory, and a
// [Result] is what it has found so far. Unsampled scopes are left out. All times in a
// Result are Unix nanoseconds.
package analysis

import (
	"cmp"
	"sync"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// DefaultMaxEvents is how many ranges, calls, operations, summaries and marks a timeline keeps.
const DefaultMaxEvents = 1_000_000

// Options configure a [Collector].
type Options struct {
	// Timeline keeps single events. Without it a collector holds running totals alone.
	Timeline bool

	// MaxEvents caps the timeline. Zero means DefaultMaxEvents. The totals count later
	// events all the same.
	MaxEvents int
}

// A Collector is a [correlate.Sink] that may serve several correlators at once. It tells
// their processes apart by resource pointer.
type Collector struct {
	mu       sync.Mutex
	totals   *totalsBuilder
	timeline *timelineBuilder // nil unless asked for
	sources  []source
	times    processTimes
}

// A Result is a snapshot of a collector. Later records do not change it.
type Result struct {
	Totals
	Runs     Runs
	Timeline *Timeline // nil unless asked for
}

// NewCollector returns a collector with no records.
func NewCollector(opts Options) *Collector {
	c := &Collector{totals: newTotalsBuilder(), times: processTimes{}}
	if opts.Timeline {
		c.timeline = newTimelineBuilder(cmp.Or(opts.MaxEvents, DefaultMaxEvents))
	}
	return c
}

// Result returns what has been found so far.
func (c *Collector) Result() *Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &Result{Totals: c.totals.build(), Runs: c.times.runs()}
	if c.timeline != nil {
		r.Timeline = c.timeline.build()
	}
	r.qualify(c.sources)
	return r
}

// collect runs the two builders on one record, if its scope is sampled.
func (c *Collector) collect(s *correlate.Scope, start, end int64, toTotals, toTimeline func()) {
	if !s.Sampled {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.totals.times.Cover(start+s.WallOffset, end+s.WallOffset)
	c.times.cover(s.Resource, start+s.WallOffset, end+s.WallOffset)
	if toTotals != nil {
		toTotals()
	}
	if c.timeline != nil {
		toTimeline()
	}
}

// Operation implements [correlate.Sink].
func (c *Collector) Operation(op *correlate.Operation) {
	c.collect(op.Owner.Scope, op.Start, op.End, func() { c.totals.addOperation(op) }, func() { c.timeline.addOperation(op) })
}

// Call implements [correlate.Sink].
func (c *Collector) Call(call *correlate.Call) {
	c.collect(call.Owner.Scope, call.Start, call.End, nil, func() { c.timeline.addCall(call) })
}

// Range implements [correlate.Sink].
func (c *Collector) Range(r *correlate.Range) {
	c.collect(r.Owner.Scope, r.Start, r.End, nil, func() { c.timeline.addRange(r) })
}

// Mark implements [correlate.Sink].
func (c *Collector) Mark(m *correlate.Mark) {
	c.collect(m.Owner.Scope, m.Time, m.Time, nil, func() { c.timeline.addMark(m) })
}

// Allocation implements [correlate.Sink].
func (c *Collector) Allocation(a *correlate.Allocation) {
	c.collect(a.Owner.Scope, a.Time, a.Time, nil, func() { c.timeline.addAllocation(a) })
}

// Settled implements [correlate.Sink].
func (c *Collector) Settled(_ correlate.Progress, finished []*correlate.Scope) {
	for _, s := range finished {
		// A window is no range of the program's, and an unnamed batch matters only if it did work.
		if !s.IsLate() && (s.HasName() || s.Kind == correlate.Batch && s.Range.Name != nil && len(s.Summaries) > 0) {
			c.collect(s, s.Range.Start, s.Range.End, nil, func() { c.timeline.addScopeRange(s) })
		}
		cpuWait := s.CPUWait // It counts in the first summary alone.
		for _, summary := range s.Summaries {
			times := summary.Times()
			c.collect(s, times.Start, times.End,
				func() { c.totals.addSummary(s, summary, cpuWait) }, func() { c.timeline.addSummary(s, summary, cpuWait) })
			cpuWait = 0
		}
	}
}
