package correlate

import (
	"cmp"
	"math"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const (
	// MaxWait is how long a live source's watermark may lag before it is forced.
	MaxWait = int64(60 * time.Second)

	// defaultMaxPending caps the events that wait for the watermark, which take 40 to 200 bytes each.
	defaultMaxPending = 1 << 19

	// skew is how much earlier than its launch an operation may seem to start and
	// still be on time. Device times are only estimates on the host's clock.
	skew = int64(5 * time.Millisecond)

	maxSteps, rangeEventsPerStep = 100, 8192

	trimPeriod = int64(10 * time.Second)

	// Times are held within these, so that no difference overflows.
	earliestTime, latestTime = -1 << 61, 1 << 62

	never, forever = math.MinInt64, math.MaxInt64
)

// A Config configures a [Correlator]. IDs, Anomalies and Resource must be set.
type Config struct {
	IDs       *IDs
	Anomalies anomaly.Counts // where it counts what was dropped or amiss

	// Resource is that of scopes, until one of them names another.
	Resource *resource.Resource

	// Parent, if valid, is the span under which steps and windows hang.
	Parent trace.SpanContext

	// Sample, if not nil, decides whether a step, a window, or a batch that is only
	// sampled for its members with no trace, is sampled. It is not asked
	// if Parent is valid and unsampled.
	Sample func(id trace.TraceID, name string) bool

	// HideUnowned makes windows unsampled.
	HideUnowned bool

	// GuessByProcess gives work from a thread with no scope to the only open scope.
	GuessByProcess bool

	// NameBareContexts gives a name, and so a span, to a range whose own name is nothing
	// but one trace context.
	NameBareContexts bool

	// MaxPending caps the events that wait for the watermark. Zero means half a million.
	MaxPending int
}

// A clock is a correlator's idea of time. None of its times ever goes back.
type clock struct {
	live       bool
	wallOffset int64
	latest     int64 // the latest time that any event has mentioned
	watermark  int64 // as the source gave it
	settled    int64 // later than the watermark while that is forced
	now        int64 // how far host events have been replayed

	thisRound, lastRound int64 // the latest two values of Batch.Now
}

func newClock() *clock {
	return &clock{latest: earliestTime, watermark: never, settled: never, now: never, thisRound: earliestTime, lastRound: earliestTime}
}

// forced reports whether records may yet arrive for time that has been settled.
func (c *clock) forced() bool { return c.settled > c.watermark }

func (c *clock) observe(t int64) { c.latest = max(c.latest, t) }

func clampTime(t int64) int64 { return min(max(t, earliestTime), latestTime) }

// A Correlator turns the activity of one process into records. It is not safe for
// concurrent use.
type Correlator struct {
	config Config
	sinks  []Sink
	clock  *clock

	names     *names
	devices   deviceSet
	specs     *specs
	scopes    *scopeSet
	summaries summarySet
	joiner    joiner
	nester    *nester
	sweeper   sweeper
	splitter  *splitter

	records reusedRecords
	counts  Counts
	trimmed int64 // when memory was last given back
}

// Counts is a correlator's account of operations. Those that it has seen, and that are
// neither lost nor pending, are in the summaries of finished scopes.
type Counts struct {
	Seen, Lost, Pending uint64
}

// New returns a correlator that gives each record to all the sinks, in order.
func New(config Config, sinks ...Sink) *Correlator {
	config.MaxPending = cmp.Or(config.MaxPending, defaultMaxPending)
	c := &Correlator{config: config, sinks: sinks, clock: newClock(), names: newNames(), joiner: newJoiner(), trimmed: earliestTime}
	c.specs = newSpecs(c.names, &c.devices)
	c.scopes = newScopeSet(&c.config, c.clock)
	c.nester = newNester(&c.config, c.clock, c.names, c.scopes, sinks)
	c.sweeper = newSweeper(c.scopes.release)
	c.splitter = newSplitter(c.scopes.participants, &c.sweeper)
	return c
}

// Add takes in a batch, and settles the time up to its watermark.
func (c *Correlator) Add(b *activity.Batch) {
	clock, now := c.clock, clampTime(b.Now)
	if now != 0 {
		clock.live = true
		clock.observe(now)
	}
	if b.Watermark != 0 {
		clock.watermark = max(clock.watermark, clampTime(b.Watermark))
	}
	clock.wallOffset = b.WallOffset
	c.ingest(b, now)

	if clock.watermark > clock.settled {
		c.settle(clock.watermark)
	}
	// A source may deliver one round in many batches, with its watermark in the last.
	// So the lag of the watermark is measured from a round that is over.
	if now != 0 && now > clock.thisRound {
		clock.lastRound, clock.thisRound = clock.thisRound, now
	}
	if clock.settled != never && clock.settled < clock.lastRound-MaxWait {
		c.force(clock.lastRound - MaxWait)
	}
	c.enforceCap(now)
}

func (c *Correlator) ingest(b *activity.Batch, now int64) {
	for _, loss := range b.Losses {
		c.countLoss(loss)
	}
	for _, d := range b.Devices {
		c.devices.get(d.ID).describe(d)
	}
	for i := range b.Ranges {
		c.nester.add(&b.Ranges[i])
	}
	for i := range b.Calls {
		call := withValidTimes(&b.Calls[i])
		c.clock.observe(call.End)
		c.joiner.addCall(c.names.ofCall(call.Name), call)
	}
	arrived := cmp.Or(now, never)
	for i := range b.Ops {
		op := &b.Ops[i]
		if op.End < op.Start || op.End == 0 && op.Start == 0 || op.Start < earliestTime || op.End > latestTime {
			c.countLoss(activity.Loss{Reason: string(anomaly.BadTimestamps), Count: 1})
			continue
		}
		c.counts.Seen++
		c.counts.Pending++
		c.clock.observe(op.End)
		c.joiner.addOp(c.specs.of(op), op, arrived)
	}
	for _, a := range b.Allocations {
		a.Time = clampTime(a.Time)
		c.clock.observe(a.Time)
		c.joiner.addAllocation(a)
	}
	arrived = cmp.Or(now, c.clock.latest)
	for _, claim := range b.Claims {
		c.joiner.addClaim(claim, arrived)
	}
}

func withValidTimes(call *activity.Call) *activity.Call {
	if call.End >= call.Start && call.Start >= earliestTime && call.End <= latestTime {
		return call
	}
	valid := *call
	valid.Start = clampTime(call.Start)
	valid.End = max(clampTime(call.End), valid.Start)
	return &valid
}

func (c *Correlator) countLoss(loss activity.Loss) {
	reason := anomaly.Reason(loss.Reason)
	if loss.Unit == activity.LostOperations || reason.Row().Unit == anomaly.Operations {
		c.counts.Seen += loss.Count
		c.counts.Lost += loss.Count
	}
	c.config.Anomalies.Add(reason, loss.Count)
	if loss.Count > 0 && (reason == anomaly.CUPTIDropped || reason == anomaly.CaptureOverflow) {
		// All that is known of these records is that their time has not been settled.
		c.scopes.participants.lossesUntil = c.clock.latest
	}
}

// Backlog returns how many events wait to be replayed or swept.
func (c *Correlator) Backlog() int {
	return c.joiner.backlog() + c.nester.backlog() + c.sweeper.unswept
}

// enforceCap forces the watermark on, half of the way at a time, until the backlog
// fits. It goes past the present only if the source's times are in the future.
func (c *Correlator) enforceCap(now int64) {
	for c.Backlog() > c.config.MaxPending {
		oldest := min(c.clock.latest, c.joiner.queue.firstDue(), c.nester.firstDue())
		from, to := max(c.clock.settled, oldest), c.clock.latest+skew
		if now > from {
			to = now
		}
		c.force(max(c.clock.settled, from+(to-from)/2+1))
	}
}

func (c *Correlator) force(until int64) {
	if !c.clock.forced() {
		c.config.Anomalies.Add(anomaly.ForcedWatermark, 1)
	}
	c.settle(until)
}

// settle correlates everything that was launched before until.
func (c *Correlator) settle(until int64) {
	// After a stall or a burst, a live source is settled in several steps. Between them
	// finished scopes give back their memory, and a sink's rate limit sees time pass.
	if from := c.clock.settled; c.clock.live && from != never {
		gap := until - from
		steps := min(max(gap/int64(time.Second), int64(len(c.nester.pending)/rangeEventsPerStep))+1, maxSteps)
		for i := int64(1); i < steps; i++ {
			c.step(from + gap/steps*i)
		}
	}
	c.step(until)
}

func (c *Correlator) step(until int64) {
	c.clock.settled = until
	firstUnplaced := c.replay(until)
	c.nester.advance(until)
	c.sweeper.sweep(min(until-skew, firstUnplaced))
	c.finishScopes()
	c.sweeper.forgetOldTurns()
	c.joiner.recent.expire(c.clock)
	if until-c.trimmed >= trimPeriod {
		c.trimmed = until
		c.joiner.trim()
		c.nester.trim()
		c.summaries.pool.Trim()
		c.splitter.waits.Trim()
		c.scopes.participants.trim(until)
	}
}

// replay goes through the range events and launches before until, in host order. It
// returns the earliest start among the operations that still wait.
func (c *Correlator) replay(until int64) (firstUnplaced int64) {
	events := c.nester.take(until)
	launches, firstUnplaced := c.joiner.take(until)
	for len(events) > 0 || len(launches) > 0 {
		// Ranges go first on a tie: one is open from its start, and closed from its end.
		if len(launches) == 0 || len(events) > 0 && events[0].at <= launches[0].at {
			c.nester.advance(events[0].at)
			c.nester.apply(events[0].value)
			events = events[1:]
		} else {
			if len(launches)%prefetched == 0 {
				c.joiner.prefetch(launches)
			}
			c.nester.advance(launches[0].at)
			c.place(launches[0].value)
			c.joiner.recycle(launches[0].value)
			launches = launches[1:]
		}
	}
	c.joiner.queue.compact()
	c.summaries.flushKernelTimes()
	return firstUnplaced
}

// finishScopes hands the sinks the scopes that nothing holds any more.
func (c *Correlator) finishScopes() {
	finished := c.scopes.takeFinished()
	for _, s := range finished {
		c.summaries.mergeLate(s)
		c.counts.Pending -= s.Operations()
	}
	c.splitter.split(finished)
	for _, sink := range c.sinks {
		sink.Settled(Progress{Now: c.clock.now, Settled: c.clock.settled, Swept: c.sweeper.swept, Live: c.clock.live}, finished)
	}
	for _, s := range finished {
		s.topKernel = s.TopKernel()
		c.summaries.recycle(s.Summaries...)
		c.scopes.retire(s)
	}
	clear(finished)
}

// Flush closes the open window, which finishes once its work is settled.
func (c *Correlator) Flush() {
	c.scopes.closeWindow()
	c.finishScopes()
}

// Close settles all that is left. Ranges that are still open end at the latest time
// that any event has mentioned.
func (c *Correlator) Close() {
	c.replay(forever)
	c.nester.closeAll(max(c.clock.now, c.clock.latest))
	c.sweeper.sweep(forever)
	c.Flush()
}

// Latest returns the latest time that any event has mentioned.
func (c *Correlator) Latest() int64 { return c.clock.latest }

// SetNameBareContexts changes Config.NameBareContexts for the events that are added afterwards.
func (c *Correlator) SetNameBareContexts(on bool) { c.config.NameBareContexts = on }

// Counts returns the account so far.
func (c *Correlator) Counts() Counts { return c.counts }
