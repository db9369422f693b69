package report_test

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func reportOf(opts analysis.Options, processes ...*reporttest.Process) *report.Report {
	return reporttest.Report("", opts, processes...)
}

func textOf(t *testing.T, r *report.Report, anomalies anomaly.Counts, opts report.TextOptions) string {
	t.Helper()
	var text strings.Builder
	r.Anomalies = anomalies
	if err := r.WriteText(&text, opts); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// words makes text the same however it was wrapped or aligned.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(words(text), part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// training has two steps, the second of which takes twice as long.
func training(rank int64) *reporttest.Process {
	p := reporttest.NewProcess(100+rank, attr.Rank.Int64(rank))
	p.Devices[0].Model = "Example GPU"
	for step, name := range []string{"ProfilerStep#1", "ProfilerStep#2"} {
		p.Range(1, int64(step+1)*10e6, name, &activity.Scope{Step: true}, func(now int64) int64 {
			return p.Launch(1, now, reporttest.Kernel("forward"), int64(step+1)*(rank+1)*1e6)
		})
	}
	return p
}

func TestText(t *testing.T) {
	r := reporttest.Report("serve", analysis.Options{}, reporttest.NewProcess(42).Serve(8, 3))
	got := textOf(t, r, anomaly.Counts{"no_launch": 1, "bad_timestamps": 1200, "late": 0}, report.TextOptions{})
	const golden = "testdata/service.txt"
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("-want +got (-update accepts it):\n%s", diff)
	}
}

func TestTextTellsProcessesApart(t *testing.T) {
	text := textOf(t, reportOf(analysis.Options{}, training(2), training(0)), nil, report.TextOptions{})
	wantParts(t, text, "rank 0 · GPU 0 Example GPU 12.0 ms 3.00 ms 25%", "rank 2 · GPU 0 Example GPU 16.0 ms 9.00 ms 56%",
		"forward 12.0 ms 100.0% 4 3.00 ms", "Slowest steps time busy idle ProfilerStep#2 rank 2 · GPU 0 6.01 ms", "No anomalies")
	if strings.Contains(text, "Simulated") {
		t.Errorf("a real GPU is called simulated:\n%s", text)
	}
}

func TestTextOfWorkThatNothingOwns(t *testing.T) {
	p := reporttest.NewProcess(1)
	p.Launch(1, 1000, reporttest.Kernel("short"), 1e6)
	p.Launch(1, 5e9+1000, reporttest.Kernel("long"), 7e6)
	wantParts(t, textOf(t, reportOf(analysis.Options{}, p), nil, report.TextOptions{}),
		"Busiest windows time busy idle window at 5.00 s 7.01 ms 7.00 ms")
}

func TestTextOfNothing(t *testing.T) {
	wantParts(t, textOf(t, reportOf(analysis.Options{}), nil, report.TextOptions{}), "No GPU work was recorded.")
}

func TestTextHasEveryAnomalyWithItsRemedy(t *testing.T) {
	counts := anomaly.Counts{}
	for _, row := range anomaly.Rows() {
		counts.Add(row.Reason, 2)
	}
	text := textOf(t, reportOf(analysis.Options{}), counts, report.TextOptions{})
	for _, row := range anomaly.Rows() {
		extent := "2 " + string(row.Unit)
		if row.Unit == anomaly.Processes {
			extent = "an unknown amount lost in 2 of"
		}
		wantParts(t, text, string(row.Reason)+": "+extent, words(row.Cause+" Remedy: "+row.Remedy))
	}
}

func TestTextStaysTextAndFits(t *testing.T) {
	long := reporttest.NewProcess(2).Serve(2, 1)
	long.Launch(1, 1e9, reporttest.Kernel(strings.Repeat("注意", 200)), 1e6)
	r := reporttest.Report(strings.Join(reporttest.HostileNames, ""), analysis.Options{}, reporttest.NewProcess(1).Misname(), long)
	anomalies := anomaly.Counts{strings.Repeat(reporttest.HostileNames[3], 9): 1, "unowned": 1}
	ownColors := regexp.MustCompile("\x1b\\[(0|1|2|3[1-6])m")
	for _, width := range []int{60, 80, 100, 120} {
		text := textOf(t, r, anomalies, report.TextOptions{Width: width})
		for line := range strings.SplitSeq(text, "\n") {
			if safetext.Clean(line) != line || safetext.Width(line) > width {
				t.Errorf("not plain text within %d columns: %q", width, line)
			}
		}
		wantParts(t, text, `\x1b]0;title\a`)

		colored := textOf(t, r, anomalies, report.TextOptions{Width: width, Color: true})
		if colored == text || words(ownColors.ReplaceAllString(colored, "")) != words(text) {
			t.Errorf("colour should add colours alone:\n%q", colored)
		}
	}
}

func TestUsageAddsUpToTheBusyTime(t *testing.T) {
	p := reporttest.NewProcess(1)
	const batch = "step label.model=llama traceparent=none;weight=3;phase=prefill;label.tenant=acme " +
		"traceparent=00-ab000000000000000000000000000001-0000000000000001-00;phase=decode"
	now := p.Range(1, 1000, batch, nil, func(now int64) int64 { return p.Launch(1, now, reporttest.Kernel("gemm"), 8e6) })
	p.Launch(1, now, reporttest.Kernel("unowned"), 2e6)
	r := reportOf(analysis.Options{}, p)
	wantParts(t, textOf(t, r, nil, report.TextOptions{}),
		"step · prefill · model=llama tenant=acme 6.00 ms 60.0%", "step · decode · model=llama 2.00 ms 20.0%", "(no name or labels) 2.00 ms")
	var out strings.Builder
	if err := r.WriteJSON(&out); err != nil {
		t.Fatal(err)
	}
	wantParts(t, out.String(), `"usage": [ { "name": "step", "labels": { "model": "llama", "tenant": "acme" }, "phase": "prefill", "time_ns": 6000000 }`)
}
