package otelgpu

import (
	"context"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// Stats is a tracer's account of everything since it started.
type Stats struct {
	Operations OperationStats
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
	Pending     uint64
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
	var counts anomaly.Counts
	stats.Operations, stats.Spans, counts = t.account()
	for reason, count := range counts {
		if anomaly.Reason(reason).IsDrop() {
			stats.Drops[reason] = count
		} else {
			stats.Anomalies[reason] = count
		}
	}
	return stats
}

func (t *Tracer) account() (OperationStats, SpanStats, anomaly.Counts) {
	ops, spans := t.source.stats(), t.exporter.Stats()
	counts := anomaly.Counts(ops.Anomalies)
	counts.Merge(spans.Anomalies)
	return OperationStats{ops.Seen, ops.Represented, ops.Unsampled, ops.Dropped, ops.Pending},
		SpanStats{spans.Made, spans.Delivered, spans.Rejected, spans.Dropped, spans.Queued},
		counts
}

func (t *Tracer) reportHealth() {
	t.monitorMu.Lock()
	defer t.monitorMu.Unlock()
	_, spans, counts := t.account()
	t.monitor.Update(counts, spans.Delivered)
}

// reportHealthWithin keeps a deadline even if the application's error handler is slow.
func (t *Tracer) reportHealthWithin(ctx context.Context) {
	_ = within(ctx, "the error handler", t.reportHealth) // It catches up later, and no span is at stake.
}
