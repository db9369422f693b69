package xplane

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// launchName stands for the API function of a launch that the profile names after its kernel.
const launchName = "LaunchKernel"

// stepThread has the steps that are made from groups, which belong to no one thread.
const stepThread = 1<<31 - 1

func (p *plane) readHost() {
	for l := range p.lines() {
		thread := l.id
		if thread == 0 { // which to the mapper means that the thread is not known
			thread = stepThread - 1
		}
		for e := range p.events(l) {
			p.addHostEvent(e, thread)
		}
	}
}

func (p *plane) addHostEvent(e *event, thread int64) {
	if bytes.HasPrefix(e.name.raw, []byte("$")) { // a Python frame, with the name of its file
		return
	}
	if group := e.stats[groupID]; group.present {
		p.extendGroup(group.number, e)
	}
	switch {
	case e.stats[correlationID].present:
		p.addCall(e, thread)
	case e.stats[allocationBytes].present:
		p.addAllocation(e, thread)
	case e.end != e.start: // the other instants are the runtime's own bookkeeping
		r := eventstore.Range{
			Kind: activity.Push, Start: e.start, End: e.end, Thread: thread, Name: p.text(e.name), Order: uint32(len(p.process.Ranges)),
		}
		if step := e.stats[stepNumber]; step.present {
			p.process.AddStep(r, step.number)
		} else {
			p.process.Ranges = eventstore.Append(p.process.Ranges, r)
		}
	}
}

func (p *plane) addCall(e *event, thread int64) {
	call := eventstore.Call{Start: e.start, End: e.end, Thread: thread, Correlation: uint64(e.stats[correlationID].number)}
	if call.Name = p.text(e.name); e.stats[kernelDetails].present && !bytes.HasPrefix(e.name.raw, []byte("hip")) {
		call.Name = p.out.Text(launchName)
	}
	p.process.Calls = eventstore.Append(p.process.Calls, call)
	if op := e.stats[hloOp]; op.present && len(p.samples[thread]) < samplesPerThread {
		p.samples[thread] = append(p.samples[thread], sample{p.out.Text(label(op.text)), e.start})
	}
}

// addAllocation reads the events of a GPU's allocator, which is named like "GPU_4_bfc".
func (p *plane) addAllocation(e *event, thread int64) {
	device, ok := strings.CutPrefix(label(e.stats[allocatorName].text), "GPU_")
	if !ok || device == "" || device[0] < '0' || device[0] > '9' {
		return
	}
	size := e.stats[allocationBytes].number
	if string(e.name.raw) == "MemoryDeallocation" {
		size = -size
	}
	p.process.Allocations = eventstore.Append(p.process.Allocations, activity.Allocation{
		Time: e.start, Bytes: size, Device: uint32(leadingNumber(device)), Thread: thread,
	})
}

// nameLaunches renames the calls that bear the name of their kernel, and takes the
// suffixes off the others.
func (r *reader) nameLaunches() {
	kernels := make(map[uint64]eventstore.Text, len(r.process.Ops))
	for _, op := range r.process.Ops {
		kernels[op.Correlation] = op.Name
	}
	plain := map[eventstore.Text]eventstore.Text{}
	for i := range r.process.Calls {
		call := &r.process.Calls[i]
		if _, ok := plain[call.Name]; !ok {
			function, _, _ := strings.Cut(r.out.Lookup(call.Name), " (CudaGraph:")
			plain[call.Name] = r.out.Text(eventstore.CallName(function))
		}
		if call.Name == kernels[call.Correlation] {
			call.Name = r.out.Text(launchName)
		} else {
			call.Name = plain[call.Name]
		}
	}
}

// A group is the extent of the host events that TensorFlow has traced to one root.
type group struct{ start, end int64 }

func (r *reader) extendGroup(id int64, e *event) {
	g, ok := r.groups[id]
	if !ok {
		g = group{e.start, e.end}
	}
	r.groups[id] = group{min(g.start, e.start), max(g.end, e.end)}
}

// addGroupSteps makes a range for each group that a device shows as a step. It serves
// for a program that did not mark its steps itself.
func (r *reader) addGroupSteps() {
	if r.process.Steps != nil {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(r.stepNames)) {
		if g, ok := r.groups[id]; ok {
			r.process.AddStep(eventstore.Range{
				Kind: activity.Push, Start: g.start, End: g.end, Thread: stepThread,
				Name: r.out.Text("step " + r.stepNames[id]), Order: uint32(len(r.process.Ranges)),
			}, id)
		}
	}
}

// A sample is a launch that names the operator which it was made for.
type sample struct {
	operator eventstore.Text
	time     int64
}

// These bound the work of matchThreads for each range.
const (
	samplesPerThread  = 8
	maxMatchedThreads = 128
)

// matchThreads mends profiles from ROCm, in which a thread has one id for its calls and
// another for its ranges. Calls go to the thread that was inside their operators most often.
func (r *reader) matchThreads() {
	for i := range r.process.Ranges {
		delete(r.samples, r.process.Ranges[i].Thread)
	}
	if len(r.samples) == 0 || len(r.samples) > maxMatchedThreads {
		return
	}
	type launch struct{ thread, time int64 }
	byOperator := map[eventstore.Text][]launch{}
	votes := map[int64]map[int64]int{} // by the thread of the calls, then by that of the ranges
	for thread, samples := range r.samples {
		votes[thread] = map[int64]int{}
		for _, s := range samples {
			byOperator[s.operator] = append(byOperator[s.operator], launch{thread, s.time})
		}
	}
	for _, operator := range r.process.Ranges {
		for _, l := range byOperator[operator.Name] {
			if operator.Start <= l.time && l.time <= operator.End {
				votes[l.thread][operator.Thread]++
			}
		}
	}
	matched := map[int64]int64{}
	for thread, counts := range votes {
		if best, ok := winner(counts); ok {
			matched[thread] = best
		}
	}
	for i := range r.process.Calls {
		if thread, ok := matched[r.process.Calls[i].Thread]; ok {
			r.process.Calls[i].Thread = thread
		}
	}
}

// winner returns the thread that has more votes than any other, if there is one.
func winner(votes map[int64]int) (thread int64, ok bool) {
	most := 0
	for candidate, count := range votes {
		if count >= most {
			thread, ok, most = candidate, count > most, count
		}
	}
	return thread, ok
}
