package browser

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var (
	pageFlag   = flag.String("page", "", "the HTML `file` that TestScreenshot shows")
	pngFlag    = flag.String("png", "screenshot.png", "the `file` that TestScreenshot writes")
	selectFlag = flag.String("select", "", "select a match of this `search`, in place of the top kernel's longest run")
	matchFlag  = flag.Int("match", 1, "the `number` of the match to select")
	keysFlag   = flag.String("keys", "", "`keys` to press after selecting, such as sss to zoom out")
	tabFlag    = flag.String("tab", "1", "the `number` of the tab to show, from 1")
	schemeFlag = flag.String("scheme", "light", "light or dark")
	scaleFlag  = flag.Float64("scale", 1.5, "device pixels to a CSS pixel")
)

func TestScreenshot(t *testing.T) {
	if *pageFlag == "" {
		t.Skip("takes a screenshot when -page names a report")
	}
	path, err := filepath.Abs(*pageFlag)
	if err != nil {
		t.Fatal(err)
	}
	page := openFile(t, path)
	page.preferScheme(*schemeFlag)
	page.do(chromedp.EmulateViewport(windowWidth, windowHeight, chromedp.EmulateScale(*scaleFlag)), chromedp.Reload())
	switch {
	case *selectFlag != "":
		page.search(*selectFlag + strings.Repeat(kb.Enter, *matchFlag) + kb.Escape)
	case len(page.texts("tbody tr")) > 0:
		page.click("tbody tr")
		page.search(kb.Escape) // ends the search, which dims all else
	}
	page.press(*keysFlag)
	page.click("#tabs button:nth-child(" + *tabFlag + ")")
	page.click("h1") // takes the pointer off the table

	png, err := chromedp.Run(page.ctx, chromedp.CaptureScreenshot())
	page.check(err)
	page.check(os.WriteFile(*pngFlag, png, 0o644))
}
