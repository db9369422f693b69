package browser

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const millisecond = 1_000_000

// addSteps adds five steps, one after the other on the host.
func addSteps(p *reporttest.Process, body func(step, now int64) int64) *reporttest.Process {
	now := int64(1000)
	for step := range int64(5) {
		first := len(p.Ranges)
		now = p.Range(1, now, fmt.Sprint("ProfilerStep#", step), &activity.Scope{Step: true}, func(now int64) int64 { return body(step, now) })
		p.Ranges[first].Attributes = []attribute.KeyValue{attr.Step.Int64(step)}
	}
	return p
}

// loading has steps that begin with host work in a range, which is longest in step 3.
func loading(name string) *reporttest.Process {
	p := reporttest.NewProcess(42)
	return addSteps(p, func(step, now int64) int64 {
		now = p.Range(1, now, name, nil, func(now int64) int64 { return now + []int64{4, 4, 4, 9, 4}[step]*millisecond })
		return p.Launch(1, now, reporttest.Kernel("work"), millisecond)
	})
}

func TestFindingLeadsToItsEvidence(t *testing.T) {
	page := open(t, "", analysis.Options{}, loading(reporttest.HostileNames[1]+reporttest.HostileNames[4]))
	name := safetext.Clean(reporttest.HostileNames[1] + reporttest.HostileNames[4])
	page.wantText("the headline", page.text("#headline"), "idles during long work on the host")
	page.wantText("the first tab", page.text("#table"), "host_gap", name, "Remedy")
	start := page.state()
	for _, target := range []string{".finding p + p", ".finding button", "#headline button"} {
		page.click(target)
		page.wantText("the selection", page.text("#details h2"), name)
		page.wantText("its step", page.facts("facts")["Ranges"], "ProfilerStep#3")
		page.wantText("the view", page.text("#shown"), "12.")
		page.navigate("history.back()")
		page.wantState("after Back", start)
	}

	shaded := func() bool {
		top := eval[float64](page, `canvas.getBoundingClientRect().top + OVERVIEW`)
		return page.pixels("accent", top, top+10) > 5000
	}
	page.click(".finding")
	page.do(chromedp.Reload())
	if !shaded() {
		t.Error("the evidence is not marked after a reload")
	}
	if page.press(kb.Escape + kb.Escape); shaded() {
		t.Error("the evidence is still marked after Escape")
	}
}

func TestFindingBeyondAFullTimelineSaysSo(t *testing.T) {
	page := open(t, "", analysis.Options{MaxEvents: 3}, loading("load"))
	page.click(".finding")
	page.click("#headline button")
	page.wantText("the finding", page.text(".finding"), "The timeline does not have")
}

func TestStragglerIsNamedAndItsVictimShown(t *testing.T) {
	var ranks []*reporttest.Process
	for rank := range int64(2) {
		p := reporttest.NewProcess(rank+1, attr.Rank.Int64(rank), attr.WorldSize.Int64(2))
		ranks = append(ranks, addSteps(p, func(step, now int64) int64 {
			extra := []int64{3, 3, 6, 3, 3}[step] * millisecond
			now = p.Launch(1, now, reporttest.Kernel("work"), 5*millisecond+rank*extra)
			return p.Launch(1, now, reporttest.Kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL"), millisecond/10+(1-rank)*extra)
		}))
	}
	page := open(t, "", analysis.Options{}, ranks...)
	page.wantText("the headline", page.text("#headline"), "wait for rank 1")
	page.wantText("rank 0", page.texts("#use > div")[0], "rank 0", "working 58.6%", "waiting 41.4%")
	page.wantText("rank 1", page.texts("#use > div")[1], "rank 1", "working 100.0%")
	page.click(".finding")
	page.wantText("the selection", page.text("#details"), "AllReduce", "6.10 ms", "rank 0", "ProfilerStep#2")

	page.click("#tab-ranks")
	rows := page.texts("tbody tr")
	slices.Sort(rows)
	if !strings.HasSuffix(rows[0], "18.0 ms0") || !strings.HasSuffix(rows[1], "018.0 ms") {
		t.Errorf("the ranks' rows are %q, want rank 0 to wait 18 ms for rank 1", rows)
	}
}

func TestHostThatRunsAheadIsNoFault(t *testing.T) {
	p := reporttest.NewProcess(42)
	addSteps(p, func(step, now int64) int64 {
		return p.Launch(1, now, reporttest.Kernel("work"), []int64{2, 3, 2, 2, 2}[step]*millisecond)
	})
	page := open(t, "", analysis.Options{}, p)
	page.wantText("the header", page.text("header"), "busy 100.0%")
	page.click("#tab-scopes")
	page.click("tbody tr")
	page.wantText("the slowest step", page.text("#details h2"), "ProfilerStep#1")
	page.wantText("its own time", page.facts("facts")["Own time"], "3.00 ms")
	page.wantText("its queue", page.facts("facts")["Queued behind"], "ProfilerStep#0")
	if text := strings.ToLower(page.text("header") + page.text("#table") + page.text("#details .legend")); strings.Contains(text, "blocked") {
		t.Errorf("a program with no requests is said to be blocked:\n%s", text)
	}
	page.click("#tab-findings")
	page.wantText("the findings", page.text("#table"), "No known cause")
}

func TestEveryTableLeadsToTheTimeline(t *testing.T) {
	page := openService(t)
	for tab, want := range map[string]string{"devices": "gemm", "operators": "mlp", "calls": "cudaLaunchKernel"} {
		page.click("#tab-" + tab)
		page.click("tbody tr")
		page.wantText("the selection by "+tab, page.text("#details h2"), want)
	}
}
