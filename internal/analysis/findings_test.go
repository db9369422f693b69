package analysis_test

import (
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
)

type wanted struct {
	kind  analysis.FindingKind
	time  int64
	place string
}

func wantFindings(t *testing.T, r *analysis.Result, want ...wanted) {
	t.Helper()
	var got []wanted
	for _, f := range r.Findings {
		got = append(got, wanted{f.Kind, f.Time, f.Place.Range})
		if !f.Worst.Valid || f.Worst.Start < r.Times.Start || f.Worst.End > r.Times.End {
			t.Errorf("the evidence of %s is at %+v, outside the run %+v", f.Kind, f.Worst, r.Times)
		}
	}
	same := len(got) == len(want)
	for i := 0; same && i < len(got); i++ {
		same = got[i].kind == want[i].kind && got[i].place == want[i].place && near(got[i].time, want[i].time)
	}
	if !same {
		t.Errorf("got findings %+v, want %+v", got, want)
	}
}

func stall(p *program, times int, pause int64) {
	for range times {
		p.launch("gemm", 400*µs)
		p.in("aten::item", p.sync)
		p.now += pause
	}
}

// Each case is one step, which runs ten times. The window leaves out what comes before the
// first operation and after the last.
func TestPlantedCausesAreFoundAndNoOthers(t *testing.T) {
	for name, c := range map[string]struct {
		step func(*program)
		want []wanted
	}{
		"healthy":                      {step: func(p *program) { p.upload(100*µs, false); p.forward(); p.sync(); p.now += 80 * µs }},
		"healthy, running ahead":       {step: (*program).forward},
		"host work that the GPU hides": {step: func(p *program) { p.forward(); p.work("load", 4*ms) }},
		"a pageable copy that the GPU hides": {step: func(p *program) {
			p.forward()
			p.stream = 8
			p.upload(3*ms, true)
			p.stream = 7
		}},
		"a collective that the GPU hides": {step: func(p *program) {
			p.forward()
			p.stream = 8
			p.launch("ncclDevKernel_AllReduce", 3*ms)
			p.stream = 7
			p.sync()
		}},
		"short kernels that are queued in time": {step: func(p *program) {
			p.forward()
			for range 500 {
				p.launch("add", 3*µs)
				p.streamFree[7] += 2 * µs
			}
		}},

		"slow launches": {func(p *program) {
			for range 100 {
				p.launch("add", 4*µs)
				p.now += 19 * µs
			}
		}, []wanted{{analysis.LaunchBound, 20 * ms, ""}}},
		"launches that only just lag": {func(p *program) {
			for range 100 {
				p.launch("add", 2*µs)
			}
		}, []wanted{{analysis.LaunchBound, 3 * ms, ""}}},
		"loading before the step": {func(p *program) {
			p.in("load", func() {
				for range 10 {
					p.work("decode", 300*µs)
				}
			})
			p.forward()
			p.sync()
		}, []wanted{{analysis.HostGap, 27 * ms, "load"}}},
		"work in the range that then launches": {func(p *program) {
			p.in("epoch", func() {
				p.in("prepare", func() { p.now += 3 * ms; p.forward() })
			})
			p.sync()
		}, []wanted{{analysis.HostGap, 27 * ms, "prepare"}}},
		"work after the step's wait": {func(p *program) {
			p.launch("gemm", ms)
			p.sync()
			p.work("sample", 400*µs)
		}, []wanted{{analysis.HostGap, 9 * 410 * µs, "sample"}}},
		"many short stalls": {func(p *program) { stall(p, 10, 90*µs) }, []wanted{{analysis.SyncStall, 10 * ms, "aten::item"}}},
		"many long stalls":  {func(p *program) { stall(p, 10, ms) }, []wanted{{analysis.SyncStall, 100 * ms, "aten::item"}}},
		"stalls, and loading": {func(p *program) { p.work("load", 4*ms); stall(p, 10, 190*µs) },
			[]wanted{{analysis.HostGap, 38 * ms, "load"}, {analysis.SyncStall, 18 * ms, "aten::item"}}},
		"pageable copies": {func(p *program) {
			for range 5 {
				p.in("to", func() { p.upload(600*µs, true); p.sync() })
			}
			p.forward()
		}, []wanted{{analysis.PageableCopy, 30 * ms, "to"}}},
		"an exposed all-reduce of the server's own": {func(p *program) { p.forward(); p.launch("vllm::cross_device_reduce_1stage", 2*ms) },
			[]wanted{{analysis.ExposedCollective, 20 * ms, ""}}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProgram(1)
			wantFindings(t, resultOf(p.steps(10, func() { c.step(p) })), c.want...)
		})
	}
}

func TestAServerWithNothingToDoIsHealthy(t *testing.T) {
	for name, scopeOf := range map[string]func(n uint64) *activity.Scope{
		"requests":  reporttest.Request,
		"steps":     func(uint64) *activity.Scope { return &activity.Scope{Step: true} },
		"no scopes": func(uint64) *activity.Scope { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			p := newProgram(1)
			for n := range uint64(10) {
				p.scope("serve", scopeOf(n+1), func() { p.forward(); p.sync() })
				p.now += 300 * ms
			}
			wantFindings(t, resultOf(p))
		})
	}
}

func TestARangeAroundTheWaitForARequestIsNoHostWork(t *testing.T) {
	p := newProgram(1)
	for n := range uint64(10) {
		p.work("accept", 20*ms)
		p.scope("serve", reporttest.Request(n+1), func() { p.forward(); p.sync() })
	}
	r := resultOf(p)
	wantFindings(t, r)
	if got := r.AllDevices.Use.WithoutWork; !near(got, 180*ms) {
		t.Errorf("no request was open for %d", got)
	}
}

func TestTheFaultsOfRareRequestsAreFound(t *testing.T) {
	p := newProgram(1)
	for n := range uint64(10) {
		p.scope("serve", reporttest.Request(n+1), func() { p.forward(); p.sync(); p.work("rank", 2*ms); p.forward(); p.sync() })
		p.now += 900 * ms
	}
	wantFindings(t, resultOf(p), wanted{analysis.HostGap, 20 * ms, "rank"})
}

func TestContentionNamesTheBlocker(t *testing.T) {
	p := newProgram(1)
	for n := range uint64(10) {
		p.thread = 1
		p.scope(fmt.Sprint("rerank ", n), reporttest.Request(2*n+1), p.forward)
		p.thread = 2
		p.scope("embed", reporttest.Request(2*n+2), func() { p.launch("gemm", 100*µs); p.sync() })
	}
	r := resultOf(p)
	wantFindings(t, r, wanted{analysis.Contention, 49 * ms, "rerank 0"})
	if f := r.Findings[0]; f.Count != 10 || f.Scopes != 20 || f.PlaceTime != f.Time {
		t.Errorf("got %+v", f)
	}
}

func TestBatchesThatAServerQueuesAheadAreNoContention(t *testing.T) {
	p := newProgram(1)
	for n := range uint64(10) {
		members := []activity.Member{{SpanContext: reporttest.Request(n + 1).Parent}, {SpanContext: reporttest.Request(n + 2).Parent}}
		p.scope("step", &activity.Scope{Members: members}, p.forward)
	}
	r := resultOf(p)
	wantFindings(t, r)
	if slowest := r.Ranking.Scopes[0]; !near(slowest.Total(), 5*ms) {
		t.Errorf("the queue counts in the time of %+v", slowest)
	}
}

func TestUnsampledWorkIsNotIdleTime(t *testing.T) {
	p := newProgram(1)
	for n := range uint64(10) {
		request := reporttest.Request(n + 1)
		request.Parent = request.Parent.WithTraceFlags(trace.TraceFlags(0).WithSampled(n%3 == 0))
		p.scope("serve", request, func() { p.forward(); p.sync() })
	}
	for unsampled, shown := range map[bool]uint64{false: 80, true: 200} {
		c := analysis.NewCollector(analysis.Options{Unsampled: unsampled})
		p.Map(c, nil)
		r := c.Result()
		if d := r.Devices[0]; d.Use.Busy != 50*ms || r.Operations.Count != shown || d.Unsampled != 200-shown {
			t.Errorf("Unsampled=%t shows %d operations, of %+v", unsampled, r.Operations.Count, d.DeviceTotal)
		}
		wantFindings(t, r)
	}
}
