package analysis_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTotalsStayBoundedAndHeavyRowsWinLate(t *testing.T) {
	analysis.LowerLimits(t)
	c := analysis.NewCollector(analysis.Options{})
	addProcesses := func(from, to int64, duration int64) {
		for pid := from; pid < to; pid++ {
			p, now := reporttest.NewProcess(pid), int64(1000)
			for k := range 10 {
				now = p.Launch(1, now, reporttest.Kernel(fmt.Sprint("kernel", pid, "_", k)), duration)
			}
			p.Map(c, nil)
		}
	}
	addProcesses(0, 1100, 100)
	before := liveHeap()
	addProcesses(1100, 2999, 100)
	if grown := liveHeap() - before; grown > 1e6 {
		t.Errorf("19,000 more kernels took %d bytes", grown)
	}
	addProcesses(2999, 3000, 1e6)

	r := c.Result()
	families, rest := r.TopFamilies(10)
	if families[0].Name != "kernel2999_0" || families[9].Time != 1e6 || rest.Total.Count != 29_990 || rest.Total.Time != 2_999_000 || !rest.MoreThan {
		t.Errorf("got %+v, and the rest %+v", families, rest)
	}
	devices, others := r.TopDevices(1)
	if devices[0].Process.PID != 2999 || others.Total.Operations != 29_990 || r.AllDevices.Operations != 30_000 {
		t.Errorf("got %+v, and the rest %+v", devices, others)
	}
	if scopes, more := r.Ranking.Top(1); scopes[0].Busy != 10e6 || more.Count != 2999 || more.Total.Busy != 2_999_000 {
		t.Errorf("got %+v, and the rest %+v", scopes, more)
	}
}

func TestTimelineLeadsFromAKernelToItsRangesAndBlockers(t *testing.T) {
	p := reporttest.NewProcess(1).Serve(2, 1)
	given := []attribute.KeyValue{attribute.Int("bytes", 8)}
	for i := range p.Ranges {
		p.Ranges[i].Attributes = given
	}
	timeline := reporttest.Report("", analysis.Options{Timeline: true}, p).Timeline

	var path []string
	last := slices.IndexFunc(timeline.Events, func(e analysis.Event) bool {
		name := timeline.Templates[e.Template].Name
		return name != nil && name.Text == "softmax"
	})
	for i := last; i != analysis.None; i = timeline.Parents[i] {
		template := timeline.TemplateOf(i)
		path = append(path, fmt.Sprint(template.Name.Text, " ", slices.Equal(timeline.Attributes(template), given)))
	}
	if want := []string{"softmax false", "cudaLaunchKernel false", "attention true", "infer 0 true"}; !slices.Equal(path, want) {
		t.Errorf("got %q, want %q", path, want)
	}

	var blocked []string
	for _, template := range timeline.Templates {
		if template.Summary != nil {
			for _, b := range template.Summary.Blockers {
				blocked = append(blocked, template.Name.Text+" by "+timeline.TemplateOf(timeline.SummaryEvent(b.ID)).Name.Text)
			}
		}
	}
	if !slices.Equal(blocked, []string{"infer 1 by infer 0"}) {
		t.Errorf("got %q", blocked)
	}
}
