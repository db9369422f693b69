package spanmap

import (
	"fmt"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

func (h *host) callWithStatus(name string, start, end int64, status uint32) {
	h.call(name, start, end)
	h.batch.Calls[len(h.batch.Calls)-1].Status = status
}

func failures(all spans) spans { return all.where(func(s *Span) bool { return s.Failure != "" }) }

func TestAFailedCallHasASpanWithAnError(t *testing.T) {
	for detail, wantCalls := range map[Detail]int{DetailAuto: 1, DetailAll: 4} {
		s := newScript(t, WithDetail(detail))
		h := s.thread(1)
		h.do(0, request(1))
		h.callWithStatus("cudaMalloc", 10*us, 11*us, 2)
		h.callWithStatus("cudaEventQuery", 20*us, 21*us, statusNotReady)
		h.call("cudaMalloc", 30*us, 31*us)
		h.launch(40*us, "k", 50*us, 60*us)
		h.pop(ms)
		all := s.end()
		failed := failures(all).only(t)
		if failed.Name != "cudaMalloc" || failed.Failure != "CUDA error 2: out of memory" || text(failed, attr.ErrorType) != "2" {
			t.Errorf("%v: got %+v", detail, failed)
		}
		typed := all.where(func(s *Span) bool { return text(s, attr.ErrorType) != "" })
		if len(all.ofType(attr.TypeCall)) != wantCalls || len(typed) != 1 {
			t.Errorf("%v: got\n%s", detail, all)
		}
	}
}

// The failures are the briefest things in a scope that has far more than fits.
func TestFoldingKeepsFailuresApartAndFirst(t *testing.T) {
	s := newScript(t, WithTraceLimit(40))
	h := s.thread(1)
	h.do(0, request(1))
	for n := range int64(500) {
		at := (1 + 10*n) * ms
		h.push(at, "layer")
		h.call("cudaMalloc", at+us, at+2*ms)
		if n < 3 {
			h.callWithStatus("cudaMalloc", at+3*ms, at+3*ms+us, 2)
		}
		h.launch(at+4*ms, fmt.Sprint("k", n), at+5*ms, at+8*ms)
		h.pop(at + 9*ms)
	}
	h.pop(6 * sec)
	all := s.end()
	if failed := failures(all).only(t); number(failed, attr.FoldCount) != 3 || text(failed, attr.ErrorType) != "2" || number(failed, attr.CallStatus) != 2 {
		t.Errorf("got %+v", failed)
	}
	if n := all.named("cudaMalloc").sum(attr.FoldCount); n != 503 {
		t.Errorf("the spans stand for %d calls", n)
	}
}
