package browser

import (
	"flag"
	"fmt"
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
	selectFlag = flag.String("select", "", "select a match of this `search`, or with \"row\" the first row of the tab")
	matchFlag  = flag.Int("match", 1, "the `number` of the match to select")
	keysFlag   = flag.String("keys", "", "`keys` to press after selecting, such as sss to zoom out")
	tabFlag    = flag.String("tab", "", "the `id` of the tab to show, such as scopes")
	sizeFlag   = flag.String("size", "1440x860", "the size of the window")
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
	var width, height int64
	_, err = fmt.Sscanf(*sizeFlag, "%dx%d", &width, &height)
	page.check(err)
	page.do(chromedp.EmulateViewport(width, height, chromedp.EmulateScale(*scaleFlag)), chromedp.Reload())
	if *tabFlag != "" {
		page.click("#tab-" + *tabFlag)
	}
	if *selectFlag == "row" {
		page.click("#table [tabindex], .finding")
	} else if *selectFlag != "" {
		page.search(*selectFlag + strings.Repeat(kb.Enter, *matchFlag) + kb.Escape)
	}
	page.press(*keysFlag)
	page.click("h1") // takes the pointer off the table

	png, err := chromedp.Run(page.ctx, chromedp.CaptureScreenshot())
	page.check(err)
	page.check(os.WriteFile(*pngFlag, png, 0o644))
}
