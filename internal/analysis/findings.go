package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

// Every program loses some time to each cause. A finding needs a part that is worth
// someone's work, and enough of a run to judge by.
const (
	minFindingShare = 0.1
	minFindingTime  = int64(time.Millisecond)
	minLaunchGaps   = 20

	// A straggler costs every other rank its time, and is not a part of any healthy job.
	stragglerWeight = 2
)

// A FindingKind says what time a finding counts.
type FindingKind string

// The kinds of finding. The first four are the causes of package idle.
const (
	LaunchBound       FindingKind = "launch_bound"
	HostGap           FindingKind = "host_gap"
	SyncStall         FindingKind = "sync_stall"
	PageableCopy      FindingKind = "pageable_copy"
	ExposedCollective FindingKind = "exposed_collective"
	Straggler         FindingKind = "straggler"
	Contention        FindingKind = "contention"
)

// A Finding is time that one device lost to one cause.
type Finding struct {
	Kind   FindingKind
	Device DeviceID // of a Straggler, the one that the others waited for
	Time   int64
	Of     int64 // the time of which that is a part
	Count  int64 // of the gaps, copies, collectives or blocked requests

	// Worst is where to look: the instance, or the step, that lost most.
	Worst       correlate.Interval
	WorstDevice DeviceID

	// The rest is evidence, which is zero where it does not apply to the kind.

	Place       Place       // of the host work, the waits or the copies; or the main blocker
	PlaceTime   int64       // the part of Time that is due to Place, if that is not all
	OtherPlaces []PlaceTime // of a HostGap, the next largest
	Ops         OpTotal     // the device's kernels, or the copies or collectives in question
	Scopes      int64       // steps that stalled, or all requests
	HasWait     bool        // waiting for other ranks is known, and is left out of Time
	ExtraWork   int64       // how much longer a straggler computed than the other ranks
}

// A PlaceTime is the time that was lost in one place.
type PlaceTime struct {
	Place
	Time int64
}

// Matters reports whether a part of some time is large enough to tell the reader about.
func Matters(part, whole int64) bool {
	return part >= minFindingTime && float64(part) >= minFindingShare*float64(whole)
}

// findAll takes the devices both as gathered and as built, in the same order.
func findAll(devices []*device, built []Device, waits *waitResult) []Finding {
	var all []Finding
	for i, d := range devices {
		for _, f := range slices.Concat(d.findOnHost(), d.findInCollectives(built[i].Use), d.findContention()) {
			// The time before a request arrived would hide the faults of a server that has few.
			f.Device, f.WorstDevice, f.Of = d.DeviceID, d.DeviceID, cmp.Or(f.Of, built[i].Use.Window-d.withoutWork)
			all = append(all, f)
		}
	}
	all = slices.DeleteFunc(all, func(f Finding) bool { return !Matters(f.Time, f.Of) })
	all = append(all, findStragglers(devices, built, waits)...)
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Compare(b.Time, a.Time) })
	return all
}

func (d *device) findOnHost() []Finding {
	of := func(cause idle.Cause) Finding {
		return Finding{Kind: FindingKind(cause.String()), Time: d.Use.IdleCauses[cause], Count: d.gapCounts[cause], Worst: d.worstGaps[cause].times}
	}
	launches, work, stalls, copies := of(idle.LaunchBound), of(idle.HostGap), of(idle.SyncStall), of(idle.PageableCopy)
	launches.Ops = d.kernels
	stalls.Place, stalls.Scopes = d.waitRanges.main(stalls.Count), d.stalled
	copies.Time += d.copying
	copies.Count, copies.Ops, copies.Place = int64(d.copies.Count), d.copies, d.copyRanges.main(d.copies.Time)

	found := []Finding{stalls, copies}
	if launches.Count >= minLaunchGaps {
		found = append(found, launches)
	}
	if ranked := d.hostWork.ranked(); len(ranked) > 0 {
		main := ranked[0]
		work.Place, work.PlaceTime, work.Worst = main.Value.example, main.Weight, main.Value.times
		for _, other := range ranked[1:min(len(ranked), 3)] {
			if Matters(other.Weight, work.Time) {
				work.OtherPlaces = append(work.OtherPlaces, PlaceTime{other.Value.example, other.Weight})
			}
		}
		found = append(found, work)
	}
	return found
}

func (d *device) findInCollectives(use Use) []Finding {
	return []Finding{{
		Kind: ExposedCollective, Time: use.Exposed - use.ExposedWait, Count: int64(d.collectives.Count),
		Ops: d.collectives, HasWait: use.HasWait, Worst: d.longest.times,
	}}
}

func (d *device) findContention() []Finding {
	f := Finding{Kind: Contention, Time: d.Blocked, Of: d.Total(), Count: d.blocked, Scopes: int64(d.Scopes), Worst: d.mostBlocked.times}
	if ranked := d.blockers.ranked(); len(ranked) > 0 {
		f.Place, f.PlaceTime = ranked[0].Value.example, min(ranked[0].Weight, f.Time)
	}
	return []Finding{f}
}

// findStragglers names the ranks that cause far more waiting than is usual among them.
// Where ranks take turns to be last, there is waiting but no straggler.
func findStragglers(devices []*device, built []Device, waits *waitResult) []Finding {
	var ranks []int // indexes of the devices that have matched collectives, by the wait that they cause
	var computing int64
	for i, d := range built {
		if d.Use.HasWait {
			ranks, computing = append(ranks, i), computing+d.Use.Busy-d.Use.Exposed
		}
	}
	if len(ranks) < 2 {
		return nil
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(built[a].Caused, built[b].Caused) })
	usual := built[ranks[(len(ranks)-1)/2]].Caused

	var found []Finding
	for _, i := range ranks {
		d, w := built[i], waits.ofDevice(devices[i])
		if d.Caused <= 2*usual {
			continue
		}
		own := d.Use.Busy - d.Use.Exposed
		f := Finding{
			Kind: Straggler, Device: d.DeviceID, Time: d.Caused, Of: w.worstOn.window.Duration() - w.worstOn.withoutWork, Count: w.last,
			Worst: w.worst.times, WorstDevice: w.worstOn.DeviceID, Ops: OpTotal{Count: uint64(w.matched)},
			ExtraWork: own - (computing-own)/int64(len(ranks)-1),
		}
		if Matters(f.Time, f.Of/stragglerWeight) {
			found = append(found, f)
		}
	}
	return found
}

// A FindingGroup is a finding, with the lesser ones of its kind on other devices.
type FindingGroup struct {
	Finding
	Others []Finding
}

// FindingGroups returns the findings as a reader wants them: the ranks of a job mostly have
// the same faults, and each fault should be told once.
func (r *Result) FindingGroups() []FindingGroup {
	var groups []FindingGroup
	for _, f := range r.Findings {
		i := slices.IndexFunc(groups, func(g FindingGroup) bool {
			return g.Kind == f.Kind && (f.Kind != HostGap || withoutNumbers(g.Place.Range) == withoutNumbers(f.Place.Range))
		})
		if i < 0 {
			groups = append(groups, FindingGroup{Finding: f})
		} else {
			groups[i].Others = append(groups[i].Others, f)
		}
	}
	return groups
}
