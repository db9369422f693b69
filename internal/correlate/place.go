package correlate

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/idle"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// reusedRecords is the memory behind the pointers that sinks get.
type reusedRecords struct {
	owner      Owner
	operation  Operation
	call       Call
	allocation Allocation
}

// A placement is the result of placing a launch. It is zero until then.
type placement struct {
	owner  Owner
	callID trace.SpanID
}

// place finds a launch's owner, and gives the sinks its calls, operations and allocations.
func (c *Correlator) place(l *launch) {
	var (
		placed      placement
		nested      []activity.Call
		allocations []activity.Allocation
	)
	if x := l.extras; x != nil {
		placed, nested, allocations = x.placed, x.nested, x.allocations
	}
	if !l.hasCall && !l.hasOp && len(allocations) == 0 {
		// There is only a claim. CUPTI makes them even for the calls that it leaves out.
		c.joiner.recent.remember(l, &placed, c.clock.forced(), c.clock.now)
		return
	}
	isFirst := placed.owner.Scope == nil
	if isFirst {
		c.nester.findOwner(l.call.Thread, l.call.Start, l.claim, &placed.owner)
	}
	owner := &c.records.owner
	*owner = placed.owner
	c.scopes.redirectIfFinished(owner)
	scope := owner.Scope
	scope.hold()

	for i := range allocations {
		c.placeAllocation(&allocations[i], l.call.Thread, !isFirst || scope.IsLate())
	}
	ops := c.joiner.opsOf(l)
	var callName *Name
	var waited bool
	if l.hasCall {
		callName = c.names.ofCall(l.call.Name)
		if isFirst {
			if waited = callName.waits || waitedForCopy(&l.call, ops); waited {
				scope.CPUWait += l.call.End - l.call.Start
			}
			placed.callID = c.placeCall(&l.call, callName, trace.SpanID{})
		}
	}
	for i := range nested {
		c.placeCall(&nested[i], c.names.ofCall(nested[i].Name), placed.callID)
	}
	for i, op := range ops {
		c.placeOp(op.value, l, placed.callID, isFirst && i == 0)
	}
	if waited {
		c.nester.thread(l.call.Thread).host.Waited(l.call.Start, l.call.End)
	}
	c.scopes.release(scope)

	// Nothing marks a graph's last node, and a launch with no operation may still get one.
	isGraph := l.hasCall && callName.launchesGraph
	expectsOp := !l.hasOp && (c.clock.forced() || l.hasCall && callName.mayLaunch)
	c.joiner.recent.remember(l, &placed, isGraph || expectsOp, c.clock.now)
}

func waitedForCopy(call *activity.Call, ops []timed[activity.Op]) bool {
	if len(ops) == 0 {
		return false
	}
	last := ops[len(ops)-1].value
	return last.Kind == activity.Memcpy && call.End >= last.End
}

func (c *Correlator) placeCall(call *activity.Call, name *Name, callerID trace.SpanID) trace.SpanID {
	r := &c.records.call
	r.Name, r.Owner, r.ID, r.CallerID = name, &c.records.owner, c.config.IDs.NewSpan(), callerID
	r.Start, r.End, r.Correlation, r.Thread, r.Status = call.Start, call.End, call.Correlation, call.Thread, call.Status
	for _, sink := range c.sinks {
		sink.Call(r)
	}
	return r.ID
}

func (c *Correlator) placeOp(op *activity.Op, l *launch, callID trace.SpanID, isFirstOfLaunch bool) {
	// The fields are set one by one, since a composite literal would be built and then copied.
	r, owner := &c.records.operation, &c.records.owner
	r.Name, r.Device, r.Owner, r.Method = c.names.ofOp(op), c.devices.get(op.Device), owner, owner.Method
	r.Grid, r.Block, r.Registers, r.SharedMemory = op.Grid, op.Block, op.Registers, op.SharedMemory
	r.Stream, r.GraphID, r.Pageable, r.Bytes = op.Stream, op.GraphID, op.Pageable, op.Bytes
	r.Start, r.End, r.Correlation, r.Attributes = op.Start, op.End, op.Correlation, op.Attributes
	r.Launch, r.LaunchID = nil, callID
	if l.hasCall && isFirstOfLaunch {
		c.nester.thread(l.call.Thread).host.Launched(&r.Host, l.call.Start, l.call.End, owner.Scope.workArrived(), r.IsSlowPageableCopy())
	} else {
		r.Host = idle.Launch{}
	}

	launched, queued := op.Start, op.Start
	if l.hasCall {
		r.Launch = &l.call
		launched, queued = min(op.Start, l.call.Start), min(op.Start, l.call.End)
		if op.Start < l.call.Start {
			c.config.Anomalies.Add(anomaly.BeforeLaunch, 1)
		}
	} else if owner.Method == NoMethod && !op.Migration {
		c.config.Anomalies.Add(anomaly.NoLaunch, 1)
	}
	behindSweep := op.Start < c.sweeper.swept
	if behindSweep || owner.Scope.IsLate() {
		c.config.Anomalies.Add(anomaly.Late, 1)
	}

	summary := c.summaries.of(owner.Scope, r.Device, behindSweep, c.sweeper.sweeps)
	summary.addOp(r, launched)
	if op.Kind == activity.Kernel {
		c.summaries.addKernelTime(summary, r.Name, r.Duration())
	}
	c.sweeper.schedule(summary, op, queued)
	for _, sink := range c.sinks {
		sink.Operation(r)
	}
}

func (c *Correlator) placeAllocation(a *activity.Allocation, thread int64, late bool) {
	r := &c.records.allocation
	*r = Allocation{Owner: &c.records.owner, Device: c.devices.get(a.Device), Time: a.Time, Bytes: a.Bytes, Thread: thread, Late: late}
	c.summaries.of(r.Owner.Scope, r.Device, false, c.sweeper.sweeps).addAllocation(r)
	for _, sink := range c.sinks {
		sink.Allocation(r)
	}
}
