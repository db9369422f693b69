package spanmap

import (
	"crypto/rand"
	"fmt"
	"maps"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// A Mapper turns the activity of one process into spans. It is not safe for
// concurrent use.
type Mapper struct {
	correlator *correlate.Correlator
	spans      *spanSink
	metrics    *metricSink // nil without a MeterProvider
	anomalies  anomaly.Counts
	emits      bool
}

// Stats is a mapper's account of its operations:
//
//	Seen = Represented + Unsampled + Dropped + Pending
type Stats struct {
	Seen        uint64
	Represented uint64 // in a span of their own, a folded span or a summary
	Unsampled   uint64
	Dropped     uint64
	Pending     uint64 // not yet settled, or with time in a span that waits for more

	// PendingShares counts the shares, one for each member of each batch, in roll-ups
	// that have not been emitted yet. PendingShareTime is their GPU time.
	PendingShares    uint64
	PendingShareTime time.Duration

	// Spans is how many spans have been emitted.
	Spans uint64

	// Anomalies counts, by reason, what was dropped or amiss here or in the source.
	Anomalies map[string]uint64
}

// New returns a mapper that passes each finished span to emit. If emit is nil, it
// only records metrics and keeps its [Stats].
func New(emit func(*Span), options ...Option) *Mapper {
	c := config{traceLimit: DefaultTraceLimit, rateLimit: DefaultRateLimit}
	for _, o := range options {
		o.apply(&c)
	}
	if c.resource == nil {
		c.resource = resource.Default()
	}
	ids := newIDs(&c)
	m := &Mapper{anomalies: anomaly.Counts{}, emits: emit != nil}
	correlation := correlate.Config{
		IDs: ids, Anomalies: m.anomalies, Resource: c.resource, Parent: c.parent, Sample: c.sample(), MaxPending: c.maxPending,
		HideUnowned: c.hideUnowned, GuessByProcess: c.guessByProcess, NameBareContexts: c.detail == DetailAll,
	}
	if emit == nil {
		emit, c.detail = func(*Span) {}, DetailSummary // The cheapest level, and one with no limits.
	}
	m.spans = newSpanSink(&c, ids, m.anomalies, emit)
	sinks := []correlate.Sink{m.spans}
	if m.metrics = newMetricSink(c.meters); m.metrics != nil {
		sinks = append(sinks, m.metrics)
	}
	m.correlator = correlate.New(correlation, append(sinks, c.sinks...)...)
	return m
}

func newIDs(c *config) *correlate.IDs {
	seed := c.seed
	if seed == nil {
		seed = []byte(rand.Text())
	}
	// Other options give other spans, which must not collide with these in a backend.
	return correlate.NewIDs(fmt.Appendf(nil, "%x %d %d %s %s", seed, c.detail, c.traceLimit, c.parent.TraceID(), c.parent.SpanID()))
}

// Add takes in a batch, settles the time up to its watermark, and emits the
// scopes that are then complete.
func (m *Mapper) Add(b *activity.Batch) { m.correlator.Add(b) }

// SetDetail sets the level of detail of the scopes that begin after the latest time
// that the source has mentioned. Those that began earlier keep their level, and so
// stay whole. A value that is none of the levels is ignored.
func (m *Mapper) SetDetail(detail Detail) {
	if m.emits && int(detail) < len(detailNames) {
		m.spans.details.change(m.correlator.Latest(), detail)
		m.correlator.SetNameBareContexts(detail == DetailAll)
	}
}

// Flush emits what only waits for more of its kind: the open window, once its
// work is settled, and all roll-ups.
func (m *Mapper) Flush() {
	m.correlator.Flush()
	m.flushSinks()
}

// Close tells the mapper that its source has ended, and emits all that is left.
// Ranges that are still open end at the latest time that any event has mentioned.
func (m *Mapper) Close() {
	m.correlator.Close()
	m.flushSinks()
}

func (m *Mapper) flushSinks() {
	m.spans.rollups.flush()
	m.spans.shareRollups.flush()
	if m.metrics != nil {
		m.metrics.publish()
	}
}

// Stats returns the account so far.
func (m *Mapper) Stats() Stats {
	counts, outcomes := m.correlator.Counts(), m.spans.outcomes
	shares := &m.spans.shareRollups
	stats := Stats{
		Seen:        counts.Seen,
		Represented: outcomes.represented - shares.heldOps(),
		Unsampled:   outcomes.unsampled,
		Dropped:     counts.Lost + outcomes.dropped,
		Pending:     counts.Pending + m.spans.rollups.pendingOps + shares.heldOps(),

		PendingShares:    shares.pendingShares,
		PendingShareTime: time.Duration(shares.pendingTime),

		Anomalies: maps.Clone(m.anomalies),
	}
	if m.emits {
		stats.Spans = m.spans.writer.emitted
	}
	return stats
}
