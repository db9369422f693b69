package spanmap

import (
	"context"
	"errors"
	"math"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

const (
	publishPeriod = int64(time.Second)

	// One launch in this many is sampled. It is prime, to stay out of step with a model's layers.
	delaySampling = 61
)

// A metricSink counts all work, whatever is sampled or folded. A call into the SDK costs
// as much as mapping a kernel, so counts gather here and are published once a second.
type metricSink struct {
	opCount, opTime, copySize, allocated, freed, scopeTime metric.Int64Counter
	scopeDuration, scopeBlocked, launchDelay               metric.Float64Histogram
	usageTime, busyTime                                    metric.Float64Counter

	devices     []*deviceMetrics // by device index; nil for one with no work
	latest      *deviceMetrics
	quota       seriesQuota
	usageSeries int
	untilSample int // launches whose delay is not recorded
	now         int64
	published   int64

	// The context of the latest scope whose delay was sampled, since making one allocates.
	delayScope   *correlate.Scope
	delayContext context.Context
}

// deviceMetrics holds what has gathered for one device since it was last published.
type deviceMetrics struct {
	device *correlate.Device
	ops    *opSeriesSet
	usage  *usageSeriesSet

	allocated, freed    int64
	busy, blocked, idle int64

	// These follow from the description, and change when the source gives another.
	description                              *correlate.Description
	recordOptions                            []metric.RecordOption
	options                                  []metric.AddOption
	busyOptions, blockedOptions, idleOptions []metric.AddOption
}

// newMetricSink returns nil if there is no provider, or it does not work.
func newMetricSink(provider metric.MeterProvider) *metricSink {
	if provider == nil {
		return nil
	}
	meter := provider.Meter(attr.Scope)
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	timeCounter := func(name, description string) metric.Float64Counter {
		c, err := meter.Float64Counter(name, metric.WithUnit("s"), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	histogram := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, .01, .03, .1, .3, 1, 3, 10))
		errs = append(errs, err)
		return h
	}
	m := &metricSink{
		opCount:       counter(attr.MetricOpCount, "{operation}", "GPU operations."),
		opTime:        counter(attr.MetricOpTime, "ns", "Device time of GPU operations."),
		copySize:      counter(attr.MetricCopySize, "By", "Bytes copied."),
		allocated:     counter(attr.MetricAllocated, "By", "Device memory allocated."),
		freed:         counter(attr.MetricFreed, "By", "Device memory freed."),
		scopeTime:     counter(attr.MetricScopeTime, "ns", "Time that scopes spent busy, blocked or idle on a device."),
		scopeDuration: histogram(attr.MetricScopeDuration, "Time from a scope's first launch to the end of its last operation."),
		scopeBlocked:  histogram(attr.MetricScopeBlocked, "Time that a scope waited while another trace's work ran."),
		launchDelay:   histogram(attr.MetricLaunchDelay, "Time from a launch to the start of its operation, sampled."),
		usageTime:     timeCounter(attr.MetricUsageTime, "A device's busy time, by whose work it was."),
		busyTime:      timeCounter(attr.MetricBusyTime, "Time for which the process kept a device busy."),
		published:     math.MinInt64,
	}
	if err := errors.Join(errs...); err != nil {
		otel.Handle(err)
		return nil
	}
	return m
}

func (m *metricSink) of(device *correlate.Device) *deviceMetrics {
	if m.latest == nil || m.latest.device != device {
		m.latest = m.findOrAdd(device)
	}
	return m.latest
}

func (m *metricSink) findOrAdd(device *correlate.Device) *deviceMetrics {
	for len(m.devices) <= device.Index {
		m.devices = append(m.devices, nil)
	}
	if m.devices[device.Index] == nil {
		m.devices[device.Index] = &deviceMetrics{device: device, ops: newOpSeriesSet(&m.quota), usage: newUsageSeriesSet(&m.usageSeries)}
	}
	return m.devices[device.Index]
}

func (d *deviceMetrics) withAttributes(more ...attribute.KeyValue) []metric.AddOption {
	return []metric.AddOption{metric.WithAttributeSet(attribute.NewSet(spanattr.Device(more, d.device)...))}
}

// refresh must be called before the options are used.
func (d *deviceMetrics) refresh() {
	if d.description == d.device.Description() {
		return
	}
	d.description, d.options = d.device.Description(), d.withAttributes()
	d.recordOptions = []metric.RecordOption{metric.WithAttributes(spanattr.Device(nil, d.device)...)}
	d.busyOptions = d.withAttributes(attr.ScopeState.String("busy"))
	d.blockedOptions = d.withAttributes(attr.ScopeState.String("blocked"))
	d.idleOptions = d.withAttributes(attr.ScopeState.String("idle"))
}

func (m *metricSink) Launch(l *correlate.Launch) {
	for i := range l.Ops {
		op := &l.Ops[i]
		d := m.of(op.Device)
		d.ops.add(op.Name, op.Duration(), int64(op.Bytes))
		if l.Call == nil {
			continue
		}
		if m.untilSample--; m.untilSample < 0 {
			m.untilSample = delaySampling - 1
			m.recordDelay(d, l.Owner.Scope, op.Start-l.Call.Start)
		}
	}
}

func (m *metricSink) recordDelay(d *deviceMetrics, s *correlate.Scope, delay int64) {
	d.refresh()
	if s != m.delayScope {
		m.delayScope, m.delayContext = s, exemplarContext(s, false)
	}
	m.launchDelay.Record(m.delayContext, seconds(max(delay, 0)), d.recordOptions...)
}

func (m *metricSink) Allocation(a *correlate.Allocation) {
	if a.Bytes < 0 {
		m.of(a.Device).freed -= a.Bytes
	} else {
		m.of(a.Device).allocated += a.Bytes
	}
}

func (*metricSink) Range(*correlate.Range) {}
func (*metricSink) Mark(*correlate.Mark)   {}

func (m *metricSink) Settled(progress correlate.Progress, finished []*correlate.Scope) {
	for _, s := range finished {
		for _, summary := range s.Summaries {
			if summary.Ops == 0 {
				continue
			}
			d, ctx := m.of(summary.Device), exemplarContext(s, true)
			d.refresh()
			for _, usage := range summary.Usage {
				d.usage.add(usage)
			}
			d.busy += summary.Busy
			d.blocked += summary.Blocked
			d.idle += summary.Idle()
			m.scopeDuration.Record(ctx, seconds(summary.OpTimes.Duration()), d.recordOptions...)
			m.scopeBlocked.Record(ctx, seconds(summary.Blocked), d.recordOptions...)
		}
	}
	if m.now = progress.Settled; m.now >= m.published+publishPeriod {
		m.published = m.now
		m.publish()
	}
}

// exemplarContext lets the SDK attach the scope's trace to a measurement.
func exemplarContext(s *correlate.Scope, finished bool) context.Context {
	// Whether a batch keeps its trace is not known until it has finished.
	if !s.Sampled || s.Kind == correlate.Batch && s.Standalone && !finished {
		return context.Background()
	}
	return trace.ContextWithSpanContext(context.Background(), linkTo(s))
}

func seconds(ns int64) float64 { return time.Duration(ns).Seconds() }

func (m *metricSink) publish() {
	ctx := context.Background()
	for _, d := range m.devices {
		if d == nil {
			continue
		}
		d.refresh()
		d.ops.drain(m.now, func(s *opSeries) { m.publishSeries(ctx, d, s) })
		if busy := d.usage.drain(func(s *usageSeries) { m.publishUsage(ctx, d, s) }); busy > 0 {
			m.busyTime.Add(ctx, seconds(busy), d.options...)
		}
		if d.allocated > 0 || d.freed > 0 {
			m.allocated.Add(ctx, d.allocated, d.options...)
			m.freed.Add(ctx, d.freed, d.options...)
		}
		if d.busy > 0 || d.blocked > 0 || d.idle > 0 {
			m.scopeTime.Add(ctx, d.busy, d.busyOptions...)
			m.scopeTime.Add(ctx, d.blocked, d.blockedOptions...)
			m.scopeTime.Add(ctx, d.idle, d.idleOptions...)
		}
		d.allocated, d.freed, d.busy, d.blocked, d.idle = 0, 0, 0, 0, 0
	}
}

func (m *metricSink) publishSeries(ctx context.Context, d *deviceMetrics, s *opSeries) {
	isCopy := s.name.Kind == correlate.KindMemcpy
	if s.description != d.description {
		s.description = d.description
		s.options = d.withAttributes(attr.Type.String(spanattr.TypeOf(s.name.Kind)), attr.OpName.String(s.name.Text))
		if isCopy {
			s.copyOptions = d.withAttributes(attr.MemcpyDirection.String(s.name.Direction.String()))
		}
	}
	m.opCount.Add(ctx, s.count, s.options...)
	m.opTime.Add(ctx, s.time, s.options...)
	if isCopy {
		m.copySize.Add(ctx, s.bytes, s.copyOptions...)
	}
}

func (m *metricSink) publishUsage(ctx context.Context, d *deviceMetrics, s *usageSeries) {
	if s.description != d.description {
		s.description, s.options = d.description, d.withAttributes(s.attributes()...)
	}
	m.usageTime.Add(ctx, seconds(s.time), s.options...)
}
