package eventstore

import (
	"iter"
	"math"
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// BatchLimit is the most events of each type in one batch of a replay.
const BatchLimit = 1024

const never = math.MaxInt64

// Batches replays the process in time order, with watermarks that advance. An
// operation comes with its launch. The batch is reused from one step to the next.
// With each comes the part of the replay that is done, from 0 to 1.
func (p *Process) Batches() iter.Seq2[*activity.Batch, float64] {
	return func(yield func(*activity.Batch, float64) bool) {
		r := replay{Events: *p.events, tables: p.tables, steps: p.steps}
		total := float64(r.left())
		batch := &activity.Batch{Devices: slices.Clone(r.Devices), Losses: slices.Clone(p.losses)}
		for {
			r.fill(batch)
			batch.Watermark = min(r.timeAt(0), r.nextEnd())
			finished := batch.Watermark == never
			if finished {
				batch.Watermark = p.Last + 1
			}
			if !yield(batch, 1-float64(r.left())/total) || finished {
				return
			}
			batch.Reset()
		}
	}
}

// A replay holds the events that are still to be delivered. Each list is sorted, and
// delivering an event takes it off the front.
type replay struct {
	Events
	tables *Tables
	steps  []step
	lastID uint64 // of a range, and also how many have begun
	ends   pendingEnds
}

func (r *replay) left() int { return len(r.Ranges) + len(r.Calls) + len(r.Ops) + len(r.Allocations) }

// timeAt returns the earliest time that any type of event has at index i.
func (r *replay) timeAt(i int) int64 {
	at := int64(never)
	if i < len(r.Ranges) {
		at = min(at, r.Ranges[i].Start)
	}
	if i < len(r.Calls) {
		at = min(at, r.Calls[i].Start)
	}
	if i < len(r.Ops) {
		at = min(at, r.Ops[i].launched)
	}
	if i < len(r.Allocations) {
		at = min(at, r.Allocations[i].Time)
	}
	return at
}

func (r *replay) nextEnd() int64 {
	if len(r.ends) == 0 {
		return never
	}
	return r.ends[0].Time
}

func (r *replay) fill(b *activity.Batch) {
	// Looking a quarter of a batch ahead leaves room for range ends and for ties.
	until := r.timeAt(BatchLimit / 4)
	r.fillRanges(b, until)
	for ; len(r.Calls) > 0 && r.Calls[0].Start <= until && len(b.Calls) < BatchLimit; r.Calls = r.Calls[1:] {
		c := &r.Calls[0]
		b.Calls = append(b.Calls, activity.Call{
			Name: r.tables.texts.values[c.Name], Start: c.Start, End: c.End,
			Correlation: c.Correlation, Thread: c.Thread, Status: c.Status,
		})
	}
	for ; len(r.Ops) > 0 && r.Ops[0].launched <= until && len(b.Ops) < BatchLimit; r.Ops = r.Ops[1:] {
		b.Ops = append(b.Ops, r.op(&r.Ops[0]))
	}
	for ; len(r.Allocations) > 0 && r.Allocations[0].Time <= until && len(b.Allocations) < BatchLimit; r.Allocations = r.Allocations[1:] {
		b.Allocations = append(b.Allocations, r.Allocations[0])
	}
}

func (r *replay) op(from *Op) activity.Op {
	info := &r.tables.opInfos.values[from.Info]
	op := activity.Op{
		Start: from.Start, End: from.End, Correlation: from.Correlation, Name: r.tables.Lookup(from.Name),
		Kind: info.Kind, Device: info.Device, Stream: info.Stream, GraphID: info.GraphID,
		Grid: info.Grid, Block: info.Block, Registers: info.Registers, SharedMemory: info.SharedMemory,
		Bytes: info.Bytes, Direction: info.Direction, Pageable: info.Pageable, Migration: info.Migration,
		Attributes: r.tables.sets.values[info.Attributes],
	}
	if op.Start == noTime {
		op.Start, op.End = 0, 0 // which is how CUPTI says the same
	}
	return op
}

// fillRanges merges begins and ends. At a tie ends come first, so that ranges
// which touch are siblings.
func (r *replay) fillRanges(b *activity.Batch, until int64) {
	for len(b.Ranges) < BatchLimit {
		begin, end := int64(never), r.nextEnd()
		if len(r.Ranges) > 0 {
			begin = r.Ranges[0].Start
		}
		switch next := min(begin, end); {
		case next == never || next > until:
			return
		case next == end:
			b.Ranges = append(b.Ranges, r.ends.take())
		default:
			b.Ranges, r.Ranges = append(b.Ranges, r.begin(&r.Ranges[0])), r.Ranges[1:]
		}
	}
}

func (r *replay) begin(from *Range) activity.RangeEvent {
	r.lastID++
	event := activity.RangeEvent{
		Kind: from.Kind, Time: from.Start, Thread: from.Thread, ID: r.lastID,
		Name:       r.tables.texts.values[from.Name],
		Domain:     r.tables.texts.values[from.Domain],
		Attributes: r.tables.sets.values[from.Attributes],
	}
	if len(r.steps) > 0 && uint64(r.steps[0].index+1) == r.lastID {
		event.Kind, event.Scope = activity.Push, &activity.Scope{Step: true} // a start/end range would own no work
		event.Attributes = append(slices.Clip(event.Attributes), attr.Step.Int64(r.steps[0].number))
		r.steps = r.steps[1:]
	}
	if from.Kind == activity.Mark || from.End == Unclosed {
		return event
	}

	end := activity.RangeEvent{Kind: activity.Pop, Time: from.End, Thread: from.Thread, ID: event.ID}
	if event.Kind == activity.Start {
		end.Kind = activity.End
	}
	r.ends.add(end)
	return event
}
