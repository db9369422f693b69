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
	shift       int64 // CUPTI's time less our clock's
	from, until int64 // on our clock
}

// A clock is CUPTI's clock with the steps taken out. Until there is one, the
// two are equal.
type clock struct {
	epochs []epoch // oldest first
	last   sample
	skew   int64 // Unix time less CUPTI's

	began, now, watermark int64
}

func (c *clock) started() bool     { return len(c.epochs) > 0 }
func (c *clock) current() *epoch   { return &c.epochs[len(c.epochs)-1] }
func (c *clock) fromSteady() int64 { return c.last.cupti - c.current().shift - c.last.steady() }

func (c *clock) wallOffset() int64 {
	if !c.started() {
		return 0
	}
	return c.skew + c.current().shift
}

// add takes the next sample, and reports whether a clock was stepped before it.
func (c *clock) add(s sample) (stepped bool) {
	if !c.started() {
		c.epochs = append(c.epochs, epoch{from: math.MinInt64, until: math.MaxInt64})
		c.last, c.began, c.now = s, s.cupti, s.cupti
		c.measureSkew(s)
		return false
	}
	elapsed := s.steady() - c.last.steady()
	tolerance := minStep + s.width() + c.last.width() + elapsed/maxDrift
	if step := s.cupti - c.last.cupti - elapsed; abs(step) > tolerance {
		shift := c.current().shift + step
		c.current().until = s.cupti - shift
		c.epochs = append(c.epochs, epoch{shift: shift, from: c.now, until: math.MaxInt64})
		stepped = true
	}
	for len(c.epochs) > maxEpochs || len(c.epochs) > 1 && c.epochs[0].until < c.watermark-epochLife {
		c.epochs = c.epochs[1:]
	}
	skew := c.skew
	c.measureSkew(s)
	c.last, c.now = s, max(c.now, s.cupti-c.current().shift)
	return stepped || abs(c.skew-skew) > tolerance
}

// measureSkew changes the skew only when it must, so that times stay exact when
// CUPTI reads the wall clock, and do not jitter when it does not.
func (c *clock) measureSkew(s sample) {
	low, high := s.wallBefore-s.cupti-maxSkewError, s.wallAfter-s.cupti+maxSkewError
	switch {
	case low <= 0 && 0 <= high:
		c.skew = 0
	case c.skew < low || c.skew > high:
		c.skew = low + (high-low)/2
	}
}

// settle moves the watermark to a time on the steady clock.
func (c *clock) settle(steady int64) {
	c.watermark = max(c.watermark, min(steady+c.fromSteady(), c.now))
}

// placeStamped places a time that was read just after the steady clock: it takes the
// epoch that puts it soonest after that. A time that fits none was read from a clock that
// another profiler has just given CUPTI, and the coarser steady time stands in for it.
func (c *clock) placeStamped(cupti, steady int64) int64 {
	best := cupti - c.current().shift
	if len(c.epochs) > 1 {
		earliest := steady + c.fromSteady() - minStep
		for _, e := range c.epochs {
			if at := cupti - e.shift; uint64(at-earliest) < uint64(best-earliest) {
				best = at
			}
		}
	}
	if !c.isPlausible(best, best) {
		return min(max(steady+c.fromSteady(), c.began), c.now)
	}
	return best
}

// Times beyond these limits are garbage.
const (
	maxDuration = int64(24 * time.Hour)
	maxAhead    = int64(time.Minute) // of the moment the record was collected
	maxBehind   = int64(time.Hour)   // the start of the capture
)

func (c *clock) isPlausible(start, end int64) bool {
	return start <= end && start >= c.began-maxBehind && end <= c.now+maxAhead && end-start <= maxDuration
}

// place places the times of one of CUPTI's records. If they fit more than one
// epoch it takes the latest fit, and is not sure.
func (c *clock) place(cuptiStart, cuptiEnd int64) (start, end int64, sure bool) {
	if len(c.epochs) == 1 {
		shift := c.epochs[0].shift
		return cuptiStart - shift, cuptiEnd - shift, true
	}
	// What ended before the watermark has been delivered. Without that bound, a
	// step back by an hour would leave the next hour in doubt.
	earliest := max(c.watermark, c.began)
	end, last, endFits := c.fit(cuptiEnd, c.epochs, earliest, c.now+minStep)
	start, _, startFits := c.fit(cuptiStart, c.epochs[:last+1], min(earliest, end), end)
	if startFits == 0 {
		start, _, startFits = c.fit(cuptiStart, c.epochs[:last+1], math.MinInt64, end)
	}
	return start, end, endFits == 1 && startFits == 1
}

// fit counts the epochs that put a time between low and high, and returns the
// latest such time. If there is none it returns the one that misses by least.
func (c *clock) fit(cupti int64, epochs []epoch, low, high int64) (best int64, index, fits int) {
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
