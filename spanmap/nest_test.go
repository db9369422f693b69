package spanmap

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

func TestEachDetail(t *testing.T) {
	for detail, tree := range map[Detail]string{
		DetailAll: `
			request 1
			  cudaMemcpyAsync
			    Memcpy HtoD by id
			  gpu summary
			  attention @done
			    cudaLaunchKernel
			      cuLaunchKernel
			      flash by id
			  cudaStreamSynchronize`,
		DetailAuto: `
			request 1
			  gpu summary
			  attention @done
			    flash by id
			  Memcpy HtoD by id
			  cudaStreamSynchronize`,
		DetailSummary: `
			request 1
			  gpu summary`,
	} {
		t.Run(detail.String(), func(t *testing.T) {
			s := newScript(t, WithDetail(detail))
			h := s.thread(1)
			h.do(0, request(1))
			in := s.op(h.call("cudaMemcpyAsync", us, 2*us), "", 20*us, 30*us)
			in.Kind, in.Direction = activity.Memcpy, activity.HostToDevice
			h.push(10*us, "attention")
			id := h.call("cudaLaunchKernel", 11*us, 15*us)
			inner := activity.Call{Name: "cuLaunchKernel", Start: epoch + 12*us, End: epoch + 14*us, Correlation: id, Thread: 1}
			s.batch.Calls = append([]activity.Call{inner}, s.batch.Calls...)
			s.op(id, "void flash<64>(float*)", 30*us, 2*ms)
			h.event(activity.RangeEvent{Kind: activity.Mark, Time: 16 * us, Name: "done"})
			h.pop(17 * us)
			h.call("cudaStreamSynchronize", 25*us, 2*ms+us)
			h.pop(3 * ms)
			s.end().want(t, tree)
			s.wantAnomalies(anomaly.Counts{})
		})
	}
}

func TestKernelSpan(t *testing.T) {
	service := resource.NewSchemaless(attribute.String("service.name", "ranker"))
	state, _ := trace.ParseTraceState("ot=th:8")
	s := newScript(t)
	s.batch.WallOffset = sec
	s.batch.Devices = []activity.Device{{ID: 2, UUID: "GPU-1234", Model: "H100"}}
	h := s.thread(1)
	h.scope(0, "", &activity.Scope{Parent: request(1).WithTraceState(state), Resource: service})
	op := h.launch(us, "_ZN2at6native4fillIfEEvPT_i", 5*us, 5*us+301)
	op.Device, op.Stream, op.Registers, op.SharedMemory, op.GraphID = 2, 7, 32, 512, 9
	op.Grid, op.Block = [3]uint32{8, 2, 1}, [3]uint32{128, 1, 1}
	h.pop(3 * us)

	got := s.end().ofType("kernel").only(t)
	if got.Name != "at::native::fill" || got.Start != epoch+sec+5*us || got.End != got.Start+301 ||
		got.Resource != service || got.TraceState.String() != "ot=th:8" || got.ParentID != request(1).SpanID() {
		t.Errorf("got %+v", got)
	}
	attributes := map[string]any{}
	for _, a := range got.Attributes {
		attributes[string(a.Key)] = a.Value.AsInterface()
	}
	want := map[string]any{
		"gpu.activity.type": "kernel", "gpu.kernel.name": "void at::native::fill<float>(float*, int)",
		"gpu.op.count": int64(1), "gpu.op.duration_ns": int64(301), "gpu.launch.delay_ns": 4 * us,
		"gpu.correlation.id": int64(2), "gpu.correlation.method": "thread",
		"gpu.device.id": int64(2), "gpu.stream.id": int64(7), "hw.id": "GPU-1234", "hw.model": "H100",
		"gpu.kernel.grid": "8,2,1", "gpu.kernel.block": "128,1,1", "gpu.kernel.registers": int64(32),
		"gpu.kernel.shared_memory_bytes": int64(512), "gpu.graph.id": int64(9),
	}
	if diff := cmp.Diff(want, attributes); diff != "" {
		t.Errorf("attributes (-want +got):\n%s", diff)
	}
}

func TestWorkCountsInItsInnermostScopeAlone(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	h.launch(us, "before", 100*us, 110*us)
	h.do(10*us, request(2))
	h.launch(11*us, "inner", 110*us, 120*us)
	h.do(20*us, trace.SpanContext{})
	h.launch(21*us, "nobody's", 120*us, 130*us)
	h.pop(30 * us)
	h.pop(40 * us)
	h.launch(41*us, "after", 130*us, 140*us)
	h.pop(50 * us)
	s.end().want(t, `
		request 1
		  gpu summary
		  before by id
		  after by id
		request 2
		  gpu summary
		  inner by id
		gpu window
		  gpu summary
		  nobody's by none`)
}

func TestStepsOwnOtherThreads(t *testing.T) {
	s := newScript(t)
	main, backward := s.thread(1), s.thread(2)
	main.scope(0, "step 1", &activity.Scope{Step: true})
	backward.launch(10*us, "bare", 20*us, 21*us)
	backward.push(30*us, "backward")
	main.pop(40 * us)
	main.scope(40*us, "step 2", &activity.Scope{Step: true})
	backward.launch(50*us, "of the first step", 60*us, 61*us)
	backward.pop(70 * us)
	main.pop(80 * us)
	main.launch(90*us, "between steps", 95*us, 96*us)
	s.op(999, "no launch", 5*us, 6*us)
	s.end().want(t, `
		step 1
		  gpu summary
		  bare by process
		  backward
		    of the first step by thread
		gpu window
		  gpu summary
		  no launch by none
		  between steps by none
		step 2`)
	s.wantAnomalies(anomaly.Counts{"no_launch": 1})
}

func TestWindows(t *testing.T) {
	script := func(options ...Option) *script {
		s := newScript(t, options...)
		h := s.thread(1)
		h.push(0, "long")
		h.launch(1500*ms, "in its range's window", 1501*ms, 1502*ms)
		h.pop(1600 * ms)
		h.launch(1700*ms, "second", 1701*ms, 1702*ms)
		h.launch(2800*ms, "third", 2801*ms, 2802*ms)
		return s
	}
	all := script().end()
	all.want(t, `
		gpu window
		  long
		    in its range's window by thread
		  gpu summary
		gpu window
		  gpu summary
		  second by none
		gpu window
		  gpu summary
		  third by none`)

	if under := script(WithParent(request(7))).end(); len(under.in(request(7))) != len(all) {
		t.Errorf("not all are under the given parent:\n%s", under)
	}
	hidden := script(WithoutImplicitScopes())
	hidden.end().want(t, "")
	hidden.wantAnomalies(anomaly.Counts{"unowned": 3})
}

func TestProcessAttributionNeedsASingleScope(t *testing.T) {
	s := newScript(t, WithProcessAttribution())
	a, b, library := s.thread(1), s.thread(2), s.thread(3)
	a.do(0, request(1))
	library.launch(10*us, "guessed", 20*us, 21*us)
	b.do(30*us, request(2))
	library.launch(40*us, "ambiguous", 50*us, 51*us)
	a.pop(60 * us)
	b.pop(60 * us)
	s.end().want(t, `
		request 1
		  gpu summary
		  guessed by process
		gpu window
		  gpu summary
		  ambiguous by none`)
}

func TestContextInARangeName(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.push(0, rangename.Format(strings.Repeat("é", 3000), activity.Member{SpanContext: request(1)}))
	h.launch(us, "first", 10*us, 11*us)
	h.push(20*us, "decode traceparent=00-garbled")
	h.launch(21*us, "not the outer request's", 30*us, 31*us)
	h.pop(40 * us)
	h.pop(50 * us)
	s.end().want(t, `
		request 1
		  `+strings.Repeat("é", 1024)+`
		    gpu summary
		    first by thread
		gpu window
		  decode traceparent=00-garbled
		    not the outer request's by thread
		  gpu summary`)
	s.wantAnomalies(anomaly.Counts{"bad_traceparent": 1})
}

func TestRangeThatOutlivesItsRequestLosesIt(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	scope := h.do(0, request(1))
	h.push(us, "leaked")
	h.launch(2*us, "mine", 10*us, 11*us)
	h.popID(20*us, scope)
	h.launch(30*us, "not mine", 40*us, 41*us)
	h.event(activity.RangeEvent{Kind: activity.Pop, Time: 50 * us, ID: 999})
	s.end().want(t, `
		request 1
		  leaked segment=1
		    mine by id
		  gpu summary
		gpu window
		  leaked segment=2 unclosed=true
		    not mine by thread
		  gpu summary`)
	s.wantAnomalies(anomaly.Counts{"unclosed_range": 1, "unmatched_range_end": 1})
}

func TestOverlappingDomains(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	a := h.push(10*us, "a")
	h.push(20*us, "b")
	h.popID(30*us, a)
	h.launch(31*us, "k", 35*us, 36*us)
	h.pop(40 * us)
	h.pop(50 * us)
	s.end().want(t, `
		request 1
		  a
		    b
		      k by id
		  gpu summary`)
}

func TestStartEndRangesAreLeavesAndHoldNothing(t *testing.T) {
	s := newScript(t)
	h, other := s.thread(1), s.thread(2)
	h.do(0, request(1))
	id := h.event(activity.RangeEvent{Kind: activity.Start, Time: us, Name: "download"})
	h.launch(2*us, "k", 10*us, 11*us)
	h.pop(20 * us)
	s.deliver(10*ms, 30*ms)
	if len(s.spans) != 2 {
		t.Errorf("the open range held back its scope:\n%s", s.spans)
	}
	other.event(activity.RangeEvent{Kind: activity.End, Time: sec, ID: id})
	s.end().want(t, `
		request 1
		  download
		  gpu summary
		  k by id`)
}

func TestLongRangesLeaveInSegments(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.push(0, "main")
	h.event(activity.RangeEvent{Kind: activity.Start, Time: 1, Name: "epoch"})
	for at := sec; at < 26*sec; at += sec {
		h.launch(at, "k", at+ms, at+2*ms)
		s.deliver(at+500*ms, at+520*ms)
	}
	if got := s.spans.sum(attr.OpCount); got != 19 {
		t.Errorf("%d kernels left while their range was open, want the 19 of two segments", got)
	}
	traces := map[trace.TraceID]bool{}
	for _, segment := range s.end().named("main") {
		traces[segment.TraceID] = true
	}
	if epochs := s.spans.named("epoch"); len(traces) != 3 || len(epochs) != 3 {
		t.Errorf("want three segments of each, in a trace each:\n%s", s.spans)
	}
}

func TestMarks(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	mark := func(at int64) { h.event(activity.RangeEvent{Kind: activity.Mark, Time: at, Name: "m"}) }
	h.do(0, request(1))
	mark(us)
	h.launch(2*us, "k", 5*us, 6*us)
	h.pop(10 * us)
	h.do(20*us, request(2))
	for i := range int64(maxMarks + 2) {
		mark(21*us + i)
	}
	h.pop(30 * us)
	s.end().want(t, `
		request 1
		  gpu summary @m
		  k by id
		request 2
		  gpu scope`+strings.Repeat(" @m", maxMarks))
	s.wantAnomalies(anomaly.Counts{"mark_limit": 2})
}

func TestSameSeedSameIDs(t *testing.T) {
	run := func(options ...Option) *Span {
		s := newScript(t, options...)
		s.thread(1).launch(0, "k", 5*us, 6*us)
		return s.end().named("k").only(t)
	}
	first := run()
	if again := run(); again.TraceID != first.TraceID || again.SpanID != first.SpanID {
		t.Error("the same input gave other ids")
	}
	if run(WithSeed([]byte("other"))).TraceID == first.TraceID || run(WithDetail(DetailAll)).TraceID == first.TraceID {
		t.Error("other spans went into the same trace")
	}
}

func TestLateCallGoesToTheLatestPushOfOverlappingScopes(t *testing.T) {
	s := newScript(t)
	s.deliver(-sec, -sec)
	h := s.thread(1)
	first := h.scope(0, "", &activity.Scope{Parent: request(1)})
	h.launch(2*ms, "first's", 3*ms, 4*ms)
	h.scope(5*ms, "", &activity.Scope{Parent: request(2)})
	h.launch(7*ms, "second's", 8*ms, 9*ms)
	h.popID(10*ms, first)
	h.pop(20 * ms)
	release := s.withhold()
	s.deliver(-sec, 70*sec)
	release()
	s.end().ofType("kernel").want(t, `
		request 1
		  first's by thread
		request 2
		  second's by thread`)
}

func TestOverlappingRangesDoNotHoldAWindowForEver(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	previous := h.push(0, "stage")
	for at := sec; at < 30*sec; at += sec {
		next := h.push(at, "stage")
		h.popID(at+ms, previous)
		previous = next
		s.deliver(at+sec/2, at+sec/2)
	}
	if len(s.spans.named("gpu window")) == 0 {
		t.Error("nothing left in 30 s")
	}
}

func TestNobodysRangeHidesTheRequestAroundIt(t *testing.T) {
	s := newScript(t, WithoutImplicitScopes())
	h := s.thread(1)
	h.do(0, request(1))
	h.claims = nil
	h.push(us, "warm-up "+rangename.Nobody)
	h.launch(2*us, "k", 5*us, 6*us)
	h.pop(7 * us)
	h.pop(8 * us)
	s.end().want(t, "")
	s.wantAnomalies(anomaly.Counts{"unowned": 1})
}

func TestAllocationsAreEventsOfTheirRange(t *testing.T) {
	s := newScript(t, WithDetail(DetailAll))
	h := s.thread(1)
	h.push(0, "load")
	for at := us; at < 200*us; at += us {
		id := h.call("cudaMalloc", at, at+1)
		s.batch.Allocations = append(s.batch.Allocations, activity.Allocation{Time: epoch + at, Bytes: 8, Correlation: id})
	}
	h.pop(ms)
	all := s.end()
	if withEvents := all.where(func(s *Span) bool { return len(s.Events) > 0 }).only(t); withEvents.Name != "load" ||
		len(withEvents.Events) != maxMarks || all.sum(attr.SummaryAllocCount) != 199 {
		t.Errorf("%s has %d events, and the summary %d allocations", withEvents.Name, len(withEvents.Events), all.sum(attr.SummaryAllocCount))
	}
}

func TestSummariesAloneHaveOneRoot(t *testing.T) {
	s := newScript(t, WithDetail(DetailSummary))
	s.thread(1).launch(0, "k", 5*us, 9*us)
	s.thread(1).launch(2*us, "k", 5*us, 9*us).Device = 1
	s.end().want(t, `
		gpu summary
		  gpu summary`)
}

func TestRangeThatIsOnlyAContextHasASpanAtAllDetail(t *testing.T) {
	for detail, want := range map[Detail]int{DetailAuto: 0, DetailAll: 1} {
		s := newScript(t, WithDetail(detail))
		h := s.thread(1)
		h.push(0, rangename.Format("", activity.Member{SpanContext: request(1)}))
		h.launch(us, "k", 5*us, 9*us)
		h.pop(3 * us)
		if got := s.end().in(request(1)).ofType(attr.TypeRange); len(got) != want {
			t.Errorf("at detail %s got:\n%s", detail, got)
		}
	}
}
