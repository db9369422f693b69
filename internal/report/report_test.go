package report_test

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTotalsStayBoundedAndAddUp(t *testing.T) {
	r := report.New(report.Options{})
	addNovelties := func(from, to int) {
		for n := from; n < to; n++ {
			process, name := resource.NewSchemaless(attr.ProcessID.Int(n)), fmt.Sprint("kernel", n)
			r.Add(&spanmap.Span{Resource: process, Name: name, End: 1000, Attributes: []attribute.KeyValue{attr.Type.String("kernel")}})
			r.Add(&spanmap.Span{Resource: process, End: 1000, Attributes: []attribute.KeyValue{
				attr.Type.String(attr.TypeSummary), attr.ScopeName.String(name), attr.SummaryBusy.Int(1000),
			}})
		}
	}
	addNovelties(0, 5000)
	before := liveHeap()
	addNovelties(5000, 50_000)
	if grown := liveHeap() - before; grown > 200_000 {
		t.Errorf("45,000 more processes, kernels and scopes took %d bytes", grown)
	}
	wantParts(t, textOf(t, r, nil, report.TextOptions{}),
		"50,000 operations took 50.0 ms", "(other kernels) 45.9 ms 91.8% 45,904", "4,087 more 4.09 ms", "(other devices) 49.0 ms")
}

func TestEveryOutputSaysWhenTheTimelineIsFull(t *testing.T) {
	r := reportOf(report.Options{Timeline: true, MaxEvents: 50}, reporttest.NewProcess(1).Serve(4, 3))
	if r.Omitted() != 70 {
		t.Errorf("omitted %d of 120 events, want 70", r.Omitted())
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
		"text":   func(w io.Writer) error { return r.WriteText(w, nil, report.TextOptions{}) },
		"html":   func(w io.Writer) error { return r.WriteHTML(w, nil) },
		"chrome": r.WriteChrome,
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	reader, closed := io.Pipe()
	reader.Close()
	for name, write := range writers(reportOf(report.Options{Timeline: true}, reporttest.NewProcess(1).Serve(1, 1))) {
		if err := write(closed); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	totalsOnly := report.New(report.Options{})
	if totalsOnly.WriteHTML(io.Discard, nil) == nil || totalsOnly.WriteChrome(io.Discard) == nil {
		t.Error("a report with no timeline wrote one")
	}
}

func TestConcurrentUse(t *testing.T) {
	r := report.New(report.Options{Timeline: true})
	var wg sync.WaitGroup
	for pid := range int64(4) {
		wg.Go(func() { reporttest.NewProcess(pid+1).Serve(10, 3).Map(r.Add) })
	}
	for name, write := range writers(r) {
		wg.Go(func() {
			if err := write(io.Discard); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	wg.Wait()
	wantParts(t, textOf(t, r, nil, report.TextOptions{}), "440 operations")
}

func TestNamesCannotEndThePagesData(t *testing.T) {
	var page strings.Builder
	r := reportOf(report.Options{Timeline: true, Title: strings.Join(reporttest.HostileNames, "")}, reporttest.NewProcess(1).Misname())
	if err := r.WriteHTML(&page, nil); err != nil {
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
	for name, opts := range map[string]report.Options{"totals": {}, "timeline": {Timeline: true}} {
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
	for name, write := range writers(reportOf(report.Options{Timeline: true}, p)) {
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
