package spanmap

import (
	"math/bits"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	maxWeight      = 1 << 40 // keeps the sum of all weights within 64 bits
	maxPastMembers = 1 << 16
)

// pastBatches keeps the members of finished batches, for their stragglers' shares.
type pastBatches struct {
	scopes  []*scope // oldest first
	members int
}

func (p *pastBatches) add(s *scope) {
	p.scopes, p.members = append(p.scopes, s), p.members+len(s.Members)
	for p.members > maxPastMembers {
		p.members -= len(p.scopes[0].Members)
		p.scopes[0].Members = nil
		p.scopes[0], p.scopes = nil, p.scopes[1:]
	}
}

// A share is one request's part of a batch, or of several once it is rolling.
type share struct {
	parent     trace.SpanID
	span       extent
	batches    int64
	time, busy int64 // the member's part, and the whole
	weight     int64

	// Of the batch that gave it most time.
	most  int64
	size  int
	batch trace.SpanContext
}

func (s *share) merge(other *share) {
	if s.batches == 0 {
		*s = *other
		return
	}
	s.span.merge(other.span)
	s.batches += other.batches
	s.time += other.time
	s.busy += other.busy
	s.weight += other.weight
	if other.most > s.most {
		s.most, s.size, s.batch = other.most, other.size, other.batch
	}
}

func weightOf(member *activity.Member) uint64 { return min(max(member.Weight, 1), maxWeight) }

// shareOut gives each sampled member of a batch its part of the busy time.
func (m *Mapper) shareOut(s *scope) {
	whole := share{batches: 1, size: len(s.Members), batch: s.linkTarget()}
	for _, sum := range s.summaries {
		whole.span.merge(sum.span)
		whole.busy += sum.busy
	}
	if !whole.span.valid {
		return
	}
	if len(s.Members) == 0 {
		m.anomalies.Add(anomaly.SharesDropped, 1)
	}
	var weights, weightsSoFar, given uint64
	for i := range s.Members {
		weights += weightOf(&s.Members[i])
	}
	for i := range s.Members {
		// Rounding the running total, and not each part, makes the parts add up.
		member := &s.Members[i]
		weightsSoFar += weightOf(member)
		high, low := bits.Mul64(uint64(whole.busy), weightsSoFar)
		due, _ := bits.Div64(high, low, weights)
		part := whole
		part.time, part.most, part.weight = int64(due-given), int64(due-given), int64(weightOf(member))
		given = due
		if sc := member.SpanContext; isSampled(sc) {
			part.parent = sc.SpanID()
			m.giveShare(&destination{s.resource, sc.TraceID(), traceStateOf(sc), s.wallOffset}, &part)
		}
	}
}

func (m *Mapper) giveShare(to *destination, part *share) {
	l := m.ledgerOf(to.traceID)
	switch m.judge(l, spanCost) {
	case show:
		l.spent += spanCost
		m.writeShare(to, part)
	case roll:
		m.rollingOf(l, to).shares.merge(part)
	case drop:
		m.anomalies.Add(anomaly.SharesDropped, 1)
	}
}

func (m *Mapper) writeShare(to *destination, s *share) {
	m.build(to, m.ids.newSpan(), s.parent, "gpu share", attr.TypeShare, s.span)
	m.addAll(attr.BatchShare.Int64(s.time), attr.BatchBusy.Int64(s.busy),
		attr.BatchSize.Int(s.size), attr.BatchWeight.Int64(s.weight))
	if s.batches > 1 {
		m.add(attr.ScopeCount.Int64(s.batches))
	}
	m.span.Links = append(m.span.Links, trace.Link{SpanContext: s.batch})
	m.span.Essential = true
	m.write()
}
