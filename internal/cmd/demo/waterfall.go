package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

type span = otlptest.Span

// style describes the terminal.
type style struct {
	width int
	color bool
}

// A pen draws one sort of bar. The glyphs differ so that colour is not needed.
type pen struct{ glyph, color, meaning string }

var (
	cpuPen     = pen{"─", "34", "CPU"}
	gpuPen     = pen{"█", "32", "GPU"}
	summaryPen = pen{"░", "33", "first launch to last result"}
	blockerPen = pen{"▒", "31", "another request on the GPU"}
)

func (s style) draw(p pen, cells int) string {
	bar := strings.Repeat(p.glyph, cells)
	if s.color {
		return "\x1b[" + p.color + "m" + bar + "\x1b[0m"
	}
	return bar
}

func typeOf(s span) string { return s.Attributes.Text(string(attr.Type)) }

func penFor(s span) pen {
	switch {
	case typeOf(s) == attr.TypeWait:
		return blockerPen
	case typeOf(s) == attr.TypeSummary, typeOf(s) == attr.TypeShare:
		return summaryPen
	case s.Attributes.Int(string(attr.OpCount)) > 0:
		return gpuPen
	}
	return cpuPen
}

// A row is a span, and its name with the tree's branches in front.
type row struct {
	span
	label string
}

// tree returns a trace's spans, depth first. It leaves out API calls, whose
// operations move up to take their place.
func tree(spans []span, traceID string) []row {
	spans = slices.DeleteFunc(slices.Clone(spans), func(s span) bool { return s.TraceID != traceID })
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.Start, b.Start) })
	known := map[string]bool{}
	for _, s := range spans {
		known[s.SpanID] = true
	}
	byParent := map[string][]span{}
	for _, s := range spans {
		if !known[s.ParentID] {
			s.ParentID = ""
		}
		byParent[s.ParentID] = append(byParent[s.ParentID], s)
	}

	var rows []row
	var descend func(parent, indent string)
	descend = func(parent, indent string) {
		var children []span
		for _, s := range byParent[parent] {
			if typeOf(s) == attr.TypeCall {
				children = append(children, byParent[s.SpanID]...)
			} else {
				children = append(children, s)
			}
		}
		for i, s := range children {
			branch, below := "├─ ", "│  "
			if parent == "" {
				branch, below = "", ""
			} else if i == len(children)-1 {
				branch, below = "└─ ", "   "
			}
			rows = append(rows, row{s, indent + branch + safetext.Clean(s.Name)})
			descend(s.SpanID, indent+below)
		}
	}
	descend("", "")
	return rows
}

// writeWaterfall draws one trace, which must have a span.
func writeWaterfall(w io.Writer, spans []span, traceID string, st style) {
	const timeColumns = 10
	rows := tree(spans, traceID)
	begin, end, labelColumns := rows[0].Start, rows[0].End, 0
	for _, r := range rows {
		begin, end = min(begin, r.Start), max(end, r.End)
		labelColumns = max(labelColumns, safetext.Width(r.label))
	}
	labelColumns = min(labelColumns, max(st.width/2, 10))
	cells := min(max(st.width-labelColumns-timeColumns-3, 10), 100)
	cell := func(t int64) int { return int((t - begin) * int64(cells) / max(end-begin, 1)) }
	line := func(label, took string, p pen, from, to int64) {
		first := min(cell(from), cells-1)
		fmt.Fprintf(w, "%s %*s  %s%s\n", safetext.Fit(label, labelColumns), timeColumns, took,
			strings.Repeat(" ", first), st.draw(p, max(cell(to)-first, 1)))
	}

	for _, r := range rows {
		line(r.label, duration(r.End-r.Start), penFor(r.span), r.Start, r.End)
	}
	for _, other := range blockers(rows) {
		if from, to := gpuExtent(spans, other); from < end && to > begin {
			line(fmt.Sprintf("(trace %.8s)", other), "", blockerPen, max(from, begin), min(to, end))
		}
	}
	fmt.Fprintln(w)
	for _, p := range []pen{cpuPen, gpuPen, summaryPen, blockerPen} {
		fmt.Fprintf(w, "  %s %s", st.draw(p, 2), p.meaning)
	}
	fmt.Fprintln(w)
}

// blockers returns the traces to which the rows' summaries link.
func blockers(rows []row) (traces []string) {
	for _, r := range rows {
		for _, link := range r.Links {
			if typeOf(r.span) == attr.TypeSummary {
				traces = append(traces, link.TraceID)
			}
		}
	}
	return traces
}

// gpuExtent returns when a trace's first operation began and its last one ended.
func gpuExtent(spans []span, traceID string) (start, end int64) {
	start = math.MaxInt64
	for _, s := range spans {
		if s.TraceID == traceID && penFor(s) == gpuPen {
			start, end = min(start, s.Start), max(end, s.End)
		}
	}
	return start, end
}

// withMost returns the span, of those in the given traces, with the highest value of an attribute.
func withMost(key attribute.Key, spans []span, traces []string) (span, bool) {
	spans = slices.DeleteFunc(slices.Clone(spans), func(s span) bool {
		return s.Attributes[string(key)] == nil || !slices.Contains(traces, s.TraceID)
	})
	if len(spans) == 0 {
		return span{}, false
	}
	return slices.MaxFunc(spans, func(a, b span) int {
		return cmp.Compare(a.Attributes.Int(string(key)), b.Attributes.Int(string(key)))
	}), true
}

// writeExplanation spells out a share, and the links by which it names those in its way.
func writeExplanation(w io.Writer, share span) {
	fmt.Fprintf(w, "Its span %q says: %s.\n", share.Name, safetext.Clean(share.Attributes.Text(string(attr.Explanation))))
	for _, link := range share.Links {
		if name := link.Attributes.Text(string(attr.BlockerName)); name != "" {
			fmt.Fprintf(w, "  %s went to the %s of trace %s\n", duration(link.Attributes.Int(string(attr.BlockerTime))), safetext.Clean(name), link.TraceID)
		}
	}
}

// writeVerdict spells out a summary span.
func writeVerdict(w io.Writer, summary span) {
	a := summary.Attributes
	fmt.Fprintf(w, "Its summary for %s: busy %s, blocked %s, idle %s.\n",
		safetext.Clean(cmp.Or(a.Text(string(attr.HardwareModel)), "the GPU")),
		duration(a.Int(string(attr.SummaryBusy))), duration(a.Int(string(attr.SummaryBlocked))),
		duration(a.Int(string(attr.SummaryIdle))))
	for _, link := range summary.Links {
		fmt.Fprintf(w, "  blocked %s by trace %s\n", duration(link.Attributes.Int(string(attr.BlockerTime))), link.TraceID)
	}
}

func duration(ns int64) string {
	if ns < 1e6 {
		return fmt.Sprintf("%.1f µs", float64(ns)/1e3)
	}
	return fmt.Sprintf("%.1f ms", float64(ns)/1e6)
}
