package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// clockSlack allows for device times being estimated on the host's clock.
const clockSlack = 5 * time.Millisecond

// A spanStore is an exporter that keeps spans until they are taken.
type spanStore struct {
	mu    sync.Mutex
	spans []sdktrace.ReadOnlySpan
}

func (s *spanStore) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spans = append(s.spans, spans...)
	return nil
}

func (*spanStore) Shutdown(context.Context) error { return nil }

func (s *spanStore) take() (spans []sdktrace.ReadOnlySpan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spans, s.spans = s.spans, nil
	return spans
}

// An opCounts counts operations by their line of parents, as in
// "request > range > cuLaunchKernel > tick", and by what is amiss with them.
// Under "request > gpu summary" is the number that the summaries give.
type opCounts map[string]int

const (
	separator   = " > "
	summaryName = "gpu summary"
)

func (c opCounts) String() string {
	total := 0
	for line, n := range c {
		if !strings.HasSuffix(line, summaryName) {
			total += n
		}
	}
	return fmt.Sprintf("%d operations", total)
}

func (c opCounts) differences(observed opCounts) (lines []string) {
	both := maps.Clone(c)
	maps.Copy(both, observed)
	for _, line := range slices.Sorted(maps.Keys(both)) {
		if c[line] != observed[line] {
			lines = append(lines, fmt.Sprintf("%s: expected %d, observed %d", line, c[line], observed[line]))
		}
	}
	return lines
}

// A request is an application's span, and the operations that belong under it.
type request struct {
	name     string
	ctx      context.Context
	expected opCounts
}

func (q *request) expect(n int, line ...string) { q.expected[strings.Join(line, separator)] += n }

func (q *request) expectations(into opCounts) {
	for line, n := range q.expected {
		into[q.name+separator+line] += n
		into[q.name+separator+summaryName] += n
	}
}

// observe counts spans, of work that ran on device between two times.
func observe(into opCounts, spans []sdktrace.ReadOnlySpan, requests []*request, device cuda.Device, from, to time.Time) {
	byID := map[trace.SpanID]sdktrace.ReadOnlySpan{}
	for _, s := range spans {
		byID[s.SpanContext().SpanID()] = s
	}
	for _, s := range spans {
		line := lineOf(s, byID, requests)
		if n := value(s, attr.SummaryOpCount).AsInt64(); n > 0 {
			into[line] += int(n)
		}
		n := value(s, attr.OpCount).AsInt64()
		if n == 0 {
			continue
		}
		if bytes := value(s, attr.OpBytes).AsInt64(); bytes > 0 {
			line += ofSize(int(bytes))
		}
		if value(s, attr.GraphID).AsInt64() != 0 {
			line += inGraph
		}
		if method := value(s, attr.CorrelationMethod).AsString(); method != "id" {
			line += fmt.Sprintf(" (owner found by %q, not by id)", method)
		}
		if id := value(s, attr.HardwareID).AsString(); !strings.HasSuffix(id, strings.TrimPrefix(device.UUID.String(), "GPU")) { // or MIG
			line += fmt.Sprintf(" (on the GPU %q)", id)
		}
		if s.StartTime().Before(from.Add(-clockSlack)) || s.EndTime().After(to.Add(clockSlack)) {
			off := max(from.Sub(s.StartTime()), s.EndTime().Sub(to))
			line += fmt.Sprintf(" (%v or so outside the time when it ran)", off.Round(10*time.Millisecond))
		}
		into[line] += int(n)
	}
}

const inGraph = " in a graph"

func ofSize(bytes int) string { return fmt.Sprintf(" of %d bytes", bytes) }

func lineOf(s sdktrace.ReadOnlySpan, byID map[trace.SpanID]sdktrace.ReadOnlySpan, requests []*request) string {
	line := s.Name()
	for range len(byID) { // which bounds a cycle
		parent := byID[s.Parent().SpanID()]
		if parent == nil || parent.SpanContext().TraceID() != s.SpanContext().TraceID() {
			break
		}
		s, line = parent, parent.Name()+separator+line
	}
	for _, q := range requests {
		if c := trace.SpanContextFromContext(q.ctx); c.SpanID() == s.Parent().SpanID() && c.TraceID() == s.SpanContext().TraceID() {
			return q.name + separator + line
		}
	}
	return "no request" + separator + line
}

func value(s sdktrace.ReadOnlySpan, key attribute.Key) attribute.Value {
	for _, a := range s.Attributes() {
		if a.Key == key {
			return a.Value
		}
	}
	return attribute.Value{}
}
