package analysis_test

import (
	"fmt"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

const allReduce = "ncclDevKernel_AllReduce"

// newRanks returns ranks whose clocks are hours apart.
func newRanks(count, worldSize int64) (ranks []*program) {
	for rank := range count {
		p := newProgram(100+rank, attr.Rank.Int64(rank), attr.WorldSize.Int64(worldSize))
		p.WallOffset += rank * 5 * 3600_000 * ms
		ranks = append(ranks, p)
	}
	return ranks
}

// exchange runs a step on some ranks, which ends 200 µs after the last has come to its
// collective. The rank at index late computes for 2 ms longer.
func exchange(ranks []*program, step, late int, attributes ...attribute.KeyValue) {
	end := ranks[0].now + 5208*µs
	if late >= 0 {
		end += 2 * ms
	}
	for i, p := range ranks {
		p.step(step, func() {
			if p.forward(); i == late {
				p.launch("gemm", 2*ms)
			}
			p.launchUntil(allReduce, end, attributes...)
			p.sync()
		})
	}
}

func waitsOf(r *analysis.Result) (waits []int64) {
	for _, d := range r.Devices {
		if !d.Use.HasWait {
			d.Use.Wait = -1
		}
		waits = append(waits, d.Use.Wait)
	}
	return waits
}

func TestTheStragglerIsTheRankThatOthersWaitFor(t *testing.T) {
	ranks := newRanks(4, 8)
	for step := range 10 {
		exchange(ranks, step, 2)
	}
	r := resultOf(ranks...)
	wantFindings(t, r, wanted{analysis.Straggler, 20 * ms, ""})
	if f := r.Findings[0]; f.Device.Process.Rank != 2 || f.WorstDevice.Process.Rank == 2 || f.ExtraWork != 20*ms {
		t.Errorf("got %+v", f)
	}
	if got := waitsOf(r); !slices.Equal(got, []int64{20 * ms, 20 * ms, 0, 20 * ms}) {
		t.Errorf("the ranks waited %v", got)
	}
	if want := (analysis.Matching{Matched: 40, Present: 4, Expected: 8}); r.Matching != want {
		t.Errorf("got %+v", r.Matching)
	}
	for _, step := range r.Ranking.Scopes[:10] {
		if step.Device.Process.Rank != 2 {
			t.Errorf("a rank that waits is among the slowest: %+v", step)
		}
	}
}

func TestRanksThatTakeTurnsHaveNoStraggler(t *testing.T) {
	ranks := newRanks(2, 2)
	for step := range 10 {
		exchange(ranks, step, step%2)
	}
	r := resultOf(ranks...)
	wantFindings(t, r)
	if got := waitsOf(r); !slices.Equal(got, []int64{10 * ms, 10 * ms}) {
		t.Errorf("the ranks waited %v", got)
	}
}

func inGroup(name string) []attribute.KeyValue {
	return []attribute.KeyValue{attr.NCCLCollective.String("allreduce"), attr.NCCLGroupName.String(name), attr.NCCLGroupSize.Int(2)}
}

func TestCollectivesMatchWithinTheirGroup(t *testing.T) {
	ranks := newRanks(4, 4)
	for step := range 10 {
		exchange(ranks[:2], step, -1, inGroup("1")...)
		exchange(ranks[2:], step, 1, inGroup("2")...)
	}
	exchange(ranks[:2], 10, 0) // It could be in either group, or in one of all ranks.
	exchange(ranks[2:], 10, -1)
	r := resultOf(ranks...)
	if got := waitsOf(r); !slices.Equal(got, []int64{0, 0, 20 * ms, 0}) || r.Matching != (analysis.Matching{Matched: 40, Ambiguous: 4}) {
		t.Errorf("the ranks waited %v, with %+v", got, r.Matching)
	}
}

func TestRanksThatDoNotMatchAreNotGuessed(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(ranks []*program) []*program
		want  analysis.Matching
		wait  int64 // of the first rank
	}{
		"a kernel is lost": {func(ranks []*program) []*program {
			ranks[1].Ops = ranks[1].Ops[:len(ranks[1].Ops)-1]
			return ranks
		}, analysis.Matching{Matched: 6, Mismatched: 1}, 6 * ms},
		"other steps": {func(ranks []*program) []*program {
			for i := range ranks[1].Ranges {
				ranks[1].Ranges[i].Name += "0"
			}
			return ranks
		}, analysis.Matching{Mismatched: 8}, -1},
		"one rank twice": {func(ranks []*program) []*program {
			ranks[1].Resource = reporttest.NewProcess(7, attr.Rank.Int(0), attr.WorldSize.Int(2)).Resource
			return ranks
		}, analysis.Matching{Repeated: 8}, -1},
		"one rank alone": {func(ranks []*program) []*program { return ranks[:1] }, analysis.Matching{}, -1},
	} {
		ranks := newRanks(2, 2)
		for step := range 4 {
			exchange(ranks, step, 1)
		}
		if r := resultOf(c.spoil(ranks)...); r.Matching != c.want || waitsOf(r)[0] != c.wait {
			t.Errorf("%s: got %+v, and waits %v", name, r.Matching, waitsOf(r))
		}
	}
}

func TestALiveRunMatchesByBatchID(t *testing.T) {
	c := analysis.NewCollector(analysis.Options{})
	for i, p := range []*program{newProgram(1), newProgram(2)} {
		m := p.newMapper(c)
		for number := i; number < 11; number++ { // The second process was attached a step late.
			p.now = int64(number+1) * 10 * ms
			end := p.now + 7208*µs
			p.in(fmt.Sprint("step batch.id=e0.", number, " traceparent=none;weight=1"), func() {
				p.forward()
				p.launch("gemm", int64(i)*2*ms)
				p.launchUntil("vllm::cross_device_reduce_1stage", end)
				p.sync()
			})
			p.mapLive(m)
		}
		m.Close()
	}
	r := c.Result()
	wantFindings(t, r, wanted{analysis.Straggler, 20 * ms, ""})
	if r.Findings[0].Device.Process.PID != 2 || r.Matching != (analysis.Matching{Matched: 20, Mismatched: 1}) {
		t.Errorf("got %+v, with %+v", r.Findings, r.Matching)
	}
}

// The second process is the straggler. Every other kernel is launched after its range.
func TestALiveRunMatchesByCommunicatorInBoundedMemory(t *testing.T) {
	analysis.LowerLimits(t)
	c := analysis.NewCollector(analysis.Options{})
	ranks := []*program{newProgram(1), newProgram(2)}
	mappers := []*spanmap.Mapper{ranks[0].newMapper(c), ranks[1].newMapper(c)}
	payload := []attribute.KeyValue{attr.CollectiveCommunicator.String("0xab"), attr.CollectiveBytes.Int(4096)}
	run := func(from, to int) (peak int64) {
		for round := from; round < to; round++ {
			end := ranks[0].now + 3*ms
			for i, p := range ranks {
				p.work("load", int64(1+i)*ms)
				p.in("reduce", func() {
					if round%2 == 0 {
						p.scope("ncclAllReduce", nil, func() { p.launchUntil(allReduce, end) }, payload...)
						return
					}
					p.scope("ncclAllReduce", nil, func() { p.now += µs }, payload...)
					p.in("ncclGroupEnd", func() { p.launchUntil(allReduce, end) })
				})
				if p.sync(); round%100 == 99 {
					p.mapLive(mappers[i])
				}
			}
			if round%500 == 0 {
				peak = max(peak, liveHeap())
			}
		}
		return peak
	}
	const untilFull, rounds = 2000, 8000
	full := run(0, untilFull)
	if grown := run(untilFull, rounds) - full; grown > 1e6 {
		t.Errorf("the rest of the run took %d bytes more", grown)
	}
	for _, m := range mappers {
		m.Close()
	}
	r := c.Result()
	if got := waitsOf(r); !slices.Equal(got, []int64{rounds * ms, 0}) || r.Matching != (analysis.Matching{Matched: 2 * rounds}) {
		t.Errorf("the processes waited %v, with %+v", got, r.Matching)
	}
}
