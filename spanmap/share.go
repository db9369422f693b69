package spanmap

import (
	"math/bits"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

const maxWeight = 1 << 40 // keeps the sum of all weights within 64 bits

// A share is one request's part of a batch, or of several batches in a roll-up.
type share struct {
	parent     trace.SpanID
	times      correlate.Interval
	batches    int64
	time, busy int64 // the member's part, and the whole
	weight     int64

	// These are of the batch that gave it most time.
	most  int64
	size  int
	batch trace.SpanContext
}

func (s *share) merge(other *share) {
	if s.batches == 0 {
		*s = *other
		return
	}
	s.times.Merge(other.times)
	s.batches += other.batches
	s.time += other.time
	s.busy += other.busy
	s.weight += other.weight
	if other.most > s.most {
		s.most, s.size, s.batch = other.most, other.size, other.batch
	}
}

func weightOf(member *activity.Member) uint64 { return min(max(member.Weight, 1), maxWeight) }

// emitShares gives each sampled member of a batch its part of the busy time.
func (k *spanSink) emitShares(s *correlate.Scope) {
	whole := share{batches: 1, size: len(s.Members), batch: s.LinkTarget()}
	for _, summary := range s.Summaries {
		whole.times.Merge(summary.OpTimes)
		whole.busy += summary.Busy
	}
	if !whole.times.Valid {
		return
	}
	if len(s.Members) == 0 { // The work is so late that they have been forgotten.
		k.anomalies.Add(anomaly.SharesDropped, 1)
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
		if sc := member.SpanContext; correlate.IsSampled(sc) {
			part.parent = sc.SpanID()
			to := correlate.Destination{Resource: s.Resource, TraceID: sc.TraceID(), TraceState: rangename.TraceStateOf(sc), TraceFlags: sc.TraceFlags(), WallOffset: s.WallOffset}
			k.emitShare(k.detailOf(s), &to, &part)
		}
	}
}

func (k *spanSink) emitShare(detail Detail, to *correlate.Destination, part *share) {
	ledger := k.budget.ledgerOf(to.TraceID)
	switch k.budget.decide(detail, ledger, spanCost) {
	case show:
		ledger.spent += spanCost
		k.writer.writeShare(to, part)
	case rollUp:
		k.rollups.of(ledger, to, k.budget.progress.Now).shares.merge(part)
	case drop:
		k.anomalies.Add(anomaly.SharesDropped, 1)
	}
}

func (w *writer) writeShare(to *correlate.Destination, s *share) {
	w.build(to, trace.SpanID{}, s.parent, "gpu share", attr.TypeShare, s.times)
	w.add(attr.BatchShare.Int64(s.time), attr.BatchBusy.Int64(s.busy), attr.BatchSize.Int(s.size), attr.BatchWeight.Int64(s.weight))
	if s.batches > 1 {
		w.add(attr.ScopeCount.Int64(s.batches))
	}
	w.span.Links = append(w.span.Links, trace.Link{SpanContext: s.batch})
	w.span.Essential = true
	w.write()
}
