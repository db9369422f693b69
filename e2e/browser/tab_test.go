package browser

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const (
	windowWidth, windowHeight = 1440, 860
	deadline                  = 3 * time.Minute
)

// All tests share one browser, which the first of them starts.
var chromium struct {
	once sync.Once
	ctx  context.Context
	stop context.CancelFunc
	err  error
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		_ = chromedp.Cancel(chromium.ctx)
		chromium.stop()
	}
}

func startChromium(path string) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.StartTimeout(deadline), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // as root it starts no other way
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	chromium.ctx, _ = chromedp.NewContext(allocator)
	chromium.stop, chromium.err = stop, chromedp.Do(chromium.ctx)
}

// A tab shows one page. The test fails if the page throws, logs an error or asks for anything but itself.
type tab struct {
	testing.TB
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

// open writes the page of some processes and shows it.
func open(tb testing.TB, title string, opts analysis.Options, processes ...*reporttest.Process) *tab {
	tb.Helper()
	opts.Timeline = true
	return openReport(tb, reporttest.Report(title, opts, processes...))
}

func openReport(tb testing.TB, r *report.Report) *tab {
	tb.Helper()
	file, err := os.Create(filepath.Join(tb.TempDir(), "report.html"))
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close()
	if err := r.WriteHTML(file); err != nil {
		tb.Fatal(err)
	}
	return openFile(tb, file.Name())
}

func openFile(tb testing.TB, path string) *tab {
	tb.Helper()
	program := testenv.Program(tb, "chromium", "chromium")
	if chromium.once.Do(func() { startChromium(program) }); chromium.err != nil {
		tb.Fatal(chromium.err)
	}
	ctx, closeTab := chromedp.NewContext(chromium.ctx)
	tb.Cleanup(closeTab)
	page := (&url.URL{Scheme: "file", Path: path}).String()
	t := &tab{TB: tb}
	t.check(chromedp.Listen(ctx, func(event any) { t.watch(event, page) }))
	ctx, cancel := context.WithTimeout(ctx, deadline)
	tb.Cleanup(cancel)
	t.ctx = ctx
	tb.Cleanup(func() {
		for _, fault := range t.takeFaults() {
			tb.Error(fault)
		}
	})
	t.preferScheme("light")
	t.do(chromedp.EmulateViewport(windowWidth, windowHeight), chromedp.Navigate(page))
	return t
}

func (t *tab) watch(event any, page string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if address, _, _ := strings.Cut(e.Request.URL, "#"); address != page {
			t.faults = append(t.faults, "the page asked for "+e.Request.URL)
		}
	case *runtime.EventExceptionThrown:
		t.faults = append(t.faults, "the page threw "+e.ExceptionDetails.Exception.Description)
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" {
			t.faults = append(t.faults, "the browser logged: "+e.Entry.Text)
		}
	}
}

func (t *tab) takeFaults() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	faults := t.faults
	t.faults = nil
	return faults
}

func (t *tab) check(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// do acts, then waits until the page has drawn the result.
func (t *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	t.check(chromedp.Do(t.ctx, actions...))
	eval[bool](t, `new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))`)
}

func eval[T any](t *tab, format string, args ...any) T {
	t.Helper()
	value, err := chromedp.Run(t.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	t.check(err)
	return value
}

func (t *tab) text(selector string) string {
	t.Helper()
	return eval[string](t, `document.querySelector(%q).innerText`, selector)
}

func (t *tab) texts(selector string) []string {
	t.Helper()
	return eval[[]string](t, `[...document.querySelectorAll(%q)].map((node) => node.textContent)`, selector)
}

// facts returns a list of the details panel by its terms.
func (t *tab) facts(id string) map[string]string {
	t.Helper()
	facts, descriptions := map[string]string{}, t.texts("#"+id+" dd")
	for i, term := range t.texts("#" + id + " dt") {
		facts[term] = descriptions[i]
	}
	return facts
}

func (t *tab) click(selector string) {
	t.Helper()
	if len(t.texts(selector)) == 0 {
		t.Fatalf("there is no %s to click", selector)
	}
	t.do(chromedp.Click(chromedp.CSS(selector)))
}

func (t *tab) press(keys string) {
	t.Helper()
	t.do(chromedp.KeyEvent(keys))
}

func (t *tab) pressWith(modifier kb.Modifier, keys string) {
	t.Helper()
	t.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifier)))
}

// count returns how many nodes match a selector.
func (t *tab) count(selector string) int {
	t.Helper()
	return len(t.texts(selector))
}

func (t *tab) search(keys string) {
	t.Helper()
	t.click("#search")
	t.press(keys)
}

func (t *tab) preferScheme(scheme string) {
	t.Helper()
	_, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	t.check(err)
}

// A point is in the window's coordinates.
type point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// find returns the middle of the nth event with a name, on the canvas.
func (t *tab) find(name string, nth int) point {
	t.Helper()
	return eval[point](t, `{
		const box = boxOf(eventsWhere((i) => nameOf(i) === %q && templateOf(i).kind !== "summary")[%d]);
		({ x: (box.left + box.right) / 2, y: canvas.getBoundingClientRect().top + box.top + box.height / 2 })
	}`, name, nth)
}

func (t *tab) clickAt(p point) {
	t.Helper()
	t.do(chromedp.MouseClickXY(p.X, p.Y))
}

func (t *tab) mouse(events ...input.DispatchMouseEventParams) {
	t.Helper()
	for _, event := range events {
		_, err := chromedp.Call(t.ctx, input.DispatchMouseEvent, event)
		t.check(err)
	}
	t.do()
}

func (t *tab) wheel(at point, dx, dy float64, modifiers int64) {
	t.Helper()
	// The typed command leaves out a delta of zero, which the browser insists on.
	_, err := chromedp.Call(t.ctx, cdp.Command[map[string]any, cdp.Empty]{Method: input.DispatchMouseEvent.Method},
		map[string]any{"type": "mouseWheel", "x": at.X, "y": at.Y, "deltaX": dx, "deltaY": dy, "modifiers": modifiers})
	t.check(err)
	t.do()
}

func (t *tab) drag(from, to point) {
	t.Helper()
	left := func(kind input.DispatchMouseEventType, at point, held int64) input.DispatchMouseEventParams {
		return input.DispatchMouseEventParams{Type: kind, X: at.X, Y: at.Y, Button: input.MouseButtonLeft, Buttons: held, ClickCount: 1}
	}
	t.mouse(left(input.DispatchMouseEventTypeMousePressed, from, 1),
		left(input.DispatchMouseEventTypeMouseMoved, to, 1), left(input.DispatchMouseEventTypeMouseReleased, to, 0))
}

// pixels counts those of a colour of the theme, between two heights in the window.
func (t *tab) pixels(color string, top, bottom float64) int {
	t.Helper()
	return eval[int](t, `{
		const want = theme[%q].match(/\d+/g).map(Number);
		const { data } = context.getImageData(0, %f - canvas.getBoundingClientRect().top, canvas.width, %f);
		let count = 0;
		for (let i = 0; i < data.length; i += 4) count += want.every((value, channel) => Math.abs(data[i + channel] - value) < 40);
		count
	}`, color, top, bottom-top)
}
