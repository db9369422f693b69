package browser

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// openService shows four requests of three layers: 36 kernels and 8 copies.
func openService(t *testing.T) *tab {
	return open(t, "serve", analysis.Options{}, reporttest.NewProcess(42).Serve(4, 3))
}

func (t *tab) wantText(what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s is %q, want it to have %q", what, got, part)
		}
	}
}

func (t *tab) wantNear(what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1.5 {
		t.Errorf("%s is %.1f, want %.1f", what, got, want)
	}
}

func TestThreadsAreAboveStreams(t *testing.T) {
	page := openService(t)
	heights := []float64{page.find("infer 0", 0).Y, page.find("attention", 0).Y, page.find("infer 1", 0).Y, page.find("softmax", 0).Y}
	if !slices.IsSorted(heights) || len(slices.Compact(heights)) != 4 {
		t.Errorf("a scope, its range, the next thread and a kernel are at heights %v", heights)
	}
	page.wantText("the header", page.text("header"), "serve", "44 operations", "busy", "idle")
	page.wantText("the notice", page.text("#notices"), "Simulated GPU")
}

func TestZoom(t *testing.T) {
	page := openService(t)
	anchor := page.find("softmax", 4)
	gap := func() float64 { return page.find("softmax", 5).X - page.find("softmax", 4).X }
	whole := gap()
	const control = 2
	for name, zoomIn := range map[string]func(){
		"wheel":  func() { page.wheel(anchor, 0, -200, 0) },
		"pinch":  func() { page.wheel(anchor, 0, -50, control) },
		"key":    func() { page.press("w") },
		"button": func() { page.click("#zoom-in") },
		"overview": func() {
			top := eval[float64](page, `canvas.getBoundingClientRect().top`)
			page.drag(point{500, top + 10}, point{900, top + 10})
		},
	} {
		zoomIn()
		if gap() < 1.4*whole {
			t.Errorf("%s: kernels %.0f pixels apart are now %.0f apart", name, whole, gap())
		}
		if name == "wheel" || name == "pinch" {
			page.wantNear("the kernel under the pointer", page.find("softmax", 4).X, anchor.X)
		}
		page.press("0")
		page.wantNear("the gap with everything shown", gap(), whole)
	}
	page.press("wwssss")
	page.wantNear("the gap after zooming out past the whole", gap(), whole)
	page.press(strings.Repeat("w", 35))
	page.wantText("the deepest zoom", page.text("#shown"), "20 ns")
}

func TestPan(t *testing.T) {
	page := openService(t)
	page.press("www")
	const shift = 8
	at := point{700, page.find("softmax", 0).Y}
	for _, c := range []struct {
		name   string
		pan    func()
		pixels float64
	}{
		{"drag", func() { page.drag(at, point{at.X + 120, at.Y}) }, 120},
		{"trackpad", func() { page.wheel(at, 90, 4, 0) }, -90},
		{"shift and wheel", func() { page.wheel(at, 0, -60, shift) }, 60},
		{"letter", func() { page.press("d") }, -161.5},
		{"arrow", func() { page.press(kb.ArrowLeft) }, 161.5},
	} {
		before := page.find("softmax", 5).X
		c.pan()
		page.wantNear("the move by "+c.name, page.find("softmax", 5).X-before, c.pixels)
	}
	page.wantText("the details after dragging", page.text("#details"), "Click a kernel")
}

func TestClickOnKernel(t *testing.T) {
	page := openService(t)
	kernel, launch := page.find("gemm", 0), page.find("cudaLaunchKernel", 0)
	page.mouse(input.DispatchMouseEventParams{Type: input.DispatchMouseEventTypeMouseMoved, X: kernel.X, Y: kernel.Y})
	page.wantText("the tooltip", page.text("#tooltip"), "gemm", "40.0 µs")

	top, bottom := launch.Y+15, kernel.Y-15
	if n := page.pixels("arrow", top, bottom); n != 0 {
		t.Errorf("%d pixels of an arrow before any click", n)
	}
	page.clickAt(kernel)
	if n := page.pixels("arrow", top, bottom); float64(n) < (bottom-top)/2 {
		t.Errorf("only %d pixels of an arrow between heights %.0f and %.0f", n, top, bottom)
	}
	facts, attributes := page.facts("facts"), page.facts("attributes")
	page.wantText("the duration", facts["Duration"], "40,001 ns")
	page.wantText("the start", facts["Start"], "2026-01-02 03:04:05.000079001 UTC")
	page.wantText("the launch", facts["Launch"], "cudaLaunchKernel on Thread 101")
	page.wantText("the ranges", facts["Ranges"], "infer 0 › attention")
	page.wantText("the trace", facts["Trace"], "ab000000000000000000000000000001")
	page.wantText("the full name", attributes["gpu.kernel.name"], "gemm<half, 128>")
	page.wantText("the grid", attributes["gpu.kernel.grid"], "128")
	page.wantText("the correlation id", attributes["gpu.correlation.id"], "4")

	page.press("]")
	page.wantText("the next on the stream", page.text("#details h2"), "softmax")
	page.click("#facts dd:nth-of-type(5) a")
	page.wantText("the request's work", page.facts("facts")["Launched"], "11 operations", "384 µs")
	page.press(kb.Escape)
	page.wantText("the details", page.text("#details"), "Click a kernel")
}

func TestNanosecondsSurviveAnyDistance(t *testing.T) {
	const year = int64(365 * 24 * time.Hour)
	long, later := reporttest.NewProcess(1), reporttest.NewProcess(2)
	long.Launch(1, 1000, reporttest.Kernel("first"), 3)
	long.Launch(1, year+1002, reporttest.Kernel("far"), 5)
	later.Launch(1, 3*year+1004, reporttest.Kernel("unrelated"), 7)
	later.Calls[0].Correlation, later.Ops[0].Correlation = 1<<60+1, 1<<60+1
	page := open(t, "", analysis.Options{}, long, later)
	for _, c := range [][3]string{
		{"first", "3 ns", "2026-01-02 03:04:05.000009001"},
		{"far", "5 ns", "2027-01-02 03:04:05.000009003"},
		{"unrelated", "7 ns", "2029-01-01 03:04:05.000009005"},
	} {
		page.search(c[0] + kb.Enter + kb.Escape)
		page.wantText(c[0], page.text("#details"), c[1], c[2])
	}
	page.wantText("the correlation id", page.facts("attributes")["gpu.correlation.id"], "1152921504606846977")
}

func TestSearch(t *testing.T) {
	page := openService(t)
	for query, want := range map[string]string{
		"SOFTmax":                          "12 found",
		"half, 256":                        "12 found",
		"infer":                            "8 found", // ranges and their summaries
		`"infer"`:                          "0 found",
		`"infer 2"`:                        "2 found",
		"15":                               "2 found", // a call and its kernel
		"ab000000000000000000000000000002": "30 found",
		"(.*":                              "0 found",
	} {
		page.search(query)
		if got := page.text("#matches"); got != want {
			t.Errorf("%s: %s, want %s", query, got, want)
		}
		page.press(kb.Escape)
	}

	page.search("softmax" + kb.Enter + kb.Enter)
	page.wantText("the count", page.text("#matches"), "2 of 12")
	page.click("#previous")
	page.click("#previous")
	page.wantText("the count", page.text("#matches"), "12 of 12")
	page.wantText("the last match", page.facts("facts")["Ranges"], "infer 3")
	if x := page.find("softmax", 11).X; x < 148 || x > windowWidth {
		t.Errorf("the match is at %.0f, out of sight", x)
	}
}

func TestKernelTable(t *testing.T) {
	page := openService(t)
	wantOrder := func(want ...string) {
		t.Helper()
		names := page.texts("tbody td:first-child")
		if !slices.EqualFunc(names, want, strings.Contains) {
			t.Errorf("rows are %q, want %q", names, want)
		}
	}
	page.click("#tab-kernels")
	wantOrder("gemm2 instances", "softmax") // as in the terminal
	page.click("tbody tr")
	page.wantText("the count", page.text("#matches"), "of 24")
	wantOrder("gemm", "256", "128", "softmax")
	if got, want := page.texts("tbody tr:nth-child(2) td + td"), []string{"840 µs", "54.7%", "12", "70.0 µs", "70.0 µs"}; !slices.Equal(got, want) {
		t.Errorf("the first instance is %q, want %q", got, want)
	}
	page.click("tbody tr:nth-child(3)")
	page.wantText("the count", page.text("#matches"), "of 12")
	page.wantText("the selection", page.facts("attributes")["gpu.kernel.name"], "128")
	page.click("tbody tr")
	wantOrder("gemm", "softmax")

	page.click("th:nth-child(2) button")
	wantOrder("softmax", "gemm")
	page.click("th:first-child button")
	wantOrder("gemm", "softmax")
	page.click("th:first-child button")
	wantOrder("softmax", "gemm")
}

func TestRowOfCopiesGoesToThem(t *testing.T) {
	page := openService(t)
	page.click("#tab-copies")
	for n, want := range []string{"240000", "100000"} {
		page.click(fmt.Sprintf("tbody tr:nth-child(%d)", n+1))
		page.wantText("the count", page.text("#matches"), "of 4")
		page.wantText("the copy", page.text("#attributes"), want)
	}
}

func TestTableThatWasCutSaysSo(t *testing.T) {
	page := open(t, "", analysis.Options{}, reporttest.NewProcess(42).Serve(80, 1))
	page.click("#tab-scopes")
	page.wantText("the tab", page.text("#tab-scopes"), "50 of 80")
	page.wantText("the table", page.text("#table"), "The others took")
}

func TestWarningsAreShown(t *testing.T) {
	r := reporttest.Report("", analysis.Options{Timeline: true}, reporttest.NewProcess(42).Serve(1, 1))
	for n := range 100 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("rank%d.json is cut short", n))
	}
	r.Warnings = append(r.Warnings, reporttest.HostileNames...)
	page := openReport(t, r)
	page.click("#tab-anomalies")
	for _, warning := range r.Warnings[98:] {
		page.wantText("the notices", page.text("#notices"), safetext.Clean(warning))
		page.wantText("the anomalies", page.text("#table"), safetext.Clean(warning))
	}
	if height := eval[int](page, `view.height`); height < 300 {
		t.Errorf("the warnings leave %d pixels to the timeline", height)
	}
}

func TestBlockedScopeLeadsToItsBlocker(t *testing.T) {
	page := open(t, "", analysis.Options{}, reporttest.NewProcess(42).Serve(2, 3))
	page.click("#tab-scopes")
	page.click("tbody tr")
	page.wantText("the slowest scope", page.text("#details h2"), "infer 1")
	page.wantText("its blocker", page.facts("facts")["Blocked by"], "infer 0", "ab000000000000000000000000000001")
	page.click("#facts dd p a")
	page.wantText("the selection", page.text("#details h2"), "infer 0")
}

func TestAnomaliesAndTheCapAreShown(t *testing.T) {
	p := reporttest.NewProcess(42).Serve(4, 3)
	p.Losses = []activity.Loss{{Reason: string(anomaly.BadTimestamps), Count: 1200}}
	page := open(t, "", analysis.Options{MaxEvents: 50}, p)
	page.wantText("the notices", page.text("#notices"), "after 50 events", "70 more")
	page.click("#tab-anomalies")
	page.wantText("the anomalies", page.text("#table"), "bad_timestamps", "1,200 operations dropped", anomaly.BadTimestamps.Row().Remedy)
	page.click("#tab-scopes")
	for _, row := range []string{"first", "last"} { // whose summaries the timeline may lack
		page.click("tbody tr:" + row + "-child")
	}
}

func TestEmptyPage(t *testing.T) {
	page := open(t, "", analysis.Options{})
	page.press("wd]f/x" + kb.Enter) // the slash leads to the search box
	page.clickAt(point{600, 300})
	page.wantText("the page", page.text("body"), "No GPU work was recorded.", "no GPU work to judge", "0 found")
}

func TestLightAndDark(t *testing.T) {
	page := openService(t)
	isDark := func() bool { return eval[bool](page, `context.getImageData(2, 2, 1, 1).data[0] < 100`) }
	light := !isDark()
	page.preferScheme("dark")
	page.do()
	dark := isDark()
	page.click("#theme")
	if !light || !dark || isDark() {
		t.Errorf("light at first: %t; dark when preferred: %t; light again after the switch: %t", light, dark, !isDark())
	}
}

func TestCanvasStaysSharpOnAnotherScreen(t *testing.T) {
	page := openService(t)
	page.do(chromedp.EmulateViewport(windowWidth, windowHeight, chromedp.EmulateScale(2)))
	page.preferScheme("dark") // an emulated scale alone does not make the browser look at media queries
	page.do()
	if got := eval[int](page, `canvas.width`); got != 2*windowWidth {
		t.Errorf("the canvas is %d pixels wide, want %d", got, 2*windowWidth)
	}
}

func TestNamesStayText(t *testing.T) {
	p := reporttest.NewProcess(42).Misname()
	p.Losses = []activity.Loss{{Reason: reporttest.HostileNames[1], Count: 1}}
	title := strings.Join(reporttest.HostileNames, " ")
	page := open(t, title, analysis.Options{}, p)
	page.wantText("the title", page.text("h1"), safetext.Clean(title))
	wantNoMarkup := func() {
		t.Helper()
		if !eval[bool](page, `!window.hacked && document.scripts.length === 2 && document.images.length === 0`) {
			t.Fatal("a name became markup")
		}
		if strings.ContainsAny(page.text("body"), "\x1b\u009b\u202e\u2028") {
			t.Error("the page has control characters")
		}
	}
	for _, name := range reporttest.HostileNames {
		name = safetext.Clean(name)
		page.press("0")
		page.clickAt(eval[point](page, `{
			const box = boxOf(matching(%q).find((i) => templateOf(i).isOperation));
			({ x: box.left + 5, y: canvas.getBoundingClientRect().top + box.top + 5 })
		}`, name))
		page.wantText("the range", page.facts("facts")["Ranges"], name)
		page.wantText("the attribute", page.facts("attributes")[name], name)
		wantNoMarkup()
	}
	for n := range page.count("#tabs button") {
		page.click(fmt.Sprintf("#tabs button:nth-child(%d)", n+1))
		wantNoMarkup()
	}
	page.wantText("the anomaly", page.text("#table"), reporttest.HostileNames[1])
}

// Every test fails if the page asks for anything. This one shows that it could not even if it tried.
func TestPolicyForbidsTheNetwork(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	page := openService(t)
	if faults := page.takeFaults(); len(faults) > 0 {
		t.Errorf("on loading: %q", faults)
	}
	refused := eval[[]string](page, `new Promise((done) => {
		const refused = [];
		addEventListener("securitypolicyviolation", (e) => refused.push(e.effectiveDirective) === 2 && done(refused.sort()));
		fetch(%[1]q).catch(() => {});
		new Image().src = %[1]q;
	})`, server.URL)
	page.do(chromedp.Navigate("about:blank"))
	if faults := page.takeFaults(); len(faults) == 0 {
		t.Error("the tab saw nothing of these attempts, so it would miss the page's own")
	}
	if !slices.Equal(refused, []string{"connect-src", "img-src"}) || requests.Load() != 0 {
		t.Errorf("the policy refused %q, and %d requests got through", refused, requests.Load())
	}
}
