package browser

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

func TestManyThreadsLeaveTheGPUInSight(t *testing.T) {
	p := reporttest.NewProcess(42)
	for thread := range int64(60) {
		p.Launch(thread+1, 10_000*(thread+1), reporttest.Kernel("work"), 9000)
	}
	page := open(t, "", analysis.Options{}, p)
	kernel, first := page.find("work", 59), page.find("cudaLaunchKernel", 0)
	page.wheel(point{60, first.Y}, 0, 30, 0)
	page.wantNear("the first thread, scrolled", page.find("cudaLaunchKernel", 0).Y, first.Y-30)

	page.clickAt(kernel)
	page.wantText("the launch", page.facts("facts")["Launch"], "Thread 60")
	if launch := page.find("cudaLaunchKernel", 59); launch.Y > kernel.Y {
		t.Errorf("the launch is at height %.0f, out of sight behind the GPU", launch.Y)
	}
}

func openOnLaptop(t *testing.T, processes ...*reporttest.Process) *tab {
	page := open(t, "", analysis.Options{}, processes...)
	page.do(chromedp.EmulateViewport(1366, 650))
	return page
}

// wantInSight clicks on an event, which selects it only if it can be seen.
func (t *tab) wantInSight(name string, nth int, on string) {
	t.Helper()
	t.clickAt(t.find(name, nth))
	t.wantText("the track", t.facts("facts")["On"], on)
}

func TestDeepQueueLeavesItsStreamInSight(t *testing.T) {
	var scopes []*activity.Scope
	for n := range 30 {
		scopes = append(scopes, reporttest.Request(uint64(n+1)))
	}
	openOnLaptop(t, queue(scopes...)).wantInSight("work", 0, "Stream 7")
}

func TestSmallWindowShowsEveryRank(t *testing.T) {
	var ranks []*reporttest.Process
	for rank := range int64(2) {
		p := reporttest.NewProcess(rank+1, attr.Rank.Int64(rank)).Serve(1, 4)
		for n := range p.Ops {
			p.Ops[n].Stream = uint32(n % 4)
		}
		p.Ops[3].Name = strings.Repeat("last ", int(rank)) + "stream"
		ranks = append(ranks, p)
	}
	page := openOnLaptop(t, ranks...)
	page.wantInSight("stream", 0, "Stream 3 · rank 0")
	page.wantInSight("last stream", 0, "Stream 3 · rank 1")

	page.clickAt(point{600, eval[float64](page, `canvas.getBoundingClientRect().top + panes[1].top + 10`)})
	if !eval[bool](page, `panes[1].groups[0].tracks.every((track) => track.rowHeight === ROW)`) {
		t.Error("a click on a device's heading did not give it its full height")
	}
}

func TestEightRanksFitWithTheirNamesAtTheSide(t *testing.T) {
	var ranks []*reporttest.Process
	for rank := range int64(8) {
		ranks = append(ranks, reporttest.NewProcess(rank+1, attr.Rank.Int64(rank)))
		ranks[rank].Launch(1, 1000, reporttest.Kernel(fmt.Sprint("work ", rank)), 50_000)
	}
	page := openOnLaptop(t, ranks...)
	page.wantInSight("work 0", 0, "rank 0")
	page.wantInSight("work 7", 0, "rank 7")
	page.clickAt(point{60, page.find("work 2", 0).Y})
	if got := eval[[]int](page, `panes[1].groups.flatMap((group, rank) => (group.shrunk ? [] : [rank]))`); !slices.Equal(got, []int{2}) {
		t.Errorf("a click on the name of rank 2 gave ranks %v their full height", got)
	}
}

func TestRunsOfDifferentDaysStayApart(t *testing.T) {
	today, tomorrow := reporttest.NewProcess(42).Serve(1, 1), reporttest.NewProcess(42).Serve(1, 1)
	tomorrow.WallOffset += int64(24 * time.Hour)
	page := open(t, "", analysis.Options{}, today, tomorrow)
	page.wantText("the overview", page.text("#overview"), "µs traced in 2 runs")
	headings := eval[[]string](page, `panes[1].groups.map((group) => group.name)`)
	if len(headings) != 2 || !strings.Contains(headings[0], "2026-01-02") || !strings.Contains(headings[1], "2026-01-03") {
		t.Errorf("the headings of the devices are %q", headings)
	}
}
