package spanmap

import (
	"cmp"
	"maps"
	"math"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const (
	// maxWait is how long a live source's watermark may lag before it is forced.
	maxWait = int64(60 * time.Second)

	// defaultMaxPending caps the events that wait for the watermark, which take 130 to 260 bytes each.
	defaultMaxPending = 1 << 19

	// skew is how much earlier than its launch an operation may seem to start and
	// still be on time. Device times are only estimates on the host's clock.
	skew = int64(5 * time.Millisecond)

	maxSlices, rangeEventsPerSlice = 100, 8192

	publishingPeriod   = int64(time.Second)
	housekeepingPeriod = int64(10 * time.Second)

	// Times are held within these, so that no difference overflows.
	earliestTime, latestTime = -1 << 61, 1 << 62

	never, forever = math.MinInt64, math.MaxInt64
)

// A Mapper turns the activity of one process into spans. It is not safe for
// concurrent use.
type Mapper struct {
	config
	ids     ids
	labels  labels
	metrics *metrics // nil without a MeterProvider

	joiner
	nester
	sweeper
	budgeter
	writer

	live       bool
	wallOffset int64
	latest     int64 // the latest time heard of
	promised   int64 // the source's watermark
	settled    int64 // ours: later than promised while it is forced
	published  int64
	tidied     int64

	thisRound, lastRound int64 // the latest two values of Now

	pendingExtras int // nested calls, allocations and batch members that wait

	stats     Stats
	anomalies anomaly.Counts
}

// Stats is a mapper's account of its operations:
//
//	Seen = Represented + Unsampled + Dropped + Pending
type Stats struct {
	Seen        uint64
	Represented uint64 // in a span of their own, a folded span or a summary
	Unsampled   uint64
	Dropped     uint64
	Pending     uint64

	// Spans is how many spans have been emitted.
	Spans uint64

	// Anomalies counts, by reason, what was dropped or amiss here or in the source.
	Anomalies map[string]uint64
}

// New returns a mapper that passes each finished span to emit.
func New(emit func(*Span), options ...Option) *Mapper {
	m := &Mapper{
		config:    config{traceLimit: DefaultTraceLimit, rateLimit: DefaultRateLimit, maxPending: defaultMaxPending},
		labels:    newLabels(),
		joiner:    newJoiner(),
		nester:    newNester(),
		sweeper:   newSweeper(),
		writer:    newWriter(emit),
		latest:    earliestTime,
		promised:  never,
		settled:   never,
		published: earliestTime,
		lastRound: earliestTime,
		thisRound: earliestTime,
		anomalies: anomaly.Counts{},
	}
	for _, o := range options {
		o.apply(&m.config)
	}
	if m.resource == nil {
		m.resource = resource.Default()
	}
	m.ids = newIDs(&m.config)
	m.budgeter = newBudgeter(m.rateLimit)
	if m.meters != nil {
		m.metrics = newMetrics(m.meters)
	}
	return m
}

// Add takes in a batch, settles the time up to its watermark, and emits the
// scopes that are then complete.
func (m *Mapper) Add(b *activity.Batch) {
	now := plausible(b.Now)
	if now != 0 {
		m.live, m.latest = true, max(m.latest, now)
	}
	if b.Watermark != 0 {
		m.promised = max(m.promised, plausible(b.Watermark))
	}
	m.wallOffset = b.WallOffset
	m.ingest(b, now)

	if m.promised > m.settled {
		m.settle(m.promised)
	}
	// A round of a source may come in many batches, with its watermark in the last.
	// So the watermark is judged to lag only by a round that is over.
	if now != 0 && now > m.thisRound {
		m.lastRound, m.thisRound = m.thisRound, now
	}
	if m.settled != never && m.settled < m.lastRound-maxWait {
		m.force(m.lastRound - maxWait)
	}
	m.keepToCap(now)
}

// keepToCap forces the watermark on, half of the way at a time, until the backlog
// fits. It goes past the present only if the source's times are in the future.
func (m *Mapper) keepToCap(now int64) {
	for m.backlog() > m.maxPending {
		from, to := max(m.settled, m.oldestPending()), m.latest+skew
		if now > from {
			to = now
		}
		m.force(max(m.settled, from+(to-from)/2+1))
	}
}

func plausible(t int64) int64 { return min(max(t, earliestTime), latestTime) }

func (m *Mapper) ingest(b *activity.Batch, now int64) {
	for _, loss := range b.Losses {
		m.lose(anomaly.Reason(loss.Reason), loss.Count)
	}
	for _, d := range b.Devices {
		m.device(d.ID).describe(d)
	}
	for i := range b.Ranges {
		m.addRangeEvent(&b.Ranges[i])
	}
	for i := range b.Calls {
		m.addCall(&b.Calls[i])
	}
	for i := range b.Ops {
		m.addOp(&b.Ops[i])
	}
	for _, a := range b.Allocations {
		m.addAllocation(a)
	}
	for _, c := range b.Claims {
		m.addClaim(c, cmp.Or(now, m.latest))
	}
}

// lose counts what never got as far as being mapped.
func (m *Mapper) lose(reason anomaly.Reason, n uint64) {
	if reason.Row().Unit == anomaly.Operations {
		m.stats.Seen += n
	}
	m.anomalies.Add(reason, n)
}

func (m *Mapper) backlog() int {
	return m.launches.waiting + m.joinedOps + len(m.rangeEvents) + m.pendingExtras + m.unswept
}

func (m *Mapper) oldestPending() int64 {
	oldest := min(m.latest, m.launches.firstDue())
	for _, e := range m.rangeEvents {
		oldest = min(oldest, e.at)
	}
	return oldest
}

// forced reports whether records may yet arrive for time that has been settled.
func (m *Mapper) forced() bool { return m.settled > m.promised }

func (m *Mapper) force(until int64) {
	if !m.forced() {
		m.anomalies.Add(anomaly.ForcedWatermark, 1)
	}
	m.settle(until)
}

// settle maps everything that was launched before until.
func (m *Mapper) settle(until int64) {
	// After a stall or a burst, go in slices. Between them the rate limit earns its
	// allowance, and finished scopes give back their memory.
	if m.live && m.settled != never {
		from, gap := m.settled, until-m.settled
		slices := min(max(gap/int64(time.Second), int64(len(m.rangeEvents)/rangeEventsPerSlice))+1, maxSlices)
		for i := int64(1); i < slices; i++ {
			m.settleSlice(from + gap/slices*i)
		}
	}
	m.settleSlice(until)
}

func (m *Mapper) settleSlice(until int64) {
	m.settled = until
	unplaced := m.replay(until)
	m.advance(until)
	m.sweep(min(until-skew, unplaced))
	m.finishScopes()
	m.sendRolling(false)
	m.lingering.expire(m.now)
	if until-m.published >= publishingPeriod {
		m.published = until
		m.metrics.publish()
	}
	if until-m.tidied >= housekeepingPeriod {
		m.tidy()
	}
}

// replay goes through range events and launches before until, in host order. It
// returns the earliest start among the operations that must wait on.
func (m *Mapper) replay(until int64) (unplaced int64) {
	events := m.takeRangeEvents(until)
	launches, unplaced := m.takeLaunches(until)
	for len(events) > 0 || len(launches) > 0 {
		// Ranges go first on a tie: one is open from its start, and closed from its end.
		if len(launches) == 0 || len(events) > 0 && events[0].at <= launches[0].at {
			m.advance(events[0].at)
			m.applyRangeEvent(events[0].value)
			events = events[1:]
		} else {
			m.advance(launches[0].at)
			m.place(launches[0].value)
			m.retire(launches[0].value)
			launches = launches[1:]
		}
	}
	m.launches.closeUp()
	m.payTabs()
	return unplaced
}

// tidy lets go of what has not been needed for a while.
func (m *Mapper) tidy() {
	m.tidied = m.settled
	m.forgetThreads()
	m.launches.spare.trim()
	m.extrasPool.trim()
	m.opPool.trim()
	m.eventPool.trim()
	m.treePool.trim()
	m.summaryPool.trim()
}

// Flush emits what only waits for more of its kind: the open window, once its
// work is settled, and the rolling summaries of traces that are over budget.
func (m *Mapper) Flush() {
	m.closeWindow()
	m.finishScopes()
	m.sendRolling(true)
	m.metrics.publish()
}

// Close tells the mapper that its source has ended, and emits all that is left.
// Ranges that are still open end at the latest time heard of.
func (m *Mapper) Close() {
	m.replay(forever)
	m.closeAllRanges(max(m.now, m.latest))
	m.sweep(forever)
	m.Flush()
}

// Stats returns the account so far.
func (m *Mapper) Stats() Stats {
	s := m.stats
	s.Spans = m.spansEmitted
	s.Anomalies = maps.Clone(m.anomalies)
	s.Dropped = m.anomalies.Total(anomaly.Operations)
	return s
}
