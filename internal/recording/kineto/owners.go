package kineto

import (
	"maps"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// owners holds GPU operations until it is known which process launched them. Their
// own pid is only the device's track.
type owners struct {
	ops       []eventstore.Op
	origins   []opOrigin         // one for each of ops
	callOrder map[int64][]uint32 // by process, the number of each of its calls among the file's events
}

type opOrigin struct {
	track      int64
	order      uint32 // the operation's number among the file's events
	externalID uint32
}

type launch struct {
	pid   int64
	order uint32
}

func (o *owners) assignOwners(out *eventstore.Builder) {
	if len(o.ops) == 0 {
		return
	}
	busiest := busiestProcess(out)
	if len(o.callOrder) <= 1 {
		p := out.Process(busiest)
		p.Ops = append(o.ops, p.Ops...)
		return
	}

	// Somebody has merged several processes, whose correlation ids may clash.
	launches := o.launches(out)
	users := o.trackUsers(launches)
	byLabel := o.labelledProcesses()
	guessed := 0
	for i, op := range o.ops {
		origin, candidates := o.origins[i], launches[op.Correlation]
		pid, known := users[origin.track]
		labelled, hasLabel := byLabel[labelOf(origin.track)]
		switch {
		case hasLabel:
			pid = labelled
		case len(candidates) == 0 && !known:
			pid = busiest
		case len(candidates) == 1:
			pid = candidates[0].pid
		case len(candidates) > 1 && (!known || !slices.ContainsFunc(candidates, func(l launch) bool { return l.pid == pid })):
			pid = nearest(candidates, origin.order)
			guessed++
		}
		p := out.Process(pid)
		p.Ops = eventstore.Append(p.Ops, op)
	}
	if guessed > 0 {
		out.Warnf("several processes in this file use the same correlation ids, so operations went to the launch written nearest to them (%d); import each rank's own file to be sure", guessed)
	}
}

// labelledProcesses returns, for each rank's label, the process with the most calls.
func (o *owners) labelledProcesses() map[rankLabel]int64 {
	byLabel := map[rankLabel]int64{}
	for _, key := range slices.Sorted(maps.Keys(o.callOrder)) {
		label := labelOf(key)
		if other, ok := byLabel[label]; label != 0 && (!ok || len(o.callOrder[key]) > len(o.callOrder[other])) {
			byLabel[label] = key
		}
	}
	return byLabel
}

// busiestProcess returns the one with the most calls, or else the most ranges.
func busiestProcess(out *eventstore.Builder) int64 {
	var busiest int64
	most := []int{-1, -1}
	for _, pid := range slices.Sorted(maps.Keys(out.Processes)) {
		p := out.Processes[pid]
		if size := []int{len(p.Calls), len(p.Ranges)}; slices.Compare(size, most) > 0 {
			busiest, most = pid, size
		}
	}
	return busiest
}

// launches lists, for each correlation id, one call of each process that has it.
func (o *owners) launches(out *eventstore.Builder) map[uint64][]launch {
	launches := map[uint64][]launch{}
	for _, pid := range slices.Sorted(maps.Keys(o.callOrder)) {
		for i, call := range out.Processes[pid].Calls {
			list := launches[call.Correlation]
			if len(list) == 0 || list[len(list)-1].pid != pid {
				launches[call.Correlation] = append(list, launch{pid, o.callOrder[pid][i]})
			}
		}
	}
	delete(launches, 0)
	return launches
}

// trackUsers maps a device's track to its process, where the operations that leave
// no doubt all name the same one.
func (o *owners) trackUsers(launches map[uint64][]launch) map[int64]int64 {
	users, shared := map[int64]int64{}, map[int64]bool{}
	for i, op := range o.ops {
		if candidates := launches[op.Correlation]; len(candidates) == 1 {
			track := o.origins[i].track
			if pid, ok := users[track]; ok && pid != candidates[0].pid {
				shared[track] = true
			}
			users[track] = candidates[0].pid
		}
	}
	// With a single track, every process that launched anything is on it.
	oneTrack := !slices.ContainsFunc(o.origins, func(from opOrigin) bool { return from.track != o.origins[0].track })
	maps.DeleteFunc(users, func(track, _ int64) bool { return oneTrack || shared[track] })
	return users
}

// nearest relies on Kineto writing an operation just before its launch.
func nearest(candidates []launch, order uint32) int64 {
	distance := func(l launch) int64 {
		if l.order > order {
			return 2*int64(l.order-order) - 1
		}
		return 2 * int64(order-l.order)
	}
	best := candidates[0]
	for _, l := range candidates[1:] {
		if distance(l) < distance(best) {
			best = l
		}
	}
	return best.pid
}
