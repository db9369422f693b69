package browser

import (
	"slices"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestTabReachesEveryControlWithAVisibleFocus(t *testing.T) {
	page := openService(t)
	page.click("#tab-kernels")
	page.click("tbody tr")
	page.click("h1")
	const controls = `[...document.querySelectorAll("a, button:enabled, input, canvas, aside, #divider, tbody tr:first-child")]`
	var reached []int
	count := eval[int](page, controls+`.length`)
	for range count {
		page.press(kb.Tab)
		reached = append(reached, eval[int](page, controls+`.indexOf(document.activeElement)`))
		if !eval[bool](page, `getComputedStyle(document.activeElement.closest(".search") ?? document.activeElement).outlineStyle === "solid"`) {
			t.Errorf("the focus cannot be seen on %s", eval[string](page, `document.activeElement.outerHTML`))
		}
	}
	if !slices.IsSorted(reached) || reached[0] != 0 || len(slices.Compact(reached)) != count {
		t.Errorf("Tab reached %v of %d controls", reached, count)
	}
}

func TestBrowserKeepsItsShortcuts(t *testing.T) {
	page := openService(t)
	page.click("#tab-kernels")
	cancelled := eval[[]string](page, `[...document.querySelectorAll("tbody tr, canvas, #divider, aside")].flatMap((node) =>
		[{ key: "F5" }, { key: "Tab" }, { key: "f", ctrlKey: true }, { key: "[", metaKey: true }, { key: "ArrowLeft", altKey: true }, { key: "Home", altKey: true }]
			.filter((press) => !node.dispatchEvent(new KeyboardEvent("keydown", { ...press, bubbles: true, cancelable: true })))
			.map(({ key }) => key + " on " + node.tagName))`)
	if len(cancelled) > 0 {
		t.Errorf("the page cancelled %q", cancelled)
	}
}

func TestKeysDoWhatTheMouseDoes(t *testing.T) {
	page := openService(t)
	page.click("#tab-kernels")
	eval[bool](page, `!document.querySelector("tbody tr").focus()`)
	page.press(kb.ArrowDown + kb.Enter)
	page.wantText("the second row's kernel", page.text("#details h2"), "softmax")

	eval[bool](page, `!canvas.focus()`)
	visited := map[int]bool{}
	for range eval[int](page, `rows.length`) {
		visited[eval[int](page, `rows.indexOf(rowOf(selection.event))`)] = true
		page.pressWith(kb.ModifierShift, kb.ArrowUp)
	}
	if want := eval[int](page, `rows.length`); len(visited) != want {
		t.Errorf("Shift+↑ visited %d of %d rows", len(visited), want)
	}
	before := page.find("infer 1", 0).Y
	page.press("c")
	if after := page.find("infer 1", 0).Y; after >= before {
		t.Errorf("folding the first thread moved the second from %.0f to %.0f", before, after)
	}

	height := eval[int](page, `view.height`)
	page.press(kb.Tab + kb.ArrowDown)
	if got := eval[int](page, `view.height`); got <= height {
		t.Errorf("moving the divider down took the timeline from %d pixels to %d", height, got)
	}
}
