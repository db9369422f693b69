package eventstore

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	// EarliestDate separates Unix times from offsets: it is in 1973, and further
	// from zero than any uptime.
	EarliestDate = 1e17

	// DefaultOrigin is the start of 2000 in UTC. A recording with no date is put
	// there if its times cannot stay as they are.
	DefaultOrigin = 946_684_800e9
)

// A Builder collects what a reader finds.
type Builder struct {
	*Tables

	// Processes is keyed by whatever tells processes apart in the file.
	Processes map[int64]*Events

	// Unreadable counts the events that the reader had to leave out.
	Unreadable uint64

	// CutShort says that reading stopped early, with an unknown number of events to come.
	CutShort bool

	warnings []string
}

// NewBuilder returns an empty Builder.
func NewBuilder() *Builder {
	return &Builder{Tables: newTables(), Processes: map[int64]*Events{}}
}

// Process returns the events of a process, which it adds if need be.
func (b *Builder) Process(key int64) *Events {
	events := b.Processes[key]
	if events == nil {
		events = new(Events)
		b.Processes[key] = events
	}
	return events
}

// Warnf adds a warning for the user.
func (b *Builder) Warnf(format string, args ...any) {
	b.warnings = append(b.warnings, fmt.Sprintf(format, args...))
}

// Bounds returns the first and last time so far, or first > last if there is none.
func (b *Builder) Bounds() (first, last int64) {
	first, last = math.MaxInt64, math.MinInt64
	for _, events := range b.Processes {
		from, to := events.bounds()
		first, last = min(first, from), max(last, to)
	}
	return first, last
}

// Finish adds origin to all times and prepares each process for replay. An origin
// of zero says that the times are Unix times already, or that nobody knows.
func (b *Builder) Finish(format Format, origin int64) *Recording {
	if first, last := b.Bounds(); origin == 0 && first <= last && last < EarliestDate {
		year := 1970
		if first <= 0 {
			origin, year = DefaultOrigin, 2000
		}
		b.Warnf("the recording does not say when it was made, so its times count from the start of %d; --now moves them to the present", year)
	}

	rec := &Recording{Format: format, Partial: b.CutShort || b.Unreadable > 0}
	untimed, misdated := 0, 0
	for _, key := range slices.Sorted(maps.Keys(b.Processes)) {
		events := b.Processes[key]
		events.shift(origin)
		untimed += events.dropUntimed()
		p := &Process{events: events, tables: b.Tables}
		if p.First, p.Last = events.bounds(); p.First > p.Last {
			continue
		}
		events.sort()
		misdated += events.misdated()
		p.Attributes = append(slices.Clip(events.Attributes), attr.RecordingFormat.String(string(format)))
		p.Fingerprint = p.fingerprint()
		rec.Processes = append(rec.Processes, p)
	}
	if untimed > 0 {
		b.Warnf("left out ranges, calls or allocations that have no start time or end before they start (%d)", untimed)
	}
	if misdated > 0 {
		b.Warnf("some operations start over a minute before their launch (%d), as when the profiler had no time for them and wrote 0; "+
			"their durations count, but the time traced, and the length and idle time of their steps, may be far too long", misdated)
	}
	if lost := b.Unreadable + uint64(untimed); lost > 0 && len(rec.Processes) > 0 {
		rec.Processes[0].losses = []activity.Loss{{Reason: string(anomaly.UnreadableEvent), Count: lost}}
	}
	rec.Warnings = b.warnings
	b.dropIndexes()
	return rec
}

func (e *Events) bounds() (first, last int64) {
	first, last = math.MaxInt64, math.MinInt64
	include := func(start, end int64) {
		first, last = min(first, start), max(last, start)
		if end != Unclosed {
			last = max(last, end)
		}
	}
	for i := range e.Ranges {
		include(e.Ranges[i].Start, e.Ranges[i].End)
	}
	for i := range e.Calls {
		include(e.Calls[i].Start, e.Calls[i].End)
	}
	for i := range e.Ops {
		include(e.Ops[i].Start, e.Ops[i].End)
	}
	for i := range e.Allocations {
		include(e.Allocations[i].Time, e.Allocations[i].Time)
	}
	return first, last
}

func (e *Events) shift(origin int64) {
	for i := range e.Ranges {
		e.Ranges[i].Start += origin
		if e.Ranges[i].End != Unclosed {
			e.Ranges[i].End += origin
		}
	}
	for i := range e.Calls {
		e.Calls[i].Start += origin
		e.Calls[i].End += origin
	}
	for i := range e.Ops {
		e.Ops[i].Start += origin
		e.Ops[i].End += origin
	}
	for i := range e.Allocations {
		e.Allocations[i].Time += origin
	}
}

// dropUntimed leaves operations alone: the mapper keeps the books on those.
func (e *Events) dropUntimed() int {
	before := len(e.Ranges) + len(e.Calls) + len(e.Allocations)
	e.Ranges = slices.DeleteFunc(e.Ranges, func(r Range) bool { return r.Start <= 0 || r.End < r.Start })
	e.Calls = slices.DeleteFunc(e.Calls, func(c Call) bool { return c.Start <= 0 || c.End < c.Start })
	e.Allocations = slices.DeleteFunc(e.Allocations, func(a activity.Allocation) bool { return a.Time <= 0 })
	return before - len(e.Ranges) - len(e.Calls) - len(e.Allocations)
}

// misdated counts the operations that precede their launch by more than any skew of clocks.
func (e *Events) misdated() (count int) {
	for i := range e.Ops {
		if op := &e.Ops[i]; op.Start < op.launched-int64(time.Minute) {
			count++
		}
	}
	return count
}

// sort puts ranges and calls in order of their start, the longer first, and
// operations in order of their launch.
func (e *Events) sort() {
	slices.SortFunc(e.Ranges, func(a, b Range) int {
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(cmp.Compare(b.End, a.End), cmp.Compare(a.Thread, b.Thread), cmp.Compare(a.Order, b.Order))
	})
	slices.SortFunc(e.Calls, func(a, b Call) int {
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(cmp.Compare(b.End, a.End), cmp.Compare(a.Correlation, b.Correlation))
	})
	slices.SortStableFunc(e.Allocations, func(a, b activity.Allocation) int { return cmp.Compare(a.Time, b.Time) })

	launches := make(map[uint64]int64, len(e.Calls))
	for _, call := range slices.Backward(e.Calls) { // of nested calls with one id, the outer wins
		launches[call.Correlation] = call.Start
	}
	delete(launches, 0)
	for i := range e.Ops {
		op := &e.Ops[i]
		op.launched = cmp.Or(launches[op.Correlation], op.Start)
	}
	slices.SortFunc(e.Ops, func(a, b Op) int {
		if a.launched != b.launched {
			return cmp.Compare(a.launched, b.launched)
		}
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End), cmp.Compare(a.Correlation, b.Correlation))
	})
}
