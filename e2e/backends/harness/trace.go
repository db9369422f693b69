package harness

import (
	"fmt"
	"slices"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

// A Span is a span as a backend returns it.
type Span = otlptest.Span

// A Trace is the spans of one trace, in no order.
type Trace []Span

// Where returns the spans that pass a test.
func (t Trace) Where(keep func(Span) bool) Trace {
	return slices.DeleteFunc(slices.Clone(t), func(s Span) bool { return !keep(s) })
}

// Named returns the spans with a name.
func (t Trace) Named(name string) Trace { return t.Where(func(s Span) bool { return s.Name == name }) }

// OfType returns the spans whose gpu.activity.type is one of these.
func (t Trace) OfType(types ...string) Trace {
	return t.Where(func(s Span) bool { return slices.Contains(types, s.Attributes.Text("gpu.activity.type")) })
}

// Span returns the span with an id, or the zero Span.
func (t Trace) Span(id string) Span {
	for i := range t {
		if t[i].SpanID == id {
			return t[i]
		}
	}
	return Span{}
}

// Path returns the names from the root down to a span, such as "forward > embed > relu".
// A parent that is missing shows as "?".
func (t Trace) Path(s Span) string {
	switch {
	case s.SpanID == "":
		return "?"
	case s.ParentID == "":
		return s.Name
	}
	return t.Path(t.Span(s.ParentID)) + " > " + s.Name
}

// HasPaths returns a check that a trace has spans of just these paths. It leaves API
// calls and waits out, since the time that one takes decides whether it gets a span.
func HasPaths(want ...string) func(Trace) error {
	want = slices.Sorted(slices.Values(want))
	return func(t Trace) error {
		var got []string
		for _, s := range t {
			if kind := s.Attributes.Text("gpu.activity.type"); kind != "call" && kind != "wait" {
				got = append(got, t.Path(s))
			}
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("its spans differ (-want +got):\n%s", diff)
		}
		return nil
	}
}
