package eventstore

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const (
	// maxSkew is far more than the clocks of a host and its GPU ever differ.
	maxSkew = int64(time.Minute)

	// maxSilence is the longest time with no event that a recording has without a warning.
	maxSilence = int64(time.Hour)

	// noTime is the start of an event for which the profiler had no time.
	noTime = math.MinInt64
)

// eachInterval calls visit with the times of every event, which it may change.
func (e *Events) eachInterval(visit func(start, end *int64)) {
	for i := range e.Ranges {
		visit(&e.Ranges[i].Start, &e.Ranges[i].End)
	}
	for i := range e.Calls {
		visit(&e.Calls[i].Start, &e.Calls[i].End)
	}
	for i := range e.Ops {
		visit(&e.Ops[i].Start, &e.Ops[i].End)
	}
	for i := range e.Allocations {
		end := e.Allocations[i].Time
		visit(&e.Allocations[i].Time, &end)
	}
}

// bounds returns the first and last time, or first > last if no event has a time.
func (e *Events) bounds() (first, last int64) {
	first, last = math.MaxInt64, math.MinInt64
	e.eachInterval(func(start, end *int64) {
		if *start == noTime {
			return
		}
		first, last = min(first, *start), max(last, *start)
		if *end != Unclosed {
			last = max(last, *end)
		}
	})
	return first, last
}

// markZeroTimes finds the events whose start is 0 because the profiler had none. Zero is
// a real time only in a recording that has other events near it.
func (b *Builder) markZeroTimes() {
	hasZero, next := false, int64(math.MaxInt64)
	for _, events := range b.Processes {
		events.eachInterval(func(start, _ *int64) {
			if *start == 0 {
				hasZero = true
			} else {
				next = min(next, max(*start, -*start))
			}
		})
	}
	if !hasZero || next <= maxSkew || next == math.MaxInt64 {
		return
	}
	for _, events := range b.Processes {
		events.eachInterval(func(start, _ *int64) {
			if *start == 0 {
				*start = noTime
			}
		})
	}
}

// shift makes all times Unix times. An event that then starts before 1970 has no real time.
func (e *Events) shift(origin int64) {
	e.eachInterval(func(start, end *int64) {
		if *start == noTime || *start+origin <= 0 {
			*start = noTime
			return
		}
		*start += origin
		if *end != Unclosed {
			*end += origin
		}
	})
}

// dropUntimed removes the events that have no usable times, and returns their number.
// Operations stay, so that the mapper counts them among those that it has seen.
func (e *Events) dropUntimed() int {
	before := len(e.Ranges) + len(e.Calls) + len(e.Allocations)
	e.Ranges = slices.DeleteFunc(e.Ranges, func(r Range) bool { return r.Start == noTime || r.End < r.Start })
	e.Calls = slices.DeleteFunc(e.Calls, func(c Call) bool { return c.Start == noTime || c.End < c.Start })
	e.Allocations = slices.DeleteFunc(e.Allocations, func(a activity.Allocation) bool { return a.Time == noTime })
	return before - len(e.Ranges) - len(e.Calls) - len(e.Allocations)
}

// moveEarlyDevices mends the times of each GPU on which every operation ends long before
// its launch. That GPU's clock is behind, but its durations and gaps are right. So its
// operations move together, until none starts before its launch. It returns how many moved.
func (b *Builder) moveEarlyDevices(e *Events, launches map[uint64]int64) (moved int) {
	if !slices.ContainsFunc(e.Ops, func(op Op) bool { return op.Start != noTime && op.End < launches[op.Correlation]-maxSkew }) {
		return 0
	}
	behind, onTime := map[uint32]int64{}, map[uint32]bool{} // by device
	for _, op := range e.Ops {
		if launched, ok := launches[op.Correlation]; ok && op.Start != noTime {
			device := b.opInfos.values[op.Info].Device
			behind[device] = max(behind[device], launched-op.Start)
			onTime[device] = onTime[device] || max(op.Start, op.End) >= launched-maxSkew
		}
	}
	for i := range e.Ops {
		op := &e.Ops[i]
		device := b.opInfos.values[op.Info].Device
		if by := behind[device]; by > 0 && !onTime[device] && op.Start != noTime && max(op.Start, op.End) < MaxTime-by {
			op.Start, op.End = op.Start+by, op.End+by
			moved++
		}
	}
	return moved
}

// markEarlyOps takes the time from operations that start long before their launch. It
// returns how many operations then have none.
func (e *Events) markEarlyOps() (untimed int) {
	for i := range e.Ops {
		if op := &e.Ops[i]; op.Start == noTime || op.Start < op.launched-maxSkew {
			op.Start = noTime
			untimed++
		}
	}
	return untimed
}

// lateOps counts the operations that were launched, and then waited through a long time
// in which the process ran nothing on any GPU. A deep queue cannot explain those.
func (e *Events) lateOps() (count int) {
	if !slices.ContainsFunc(e.Ops, func(op Op) bool { return op.Start > op.launched+maxSkew }) {
		return 0
	}
	byStart := slices.DeleteFunc(slices.Clone(e.Ops), func(op Op) bool { return op.Start == noTime })
	slices.SortFunc(byStart, func(a, b Op) int { return cmp.Compare(a.Start, b.Start) })
	var busyUntil, lastGapEnd int64
	for _, op := range byStart {
		if op.Start-busyUntil > maxSkew {
			lastGapEnd = op.Start
		}
		if lastGapEnd-op.launched > maxSkew {
			count++
		}
		busyUntil = max(busyUntil, op.End)
	}
	return count
}

// longestSilence returns the longest time in which no event starts or ends.
func (e *Events) longestSilence() (longest int64) {
	var times []int64
	e.eachInterval(func(start, end *int64) {
		if *start != noTime {
			times = append(times, *start)
			if *end != Unclosed && *end > *start {
				times = append(times, *end)
			}
		}
	})
	slices.Sort(times)
	for i := 1; i < len(times); i++ {
		longest = max(longest, times[i]-times[i-1])
	}
	return longest
}

// checkTimes warns of times that could be right, but hardly are. It changes none.
func (b *Builder) checkTimes(p *Process, movedOps int) {
	const consequence = "so the time traced and the idle time may be far too long"
	if movedOps > 0 {
		b.warnOf(p, "a GPU's clock is over a minute behind, so its operations were moved to follow their launches (%d); "+
			"their durations are right, but launch delays are estimates", movedOps)
	}
	if late := p.events.lateOps(); late > 0 {
		b.warnOf(p, "some operations start over a minute after their launch although the GPU was idle (%d); their clock is probably wrong, %s", late, consequence)
		p.addLoss(anomaly.ImplausibleTime, late)
	} else if p.Last-p.First > maxSilence {
		if silence := p.events.longestSilence(); silence > maxSilence {
			b.warnOf(p, "no event starts or ends for %.1f hours; unless the program was idle, some times are wrong, %s", time.Duration(silence).Hours(), consequence)
			p.addLoss(anomaly.ImplausibleTime, 1)
		}
	}
}
