package spanmap

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	gocmp "github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/mapperhook"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	epoch = int64(1_700_000_000 * time.Second)
	us    = int64(time.Microsecond)
	ms    = int64(time.Millisecond)
	sec   = int64(time.Second)
)

func withMaxPending(events int) Option { return option(func(c *config) { c.maxPending = events }) }

func withSink(sink correlate.Sink) Option { return mapperhook.WithSink(sink).(Option) }

// A scopeSpy notes the scope of the latest operation.
type scopeSpy struct{ latest *correlate.Scope }

func (s *scopeSpy) Launch(l *correlate.Launch) {
	if len(l.Ops) > 0 {
		s.latest = l.Owner.Scope
	}
}

func (*scopeSpy) Range(*correlate.Range)                         {}
func (*scopeSpy) Mark(*correlate.Mark)                           {}
func (*scopeSpy) Allocation(*correlate.Allocation)               {}
func (*scopeSpy) Settled(correlate.Progress, []*correlate.Scope) {}

// request returns the context of an application's span, whose ids both spell n.
func request(n uint64) trace.SpanContext {
	c := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
	binary.BigEndian.PutUint64(c.TraceID[8:], n)
	binary.BigEndian.PutUint64(c.SpanID[:], n)
	return trace.NewSpanContext(c)
}

func unsampled(n uint64) trace.SpanContext { return request(n).WithTraceFlags(0) }

// requestOf returns the n of request(n), or 0 for an id that the mapper made.
func requestOf(id trace.SpanID) uint64 {
	if n := binary.BigEndian.Uint64(id[:]); n < 1<<32 {
		return n
	}
	return 0
}

// A script feeds a mapper by hand, and keeps its spans. Its times count from epoch.
type script struct {
	*Mapper
	detail Detail
	t      testing.TB
	batch  activity.Batch
	lastID uint64
	spans  spans
}

func newScript(t testing.TB, options ...Option) *script {
	s := &script{t: t}
	s.Mapper = New(s.spans.keep, append([]Option{WithSeed([]byte("test"))}, options...)...)
	s.detail = s.Mapper.spans.details.first
	return s
}

// A host is one thread of a script.
type host struct {
	*script
	id     int64
	open   []uint64
	claims []uint64
}

func (s *script) thread(id int64) *host { return &host{script: s, id: id} }

func (h *host) event(e activity.RangeEvent) uint64 {
	if e.ID == 0 {
		h.lastID++
		e.ID = h.lastID
	}
	e.Time, e.Thread = e.Time+epoch, h.id
	h.batch.Ranges = append(h.batch.Ranges, e)
	return e.ID
}

func (h *host) push(at int64, name string) uint64 { return h.scope(at, name, nil) }

func (h *host) scope(at int64, name string, scope *activity.Scope) uint64 {
	id := h.event(activity.RangeEvent{Kind: activity.Push, Time: at, Name: name, Scope: scope})
	h.open = append(h.open, id)
	return id
}

// do opens a scope as otelgpu.Do does, so that calls inside it are claimed.
func (h *host) do(at int64, parent trace.SpanContext, members ...activity.Member) uint64 {
	id := h.scope(at, "", &activity.Scope{Parent: parent, Members: members})
	h.claims = append(h.claims, id)
	return id
}

func (h *host) pop(at int64) { h.popID(at, h.open[len(h.open)-1]) }

func (h *host) popID(at int64, id uint64) {
	isIt := func(other uint64) bool { return other == id }
	h.open, h.claims = slices.DeleteFunc(h.open, isIt), slices.DeleteFunc(h.claims, isIt)
	h.event(activity.RangeEvent{Kind: activity.Pop, Time: at, ID: id})
}

func (h *host) call(name string, start, end int64) uint64 {
	h.lastID++
	h.batch.Calls = append(h.batch.Calls,
		activity.Call{Name: name, Start: epoch + start, End: epoch + end, Correlation: h.lastID, Thread: h.id})
	if len(h.claims) > 0 {
		h.batch.Claims = append(h.batch.Claims, activity.Claim{Correlation: h.lastID, Range: h.claims[len(h.claims)-1]})
	}
	return h.lastID
}

// launch makes a call of 1 µs that starts a kernel.
func (h *host) launch(at int64, name string, start, end int64) *activity.Op {
	return h.op(h.call("cudaLaunchKernel", at, at+us), name, start, end)
}

func (s *script) op(correlation uint64, name string, start, end int64) *activity.Op {
	s.batch.Ops = append(s.batch.Ops, activity.Op{Name: name, Start: epoch + start, End: epoch + end, Correlation: correlation})
	return &s.batch.Ops[len(s.batch.Ops)-1]
}

// deliver passes on what has been scripted, as a live source would.
func (s *script) deliver(watermark, now int64) {
	s.batch.Watermark, s.batch.Now = epoch+watermark, epoch+now
	s.Add(&s.batch)
	s.batch.Reset()
}

// withhold takes back the calls, claims and operations scripted since the last
// delivery, as CUPTI holds back a buffer. The result releases them.
func (s *script) withhold() (release func()) {
	held := activity.Batch{Calls: s.batch.Calls, Claims: s.batch.Claims, Ops: s.batch.Ops}
	s.batch.Calls, s.batch.Claims, s.batch.Ops = nil, nil, nil
	return func() {
		s.batch.Calls = append(s.batch.Calls, held.Calls...)
		s.batch.Claims = append(s.batch.Claims, held.Claims...)
		s.batch.Ops = append(s.batch.Ops, held.Ops...)
	}
}

// end closes the mapper and returns all spans, once they have passed validation.
func (s *script) end() spans {
	s.t.Helper()
	s.Add(&s.batch)
	s.Close()
	for _, fault := range validate(s.spans, s.Stats(), s.detail) {
		s.t.Error(fault)
	}
	return s.spans
}

func (s *script) wantAnomalies(want anomaly.Counts) {
	s.t.Helper()
	if diff := gocmp.Diff(map[string]uint64(want), s.Stats().Anomalies); diff != "" {
		s.t.Errorf("anomalies (-want +got):\n%s", diff)
	}
}

type spans []*Span

func (all *spans) keep(s *Span) {
	kept := *s
	kept.Attributes, kept.Events, kept.Links = slices.Clone(s.Attributes), slices.Clone(s.Events), slices.Clone(s.Links)
	*all = append(*all, &kept)
}

func (all spans) where(keep func(*Span) bool) spans {
	return slices.DeleteFunc(slices.Clone(all), func(s *Span) bool { return !keep(s) })
}

func (all spans) ofType(name string) spans {
	return all.where(func(s *Span) bool { return text(s, attr.Type) == name })
}

func (all spans) named(name string) spans {
	return all.where(func(s *Span) bool { return s.Name == name })
}

func (all spans) in(parent trace.SpanContext) spans {
	return all.where(func(s *Span) bool { return s.TraceID == parent.TraceID() })
}

func (all spans) sum(key attribute.Key) (total int64) {
	for _, s := range all {
		total += number(s, key)
	}
	return total
}

func (all spans) only(t testing.TB) *Span {
	t.Helper()
	if len(all) != 1 {
		t.Fatalf("got %d spans, want 1:\n%s", len(all), all)
	}
	return all[0]
}

func value(s *Span, key attribute.Key) attribute.Value {
	for _, a := range s.Attributes {
		if a.Key == key {
			return a.Value
		}
	}
	return attribute.Value{}
}

func number(s *Span, key attribute.Key) int64 { return value(s, key).AsInt64() }
func text(s *Span, key attribute.Key) string  { return value(s, key).AsString() }

// String draws the spans as trees, siblings in order of time.
func (all spans) String() string {
	known := map[trace.SpanID]bool{}
	for _, s := range all {
		known[s.SpanID] = true
	}
	sorted := slices.SortedStableFunc(slices.Values(all), func(a, b *Span) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Name, b.Name))
	})
	var out strings.Builder
	var draw func(s *Span, indent string)
	draw = func(s *Span, indent string) {
		fmt.Fprintf(&out, "%s%s\n", indent, describe(s))
		for _, child := range sorted {
			if child.ParentID == s.SpanID {
				draw(child, indent+"  ")
			}
		}
	}
	for _, s := range sorted {
		if !s.ParentID.IsValid() {
			draw(s, "")
		} else if !known[s.ParentID] {
			known[s.ParentID] = true
			draw(&Span{Name: fmt.Sprint("request ", requestOf(s.ParentID)), SpanID: s.ParentID}, "")
		}
	}
	return out.String()
}

func describe(s *Span) string {
	line := s.Name
	if count := max(number(s, attr.OpCount), number(s, attr.FoldCount)); count > 1 {
		line += fmt.Sprint(" ×", count)
	}
	if how := text(s, attr.CorrelationMethod); how != "" {
		line += " by " + how
	}
	for _, key := range []attribute.Key{attr.RangeSegment, attr.RangeUnclosed, attr.SummaryLate} {
		if v := value(s, key); v != (attribute.Value{}) {
			line += fmt.Sprintf(" %s=%s", key[strings.LastIndex(string(key), ".")+1:], v)
		}
	}
	for _, e := range s.Events {
		line += " @" + e.Name
	}
	return line
}

func (all spans) want(t testing.TB, tree string) {
	t.Helper()
	tree = strings.TrimLeft(strings.ReplaceAll(tree, "\t", ""), "\n")
	if got := all.String(); strings.TrimSpace(got) != strings.TrimSpace(tree) {
		t.Errorf("got:\n%s\nwant:\n%s", got, tree)
	}
}

// validate returns what is wrong with the whole output of a closed mapper.
func validate(all spans, stats Stats, detail Detail) (faults []string) {
	faultf := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	traceOf := map[trace.SpanID]trace.TraceID{}
	for _, s := range all {
		if _, repeated := traceOf[s.SpanID]; repeated || !s.SpanID.IsValid() || !s.TraceID.IsValid() {
			faultf("%s has a bad or repeated id", s.Name)
		}
		traceOf[s.SpanID] = s.TraceID
	}
	for _, s := range all {
		if s.ParentID.IsValid() && requestOf(s.ParentID) == 0 && traceOf[s.ParentID] != s.TraceID {
			faultf("%s has no parent in its trace", s.Name)
		}
		if s.End < s.Start || s.Resource == nil || !utf8.ValidString(s.Name) || s.Attributes[0].Key != attr.Type ||
			!slices.Equal(s.Common, s.Attributes[:len(s.Common)]) {
			faultf("%s is malformed: %+v", s.Name, s)
		}
	}
	for _, s := range all.ofType(attr.TypeSummary) {
		busy, blocked, idle := number(s, attr.SummaryBusy), number(s, attr.SummaryBlocked), number(s, attr.SummaryIdle)
		if min(busy, blocked, idle) < 0 || busy+blocked+idle != s.End-s.Start || number(s, attr.SummaryIdleQueued) > idle {
			faultf("a summary of %d ns has parts that do not add up: %v", s.End-s.Start, s.Attributes)
		}
	}
	for _, s := range all.ofType(attr.TypeShare) {
		busy, blocked, idle := number(s, attr.BatchBusy), number(s, attr.BatchBlocked), number(s, attr.BatchIdle)
		if min(blocked, idle) < 0 || busy+blocked+idle != max(s.End-s.Start, busy) || number(s, attr.BatchStalled)+number(s, attr.BatchShare) > busy {
			faultf("a share of %d ns has parts that do not add up: %v", s.End-s.Start, s.Attributes)
		}
		if step := s.Links[0].SpanContext; requestOf(step.SpanID()) == 0 && traceOf[step.SpanID()] != step.TraceID() && stats.Dropped == 0 {
			faultf("%s links to a batch that does not exist", s.Name)
		}
	}
	if stats.Pending != 0 || stats.PendingShares != 0 || stats.PendingShareTime != 0 || stats.Seen != stats.Represented+stats.Unsampled+stats.Dropped || stats.Spans != uint64(len(all)) {
		faultf("the counts do not add up for %d spans: %+v", len(all), stats)
	}
	if counted := all.sum(attr.SummaryOpCount); counted != int64(stats.Represented) {
		faultf("summaries count %d operations of %d", counted, stats.Represented)
	}
	opTime := all.sum(attr.SummaryKernel) + all.sum(attr.SummaryCopy) + all.sum(attr.SummaryCollective)
	if detail != DetailSummary && (all.sum(attr.OpCount) != int64(stats.Represented) || all.sum(attr.OpDuration) != opTime) {
		faultf("spans have %d operations of %d, and %d ns of %d", all.sum(attr.OpCount), stats.Represented, all.sum(attr.OpDuration), opTime)
	}
	return faults
}

func TestValidateFindsFaults(t *testing.T) {
	for name, spoil := range map[string]func(spans, *Stats){
		"repeated id":     func(all spans, _ *Stats) { all[0].SpanID = all[1].SpanID },
		"missing parent":  func(all spans, _ *Stats) { all[0].ParentID[0] = 0xff },
		"longer summary":  func(all spans, _ *Stats) { all.ofType(attr.TypeSummary)[0].End++ },
		"lost operation":  func(_ spans, stats *Stats) { stats.Seen++ },
		"extra operation": func(_ spans, stats *Stats) { stats.Seen++; stats.Represented++ },
	} {
		s := newScript(t)
		h := s.thread(1)
		h.do(0, request(1))
		h.launch(us, "k", 5*us, 9*us)
		h.pop(3 * us)
		all, stats := s.end(), s.Stats()
		if spoil(all, &stats); validate(all, stats, DetailAuto) == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}
