package browser

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
)

// colorAt returns the colour of the canvas at a point, a little above where a label would be.
func (t *tab) colorAt(p point) string {
	t.Helper()
	return eval[string](t, `"rgb(" + context.getImageData(%f, %f - canvas.getBoundingClientRect().top - 7, 1, 1).data.slice(0, 3).join(", ") + ")"`, p.X, p.Y)
}

func TestGoingToALaunchShowsAndListsItsWork(t *testing.T) {
	p := reporttest.NewProcess(42)
	p.Launch(1, 1000, reporttest.Kernel("long"), 50_000_000)
	p.Launch(1, 10_000, reporttest.Kernel("node 0"), 10_000)
	p.Calls[1].Name = "cudaGraphLaunch"
	for n := 1; n < 60; n++ {
		node := p.Ops[n]
		node.Name, node.Start, node.End = fmt.Sprint("node ", n), node.End, node.End+10_000
		p.Ops = append(p.Ops, node)
	}
	page := open(t, "", analysis.Options{}, p)
	page.search("cudaGraphLaunch" + kb.Enter + kb.Escape)
	for _, name := range []string{"cudaGraphLaunch", "node 0", "node 59"} {
		if x := page.find(name, 0).X; x < 148 || x > windowWidth {
			t.Errorf("%s is at %.0f, out of sight", name, x)
		}
	}
	page.press("f")
	page.wantText("the view of the call alone", page.text("#shown"), "8.00 µs")

	page.wantText("the end of the list", page.text("#more"), "50 of 60")
	page.click("#more")
	page.click("#operations li:last-child a")
	page.wantText("the last of the list", page.text("#details h2"), "node 59")
}

func TestSearchFindsTheNameThatAScopeShows(t *testing.T) {
	p := reporttest.NewProcess(42)
	for n := range 3 {
		p.Range(1, int64(n+1)*100_000, "", reporttest.Request(uint64(n+1)), func(now int64) int64 {
			return p.Launch(1, now, reporttest.Kernel("work"), 9000)
		})
	}
	page := open(t, "", analysis.Options{}, p)
	page.search("request" + kb.Enter)
	page.wantText("the count", page.text("#matches"), "1 of 3")
	page.wantText("the match", page.text("#details h2"), "request")
}

func TestSearchDoesNotDimTheSelection(t *testing.T) {
	page := open(t, "", analysis.Options{}, reporttest.NewProcess(42).Serve(1, 2))
	page.clickAt(page.find("gemm", 0))
	colors := func() map[string]string {
		return map[string]string{
			"launch": page.colorAt(page.find("cudaLaunchKernel", 0)), "range": page.colorAt(page.find("attention", 0)),
			"kernel": page.colorAt(page.find("gemm", 0)), "other": page.colorAt(page.find("gemm", 1)),
		}
	}
	before := colors()
	page.search("softmax")
	for what, color := range colors() {
		if dimmed := color != before[what]; dimmed != (what == "other") {
			t.Errorf("%s went from %s to %s", what, before[what], color)
		}
	}
}

// queue adds scopes of one kernel each, which all wait for those before them.
func queue(scopes ...*activity.Scope) *reporttest.Process {
	p := reporttest.NewProcess(42)
	for n, scope := range scopes {
		p.Range(int64(n+1), 1000+int64(n), fmt.Sprint("scope ", n), scope, func(now int64) int64 {
			return p.Launch(int64(n+1), now, reporttest.Kernel("work"), 1_000_000)
		})
	}
	return p
}

func TestRequestMarksItsWorkAndThatOfItsBlockers(t *testing.T) {
	// The last scope has the trace of the selected one, and is no part of it.
	page := open(t, "", analysis.Options{}, queue(reporttest.Request(1), reporttest.Request(2), reporttest.Request(3), reporttest.Request(2)))
	for match, given := range []string{"its range", "its summary"} {
		page.press(kb.Escape)
		page.search("scope 1" + strings.Repeat(kb.Enter, match+1) + kb.Escape + "0")
		got := map[string]int{}
		for n := range 4 {
			color := page.colorAt(page.find("work", n))
			got[eval[string](page, `["busy", "blocked"].find((state) => theme[state] === %q) ?? ""`, color)] += n + 1
		}
		if want := map[string]int{"blocked": 1, "busy": 2, "": 3 + 4}; !maps.Equal(got, want) {
			t.Errorf("by %s: the numbers of the kernels in each colour add up to %v, want %v", given, got, want)
		}
	}
}

func TestBlockersAddUp(t *testing.T) {
	var scopes []*activity.Scope
	for n := range 12 {
		scopes = append(scopes, reporttest.Request(uint64(n+1)))
	}
	page := open(t, "", analysis.Options{}, queue(scopes...))
	page.click("#tab-scopes")
	page.click("tbody tr")
	page.wantText("the split", page.text("#details .legend"), "11.0 ms")
	blockers := page.facts("facts")["Blocked by"]
	if strings.Count(blockers, "for 1.00 ms") != 8 || !strings.HasSuffix(blockers, "and others for 3.00 ms") {
		t.Errorf("it was blocked by %q", blockers)
	}
}

func TestLabelsSayWhoBlockedAndWhoUsedTheGPU(t *testing.T) {
	bulk, chat := reporttest.Request(1), reporttest.Request(2)
	bulk.Labels = []activity.Label{{Key: "tenant", Value: "<b>bulk"}}
	chat.Labels = []activity.Label{{Key: "tenant", Value: "chat"}}
	page := open(t, "", analysis.Options{}, queue(bulk, chat))
	page.search("tenant=chat" + kb.Enter)
	page.wantText("the count", page.text("#matches"), "1 of 1")
	page.wantText("its blocker", page.facts("facts")["Blocked by"], "scope 0 tenant=<b>bulk for 1.00 ms")
	page.click("#tab-usage")
	page.wantText("the usage", page.text("#table"), "tenant=<b>bulk", "tenant=chat", "50.0%")
}
