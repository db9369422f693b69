package analysis_test

import (
	"math/rand/v2"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/mapperhook"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// mapLive maps what a program has recorded since the last call, as a live source would give it.
func (p *program) mapLive(m *spanmap.Mapper) {
	p.Now, p.Watermark = p.now, p.now
	m.Add(&p.Batch)
	p.Batch = activity.Batch{WallOffset: p.WallOffset}
}

func (p *program) newMapper(c *analysis.Collector) *spanmap.Mapper {
	return spanmap.New(nil, mapperhook.WithSink(c.NewSink()).(spanmap.Option), spanmap.WithResource(p.Resource))
}

func randomAction(p *program, random *rand.Rand) {
	p.stream = 7 + random.Uint32N(3)
	switch duration := random.Int64N(100) * 3 * µs; random.IntN(12) {
	case 0:
		p.launch("ncclDevKernel_AllReduce", 3*duration)
	case 1:
		p.upload(duration, random.IntN(2) == 0)
	case 2:
		p.sync()
	case 3:
		p.work("host", 5*duration)
	default:
		p.launch("gemm", duration/3)
		p.now += random.Int64N(40) * µs
	}
}

// useOf looks at every microsecond.
func useOf(ops []activity.Op) (use analysis.Use) {
	var window correlate.Interval
	for _, op := range ops {
		window.Cover(op.Start, op.End)
	}
	const busy, compute, collective = 1, 2, 4
	running := make([]uint8, window.Duration()/µs)
	for _, op := range ops {
		for at := op.Start; at < op.End; at += µs {
			running[(at-window.Start)/µs] |= busy | map[string]uint8{"gemm": compute, "ncclDevKernel_AllReduce": collective}[op.Name]
		}
	}
	for _, bits := range running {
		use.Window += µs
		use.Busy += µs * int64(bits&busy)
		if bits&collective != 0 {
			use.Collective += µs
			use.Exposed += µs * int64(1-bits&compute/compute)
		}
	}
	return use
}

func TestUseMatchesAModelAndIdleTimeHasOneCause(t *testing.T) {
	for seed := range uint64(30) {
		random, c, p := rand.New(rand.NewPCG(seed, 0)), analysis.NewCollector(analysis.Options{}), newProgram(1)
		m := p.newMapper(c)
		var ops []activity.Op
		for step := range 10 {
			p.step(step, func() {
				for range 40 {
					randomAction(p, random)
				}
			})
			ops = append(ops, p.Ops...)
			p.mapLive(m)
			if so := c.Result().AllDevices.Use; so.Busy > so.Window {
				t.Fatalf("seed %d: while it runs, %+v", seed, so)
			}
		}
		m.Close()

		got, want := c.Result().Devices[0].Use, useOf(ops)
		if got.Window != want.Window || got.Busy != want.Busy || got.Collective != want.Collective || got.Exposed != want.Exposed {
			t.Errorf("seed %d: got %+v, want %+v", seed, got, want)
		}
		explained := got.Queued + got.WithoutWork
		for _, time := range got.IdleCauses {
			explained += time
		}
		if explained > got.Idle() || explained < got.Idle()*8/10 {
			t.Errorf("seed %d: %d of %d idle is explained: %+v", seed, explained, got.Idle(), got)
		}
	}
}

func TestAStepsTimeDoesNotDependOnTheQueue(t *testing.T) {
	p := newProgram(1)
	for number := range 6 {
		p.step(number, func() {
			if p.forward(); number == 1 {
				p.launch("gemm", ms)
			}
			if number == 5 {
				p.sync()
			}
		})
	}
	r := resultOf(p)
	for i, step := range r.Steps {
		if want := map[bool]int64{false: 5 * ms, true: 6 * ms}[i == 1]; !near(step.Time, want) || step.Busy != want {
			t.Errorf("got %+v, want a time of %d", step, want)
		}
	}
	if first, last := r.Steps[0], r.Steps[5]; first.Duration != 100*µs || !near(last.Duration, 30*ms) {
		t.Errorf("the ranges lasted %d and %d", first.Duration, last.Duration)
	}
	if slowest := r.Ranking.Scopes[0]; slowest.Name != "ProfilerStep#1" || slowest.Blocked != 0 || r.AllDevices.Blocked != 0 {
		t.Errorf("the slowest is %+v, of %+v", slowest, r.AllDevices)
	}
}

func TestOperatorsAndCalls(t *testing.T) {
	p := newProgram(1)
	p.steps(2, func() {
		p.in("layer", func() {
			p.launch("norm", ms)
			p.in("linear", func() { p.in("linear", func() { p.launch("gemm", 3*ms) }) })
		})
		p.sync()
	})
	r := resultOf(p)
	linear, layer := r.Operators[0], r.Operators[1]
	if linear.Name != "linear" || linear.Own.Time != 6*ms || linear.Nested != 6*ms || linear.Host.Time != 10*µs ||
		layer.Own.Time != 2*ms || layer.Nested != 8*ms || layer.Host.Count != 2 {
		t.Errorf("got %+v", r.Operators)
	}
	if len(r.Calls) != 2 || r.Calls[0].Name != "cudaDeviceSynchronize" || r.Calls[1].Count != 4 || r.Calls[1].Time != 20*µs {
		t.Errorf("got %+v", r.Calls)
	}
}
