package stream

import (
	"math"
	"time"
)

const (
	// A smaller change between two clocks is not taken for a step.
	minStep = int64(time.Millisecond)
	// Clocks that are slewed differently part by at most one in this many.
	maxDrift = 1000
	// How far the wall clock's offset may be off before it is measured anew.
	maxSkewError = int64(10 * time.Microsecond)
	// An epoch outlives the watermark by this much, for calls that began in it.
	epochLife = int64(time.Minute)
	maxEpochs = 16
)

// A sample is one reading of CUPTI's clock between two of the others.
type sample struct {
	steadyBefore, wallBefore, cupti, wallAfter, steadyAfter int64
}

// valid reports whether s is in the range in which sums of times cannot overflow.
func (s sample) valid() bool {
	const limit = 1 << 62
	return s.steadyBefore <= s.steadyAfter && min(s.steadyBefore, s.wallBefore, s.cupti, s.wallAfter) >= 0 &&
		max(s.steadyAfter, s.wallBefore, s.cupti, s.wallAfter) < limit
}

func (s sample) steady() int64 { return s.steadyBefore + s.width()/2 }
func (s sample) width() int64  { return s.steadyAfter - s.steadyBefore }

// An epoch is a stretch in which CUPTI's clock was not stepped. A step is only
// known to lie between two samples, so neighbours overlap by that much.
type epoch struct {
	shift       int64 // CUPTI's time less the timeline's
	from, until int64 // on the timeline
}

// A timeline is CUPTI's clock with the steps taken out. Until there is one, the
// two are equal.
type timeline struct {
	epochs []epoch // oldest first
	last   sample
	skew   int64 // Unix time less CUPTI's

	began, now, watermark int64
}

func (t *timeline) started() bool     { return len(t.epochs) > 0 }
func (t *timeline) current() *epoch   { return &t.epochs[len(t.epochs)-1] }
func (t *timeline) fromSteady() int64 { return t.last.cupti - t.current().shift - t.last.steady() }

func (t *timeline) wallOffset() int64 {
	if !t.started() {
		return 0
	}
	return t.skew + t.current().shift
}

// add takes the next sample, and reports whether a clock was stepped before it.
func (t *timeline) add(s sample) (stepped bool) {
	if !t.started() {
		t.epochs = append(t.epochs, epoch{from: math.MinInt64, until: math.MaxInt64})
		t.last, t.began, t.now = s, s.cupti, s.cupti
		t.measureSkew(s)
		return false
	}
	elapsed := s.steady() - t.last.steady()
	tolerance := minStep + s.width() + t.last.width() + elapsed/maxDrift
	if step := s.cupti - t.last.cupti - elapsed; abs(step) > tolerance {
		shift := t.current().shift + step
		t.current().until = s.cupti - shift
		t.epochs = append(t.epochs, epoch{shift: shift, from: t.now, until: math.MaxInt64})
		stepped = true
	}
	for len(t.epochs) > maxEpochs || len(t.epochs) > 1 && t.epochs[0].until < t.watermark-epochLife {
		t.epochs = t.epochs[1:]
	}
	skew := t.skew
	t.measureSkew(s)
	t.last, t.now = s, max(t.now, s.cupti-t.current().shift)
	return stepped || abs(t.skew-skew) > tolerance
}

// measureSkew changes the skew only when it must, so that times stay exact when
// CUPTI reads the wall clock, and do not jitter when it does not.
func (t *timeline) measureSkew(s sample) {
	low, high := s.wallBefore-s.cupti-maxSkewError, s.wallAfter-s.cupti+maxSkewError
	switch {
	case low <= 0 && 0 <= high:
		t.skew = 0
	case t.skew < low || t.skew > high:
		t.skew = low + (high-low)/2
	}
}

// settle moves the watermark to a time on the steady clock.
func (t *timeline) settle(steady int64) {
	t.watermark = max(t.watermark, min(steady+t.fromSteady(), t.now))
}

// placeStamped places a time that was read just after the steady clock, or at
// most a timer tick after: it takes the epoch that puts it soonest after that.
func (t *timeline) placeStamped(cupti, steady int64) int64 {
	best := cupti - t.current().shift
	if len(t.epochs) > 1 {
		earliest := steady + t.fromSteady() - minStep
		for _, e := range t.epochs {
			if at := cupti - e.shift; uint64(at-earliest) < uint64(best-earliest) {
				best = at
			}
		}
	}
	return best
}

// place places the times of one of CUPTI's records. If they fit more than one
// epoch it takes the latest fit, and is not sure.
func (t *timeline) place(cuptiStart, cuptiEnd int64) (start, end int64, sure bool) {
	if len(t.epochs) == 1 {
		shift := t.epochs[0].shift
		return cuptiStart - shift, cuptiEnd - shift, true
	}
	// What ended before the watermark has been delivered. Without that bound, a
	// step back by an hour would leave the next hour in doubt.
	earliest := max(t.watermark, t.began)
	end, last, endFits := t.fit(cuptiEnd, t.epochs, earliest, t.now+minStep)
	start, _, startFits := t.fit(cuptiStart, t.epochs[:last+1], min(earliest, end), end)
	if startFits == 0 {
		start, _, startFits = t.fit(cuptiStart, t.epochs[:last+1], math.MinInt64, end)
	}
	return start, end, endFits == 1 && startFits == 1
}

// fit counts the epochs that put a time between low and high, and returns the
// latest such time. If there is none it returns the one that misses by least.
func (t *timeline) fit(cupti int64, epochs []epoch, low, high int64) (best int64, index, fits int) {
	least := int64(math.MaxInt64)
	for i, e := range epochs {
		at := cupti - e.shift
		miss := abs(at - min(max(at, e.from, low), e.until, high))
		if miss == 0 && at >= max(e.from, low) {
			fits++
		} else {
			miss = max(miss, 1)
		}
		if miss < least || miss == least && at > best {
			best, index, least = at, i, miss
		}
	}
	return best, index, fits
}

func abs(n int64) int64 { return max(n, -n) }
