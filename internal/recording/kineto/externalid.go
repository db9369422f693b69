package kineto

import (
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// unrecordedLaunch names the call that stands for a launch which the file lacks.
const unrecordedLaunch = "unrecorded launch"

// followExternalIDs finds the operators of the work that thread and time cannot place.
//
// An "External id" is meant to name the operator, but some versions of PyTorch write a
// copy of the correlation id there. It is therefore only a last resort.
func (o *owners) followExternalIDs(out *eventstore.Builder) {
	isLaunched := make(map[uint64]bool, len(o.ops)) // by the correlation id of each operation
	for i := range o.ops {
		isLaunched[o.ops[i].Correlation] = false
	}
	for key, p := range out.Processes {
		operators := operatorIndex{ranges: p.Ranges}
		moveLaunchesToOperators(p, &operators, isLaunched)
		if len(out.Processes) == 1 { // otherwise the ids may be those of any process
			o.addUnrecordedLaunches(out, key, &operators, isLaunched)
		}
	}
}

// An operatorIndex finds ranges by external id. Few files need it, so it is built on first use.
type operatorIndex struct {
	ranges []eventstore.Range
	byID   map[uint32]*eventstore.Range // nil for an id that several ranges have
}

func (x *operatorIndex) find(id uint32) *eventstore.Range {
	if id == 0 {
		return nil
	}
	if x.byID == nil {
		x.byID = map[uint32]*eventstore.Range{}
		for i := range x.ranges {
			r := &x.ranges[i]
			if _, repeated := x.byID[r.ExternalID]; repeated {
				x.byID[r.ExternalID] = nil
			} else {
				x.byID[r.ExternalID] = r
			}
		}
	}
	return x.byID[id]
}

// moveLaunchesToOperators mends files in which calls have a pthread id and operators the
// system's id for the same thread. It also notes which operations have a launch.
func moveLaunchesToOperators(p *eventstore.Events, operators *operatorIndex, isLaunched map[uint64]bool) {
	hasRanges := map[int64]bool{}
	for i := range p.Ranges {
		if i == 0 || p.Ranges[i].Thread != p.Ranges[i-1].Thread {
			hasRanges[p.Ranges[i].Thread] = true
		}
	}
	for i := range p.Calls {
		call := &p.Calls[i]
		if _, hasOp := isLaunched[call.Correlation]; !hasOp {
			continue
		}
		isLaunched[call.Correlation] = true
		if hasRanges[call.Thread] {
			continue
		}
		if r := operators.find(call.ExternalID); r != nil && r.Start <= call.Start && call.Start <= r.End {
			call.Thread = r.Thread
		}
	}
}

// addUnrecordedLaunches gives a launch to each operation that has none but names its
// operator, as Triton's kernels do in older files. The launch is put at the operator's start.
func (o *owners) addUnrecordedLaunches(out *eventstore.Builder, key int64, operators *operatorIndex, isLaunched map[uint64]bool) {
	p := out.Processes[key]
	for i, op := range o.ops {
		id := o.origins[i].externalID
		if op.Correlation == 0 || isLaunched[op.Correlation] || id == uint32(op.Correlation) {
			continue
		}
		if r := operators.find(id); r != nil && r.Start <= op.Start {
			p.Calls = eventstore.Append(p.Calls, eventstore.Call{
				Start: r.Start, End: r.Start, Thread: r.Thread, Correlation: op.Correlation, Name: out.Text(unrecordedLaunch),
			})
			o.callOrder[key] = eventstore.Append(o.callOrder[key], o.origins[i].order)
			isLaunched[op.Correlation] = true
		}
	}
}
