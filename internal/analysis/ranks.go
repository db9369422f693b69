package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// So many collectives are kept to be matched. The ranks of a live run report within a second
// or so of each other, but those of a recording are read one after the other. Tests lower them.
var maxCollectivesPerLiveDevice, maxRecordedCollectives = 1 << 15, 1 << 20

const (
	// The offset between two clocks changes by less than this within a unit.
	clockDrift = int64(time.Millisecond)

	// Processes with no rank belong to one job only if their collectives are this close in time.
	sameJobWithin = int64(time.Minute)
)

// Matching says how far the collectives of different ranks could be compared.
type Matching struct {
	Matched uint64 // kernels, of all ranks together
	Apart   uint64 // those of them that did not run at the same time as their counterparts

	// The rest count kernels that were not matched.
	Mismatched uint64 // the ranks did not run the same collectives
	Ambiguous  uint64 // nothing says which ranks or which other kernels they belong with
	Repeated   uint64 // two recordings have the same rank and step

	// Of the group that lacks most ranks, how many were there, and how many it has.
	Present, Expected int64
}

// AreOutOfStep reports whether the collectives that were matched are probably not the same ones.
func (m Matching) AreOutOfStep() bool { return m.Apart > m.Matched/10 }

// deviceWaits adds up one device's part in the collectives that were matched.
type deviceWaits struct {
	matched, last     int64 // how many there were, and how many it was the last to reach
	wait, exposedWait int64
	caused            int64
	worst             worst // the longest wait that it caused
	worstOn           *device
}

type roundKey struct {
	collectiveKind
	unit
}

// A round has the collectives of one kind in one unit, for each rank.
type round struct {
	roundKey
	ranks [][]*collective
	count int
}

func (r *round) add(c *collective) {
	r.count++
	for i, rank := range slices.Backward(r.ranks) {
		if rank[0].device == c.device {
			r.ranks[i] = append(rank, c)
			return
		}
	}
	r.ranks = append(r.ranks, []*collective{c})
}

// A collectiveMatcher compares each collective across ranks. It matches the oldest rounds
// for good when it runs out of room, and all others anew for each result.
type collectiveMatcher struct {
	rounds   []*round // oldest first
	byKey    map[roundKey]*round
	count    int
	matching Matching // of the rounds that are gone
	unknown  uint64   // collectives that have no unit
}

// add takes the collectives of a scope that has finished.
func (m *collectiveMatcher) add(collectives []*collective, in unit, step *Step, limit int) {
	for _, c := range collectives {
		key := roundKey{*c.collectiveKind, in}
		if c.number > 0 && in.name == "" {
			key.unit = unit{number: c.number, known: true}
		}
		if c.step = step; c.isPaired {
			continue
		}
		if !key.known {
			m.unknown++
			continue
		}
		r := m.byKey[key]
		if r == nil {
			if m.byKey == nil {
				m.byKey = map[roundKey]*round{}
			}
			r = &round{roundKey: key}
			m.byKey[key], m.rounds = r, append(m.rounds, r)
		}
		r.add(c)
		m.count++
	}
	if m.count > limit {
		m.retire()
	}
}

func (m *collectiveMatcher) retire() {
	old, keep := 0, m.count/2
	for ; m.count > keep; old++ {
		m.count -= m.rounds[old].count
		delete(m.byKey, m.rounds[old].roundKey)
	}
	w := m.match(m.rounds[:old])
	m.rounds, m.matching = slices.Delete(m.rounds, 0, old), w.matching
	for d, waits := range w.devices {
		d.waits = *waits
	}
	for step, wait := range w.steps {
		step.Wait += wait
	}
}

func (m *collectiveMatcher) result() *waitResult {
	w := m.match(m.rounds)
	w.matching.Ambiguous += m.unknown
	return w
}

// A waitResult is what some rounds add to all that was matched before.
type waitResult struct {
	matching Matching
	devices  map[*device]*deviceWaits
	steps    map[*Step]int64
}

func (w *waitResult) ofDevice(d *device) *deviceWaits {
	if w.devices[d] == nil {
		w.devices[d] = new(d.waits)
	}
	return w.devices[d]
}

// groupRanks says which ranks were seen in a group.
type groupRanks struct {
	most  int // in one round
	ranks map[int64]bool
}

func (m *collectiveMatcher) match(rounds []*round) *waitResult {
	w := &waitResult{m.matching, map[*device]*deviceWaits{}, map[*Step]int64{}}
	groups := map[group]*groupRanks{}
	for _, r := range rounds {
		if groups[r.group] == nil {
			groups[r.group] = &groupRanks{ranks: map[int64]bool{}}
		}
		seen := groups[r.group]
		seen.most = max(seen.most, len(r.ranks))
		for _, rank := range r.ranks {
			if p := rank[0].device.Process; p.HasRank {
				seen.ranks[p.Rank] = true
			}
		}
	}
	// If the job has groups of fewer ranks, a kernel that names no group may be in any.
	smallest := int64(0)
	for g := range groups {
		if g.size > 1 && (smallest == 0 || g.size < smallest) {
			smallest = g.size
		}
	}

	for _, r := range rounds {
		seen, size := groups[r.group], cmp.Or(r.size, r.worldSize)
		switch count := uint64(r.count); {
		case seen.most < 2 && len(seen.ranks) < 2 || r.isOfSeveralJobs():
		case r.repeatsRank():
			w.matching.Repeated += count
		case r.group.name == "" && smallest > 0 && int64(len(r.ranks)) > smallest:
			w.matching.Ambiguous += count
		case len(r.ranks) < max(seen.most, 2) || size > 0 && int64(len(r.ranks)) > size || !r.agrees():
			w.matching.Mismatched += count
		default:
			w.addRound(r)
			if present := int64(len(r.ranks)); size-present > w.matching.Expected-w.matching.Present {
				w.matching.Present, w.matching.Expected = present, size
			}
		}
	}
	return w
}

func (r *round) isOfSeveralJobs() bool {
	first := r.ranks[0][0]
	return slices.ContainsFunc(r.ranks, func(rank []*collective) bool {
		return !rank[0].device.Process.HasRank && max(rank[0].end-first.end, first.end-rank[0].end) > sameJobWithin
	})
}

func (r *round) repeatsRank() bool {
	seen := map[int64]Process{}
	for _, rank := range r.ranks {
		if p := rank[0].device.Process; p.HasRank {
			if other, ok := seen[p.Rank]; ok && other.Resource != p.Resource {
				return true
			}
			seen[p.Rank] = p
		}
	}
	return false
}

// agrees reports whether all ranks ran as many collectives, of the same sizes. It puts them
// in the order of their launches, which NCCL requires to be the same on all ranks.
func (r *round) agrees() bool {
	for _, rank := range r.ranks {
		slices.SortStableFunc(rank, func(a, b *collective) int { return cmp.Compare(a.launched, b.launched) })
		if !slices.EqualFunc(rank, r.ranks[0], func(a, b *collective) bool { return a.size == b.size }) {
			return false
		}
	}
	return true
}

// addRound relies on a collective ending on all ranks together. The rank on which it was
// shortest then came last, and the others waited for the difference. No clocks are compared.
func (w *waitResult) addRound(r *round) {
	w.matching.Matched += uint64(r.count)
	for _, rank := range r.ranks[1:] {
		w.matching.Apart += countApart(r.ranks[0], rank)
	}
	for i := range r.ranks[0] {
		last := slices.MinFunc(r.ranks, func(a, b []*collective) int { return cmp.Compare(a[i].duration(), b[i].duration()) })[i]
		late := w.ofDevice(last.device)
		var total int64
		for _, rank := range r.ranks {
			c := rank[i]
			wait, waits := c.duration()-last.duration(), w.ofDevice(c.device)
			total += wait
			waits.matched++
			waits.wait += wait
			exposed := min(wait, c.exposed)
			if waits.exposedWait += exposed; c.step != nil {
				w.steps[c.step] += exposed
			}
			if wait > late.worst.time {
				late.worst, late.worstOn = worst{wait, correlate.Interval{Start: c.start, End: c.end, Valid: true}}, c.device
			}
		}
		if total > 0 {
			late.last++
			late.caused += total / int64(len(r.ranks)-1)
		}
	}
}

// countApart counts the collectives of two ranks that cannot have overlapped. It takes the
// median difference between their ends for the offset between their clocks.
func countApart(first, second []*collective) (apart uint64) {
	offsets := make([]int64, len(first))
	for i := range offsets {
		offsets[i] = second[i].end - first[i].end
	}
	slices.Sort(offsets)
	offset := offsets[len(offsets)/2]
	for i, a := range first {
		if b := second[i]; b.start-offset > a.end+clockDrift || b.end-offset < a.start-clockDrift {
			apart++
		}
	}
	return apart
}
