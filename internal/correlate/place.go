package correlate

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/idle"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// reusedRecords is the memory behind the pointers that sinks get.
type reusedRecords struct {
	placed     placement
	owner      Owner // that of placed, moved to a late scope
	launch     Launch
	call       [1]Call
	calls      []Call // of a launch that has several
	allocation Allocation
}

// A placement is the result of placing a launch. It is zero until then.
type placement struct {
	owner  Owner
	callID trace.SpanID
}

// place finds a launch's owner, and gives it to the sinks.
// It runs for every kernel, so whatever few launches need is in a function of its own.
func (c *Correlator) place(l *launch) {
	placed, isFirst := &c.records.placed, !l.wasPlaced()
	if !isFirst {
		*placed = l.extras.placed
	}
	if !l.hasCall() && !l.hasOp() && (l.extras == nil || len(l.extras.allocations) == 0) {
		c.placeClaim(l, isFirst)
		return
	}
	owner := &placed.owner
	if isFirst {
		c.nester.findOwner(l.call.thread, l.call.start, l.claim, owner)
		placed.callID = trace.SpanID{}
	}
	if owner.Scope.finished {
		c.records.owner, owner = *owner, &c.records.owner
		c.scopes.redirectIfFinished(owner)
	}
	owner.Scope.hold()

	// The fields are set one by one, since a composite literal would be built and then copied.
	r := &c.records.launch
	r.Owner, r.Correlation, r.Ops = owner, l.id, l.ops()
	if l.extras != nil {
		sortByStart(r.Ops)
		c.placeAllocations(l, owner, !isFirst || owner.Scope.IsLate())
	}
	if l.hasCall() {
		c.placeCalls(l, r, isFirst)
	} else {
		r.Call, r.NewCalls = nil, nil
	}
	if len(r.Ops) > 0 {
		c.placeOps(r, isFirst)
	}
	for _, sink := range c.sinks {
		sink.Launch(r)
	}
	if isFirst && r.Call != nil && r.waitsForDevice() {
		owner.Scope.CPUWait += r.Call.End - r.Call.Start
		c.nester.thread(r.Call.Thread).host.Waited(r.Call.Start, r.Call.End)
	}
	c.scopes.release(owner.Scope)
	if mayGetMore := r.mayGetMore(c.clock); mayGetMore || l.id <= c.joiner.recent.highestID {
		c.joiner.recent.remember(l, placed, mayGetMore, c.clock.now)
	}
}

// placeClaim places a launch that has nothing else. CUPTI makes claims even for the calls that it leaves out.
func (c *Correlator) placeClaim(l *launch, isFirst bool) {
	if isFirst {
		c.records.placed = placement{}
	}
	c.joiner.recent.remember(l, &c.records.placed, c.clock.forced(), c.clock.now)
}

// mayGetMore is true of a graph, since nothing marks its last node, and of a launch that
// has no operation and may still get one.
func (r *Launch) mayGetMore(clock *clock) bool {
	if r.Call == nil {
		return len(r.Ops) == 0 && clock.forced()
	}
	return r.Call.Name.launchesGraph || len(r.Ops) == 0 && (r.Call.Name.mayLaunch || clock.forced())
}

// waitsForDevice reports whether the call synchronized, or returned only once its copy had ended.
func (r *Launch) waitsForDevice() bool {
	if last := len(r.Ops) - 1; last >= 0 && r.Call.End >= r.Ops[last].End && r.Ops[last].Name.Kind == KindMemcpy {
		return true
	}
	return r.Call.Name.waits
}

// placeCalls sets r.Call and r.NewCalls.
func (c *Correlator) placeCalls(l *launch, r *Launch, isFirst bool) {
	placed, calls := &c.records.placed, c.records.call[:]
	if isFirst {
		placed.callID = c.config.IDs.NewSpan()
	}
	calls[0].set(&l.call, r, placed.callID, trace.SpanID{})
	if l.extras != nil && len(l.extras.nested) > 0 {
		calls = c.records.calls[:0]
		calls = append(calls, c.records.call[0])
		for i := range l.extras.nested {
			calls = append(calls, Call{})
			calls[i+1].set(&l.extras.nested[i], r, c.config.IDs.NewSpan(), placed.callID)
		}
		c.records.calls = calls
	}
	if r.Call, r.NewCalls = &calls[0], calls; !isFirst {
		r.NewCalls = calls[1:]
	}
}

func (r *Call) set(call *hostCall, of *Launch, id, callerID trace.SpanID) {
	r.Name, r.Owner, r.ID, r.CallerID = call.name, of.Owner, id, callerID
	r.Start, r.End, r.Correlation, r.Thread, r.Status = call.start, call.end, of.Correlation, call.thread, call.status
}

// placeOps counts the operations of a launch in their summaries, and schedules them for the sweep.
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

func (c *Correlator) placeAllocations(l *launch, owner *Owner, late bool) {
	r := &c.records.allocation
	for _, a := range l.extras.allocations {
		*r = Allocation{Owner: owner, Device: c.devices.get(a.Device), Time: a.Time, Bytes: a.Bytes, Thread: l.call.thread, Late: late}
		c.summaries.of(owner.Scope, r.Device, false, c.sweeper.sweeps).addAllocation(r)
		for _, sink := range c.sinks {
			sink.Allocation(r)
		}
	}
}
