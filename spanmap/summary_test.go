package spanmap

import (
	"fmt"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

func wantNumbers(t *testing.T, s *Span, want map[attribute.Key]int64) {
	t.Helper()
	for key, n := range want {
		if got := value(s, key); got != attribute.Int64Value(n) {
			t.Errorf("%s of %s is %s, want %d", key, s.Name, got, n)
		}
	}
}

func TestSummary(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	in := s.op(h.call("cudaMemcpyAsync", 0, us), "", 10*us, 20*us)
	in.Kind, in.Bytes = activity.Memcpy, 4096
	h.launch(2*us, "void gemm<1>()", 20*us, 50*us)
	h.launch(4*us, "void gemm<2>()", 40*us, 60*us) // overlaps the last
	h.launch(99*us, "ncclDevKernel_AllReduce", 100*us, 105*us)
	h.call("cudaStreamSynchronize", 101*us, 108*us)
	s.batch.Allocations = []activity.Allocation{
		{Bytes: 300, Time: epoch + 111*us, Correlation: h.call("cudaMalloc", 110*us, 112*us)},
		{Bytes: -200, Time: epoch + 113*us, Thread: 1},
	}
	h.pop(200 * us)

	got := s.end().ofType(attr.TypeSummary).only(t)
	wantNumbers(t, got, map[attribute.Key]int64{
		attr.SummaryOpCount: 4, attr.SummaryBusy: 55 * us, attr.SummaryBlocked: 0, attr.SummaryIdle: 50 * us,
		attr.SummaryIdleQueued: 9 * us, attr.SummaryKernel: 50 * us, attr.SummaryCopy: 10 * us,
		attr.SummaryCollective: 5 * us, attr.SummaryCopyBytes: 4096, attr.SummaryCPUWait: 7 * us,
		attr.SummaryAllocCount: 1, attr.SummaryAllocBytes: 300, attr.SummaryFreeCount: 1, attr.SummaryFreeBytes: 200,
	})
	top := fmt.Sprint(value(got, attr.SummaryTopKernels).AsStringSlice(), value(got, attr.SummaryTopKernelTimes).AsInt64Slice())
	if top != "[gemm ncclDevKernel_AllReduce] [50000 5000]" {
		t.Errorf("top kernels are %s", top)
	}
}

func TestTopKernelsAreTheFiveLongest(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	for i, length := range []int64{3, 9, 1, 7, 5, 8, 2, 6} {
		at := int64(i) * 100 * us
		h.launch(at, fmt.Sprint("k", length), at+10*us, at+(10+length)*us)
	}
	got := value(s.end().ofType(attr.TypeSummary).only(t), attr.SummaryTopKernels).AsStringSlice()
	if !slices.Equal(got, []string{"k9", "k8", "k7", "k6", "k5"}) {
		t.Errorf("got %v", got)
	}
}

func TestBlockedScopeLinksToThoseInItsWay(t *testing.T) {
	s := newScript(t)
	hog := func(thread int64, sc trace.SpanContext, start, end int64) *activity.Op {
		h := s.thread(thread)
		h.do(0, sc)
		op := h.launch(us, "hog", start, end)
		h.pop(5 * us)
		return op
	}
	hog(1, request(1), ms, 3*ms)
	hog(2, unsampled(2), 3*ms, 30*ms)
	hog(3, request(3), 30*ms, 31*ms)
	hog(4, request(4), 31*ms, 40*ms)
	hog(5, request(5), 0, 50*ms).Device = 1
	upload := hog(6, request(6), 0, 50*ms)
	upload.Kind, upload.Stream = activity.Memcpy, 9
	hog(7, request(7), 41*ms, 42*ms) // The gap before it is nobody's fault.

	all := s.end()
	got := all.in(request(7)).ofType(attr.TypeSummary).only(t)
	wantNumbers(t, got, map[attribute.Key]int64{
		attr.SummaryBusy: ms, attr.SummaryBlocked: 39 * ms, attr.SummaryIdle: 2*ms - us, attr.SummaryIdleQueued: 2*ms - 2*us,
	})
	var links []string
	for _, l := range got.Links {
		links = append(links, fmt.Sprint(requestOf(l.SpanContext.SpanID()), l.SpanContext.IsSampled(), l.Attributes[0].Value.AsInt64()/ms))
	}
	if want := []string{"2 false 27", "4 true 9", "1 true 2"}; !slices.Equal(links, want) {
		t.Errorf("links are %q, want %q", links, want)
	}
	if len(all.in(request(2))) != 0 || s.Stats().Unsampled != 1 {
		t.Errorf("the unsampled request has spans, or was not counted: %+v", s.Stats())
	}
}

func TestSharesAddUp(t *testing.T) {
	const size, busy = 512, 1_000_003
	members := make([]activity.Member, size)
	var weights int64
	for i := range members {
		members[i] = activity.Member{SpanContext: request(uint64(i + 1)), Weight: uint64(i % 7)}
		weights += max(int64(i%7), 1)
	}
	for name, open := range map[string]func(*host){
		"under a span":       func(h *host) { h.do(0, request(1000), members...) },
		"with no span":       func(h *host) { h.do(0, trace.SpanContext{}, members...) },
		"under an unsampled": func(h *host) { h.do(0, unsampled(1000), members...) },
		"in a range's name":  func(h *host) { h.push(0, rangename.Format("decode", members...)) },
	} {
		for _, detail := range []Detail{DetailAuto, DetailAll, DetailSummary} {
			t.Run(name+"/"+detail.String(), func(t *testing.T) {
				s := newScript(t, WithDetail(detail))
				h := s.thread(1)
				open(h)
				h.launch(us, "k", 10*us, 10*us+busy)
				h.pop(5 * us)
				all := s.end()

				summary, shares := all.ofType(attr.TypeSummary).only(t), all.ofType(attr.TypeShare)
				batch := summary.ParentID
				if !batch.IsValid() {
					batch = summary.SpanID
				}
				if len(shares) != size || shares.sum(attr.BatchShare) != busy || (name == "under a span") != (requestOf(batch) == 1000) {
					t.Fatalf("%d shares have %d ns, under %s", len(shares), shares.sum(attr.BatchShare), batch)
				}
				for i, share := range shares {
					fair := busy * max(int64(i%7), 1) / weights
					link := share.Links[0].SpanContext
					if off := number(share, attr.BatchShare) - fair; off < 0 || off > 1 || number(share, attr.BatchSize) != size ||
						share.ParentID != members[i].SpanContext.SpanID() || share.TraceID != members[i].SpanContext.TraceID() ||
						link.TraceID() != summary.TraceID || link.SpanID() != batch {
						t.Fatalf("share %d should be about %d: %+v", i, fair, share)
					}
				}
			})
		}
	}
}

func TestBatchIsRecordedIfAnyMemberIsSampled(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, trace.SpanContext{}, activity.Member{SpanContext: unsampled(1)}, activity.Member{SpanContext: unsampled(2)})
	h.launch(us, "hidden", 10*us, 20*us)
	h.pop(5 * us)
	h.do(ms, trace.SpanContext{}, activity.Member{SpanContext: unsampled(3), Weight: 1 << 63}, activity.Member{SpanContext: request(4), Weight: 1 << 63})
	h.launch(ms+us, "k", 2*ms, 4*ms)
	h.pop(2 * ms)
	all := s.end()
	all.want(t, `
		gpu batch
		  gpu summary
		  k by id
		request 4
		  gpu share`)
	if got := all.sum(attr.BatchShare); got != ms {
		t.Errorf("the sampled member has %d ns, want its half", got)
	}
	if links := all.named("gpu batch").only(t).Links; len(links) != 1 || !links[0].SpanContext.Equal(request(4)) {
		t.Errorf("the batch links to %v", links)
	}
}

func TestTopKernelsOfScopesThatTakeTurns(t *testing.T) {
	s := newScript(t)
	hosts := []*host{s.thread(1), s.thread(2)}
	for i, h := range hosts {
		h.do(0, request(uint64(i+1)))
	}
	for turn := range int64(10) {
		at := turn * ms
		hosts[turn%2].launch(at, "k", at+10*us, at+10*us+(1+turn%2)*us)
		if turn == 4 {
			s.deliver(at+us, at+us)
		}
	}
	for i := range int64(2) {
		hosts[i].pop(sec)
	}
	all := s.end().ofType(attr.TypeSummary)
	for n := range int64(2) {
		if got := value(all.in(request(uint64(n+1))).only(t), attr.SummaryTopKernelTimes).AsInt64Slice(); !slices.Equal(got, []int64{5 * (n + 1) * us}) {
			t.Errorf("request %d has %v", n+1, got)
		}
	}
}
