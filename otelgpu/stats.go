package otelgpu

import (
	"context"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// Stats is a tracer's account of everything since it started.
type Stats struct {
	Operations OperationStats
	Shares     ShareStats
	Spans      SpanStats

	// Drops counts by reason the operations, spans and records that were lost, and
	// Anomalies what was amiss but lost nothing. docs/troubleshooting.md explains each.
	Drops, Anomalies map[string]uint64
}

// OperationStats accounts for kernels, copies and memsets:
//
//	Seen = Represented + Unsampled + Dropped + Pending
type OperationStats struct {
	Seen        uint64
	Represented uint64 // in a span of their own, a folded span or a summary
	Unsampled   uint64
	Dropped     uint64
	Pending     uint64 // not yet mapped, or with time in a span that waits for more
}

// ShareStats says what waits in the spans that add up a request's batches. A share is
// one member's part of one batch. Those that are lost count in Drops, as shares_dropped.
type ShareStats struct {
	Pending     uint64
	PendingTime time.Duration
}

// SpanStats accounts for spans:
//
//	Made = Delivered + Rejected + Dropped + Queued
type SpanStats struct {
	Made      uint64
	Delivered uint64
	Rejected  uint64 // by the backend
	Dropped   uint64
	Queued    uint64
}

// Stats returns the account so far, without waiting for work that is being mapped. It
// also works after Shutdown.
func (t *Tracer) Stats() Stats {
	stats := Stats{Drops: map[string]uint64{}, Anomalies: map[string]uint64{}}
	if t == nil || t.source == nil {
		return stats
	}
	counts := t.account(&stats)
	for reason, count := range counts {
		if anomaly.Reason(reason).IsDrop() {
			stats.Drops[reason] = count
		} else {
			stats.Anomalies[reason] = count
		}
	}
	return stats
}

// account fills in all of stats but the reasons, which it returns.
func (t *Tracer) account(stats *Stats) anomaly.Counts {
	ops, spans := t.source.stats(), t.exporter.Stats()
	counts := anomaly.Counts(ops.Anomalies)
	counts.Merge(spans.Anomalies)
	stats.Operations = OperationStats{ops.Seen, ops.Represented, ops.Unsampled, ops.Dropped, ops.Pending}
	stats.Shares = ShareStats{ops.PendingShares, ops.PendingShareTime}
	stats.Spans = SpanStats{spans.Made, spans.Delivered, spans.Rejected, spans.Dropped, spans.Queued}
	return counts
}

func (t *Tracer) reportHealth() {
	t.monitorMu.Lock()
	defer t.monitorMu.Unlock()
	var stats Stats
	counts := t.account(&stats)
	t.monitor.Update(counts, stats.Spans.Delivered)
}

// reportHealthWithin keeps a deadline even if the application's error handler is slow.
func (t *Tracer) reportHealthWithin(ctx context.Context) {
	_ = within(ctx, "the error handler", t.reportHealth) // It catches up later, and no span is at stake.
}
