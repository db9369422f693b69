package browser

import (
	"slices"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
)

// openLarge shows 100,000 operations, with as many calls and 65,000 ranges.
func openLarge(tb testing.TB) *tab {
	return open(tb, "", analysis.Options{}, reporttest.NewProcess(42).Serve(2000, 16))
}

func TestHundredThousandOperations(t *testing.T) {
	page := openLarge(t)
	page.wantText("the overview", page.text("#overview"), "100,000 operations")

	// What keeps it smooth: a frame draws no more than a box for each pixel of each row.
	counts := eval[[]int](page, `{
		let boxes = 0;
		context.fillRect = () => boxes++;
		paint();
		delete context.fillRect;
		[boxes, (rows.length + 1) * view.width]
	}`)
	if counts[0] < 100 || counts[0] > counts[1] {
		t.Errorf("a frame drew %d boxes, want at most %d", counts[0], counts[1])
	}

	page.search("softmax")
	page.wantText("the count", page.text("#matches"), "32,000 found")
	page.click("#previous")
	page.press(kb.Escape + kb.Escape)
	page.clickAt(page.find("softmax", 31_999))
	page.wantText("the last kernel", page.facts("facts")["Ranges"], "infer 1999 › attention")
}

// BenchmarkFrame sweeps from the whole run down to single kernels. Each frame is
// read back, so that its time includes rasterising, here without a GPU.
func BenchmarkFrame(b *testing.B) {
	page := openLarge(b)
	loaded := eval[float64](page, `performance.getEntriesByType("navigation")[0].loadEventEnd`)
	var frames []float64
	for b.Loop() {
		frames = append(frames, eval[[]float64](page, `(() => {
			const times = [];
			for (showAll(); viewSpan() > 50e3; zoom(1.2), pan(40)) {
				const start = performance.now();
				paint();
				context.getImageData(0, 0, 1, 1);
				times.push(performance.now() - start);
			}
			return times;
		})()`)...)
	}
	slices.Sort(frames)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(loaded, "load-ms")
	b.ReportMetric(frames[len(frames)/2], "median-ms/frame")
	b.ReportMetric(frames[len(frames)*99/100], "p99-ms/frame")
}
