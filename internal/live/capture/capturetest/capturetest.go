// Package capturetest runs live capture into a mapper for tests, and holds every
// batch to the promises of package activity.
package capturetest

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// A Rig is an open Source and all that has come out of it.
type Rig struct {
	activity.Batch // every event so far, and the latest times

	Source *cupti.Source
	Mapper *spanmap.Mapper
	Spans  []spanmap.Span

	tb     testing.TB
	lastID map[int64]uint64 // of each thread's pushes
	open   map[uint64]int64 // the thread of each push
}

// Start opens a Source, which the end of the test closes.
func Start(tb testing.TB, options ...cupti.Option) *Rig {
	tb.Helper()
	source, err := cupti.Open(options...)
	if err != nil {
		tb.Fatal(err)
	}
	r := &Rig{Source: source, tb: tb, lastID: map[int64]uint64{}, open: map[uint64]int64{}}
	r.Mapper = spanmap.New(func(s *spanmap.Span) {
		kept := *s
		kept.Attributes, kept.Events, kept.Links = slices.Clone(s.Attributes), slices.Clone(s.Events), slices.Clone(s.Links)
		r.Spans = append(r.Spans, kept)
	}, spanmap.WithDetail(spanmap.DetailAll))
	tb.Cleanup(func() { _ = source.Close(func(*activity.Batch) {}) })
	return r
}

// Add takes one of the Source's batches.
func (r *Rig) Add(b *activity.Batch) {
	if b.Watermark < r.Watermark || b.Now < r.Now || b.Watermark > b.Now {
		r.tb.Errorf("the watermark went from %d to %d, and now from %d to %d", r.Watermark, b.Watermark, r.Now, b.Now)
	}
	for _, event := range b.Ranges {
		r.checkRange(event)
		if event.Scope != nil {
			scope := *event.Scope
			event.Scope = &scope
		}
		r.Ranges = append(r.Ranges, event)
	}
	r.Ops = append(r.Ops, b.Ops...)
	r.Calls = append(r.Calls, b.Calls...)
	r.Claims = append(r.Claims, b.Claims...)
	r.Allocations = append(r.Allocations, b.Allocations...)
	r.Devices = append(r.Devices, b.Devices...)
	r.Losses = append(r.Losses, b.Losses...)
	r.Watermark, r.Now, r.WallOffset = b.Watermark, b.Now, b.WallOffset
	r.Mapper.Add(b)
}

func (r *Rig) checkRange(e activity.RangeEvent) {
	if e.Time < r.Watermark || e.Thread == 0 {
		r.tb.Errorf("%+v has no thread, or came after the watermark %d", e, r.Watermark)
	}
	switch {
	case e.Kind == activity.Push:
		if _, open := r.open[e.ID]; open || e.ID <= r.lastID[e.Thread] {
			r.tb.Errorf("the ID of %+v is in use, or not above its thread's last", e)
		}
		r.lastID[e.Thread], r.open[e.ID] = e.ID, e.Thread
	case e.Kind == activity.Pop && e.ID != 0:
		if r.open[e.ID] != e.Thread {
			r.tb.Errorf("%+v closes no push of its thread", e)
		}
		delete(r.open, e.ID)
	}
}

// OpenRanges returns how many pushes have come without their pop.
func (r *Rig) OpenRanges() int { return len(r.open) }

// Read reads the Source once.
func (r *Rig) Read() {
	r.tb.Helper()
	if err := r.Source.Read(r.Add); err != nil {
		r.tb.Fatal(err)
	}
}

// ReadUntil reads the Source until a condition holds.
func (r *Rig) ReadUntil(what string, done func() bool) {
	r.tb.Helper()
	WaitFor(r.tb, what, func() bool {
		r.Read()
		return done()
	})
}

// Settle reads until all that has been launched so far is complete.
func (r *Rig) Settle() {
	r.tb.Helper()
	r.Read()
	now := r.Now
	r.ReadUntil("the watermark", func() bool { return r.Watermark > now })
}

// Close closes the Source and the mapper.
func (r *Rig) Close() {
	r.tb.Helper()
	if err := r.Source.Close(r.Add); err != nil {
		r.tb.Fatal(err)
	}
	r.Mapper.Close()
}

// Count returns how often a reason has been counted.
func (r *Rig) Count(reason anomaly.Reason) int {
	return int(r.Mapper.Stats().Anomalies[string(reason)])
}

// Anomalies holds counts by reason.
type Anomalies map[anomaly.Reason]int

// WantAnomalies checks all counts but that of late operations, which a busy
// machine can cause at any time.
func (r *Rig) WantAnomalies(want Anomalies) {
	r.tb.Helper()
	got := Anomalies{}
	for reason, n := range r.Mapper.Stats().Anomalies {
		got[anomaly.Reason(reason)] = int(n)
	}
	delete(got, anomaly.Late)
	maps.DeleteFunc(want, func(_ anomaly.Reason, n int) bool { return n == 0 })
	if !maps.Equal(got, want) {
		r.tb.Errorf("anomalies are %v, want %v", got, want)
	}
}

// WantDetails checks that the losses had these details and no others. Each is a part of the text.
func (r *Rig) WantDetails(want ...string) {
	r.tb.Helper()
	var got []string
	for _, loss := range r.Losses {
		if loss.Detail != "" {
			got = append(got, loss.Detail)
		}
	}
	if !slices.EqualFunc(got, want, strings.Contains) {
		r.tb.Errorf("details are %q, want %q", got, want)
	}
}

// Work is a kind of operation span.
type Work struct {
	Name    string
	Request int    // or 0 if it is in no request's trace
	Method  string // by which the owner was found
}

// Work counts the operation spans.
func (r *Rig) Work() map[Work]int {
	work := map[Work]int{}
	for _, span := range r.Spans {
		if method := Attribute(span.Attributes, attr.CorrelationMethod); method.Type() == attribute.STRING {
			work[Work{span.Name, requestOf(span.TraceID), method.AsString()}]++
		}
	}
	return work
}

// WantWork checks Work.
func (r *Rig) WantWork(want map[Work]int) {
	r.tb.Helper()
	if got := r.Work(); !maps.Equal(got, want) {
		r.tb.Errorf("work is\n%v, want\n%v", got, want)
	}
}

// Attribute returns the value of a key, or the zero Value.
func Attribute(attributes []attribute.KeyValue, key attribute.Key) attribute.Value {
	for _, a := range attributes {
		if a.Key == key {
			return a.Value
		}
	}
	return attribute.Value{}
}

const requestPrefix = "request:"

// Request returns the sampled span of request n, from 1.
func Request(n int) trace.SpanContext {
	id := binary.BigEndian.AppendUint64([]byte(requestPrefix), uint64(n))
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(id), SpanID: trace.SpanID(id[8:]), TraceFlags: trace.FlagsSampled,
	})
}

func requestOf(id trace.TraceID) int {
	if string(id[:8]) != requestPrefix {
		return 0
	}
	return int(binary.BigEndian.Uint64(id[8:]))
}

// Do calls f in a scope of request n.
func Do(n int, f func()) {
	defer capture.PopScope(capture.PushScope("", &activity.Scope{Parent: Request(n)}, nil))
	f()
}

// WaitFor polls a condition, for far longer than it should ever take.
func WaitFor(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
