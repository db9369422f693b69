package spanmap_test

import (
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func TestAnExplanationNamesTheCauseThatAReportFinds(t *testing.T) {
	for _, c := range []struct {
		kind                  analysis.FindingKind
		before, kernel, pause int64 // microseconds before a step's first launch, of each kernel, and after each
		waits                 bool
		want                  string
	}{
		{analysis.LaunchBound, 0, 5, 50, false, "idle 2 ms of 2.2 ms, mostly as the host launched kernels more slowly than they ran (launch_bound)"},
		{analysis.HostGap, 0, 100, 2000, false, "idle 74.3 ms of 78.3 ms, mostly during long work on the host (host_gap)"},
		{analysis.SyncStall, 0, 400, 92, true, "busy 16 ms of 19.9 ms, longest in gemm; idle 3.8 ms after the host had waited for the GPU many times (sync_stall)"},
		{analysis.HostGap, 30_000, 100, 0, false, "busy 4 ms of 4 ms, longest in gemm; before its first launch, idle 26.2 ms during long work on the host (host_gap)"},
	} {
		p, now := reporttest.NewProcess(1), int64(1000)
		for range 3 {
			now = p.Range(1, now, "step", &activity.Scope{Step: true}, func(now int64) int64 {
				now += 1000 * c.before
				for i := range uint64(40) {
					if now = p.Launch(1, now, reporttest.Kernel("gemm"), 1000*c.kernel); c.waits {
						done := p.Ops[len(p.Ops)-1].End
						p.Calls = append(p.Calls, activity.Call{Name: "cudaStreamSynchronize", Start: now, End: done, Thread: 1, Correlation: uint64(now) + i})
						now = done
					}
					now += 1000 * c.pause
				}
				return now
			})
		}
		var got string
		collector := analysis.NewCollector(analysis.Options{})
		p.Map(collector, func(s *spanmap.Span) {
			for _, a := range s.Attributes {
				if a.Key == attr.Explanation {
					got = a.Value.AsString()
				}
			}
		})
		if findings := collector.Result().Findings; got != c.want || len(findings) != 1 || findings[0].Kind != c.kind {
			t.Errorf("got %q, want %q; the findings are %+v", got, c.want, findings)
		}
	}
}
