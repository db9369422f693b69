// Package health reports on a live pipeline itself: its drops and anomalies become
// metrics, and each is explained the first time it happens.
package health

import (
	"context"
	"errors"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// routine reasons need nothing from the user, so they get no warning.
var routine = []anomaly.Reason{anomaly.BeforeLaunch, anomaly.NoLaunch, anomaly.Late}

// A Monitor follows a pipeline's counts. It is not safe for concurrent use.
type Monitor struct {
	drops, anomalies, spans metric.Int64Counter
	warn                    func(error)

	seen      anomaly.Counts
	delivered uint64
}

// NewMonitor returns a monitor that passes its warnings to warn.
func NewMonitor(provider metric.MeterProvider, warn func(error)) *Monitor {
	meter := provider.Meter(attr.Scope)
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		if err != nil {
			warn(err)
		}
		return c
	}
	m := &Monitor{
		drops:     counter(attr.MetricDrops, "{item}", "Operations, spans or records that otelgpu dropped."),
		anomalies: counter(attr.MetricAnomalies, "{event}", "Things amiss that made otelgpu drop nothing."),
		spans:     counter(attr.MetricSpansDelivered, "{span}", "Spans that otelgpu delivered."),
		warn:      warn,
		seen:      anomaly.Counts{},
	}
	// Prometheus misses the first increase of a series that did not start at zero.
	m.spans.Add(context.Background(), 0)
	for _, row := range anomaly.Rows() {
		m.count(row.Reason, 0)
	}
	return m
}

// Update takes the totals so far. A total that has shrunk is ignored.
func (m *Monitor) Update(counts anomaly.Counts, delivered uint64) {
	if delivered > m.delivered {
		m.spans.Add(context.Background(), int64(delivered-m.delivered))
		m.delivered = delivered
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		reason, total, before := anomaly.Reason(name), counts[name], m.seen[name]
		if total <= before {
			continue
		}
		m.seen[name] = total
		m.count(reason, total-before)
		if before == 0 && !slices.Contains(routine, reason) {
			m.warn(errors.New(reason.Describe(total)))
		}
	}
}

func (m *Monitor) count(reason anomaly.Reason, n uint64) {
	counter := m.anomalies
	if reason.IsDrop() {
		counter = m.drops
	}
	counter.Add(context.Background(), int64(n), metric.WithAttributes(attr.Reason.String(string(reason))))
}
