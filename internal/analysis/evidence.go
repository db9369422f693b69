package analysis

import (
	"cmp"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

// maxPlaces is how many places a device tells apart for each kind of finding.
const maxPlaces = 16

// evidence is what a device keeps to back its findings.
type evidence struct {
	gapCounts [idle.NumCauses]int64
	worstGaps [idle.NumCauses]worst // for the causes other than idle.HostGap
	stalled   int64                 // scopes with a SyncStall

	kernels     OpTotal
	hostWork    places
	waitRanges  stackCounts
	copies      OpTotal // slow and pageable
	copyRanges  stackCounts
	copying     int64 // when nothing else ran
	collectives OpTotal
	longest     worst // collective

	blocked     int64 // scopes that were
	blockers    places
	mostBlocked worst
}

// worst is the instance of something that took most time.
type worst struct {
	time  int64
	times correlate.Interval
}

func (w *worst) offer(time int64, times correlate.Interval) {
	if time > w.time {
		*w = worst{time, times}
	}
}

// places adds up time by place. Places whose names differ only in numbers count as one.
type places struct{ bounded.Top[Place, placeTotal] }

type placeTotal struct {
	example Place // of the worst instance
	count   int64
	worst
}

func (p *places) add(place Place, time int64, times correlate.Interval) {
	p.Limit = maxPlaces
	total := p.Add(Place{Range: withoutNumbers(place.Range), Call: place.Call}, time)
	if total.count++; time > total.time {
		total.example, total.worst = place, worst{time, times}
	}
}

// ranked returns the places with most time first.
func (p *places) ranked() []bounded.Entry[Place, placeTotal] {
	return slices.SortedStableFunc(slices.Values(p.Entries()), func(a, b bounded.Entry[Place, placeTotal]) int {
		return cmp.Compare(b.Weight, a.Weight)
	})
}

// stackCounts adds up a weight by the innermost range.
type stackCounts struct {
	bounded.Top[string, *correlate.Stack]
}

func (c *stackCounts) add(stack *correlate.Stack, weight int64) {
	c.Limit = maxPlaces
	*c.Add(stack.Name.Text, weight) = stack
}

// main returns the place that has at least half of a total, if there is one.
func (c *stackCounts) main(total int64) Place {
	for _, e := range c.Entries() {
		if 2*e.Weight >= total {
			return placeOf(e.Value)
		}
	}
	return Place{}
}

func (d *device) noteOperation(op *operation, c class) {
	one := opTotalOf(op)
	switch c {
	case classCompute:
		d.kernels.add(one)
	case classCollective:
		d.collectives.add(one)
		d.longest.offer(one.Time, d.unix(op.Start, op.End))
	case classPageable:
		d.copies.add(one)
		d.worstGaps[idle.PageableCopy].offer(one.Time, d.unix(op.Start, op.End))
		if op.Owner.Stack != nil {
			d.copyRanges.add(op.Owner.Stack, one.Time)
		}
	}
}

// addGaps counts the gaps of a scope that has finished, and returns the time lost to each cause.
func (d *device) addGaps(s *correlate.Scope, gaps *scopeGaps) (lost [idle.NumCauses]int64) {
	isOneStep := s.Kind != correlate.Window
	totals := gaps.Totals(isOneStep)
	totals[idle.HostGap] = idle.Total{} // Only the stretches that turn out to be work count.
	for _, long := range gaps.stretches {
		if gaps.IsStall(long.gap, isOneStep) {
			gaps.times.Cover(long.start, long.end)
		} else if place, isWork := long.place(s); isWork {
			totals[idle.HostGap].Add(idle.Total{Count: 1, Time: long.gap.Time})
			d.hostWork.add(place, long.gap.Time, d.unix(long.start, long.end))
		}
	}
	for cause, total := range totals {
		lost[cause] = total.Time
		d.Use.IdleCauses[cause] += total.Time
		d.gapCounts[cause] += total.Count
	}
	for _, cause := range []idle.Cause{idle.LaunchBound, idle.SyncStall} {
		d.worstGaps[cause].offer(lost[cause], d.unix(gaps.times.Start, gaps.times.End))
	}
	if isOneStep && lost[idle.SyncStall] > 0 {
		d.stalled++
	}
	d.copying += gaps.copying
	return lost
}

// noteBlockers counts who was in the way of a request or a batch.
func (d *device) noteBlockers(summary *correlate.Summary) {
	if summary.Blocked == 0 {
		return
	}
	times := d.unix(summary.Times().Start, summary.Times().End)
	d.blocked++
	d.mostBlocked.offer(summary.Blocked, times)
	var buffer [8]correlate.Blocker
	blockers, _ := summary.TopBlockers(buffer[:])
	for _, b := range blockers {
		if name := b.Name(); name != "" {
			d.blockers.add(Place{Range: name}, b.Time, times)
		}
	}
}
