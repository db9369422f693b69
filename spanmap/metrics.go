package spanmap

import (
	"context"
	"errors"
	"slices"
	"time"
	"unique"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	// With eight devices this stays under the SDK's default limit of 2,000 series.
	maxMetricNames = 200

	// One launch in this many is sampled. It is prime, to stay out of step with a model's layers.
	delaySampling = 61
)

// metrics covers all work, whatever is sampled or folded. A call into the SDK costs
// as much as mapping a kernel, so counts gather here and go out once a second.
// Its methods do nothing on nil.
type metrics struct {
	opCount, opTime, copySize, allocated, freed, scopeTime metric.Int64Counter
	scopeDuration, scopeBlocked, launchDelay               metric.Float64Histogram

	names    map[unique.Handle[string]]bool
	series   map[seriesKey]*series
	changed  []*series
	devices  []*deviceSeries // by device index
	launches uint64
}

type seriesKey struct {
	name   unique.Handle[string]
	kind   kind
	device *device
}

// A series gathers the operations with one name on one device.
type series struct {
	op, copy           []metric.AddOption
	count, time, bytes int64
}

type deviceSeries struct {
	record                      []metric.RecordOption
	memory, busy, blocked, idle counted
	freed                       int64
}

type counted struct {
	options []metric.AddOption
	value   int64
}

func newMetrics(provider metric.MeterProvider) *metrics {
	meter := provider.Meter(attr.Scope)
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	histogram := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, .01, .03, .1, .3, 1, 3, 10))
		errs = append(errs, err)
		return h
	}
	ms := &metrics{
		opCount:       counter(attr.MetricOpCount, "{operation}", "GPU operations."),
		opTime:        counter(attr.MetricOpTime, "ns", "Device time of GPU operations."),
		copySize:      counter(attr.MetricCopySize, "By", "Bytes copied."),
		allocated:     counter(attr.MetricAllocated, "By", "Device memory allocated."),
		freed:         counter(attr.MetricFreed, "By", "Device memory freed."),
		scopeTime:     counter(attr.MetricScopeTime, "ns", "Time that scopes spent busy, blocked or idle on a device."),
		scopeDuration: histogram(attr.MetricScopeDuration, "Time from a scope's first launch to the end of its last operation."),
		scopeBlocked:  histogram(attr.MetricScopeBlocked, "Time that a scope waited while another trace's work ran."),
		launchDelay:   histogram(attr.MetricLaunchDelay, "Time from a launch to the start of its operation, sampled."),
		names:         map[unique.Handle[string]]bool{},
		series:        map[seriesKey]*series{},
	}
	if err := errors.Join(errs...); err != nil {
		otel.Handle(err)
		return nil
	}
	return ms
}

func withAttributes(d *device, more ...attribute.KeyValue) []metric.AddOption {
	return []metric.AddOption{metric.WithAttributeSet(attribute.NewSet(slices.Concat(d.attributes, more)...))}
}

// slot returns a device's place in a slice that grows to fit.
func slot[T any](byDevice *[]*T, d *device) **T {
	for len(*byDevice) <= d.index {
		*byDevice = append(*byDevice, nil)
	}
	return &(*byDevice)[d.index]
}

func (ms *metrics) ofDevice(d *device) *deviceSeries {
	s := slot(&ms.devices, d)
	if *s == nil {
		state := func(name string) counted { return counted{options: withAttributes(d, attr.ScopeState.String(name))} }
		*s = &deviceSeries{
			record: []metric.RecordOption{metric.WithAttributes(d.attributes...)},
			memory: counted{options: withAttributes(d)},
			busy:   state("busy"), blocked: state("blocked"), idle: state("idle"),
		}
	}
	return *s
}

func (ms *metrics) ofLabel(l *label, d *device) *series {
	known := slot(&l.series, d)
	if *known != nil {
		return *known
	}
	key := seriesKey{l.family, l.kind, d}
	if l.kind == kind(activity.Kernel) && !ms.names[l.family] {
		if len(ms.names) < maxMetricNames {
			ms.names[l.family] = true
		} else {
			key.name = unique.Make("other kernels")
		}
	}
	if ms.series[key] == nil {
		s := &series{op: withAttributes(d, attr.Type.String(l.kind.String()), attr.OpName.String(key.name.Value()))}
		if l.kind == kind(activity.Memcpy) {
			s.copy = withAttributes(d, attr.MemcpyDirection.String(l.direction.String()))
		}
		ms.series[key] = s
	}
	*known = ms.series[key]
	return *known
}

func (ms *metrics) countOp(it *item, sum *summary) {
	if ms == nil {
		return
	}
	s := ms.ofLabel(it.label, sum.device)
	if s.count == 0 {
		ms.changed = append(ms.changed, s)
	}
	s.count++
	s.time += it.duration()
	s.bytes += int64(it.Bytes)

	if it.launched {
		if ms.launches%delaySampling == 0 {
			ms.launchDelay.Record(exemplarContext(sum.scope), seconds(max(it.delay, 0)), ms.ofDevice(sum.device).record...)
		}
		ms.launches++
	}
}

func (ms *metrics) countAllocation(a *activity.Allocation, d *device) {
	switch {
	case ms == nil:
	case a.Bytes < 0:
		ms.ofDevice(d).freed -= a.Bytes
	default:
		ms.ofDevice(d).memory.value += a.Bytes
	}
}

func (ms *metrics) countScope(s *scope) {
	if ms == nil {
		return
	}
	for _, sum := range s.summaries {
		if sum.ops == 0 {
			continue
		}
		d := ms.ofDevice(sum.device)
		d.busy.value += sum.busy
		d.blocked.value += sum.blocked
		d.idle.value += sum.idle()
		ctx := exemplarContext(s)
		ms.scopeDuration.Record(ctx, seconds(sum.span.duration()), d.record...)
		ms.scopeBlocked.Record(ctx, seconds(sum.blocked), d.record...)
	}
}

// exemplarContext lets the SDK attach the scope's trace to a measurement.
func exemplarContext(s *scope) context.Context {
	if !s.sampled {
		return context.Background()
	}
	if s.exemplar == nil {
		s.exemplar = trace.ContextWithSpanContext(context.Background(), s.linkTarget())
	}
	return s.exemplar
}

func seconds(ns int64) float64 { return time.Duration(ns).Seconds() }

func (ms *metrics) publish() {
	if ms == nil {
		return
	}
	ctx := context.Background()
	for _, s := range ms.changed {
		ms.opCount.Add(ctx, s.count, s.op...)
		ms.opTime.Add(ctx, s.time, s.op...)
		if s.copy != nil {
			ms.copySize.Add(ctx, s.bytes, s.copy...)
		}
		s.count, s.time, s.bytes = 0, 0, 0
	}
	ms.changed = ms.changed[:0]

	for _, d := range ms.devices {
		if d == nil {
			continue
		}
		if d.memory.value > 0 || d.freed > 0 {
			ms.allocated.Add(ctx, d.memory.value, d.memory.options...)
			ms.freed.Add(ctx, d.freed, d.memory.options...)
			d.memory.value, d.freed = 0, 0
		}
		if d.busy.value > 0 || d.blocked.value > 0 || d.idle.value > 0 {
			for _, state := range [...]*counted{&d.busy, &d.blocked, &d.idle} {
				ms.scopeTime.Add(ctx, state.value, state.options...)
				state.value = 0
			}
		}
	}
}
