package spanmap

import (
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

func TestSetDetailKeepsOpenScopesWhole(t *testing.T) {
	// The spans of a scope with two launches, by level.
	want := map[Detail]int{DetailAuto: 3, DetailAll: 5, DetailSummary: 1}
	for before := range DetailSummary + 1 {
		for after := range DetailSummary + 1 {
			s := newScript(t, WithDetail(before))
			s.detail = DetailSummary // Not all operations will have spans.
			settled, waiting, later := s.thread(1), s.thread(2), s.thread(3)
			begin := func(h *host, at int64) {
				h.do(at, request(uint64(h.id)))
				h.launch(at+us, "first", at+2*us, at+3*us)
			}
			begin(settled, 0)
			begin(waiting, 20*ms)
			s.deliver(10*ms, 30*ms)
			s.SetDetail(after)
			s.SetDetail(99)
			begin(later, 40*ms)
			for _, h := range []*host{settled, waiting, later} {
				h.launch(50*ms, "second", 50*ms+2*us, 50*ms+3*us)
				h.pop(51 * ms)
			}
			all := s.end()
			for h, detail := range map[*host]Detail{settled: before, waiting: before, later: after} {
				if got := all.in(request(uint64(h.id))); len(got) != want[detail] || got.sum(attr.SummaryOpCount) != 2 {
					t.Errorf("from %s to %s, request %d has:\n%s", before, after, h.id, got)
				}
			}
		}
	}
}

func TestAllDetailLeavesNoDebtAtTheRateLimit(t *testing.T) {
	s := newScript(t, WithDetail(DetailAll), WithRateLimit(10))
	h := s.thread(1)
	h.do(0, request(1))
	for k := range int64(500) {
		h.launch(k*10*us, "k", k*10*us+2*us, k*10*us+3*us)
	}
	h.pop(10 * ms)
	s.deliver(sec, sec)
	s.SetDetail(DetailAuto)
	h.do(2*sec, request(2))
	h.launch(2*sec, "k", 2*sec+2*us, 2*sec+3*us)
	h.pop(2*sec + ms)
	s.deliver(3*sec, 3*sec)
	s.end()
	s.wantAnomalies(anomaly.Counts{})
}
