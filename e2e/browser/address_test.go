package browser

import (
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
)

// state describes all that the address should hold.
func (t *tab) state() string {
	t.Helper()
	return eval[string](t, `JSON.stringify([selection.event, byId("details").innerText, byId("search").value,
		byId("matches").value, Math.round(view.from / 100), byId("shown").value, currentTab.id])`)
}

// address waits until the page has written its last change.
func (t *tab) address() string {
	t.Helper()
	return eval[string](t, `new Promise((done) => setTimeout(() => done(location.href), 2 * REPLACE_DELAY))`)
}

// navigate runs a statement that leads to another address of the same page.
func (t *tab) navigate(statement string) {
	t.Helper()
	eval[bool](t, `new Promise((done) => { addEventListener("hashchange", () => done(true)); %s })`, statement)
	t.do()
}

func (t *tab) wantState(when, want string) {
	t.Helper()
	if got := t.state(); got != want {
		t.Errorf("%s the page shows\n%s\nwant\n%s", when, got, want)
	}
}

func TestReloadAndLinkKeepTheView(t *testing.T) {
	page := openService(t)
	page.click("#tab-copies")
	page.search("half, 256" + kb.Enter + kb.Enter + kb.Tab)
	page.press("ssd")
	want, link := page.state(), page.address()
	page.do(chromedp.Reload())
	page.wantState("after a reload", want)
	page.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	page.wantState("behind a link", want)
}

func TestBackUndoesOneKindOfChangeAtATime(t *testing.T) {
	page := openService(t)
	var states []string
	for _, change := range []func(){
		func() { page.clickAt(page.find("softmax", 0)) },
		func() { page.press("]") },
		func() { page.press("w"); page.press("w"); page.press("d") },
		func() { page.search("so"); page.press("ft") },
		func() { page.click("#tab-scopes") },
	} {
		states = append(states, page.state())
		change()
	}
	last := page.state()
	for n := range states {
		page.navigate("history.back()")
		page.wantState("after Back", states[len(states)-1-n])
	}
	page.navigate("history.go(5)")
	page.wantState("after Forward", last)
}

func TestAddressStaysText(t *testing.T) {
	page := openService(t)
	start := page.state()
	for _, nonsense := range []string{"event=-2", "event=1e9", "event=1.5", "event=__proto__&tab=constructor", "from=9&to=1", "from=1&to=Infinity", "%&=%zz"} {
		page.navigate(`location.hash = "` + nonsense + `"`)
		page.wantState("with "+nonsense, start)
	}
	for _, name := range append(reporttest.HostileNames[:3:3], `a&event=3#"100%+`) {
		page.navigate(`location.hash = "search=` + url.QueryEscape(name) + `"`)
		page.press("w") // makes the page write the address itself
		page.address()
		page.do(chromedp.Reload())
		if got := eval[string](page, `byId("search").value`); got != name {
			t.Errorf("the search is %q, want %q", got, name)
		}
		if !eval[bool](page, `!window.hacked && document.images.length === 0 && selection.event === NONE`) {
			t.Errorf("%q became more than text", name)
		}
	}
}
