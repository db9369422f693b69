package correlate

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/idle"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// reusedRecords is the memory behind the pointers that sinks get.
type reusedRecords struct {
	placed       placement
	owner        Owner // that of placed, moved to a late scope
	launch       Launch
	call, nested Call
	allocation   Allocation
}

// A placement is the result of placing a launch. It is zero until then.
type placement struct {
	owner  Owner
	callID trace.SpanID
}

// place finds a launch's owner, and gives the sinks its calls, operations and allocations.
func (c *Correlator) place(l *launch) {
	var (
		placed      = &c.records.placed
		nested      []hostCall
		allocations []activity.Allocation
	)
	isFirst := !l.wasPlaced()
	if x := l.extras; x != nil {
		*placed, nested, allocations = x.placed, x.nested, x.allocations
	}
	if isFirst {
		placed.owner.Scope, placed.callID = nil, trace.SpanID{}
	}
	if !l.hasCall() && !l.hasOp() && len(allocations) == 0 {
		// There is only a claim. CUPTI makes them even for the calls that it leaves out.
		c.joiner.recent.remember(l, placed, c.clock.forced(), c.clock.now)
		return
	}
	owner := &placed.owner
	if isFirst {
		c.nester.findOwner(l.call.thread, l.call.start, l.claim, owner)
	}
	if owner.Scope.finished {
		c.records.owner, owner = *owner, &c.records.owner
		c.scopes.redirectIfFinished(owner)
	}
	scope := owner.Scope
	scope.hold()

	for i := range allocations {
		c.placeAllocation(&allocations[i], owner, l.call.thread, !isFirst || scope.IsLate())
	}
	ops := l.ops()
	sortByStart(ops)
	var call *Call
	var waited bool
	if l.hasCall() {
		call = &c.records.call
		if isFirst {
			placed.callID = c.config.IDs.NewSpan()
		}
		call.set(&l.call, l.id, owner, placed.callID, trace.SpanID{})
		if isFirst {
			if waited = call.Name.waits || waitedForCopy(call, ops); waited {
				scope.CPUWait += call.End - call.Start
			}
			c.giveCall(call)
		}
	}
	for i := range nested {
		c.records.nested.set(&nested[i], l.id, owner, c.config.IDs.NewSpan(), placed.callID)
		c.giveCall(&c.records.nested)
	}
	if len(ops) > 0 {
		// The fields are set one by one, since a composite literal would be built and then copied.
		r := &c.records.launch
		r.Owner, r.Call, r.Correlation, r.Ops = owner, call, l.id, ops
		c.placeOps(r, isFirst)
	}
	if waited {
		c.nester.thread(call.Thread).host.Waited(call.Start, call.End)
	}
	c.scopes.release(scope)

	// Nothing marks a graph's last node, and a launch with no operation may still get one.
	isGraph := call != nil && call.Name.launchesGraph
	expectsOp := len(ops) == 0 && (c.clock.forced() || call != nil && call.Name.mayLaunch)
	c.joiner.recent.remember(l, placed, isGraph || expectsOp, c.clock.now)
}

func waitedForCopy(call *Call, ops []Operation) bool {
	if len(ops) == 0 {
		return false
	}
	last := &ops[len(ops)-1]
	return call.End >= last.End && last.Name.Kind == KindMemcpy
}

func (r *Call) set(call *hostCall, correlation uint64, owner *Owner, id, callerID trace.SpanID) {
	r.Name, r.Owner, r.ID, r.CallerID = call.name, owner, id, callerID
	r.Start, r.End, r.Correlation, r.Thread, r.Status = call.start, call.end, correlation, call.thread, call.status
}

func (c *Correlator) giveCall(r *Call) {
	for _, sink := range c.sinks {
		sink.Call(r)
	}
}

// placeOps counts the operations of a launch in their summaries, schedules them for the
// sweep, and gives them to the sinks.
func (c *Correlator) placeOps(r *Launch, isFirstPart bool) {
	scope := r.Owner.Scope
	called, returned := int64(forever), int64(forever)
	if r.Call != nil {
		called, returned = r.Call.Start, r.Call.End
	}
	if r.Call != nil && isFirstPart {
		c.nester.thread(r.Call.Thread).host.Launched(&r.Host, called, returned, scope.workArrived(), r.Ops[0].IsSlowPageableCopy())
	} else {
		r.Host = idle.Launch{}
	}

	var summary *Summary
	for i := range r.Ops {
		op := &r.Ops[i]
		behindSweep := op.Start < c.sweeper.swept
		if op.Start < called || behindSweep || scope.IsLate() {
			c.countAnomalies(r, op, behindSweep)
		}
		if summary == nil || summary.Device != op.Device || summary.Late != behindSweep {
			summary = c.summaries.of(scope, op.Device, behindSweep, c.sweeper.sweeps)
		}
		if i == 0 {
			summary.addGapBefore(op, &r.Host)
		}
		summary.addOp(op, min(op.Start, called))
		if op.Name.Kind == KindKernel {
			c.summaries.addKernelTime(summary, op.Name, op.Duration())
		}
		c.sweeper.schedule(summary, op, min(op.Start, returned))
	}
	for _, sink := range c.sinks {
		sink.Launch(r)
	}
}

func (c *Correlator) countAnomalies(r *Launch, op *Operation, behindSweep bool) {
	switch {
	case r.Call != nil && op.Start < r.Call.Start:
		c.config.Anomalies.Add(anomaly.BeforeLaunch, 1)
	case r.Call == nil && r.Owner.Method == NoMethod && !op.Name.Migration:
		c.config.Anomalies.Add(anomaly.NoLaunch, 1)
	}
	if behindSweep || r.Owner.Scope.IsLate() {
		c.config.Anomalies.Add(anomaly.Late, 1)
	}
}

func (c *Correlator) placeAllocation(a *activity.Allocation, owner *Owner, thread int64, late bool) {
	r := &c.records.allocation
	*r = Allocation{Owner: owner, Device: c.devices.get(a.Device), Time: a.Time, Bytes: a.Bytes, Thread: thread, Late: late}
	c.summaries.of(r.Owner.Scope, r.Device, false, c.sweeper.sweeps).addAllocation(r)
	for _, sink := range c.sinks {
		sink.Allocation(r)
	}
}
