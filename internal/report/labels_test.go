package report_test

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

func TestLongNamesCanBeToldApart(t *testing.T) {
	const same = "bmm_Bfloat16_Bfloat16Bfloat16_Fp32_tile128x64x128_stages5_cluster1x1x1_"
	for want, names := range map[string][]string{
		"…swiglu":  {same + "swiglu", same + "plain"},
		"…stages6": {same + "stages5_" + same, same + "stages6_" + same},
		"#3":       {same + "a_" + same + "x", same + "b_" + same + "x", same + "b_" + same + "y"},
		"é…":       {strings.Repeat("é", 99) + "é", strings.Repeat("é", 99) + "è"},
	} {
		p := reporttest.NewProcess(1)
		for i, name := range names {
			p.Launch(1, int64(i+1)*1e6, reporttest.Kernel(name), 1000)
		}
		for _, width := range []int{60, 100} {
			text := textOf(t, reportOf(analysis.Options{}, p), nil, report.TextOptions{Width: width})
			seen := map[string]bool{}
			for line := range strings.Lines(text) {
				if line != "\n" && seen[line] || safetext.Width(strings.TrimSpace(line)) > width {
					t.Errorf("%q is repeated or too long", line)
				}
				seen[line] = true
			}
			wantParts(t, text, want)
		}
	}
}

func TestChromeThreadIDsFitPerfetto(t *testing.T) {
	p := reporttest.NewProcess(1)
	threads := []int64{5, -7, -8, 1 << 40}
	for i, thread := range threads {
		p.Launch(thread, int64(i+1)*1e6, activity.Op{Name: "k"}, 1000)
	}
	var chrome bytes.Buffer
	var file struct{ TraceEvents []chromeEvent }
	if err := reportOf(analysis.Options{Timeline: true}, p).WriteChrome(&chrome); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(chrome.Bytes(), &file); err != nil {
		t.Fatal(err)
	}
	tids := map[int64]bool{}
	for _, e := range file.TraceEvents {
		if e.Cat == "cuda_runtime" && 0 < e.Tid && e.Tid <= math.MaxUint32 {
			tids[e.Tid] = true
		}
	}
	if len(tids) != len(threads) || !tids[5] || !strings.Contains(chrome.String(), "Thread -7") {
		t.Errorf("the calls are on the threads %v", tids)
	}
}
