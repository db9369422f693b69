package analysis_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
)

// noisyRun has kernels that vary by up to 5%, and a first step that warms up.
func noisyRun(seed uint64, steps int, attention, load int64) []analysis.Profile {
	random, p := rand.New(rand.NewPCG(seed, 0)), newProgram(1)
	for number := range steps {
		vary := func(time int64) int64 {
			if number == 0 {
				return 10 * time
			}
			return time + random.Int64N(time/10) - time/20
		}
		p.step(number, func() {
			p.work("load", load)
			p.in("attend", func() { p.launch("attention", vary(attention)) })
			p.in("linear", func() { p.launch("gemm", vary(4*ms)) })
			p.sync()
		})
	}
	return resultOf(p).Profiles
}

func compare(t *testing.T, before, after []analysis.Profile) *analysis.Diff {
	t.Helper()
	d, err := analysis.Compare(before, after)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestNoiseIsRarelyCalledAChange(t *testing.T) {
	alarms := 0
	for seed := range uint64(100) {
		step := compare(t, noisyRun(seed, 12, ms, 0), noisyRun(seed+1000, 20, ms, 0)).Steps[0]
		if step.Time.IsReal() || len(step.Kernels.Real) > 0 {
			alarms++
		}
	}
	if alarms > 5 {
		t.Errorf("%d of 100 equal pairs differ", alarms)
	}
}

func TestChangesAreFoundByKernelOperatorAndCause(t *testing.T) {
	d := compare(t, noisyRun(1, 20, ms, 0), noisyRun(2, 40, 1500*µs, ms))
	step := d.Steps[0]
	if math.Abs(d.Growth-0.3) > 0.02 || !step.Time.IsReal() {
		t.Errorf("the step grew by %.3f: %+v", d.Growth, step.Time)
	}
	for name, c := range map[string]struct {
		list  analysis.ChangeList
		delta int64
	}{"attention": {step.Kernels, 500 * µs}, "attend": {step.Operators, 500 * µs}, "host_gap": {step.Idle, ms}} {
		if got := c.list.Real; len(got) != 1 || got[0].Name != name || !near(int64(got[0].Delta()), c.delta) {
			t.Errorf("got %+v, want %s alone", got, name)
		}
	}
}

func TestAnotherMixOfStepsIsNoChange(t *testing.T) {
	serve := func(prefills int) []analysis.Profile {
		p := newProgram(1)
		for i := range 20 {
			name, time := "execute_context_0(0)_generation_8(8)", ms
			if i < prefills {
				name, time = "execute_context_1(512)_generation_0(0)", 30*ms
			}
			p.scope(name, &activity.Scope{Step: true}, func() { p.launch("gemm", time); p.sync() })
		}
		return resultOf(p).Profiles
	}
	if d := compare(t, serve(2), serve(10)); d.Growth != 0 || len(d.Steps) != 2 {
		t.Errorf("got %+v", d)
	}
	if d := compare(t, serve(2), serve(0)); d.Growth != 0 || len(d.OnlyBefore) != 1 || d.OnlyBefore[0] != "execute_context_N(N)_generation_N(0)" {
		t.Errorf("got %+v", d)
	}
	p := newProgram(1)
	p.forward()
	if _, err := analysis.Compare(serve(0), resultOf(p).Profiles); !errors.Is(err, analysis.ErrNothingAlike) {
		t.Errorf("steps were compared with a whole run: %v", err)
	}
}
