package eventstore

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// A callKind is what a call's name says about the GPU work that should follow it.
type callKind uint8

const (
	otherCall callKind = iota
	launchCall
	beginCapture
	endCapture
)

// launchName matches the functions that always start a kernel or a graph. Copies and
// fills are left out, since they leave no record when they have nothing to do.
var launchName = regexp.MustCompile(`Launch(Cooperative)?Kernel|GraphLaunch|KernelLaunch`)

func callKindOf(name string) callKind {
	switch {
	case strings.Contains(name, "StreamBeginCapture"):
		return beginCapture
	case strings.Contains(name, "StreamEndCapture"):
		return endCapture
	case strings.Contains(name, "Launch") && launchName.MatchString(name):
		return launchCall
	}
	return otherCall
}

// A launch is an outermost call that succeeded in starting a kernel or a graph.
type launch struct {
	end   int64
	hasOp bool
}

// launches lists the launches in order, apart from those that only add to a graph that is
// being captured. Any thread may add to a capture, so one counts for the whole process.
func (p *Process) launches() (list []launch) {
	hasOp := make(map[uint64]bool, len(p.events.Ops))
	for i := range p.events.Ops {
		hasOp[p.events.Ops[i].Correlation] = true
	}
	kinds := map[Text]callKind{}
	latest := map[int64]int{} // by thread, the index in list
	captures := 0
	for i := range p.events.Calls {
		call := &p.events.Calls[i]
		kind, ok := kinds[call.Name]
		if !ok {
			kind = callKindOf(p.tables.Lookup(call.Name))
			kinds[call.Name] = kind
		}
		switch {
		case kind == otherCall:
		case kind == endCapture && captures == 0: // the capture began before the recording
			list = nil
			clear(latest)
		case kind == endCapture:
			captures--
		case call.Status != 0:
		case kind == beginCapture:
			captures++
		case call.Correlation != 0 && (captures == 0 || hasOp[call.Correlation]):
			if outer, ok := latest[call.Thread]; ok && call.End <= list[outer].end && call.Start < list[outer].end {
				list[outer].hasOp = list[outer].hasOp || hasOp[call.Correlation]
			} else {
				latest[call.Thread] = len(list)
				list = append(list, launch{call.End, hasOp[call.Correlation]})
			}
		}
	}
	return list
}

// lostLaunches counts the launches whose kernels should be in the recording and are not.
func (p *Process) lostLaunches() (lost, total int) {
	// A launch may have been queued or running when recording stopped. That is so if too
	// little time was left after it, or for the last ones, after the GPU's recorded work.
	const launchLatency = int64(100 * time.Microsecond)
	var busyUntil, longestOp int64
	for i := range p.events.Ops {
		if op := &p.events.Ops[i]; op.Start != noTime {
			busyUntil, longestOp = max(busyUntil, op.End), max(longestOp, op.End-op.Start)
		}
	}
	list := p.launches()
	trailing := true
	for _, l := range slices.Backward(list) {
		couldStart := l.end
		if trailing = trailing && !l.hasOp; trailing {
			couldStart = max(l.end, busyUntil)
		}
		if !l.hasOp && p.Last-couldStart-longestOp > launchLatency {
			lost++
		}
	}
	return lost, len(list)
}

// checkLaunches warns of lost kernel records, and reports whether there are any.
func (b *Builder) checkLaunches(p *Process) bool {
	const cause = "The profiler lost them, as when its buffers are full, another profiler holds CUPTI, or the driver is newer than the profiler"
	lost, total := p.lostLaunches()
	switch {
	case lost == 0:
		return false
	case p.Operations() == 0:
		b.warnOf(p, "there are launches (%d) but no kernel records, so the GPU's work is missing. %s", total, cause)
	default:
		b.warnOf(p, "%d of %d launches have no kernel record, so the GPU seems less busy than it was. %s", lost, total, cause)
	}
	p.addLoss(anomaly.LostKernel, lost)
	return true
}
