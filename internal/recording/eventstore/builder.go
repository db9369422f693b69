package eventstore

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	// EarliestDate is the time below which times are offsets, not Unix times. It
	// is in 1973, which is further from zero than any machine's uptime.
	EarliestDate = 1e17

	// DefaultOrigin is the start of 2000 in UTC. A recording with no date is put
	// there if its times cannot stay as they are.
	DefaultOrigin = 946_684_800e9
)

// A Builder collects what a reader finds. Finish must be its last use.
type Builder struct {
	*Tables

	// Processes is keyed by whatever tells processes apart in the file.
	Processes map[int64]*Events

	// Unreadable counts the events that the reader had to leave out.
	Unreadable int

	// Unsupported counts the events of a kind that the reader does not know, and has warned of.
	Unsupported int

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

// warnOf adds a warning about one process, which it names if the file has several.
func (b *Builder) warnOf(p *Process, format string, args ...any) {
	if pid, ok := p.number(attr.ProcessID); ok && len(b.Processes) > 1 {
		format = fmt.Sprintf("process %d: %s", pid, format)
	}
	b.Warnf(format, args...)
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
	b.dropIndexes()
	b.markZeroTimes()
	if first, last := b.Bounds(); origin == 0 && first <= last && last < EarliestDate {
		year := 1970
		if first <= 0 {
			origin, year = DefaultOrigin, 2000
		}
		b.Warnf("the recording does not say when it was made, so its times count from the start of %d; --now moves them to the present", year)
	}

	rec := &Recording{Format: format, Partial: b.CutShort || b.Unreadable > 0, LacksOperations: b.Unsupported > 0}
	untimed, untimedOps := 0, 0
	for _, key := range slices.Sorted(maps.Keys(b.Processes)) {
		events := b.Processes[key]
		events.shift(origin)
		untimed += events.dropUntimed()
		launches := events.launchTimes()
		moved := b.moveEarlyDevices(events, launches)
		events.sort(launches)
		untimedOps += events.markEarlyOps()
		if p := b.newProcess(events, format); p != nil {
			b.checkTimes(p, moved)
			rec.LacksOperations = b.checkLaunches(p) || rec.LacksOperations
			rec.Processes = append(rec.Processes, p)
		}
	}
	if untimed > 0 {
		b.Warnf("left out ranges, calls or allocations that have no start time or end before they start (%d)", untimed)
	}
	if untimedOps > 0 {
		b.Warnf("left out operations that have no time (%d): they start at 0, or over a minute before their launch", untimedOps)
	}
	if len(rec.Processes) > 0 {
		rec.Processes[0].addLoss(anomaly.UnreadableEvent, b.Unreadable+untimed)
		rec.Processes[0].addLoss(anomaly.UnsupportedEvent, b.Unsupported)
	}
	rec.Warnings = b.warnings
	return rec
}

// newProcess takes sorted events. It returns nil if none of them has a time.
func (b *Builder) newProcess(events *Events, format Format) *Process {
	p := &Process{events: events, tables: b.Tables}
	if p.First, p.Last = events.bounds(); p.First > p.Last {
		return nil
	}
	p.Attributes = append(slices.Clip(events.Attributes), attr.RecordingFormat.String(string(format)))
	p.Fingerprint, p.Content = p.fingerprint(), p.content()
	p.findSteps()
	return p
}

// launchTimes returns the start of the call with each correlation id. Of nested calls
// with one id, the outer wins.
func (e *Events) launchTimes() map[uint64]int64 {
	launches := make(map[uint64]int64, len(e.Calls))
	for i := range e.Calls {
		call := &e.Calls[i]
		if start, seen := launches[call.Correlation]; call.Correlation != 0 && (!seen || call.Start < start) {
			launches[call.Correlation] = call.Start
		}
	}
	return launches
}

// sort puts ranges and calls in order of their start, the longer first, and
// operations in order of their launch.
func (e *Events) sort(launches map[uint64]int64) {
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

	for i := range e.Ops {
		op := &e.Ops[i]
		op.launched = cmp.Or(launches[op.Correlation], max(op.Start, 0))
	}
	slices.SortFunc(e.Ops, func(a, b Op) int {
		if a.launched != b.launched {
			return cmp.Compare(a.launched, b.launched)
		}
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End), cmp.Compare(a.Correlation, b.Correlation))
	})
}
