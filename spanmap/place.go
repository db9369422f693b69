package spanmap

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// slowCall is the length from which DetailAuto shows a call. A slow cudaMalloc or
// module load is often what explains idle time.
const slowCall = int64(time.Millisecond)

// place gives a launch's calls, operations and allocations to their owner.
func (m *Mapper) place(l *launch) {
	var (
		placed      owner
		nested      []activity.Call
		allocations []activity.Allocation
	)
	if x := l.extras; x != nil {
		placed, nested, allocations = x.owner, x.nested, x.allocations
	}
	if !l.hasCall && !l.hasOp && len(allocations) == 0 {
		m.linger(l, &placed, m.forced()) // A claim alone: CUPTI makes them even for calls it leaves out.
		return
	}
	var called *label
	if l.hasCall {
		called = m.labels.ofCall(l.call.Name)
	}
	first := placed.scope == nil
	if first {
		m.findOwner(l.call.Thread, l.call.Start, l.claim, &placed)
	}
	o := &placed
	if o.scope.done {
		o = new(m.reopen(placed))
	}
	o.scope.hold()
	for i := range allocations {
		m.placeAllocation(&allocations[i], o, first && o.scope.origin == nil)
	}
	ops := m.opsOf(l)
	if first && l.hasCall {
		if called.waits || waitedForCopy(&l.call, ops) {
			o.scope.cpuWait += l.call.End - l.call.Start
		}
		switch {
		case m.detail == DetailAll:
			it := m.callItem(&l.call, called)
			m.keep(o, it)
			o.span, placed.span = it.id, it.id // The call stands between range and operation.
		case l.call.End-l.call.Start >= slowCall:
			m.keep(o, m.callItem(&l.call, called))
		}
	}
	if m.detail == DetailAll {
		for i := range nested {
			m.keep(o, m.callItem(&nested[i], m.labels.ofCall(nested[i].Name)))
		}
	}
	for _, due := range ops {
		m.placeOp(due.value, l, o)
	}

	m.release(o.scope)
	// Nothing marks a graph's last node, and a launch with no operation may be owed one.
	isGraph := l.hasCall && called.launchesGraph
	isOwed := !l.hasOp && (m.forced() || l.hasCall && called.mayLaunch)
	m.linger(l, &placed, isGraph || isOwed)
}

func waitedForCopy(call *activity.Call, ops []timed[activity.Op]) bool {
	if len(ops) == 0 {
		return false
	}
	last := ops[len(ops)-1].value
	return last.Kind == activity.Memcpy && call.End >= last.End
}

func (m *Mapper) callItem(c *activity.Call, called *label) *item {
	m.item = item{label: called, id: m.ids.newSpan(), thread: c.Thread, status: c.Status}
	m.item.Start, m.item.End, m.item.Correlation = c.Start, c.End, c.Correlation
	return &m.item
}

func (m *Mapper) placeOp(a *activity.Op, l *launch, o *owner) {
	it := &m.item
	*it = item{}
	it.Op, it.label, it.method, it.launched = *a, m.labels.ofOp(a), o.method, l.hasCall
	began, queued := a.Start, a.Start
	if l.hasCall {
		it.delay = a.Start - l.call.Start
		began, queued = min(a.Start, l.call.Start), min(a.Start, l.call.End)
		if it.delay < 0 {
			m.anomalies.Add(anomaly.BeforeLaunch, 1)
		}
	} else if o.method == byNothing {
		m.anomalies.Add(anomaly.NoLaunch, 1)
	}

	late := a.Start < m.swept
	if late || o.scope.origin != nil {
		m.anomalies.Add(anomaly.Late, 1)
	}
	sum := m.summaryOf(o.scope, m.device(a.Device), late)
	sum.addOp(it, began)
	if a.Kind == activity.Kernel && o.scope.sampled {
		m.chargeKernel(it.label, sum, it.duration())
	}
	m.schedule(sum, a, queued)
	m.metrics.countOp(it, sum)
	m.keep(o, it)
}

func (m *Mapper) placeAllocation(a *activity.Allocation, o *owner, rangeIsOpen bool) {
	sum := m.summaryOf(o.scope, m.device(a.Device), false)
	sum.addAllocation(a)
	m.metrics.countAllocation(a, sum.device)

	// The summary has them all, so those that do not fit as events are no loss.
	if m.detail == DetailAll && rangeIsOpen && o.scope.sampled && m.hasRoomForMark(*o) {
		name, bytes := "allocate", a.Bytes
		if bytes < 0 {
			name, bytes = "free", -bytes
		}
		o.scope.addMark(o.span, Event{name, a.Time, []attribute.KeyValue{
			attr.DeviceID.Int64(int64(a.Device)), attr.OpBytes.Int64(bytes),
		}})
	}
}

// keep records a finished range, call or operation under its owner.
func (m *Mapper) keep(o *owner, it *item) {
	s := o.scope
	if !s.sampled || m.detail == DetailSummary {
		return
	}
	it.parent = o.span
	s.content.cover(it.Start, it.End)
	if m.detail == DetailAll {
		m.writeItem(s, it)
		return
	}
	if it.label.kind != rangeKind {
		it.node = o.node
	}
	m.treeOf(s).add(it)
}
