package correlate

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
)

// A sweepCase is work for a sweeper alone, on a clock that a model can follow tick by tick.
type sweepCase struct {
	summaries []*Summary
	ops       []queuedOp
}

type queuedOp struct {
	activity.Op
	queued  int64
	summary *Summary
}

func (c *sweepCase) addScope(who tenant) *Summary {
	s := NewSummary(new(Device))
	s.scope = &Scope{Identity: Identity{tenant: who}}
	c.summaries = append(c.summaries, s)
	return s
}

// run sweeps up to each of some times in turn, and then to the end.
func (c *sweepCase) run(t *testing.T, stops ...int64) {
	w := newSweeper(func(s *Scope) { s.holds-- })
	for _, op := range c.ops {
		spec := &OpSpec{Name: &Name{Kind: Kind(op.Kind)}, Stream: op.Stream}
		w.schedule(op.summary, &Operation{OpSpec: spec, Start: op.Start, End: op.End}, op.queued)
	}
	for _, until := range append(stops, forever) {
		w.sweep(until)
	}
	if w.unswept != 0 || slices.ContainsFunc(c.summaries, func(s *Summary) bool { return s.scope.holds != 0 }) {
		t.Fatalf("%d operations are left, or a scope is still held", w.unswept)
	}
}

// model works out every summary by looking at every tick.
func (c *sweepCase) model(end int64) (totals map[*Summary]Totals, blockers map[*Summary]map[tenant]int64) {
	totals, blockers = map[*Summary]Totals{}, map[*Summary]map[tenant]int64{}
	for _, s := range c.summaries {
		blockers[s] = map[tenant]int64{}
	}
	for tick := range end {
		var running []queuedOp
		waiting := map[*Summary][]queuedOp{}
		for _, op := range c.ops {
			if op.Start <= tick && tick < op.End {
				running = append(running, op)
			} else if op.queued <= tick && tick < op.Start {
				waiting[op.summary] = append(waiting[op.summary], op)
			}
		}
		for _, s := range c.summaries {
			var inTheWay []tenant
			for _, other := range running {
				who := other.summary.scope.tenant
				if who != s.scope.tenant && !slices.Contains(inTheWay, who) && slices.ContainsFunc(waiting[s], func(op queuedOp) bool {
					return op.Stream == other.Stream || op.Kind == other.Kind
				}) {
					inTheWay = append(inTheWay, who)
				}
			}
			total := totals[s]
			switch {
			case slices.ContainsFunc(running, func(op queuedOp) bool { return op.summary == s }):
				total.Busy++
			case len(inTheWay) > 0:
				total.Blocked++
				for _, who := range inTheWay {
					blockers[s][who]++
				}
			case len(waiting[s]) > 0:
				total.IdleQueued++
			}
			totals[s] = total
		}
	}
	return totals, blockers
}

func TestSweepAgreesWithAModel(t *testing.T) {
	const length = 500
	for seed := range uint64(80) {
		random := rand.New(rand.NewPCG(seed, 2))
		var c sweepCase
		tenants, streams, longestWait := 1+random.Uint64N(8), 1+random.Uint32N(6), int64(3)<<random.IntN(8)
		for range 2 + random.IntN(30) {
			s := c.addScope(tenant(random.Uint64N(tenants)))
			for range 1 + random.IntN(10) {
				start := random.Int64N(length)
				op := activity.Op{Start: start, End: start + random.Int64N(8), Stream: random.Uint32N(streams), Kind: activity.OpKind(random.IntN(2))}
				c.ops = append(c.ops, queuedOp{op, max(start-random.Int64N(longestWait), 0), s})
			}
		}
		c.run(t, random.Int64N(length), random.Int64N(length))
		totals, blockers := c.model(length + 8)
		for _, s := range c.summaries {
			if s.Totals != totals[s] {
				t.Fatalf("seed %d: got %+v, want %+v", seed, s.Totals, totals[s])
			}
			got := map[tenant]int64{}
			for _, e := range s.blockers.Entries() {
				got[e.Key] = e.Weight
			}
			for who := range tenant(tenants) {
				if want := blockers[s][who]; got[who] > want || tenants <= leadersPerHalf && got[who] != want {
					t.Fatalf("seed %d: tenant %d of %d blocked for %d, want %d", seed, who, tenants, got[who], want)
				}
			}
		}
	}
}

func TestALongQueueNamesItsHeaviestBlockersExactly(t *testing.T) {
	const requests, kernels = 2000, 12 // enough to fill the logs
	random := rand.New(rand.NewPCG(3, 4))
	var c sweepCase
	var now int64
	var lengths, stops []int64
	for n := range requests {
		s, length := c.addScope(tenant(n)), 1+random.Int64N(1000)
		if n == 40 {
			length = 100_000
		}
		lengths = append(lengths, kernels*length)
		for range kernels {
			c.ops = append(c.ops, queuedOp{activity.Op{Start: now, End: now + length}, 0, s})
			if now += length + 1; random.IntN(5000) == 0 {
				stops = append(stops, now)
			}
		}
	}
	c.run(t, stops...)
	var ahead int64
	var heaviest []int64
	for n, s := range c.summaries {
		top, rest := s.TopBlockers(make([]Blocker, 3))
		var got []int64
		for _, b := range top {
			got, rest = append(got, b.Time), rest+b.Time
		}
		if !slices.Equal(got, heaviest) || s.Blocked != ahead || rest != ahead {
			t.Fatalf("request %d was blocked for %d by %v, want %d by %v", n, s.Blocked, got, ahead, heaviest)
		}
		ahead += lengths[n]
		heaviest = append(heaviest, lengths[n])
		slices.Sort(heaviest)
		slices.Reverse(heaviest)
		heaviest = heaviest[:min(len(heaviest), 3)]
	}
}

func TestABlockerOfManyShortKernelsIsFoundAmongLongerOnes(t *testing.T) {
	var c sweepCase
	heavy, victim := c.addScope(1), c.addScope(2)
	var now int64
	for n := range 2000 {
		c.ops = append(c.ops, queuedOp{activity.Op{Start: now, End: now + 100}, 0, c.addScope(tenant(n + 3))},
			queuedOp{activity.Op{Start: now + 100, End: now + 102}, now + 100, heavy})
		now += 102
	}
	c.ops = append(c.ops, queuedOp{activity.Op{Start: now, End: now + 1}, 0, victim})
	c.run(t)
	if top, _ := victim.TopBlockers(make([]Blocker, 3)); top[0].Scope != heavy.scope || top[0].Time != 4000 {
		t.Errorf("got %+v", top)
	}
}

func TestATurnThatIsCutByASweepCountsWhole(t *testing.T) {
	var c sweepCase
	for n := range int64(20) {
		c.ops = append(c.ops, queuedOp{activity.Op{Start: 100 * n, End: 100 * (n + 1)}, 0, c.addScope(tenant(n + 3))})
	}
	heavy, victim := c.addScope(1), c.addScope(2)
	c.ops = append(c.ops, queuedOp{activity.Op{Start: 2000, End: 2001}, 0, heavy}, queuedOp{activity.Op{Start: 2001, End: 3000}, 0, heavy},
		queuedOp{activity.Op{Start: 3000, End: 3001}, 0, victim})
	c.run(t, 2001)
	if top, _ := victim.TopBlockers(make([]Blocker, 1)); top[0].Scope != heavy.scope || top[0].Time != 1000 {
		t.Errorf("got %+v", top)
	}
}
