package report_test

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestCutListsSayHowMuchTheRestHold(t *testing.T) {
	p := reporttest.NewProcess(1)
	for n := range int64(60) {
		p.Range(1, (n+1)*10e6, "infer", reporttest.Request(uint64(n+1)), func(now int64) int64 {
			return p.Launch(1, now, reporttest.Kernel(fmt.Sprint("kernel", n)), 992_000)
		})
	}
	r := reportOf(analysis.Options{Timeline: true}, p)
	wantParts(t, textOf(t, r, nil, report.TextOptions{}), "50 more 49.6 ms 83.3% 50", "55 more, together 55.0 ms")
	var page strings.Builder
	if err := r.WriteHTML(&page); err != nil || !strings.Contains(page.String(), `"outOf":"60","note":"The others took 10.0 ms together."`) {
		t.Errorf("the page does not say what its table of scopes leaves out (%v)", err)
	}
}

func TestEveryOutputSaysWhenTheTimelineIsFull(t *testing.T) {
	r := reportOf(analysis.Options{Timeline: true, MaxEvents: 50}, reporttest.NewProcess(1).Serve(4, 3))
	if r.Timeline.Omitted != 70 {
		t.Errorf("omitted %d of 120 events, want 70", r.Timeline.Omitted)
	}
	for name, write := range writers(r) {
		var out strings.Builder
		if err := write(&out); err != nil {
			t.Fatal(err)
		}
		for _, part := range []string{"full after 50 events and leaves out 70 more", "Simulated GPU:"} {
			if !strings.Contains(words(out.String()), part) {
				t.Errorf("%s does not say %q", name, part)
			}
		}
	}
	wantParts(t, textOf(t, r, nil, report.TextOptions{}), "44 operations")
}

func writers(r *report.Report) map[string]func(io.Writer) error {
	return map[string]func(io.Writer) error{
		"text":   func(w io.Writer) error { return r.WriteText(w, report.TextOptions{}) },
		"html":   r.WriteHTML,
		"chrome": r.WriteChrome,
		"json":   r.WriteJSON,
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	reader, closed := io.Pipe()
	reader.Close()
	for name, write := range writers(reportOf(analysis.Options{Timeline: true}, reporttest.NewProcess(1).Serve(1, 1))) {
		if err := write(closed); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	totalsOnly := reportOf(analysis.Options{})
	if totalsOnly.WriteHTML(io.Discard) == nil || totalsOnly.WriteChrome(io.Discard) == nil {
		t.Error("a report with no timeline wrote one")
	}
}

func TestReportsOfARunThatGoesOn(t *testing.T) {
	collector := analysis.NewCollector(analysis.Options{Timeline: true})
	var wg sync.WaitGroup
	for pid := range int64(4) {
		wg.Go(func() { reporttest.NewProcess(pid+1).Serve(10, 3).Map(collector, nil) })
		wg.Go(func() {
			for name, write := range writers(&report.Report{Result: collector.Result()}) {
				if err := write(io.Discard); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		})
	}
	wg.Wait()
	wantParts(t, textOf(t, &report.Report{Result: collector.Result()}, nil, report.TextOptions{}), "440 operations")
}

func TestNamesCannotEndThePagesData(t *testing.T) {
	var page strings.Builder
	r := reporttest.Report(strings.Join(reporttest.HostileNames, ""), analysis.Options{Timeline: true}, reporttest.NewProcess(1).Misname())
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for markup, want := range map[string]int{"<script": 2, "</script": 2, "<img": 0, "<!--": 0, "\x1b": 0, "\u202e": 0, `"use strict"`: 1} {
		if got := strings.Count(page.String(), markup); got != want {
			t.Errorf("the page has %q %d times, want %d", markup, got, want)
		}
	}
}

// BenchmarkReport maps and writes 100,000 operations, with their calls and ranges.
func BenchmarkReport(b *testing.B) {
	p := reporttest.NewProcess(1).Serve(2000, 16)
	for name, opts := range map[string]analysis.Options{"totals": {}, "timeline": {Timeline: true}} {
		b.Run(name, func(b *testing.B) {
			before := liveHeap()
			var r *report.Report
			for b.Loop() {
				r = reportOf(opts, p)
			}
			b.ReportMetric(float64(liveHeap()-before)/1e6, "kept-MB")
			runtime.KeepAlive(r)
		})
	}
	for name, write := range writers(reportOf(analysis.Options{Timeline: true}, p)) {
		b.Run(name, func(b *testing.B) {
			var out strings.Builder
			for b.Loop() {
				out.Reset()
				if err := write(&out); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(out.Len())/1e6, "file-MB")
		})
	}
}
