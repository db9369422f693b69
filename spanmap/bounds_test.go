package spanmap

import (
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"weak"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

func TestOldScopesAreLetGo(t *testing.T) {
	spy := new(scopeSpy)
	s := newScript(t, withSink(spy))
	h := s.thread(1)
	var first weak.Pointer[correlate.Scope]
	var outliving uint64
	for at := int64(0); at < 600*sec; at += sec {
		h.do(at, request(uint64(at/sec+1)))
		if at > 0 { // It ends after its own scope has left, which gives that one a late scope.
			h.event(activity.RangeEvent{Kind: activity.End, Time: at, ID: outliving})
		}
		outliving = h.event(activity.RangeEvent{Kind: activity.Start, Time: at, Name: "async"})
		s.op(h.call("cudaGraphLaunch", at, at+us), "k", at+us, at+2*us)
		h.pop(at + ms)
		if s.deliver(at+sec/2, at+sec/2); at == 0 {
			first = weak.Make(spy.latest)
		}
	}
	if runtime.GC(); first.Value() != nil {
		t.Error("the first scope is still in memory after ten minutes")
	}
	s.end()
}

func TestLateWorkOfAForgottenBatchDropsEachSampledShare(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(9), activity.Member{SpanContext: request(1)}, activity.Member{SpanContext: request(2)}, activity.Member{SpanContext: unsampled(3)})
	launch := h.call("cudaGraphLaunch", 0, us)
	h.pop(ms)
	for at := sec; at < 3*sec; at += sec { // These push its members out of memory.
		h.do(at, request(9), make([]activity.Member, correlate.MaxRecentMembers/2)...)
		h.call("cudaGraphLaunch", at, at+us)
		h.pop(at + ms)
		s.deliver(at+sec/2, at+sec/2)
	}
	s.op(launch, "straggler", 4*sec, 5*sec)
	s.end()
	s.wantAnomalies(anomaly.Counts{"late": 1, "shares_dropped": 2})
}

func TestMembersOfOldBatchesAreLetGo(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	members := make([]activity.Member, correlate.MaxRecentMembers/2)
	members[0].SpanContext = request(1)
	var launches []uint64
	for at := int64(0); at < 3*sec; at += sec {
		h.do(at, request(2), members...)
		launches = append(launches, h.call("cudaGraphLaunch", at, at+us))
		h.pop(at + ms)
		s.deliver(at+sec/2, at+sec/2)
	}
	for _, id := range launches {
		s.op(id, "straggler", 4*sec, 5*sec)
	}
	if shares := s.end().ofType(attr.TypeShare); len(shares) != 2 {
		t.Errorf("got %d shares, want those of the last two batches", len(shares))
	}
	s.wantAnomalies(anomaly.Counts{"late": 3, "shares_dropped": 1})
}

func TestCapHoldsWhateverTheSourceSends(t *testing.T) {
	for name, add := range map[string]func(h *host, i int64){
		"times in the future": func(h *host, i int64) { h.launch(sec+i, "k", 2*sec, 3*sec+i) },
		"one id for ever": func(h *host, _ int64) {
			h.batch.Calls = append(h.batch.Calls, activity.Call{Start: epoch, End: epoch + sec, Correlation: 1, Thread: 1})
		},
		"allocations": func(h *host, _ int64) {
			h.batch.Allocations = append(h.batch.Allocations, activity.Allocation{Time: epoch, Correlation: 1})
		},
		"large batches": func(h *host, i int64) { h.do(i, request(1), make([]activity.Member, 40)...); h.pop(i) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, withMaxPending(50))
			h := s.thread(1)
			for i := range int64(500) {
				add(h, i)
				s.deliver(-ms, 0)
				held := s.correlator.Backlog()
				if held > 50 || held < 0 {
					t.Fatalf("%d events are held", held)
				}
			}
			if s.end(); s.Stats().Anomalies[string(anomaly.ForcedWatermark)] == 0 {
				t.Error("the cap was never reached")
			}
		})
	}
}

func TestDevicesAreCapped(t *testing.T) {
	s := newScript(t)
	for i := range int64(2 * correlate.MaxDevices) {
		s.thread(1).launch(i*us, "k", ms, 2*ms).Device = uint32(i)
	}
	if got := len(s.end().ofType(attr.TypeSummary)); got != correlate.MaxDevices+1 {
		t.Errorf("got %d summaries", got)
	}
}

func TestStragglersOfAnOpenScopeShareOneSummary(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	graph := h.call("cudaGraphLaunch", us, 2*us)
	for at := 100 * ms; at < 5*sec; at += 100 * ms {
		s.op(graph, "k", at-99*ms-50*ms, at-99*ms-49*ms)
		s.deliver(at, at)
	}
	h.pop(5 * sec)
	if summaries := s.end().ofType(attr.TypeSummary); len(summaries) != 2 || summaries.sum(attr.SummaryBusy) != 49*ms {
		t.Errorf("got:\n%s", summaries)
	}
}

func TestStallCostsNoDetailBelowTheRateLimit(t *testing.T) {
	s := newScript(t, WithRateLimit(100))
	h := s.thread(1)
	s.deliver(-ms, -ms)
	for n := range int64(800) { // 60 spans a second, for 40 s
		at := n * 50 * ms
		h.do(at, request(uint64(n+1)))
		h.launch(at, "a", at+5*us, at+9*us)
		h.launch(at+us, "b", at+9*us, at+19*us)
		h.pop(at + 3*us)
	}
	s.deliver(41*sec, 41*sec)
	if got := len(s.end()); got != 3*800 {
		t.Errorf("got %d spans", got)
	}
}

func TestHugeLimitsLimitNothing(t *testing.T) {
	s := newScript(t, WithRateLimit(math.MaxInt), WithTraceLimit(math.MaxInt))
	for i := range int64(3000) {
		s.thread(1).launch(i*us, "k", ms+i*us, 5*ms)
	}
	s.deliver(2*sec, 2*sec)
	if got := len(s.end().named("k")); got != 3000 {
		t.Errorf("got %d kernel spans", got)
	}
}

func TestLongTraceStateIsCutToOpenTelemetrysEntry(t *testing.T) {
	state, err := trace.ParseTraceState("a=" + strings.Repeat("x", 250) + ",ot=th:8,b=" + strings.Repeat("y", 250))
	if err != nil {
		t.Fatal(err)
	}
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1).WithTraceState(state))
	h.launch(0, "k", us, 2*us)
	h.pop(ms)
	if got := s.end().named("k").only(t).TraceState.String(); got != "ot=th:8" {
		t.Errorf("got %q", got)
	}
}

// An agent's client can send anything. The output must still be well formed, and add up.
func TestNonsenseStillAddsUp(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		s := newScript(t, WithDetail(Detail(random.IntN(3))), WithTraceLimit(MinTraceLimit<<random.IntN(6)),
			WithRateLimit(1<<random.IntN(12)), withMaxPending(8<<random.IntN(8)),
			[]Option{WithProcessAttribution(), WithoutImplicitScopes(), WithParent(request(9))}[random.IntN(3)])
		now, tick, live := epoch, []int64{us, 10 * ms, 3 * sec}[random.IntN(3)], random.IntN(3) > 0
		for range 15 {
			b := nonsense(random, now, tick)
			if now += random.Int64N(8) * tick; live {
				b.Now = now
			}
			if random.IntN(2) == 0 {
				b.Watermark = now - random.Int64N(5)*tick
			}
			if s.Add(b); random.IntN(6) == 0 {
				s.Flush()
			}
		}
		s.end()
	})
}

func nonsense(random *rand.Rand, now, tick int64) *activity.Batch {
	at := func() int64 {
		if random.IntN(300) == 0 {
			return []int64{math.MinInt64, math.MaxInt64, 0}[random.IntN(3)]
		}
		return now + (random.Int64N(20)-14)*tick
	}
	names := []string{"", "a", "traceparent=?", "cudaGraphLaunch", "cudaLaunchKernel", "cudaDeviceSynchronize"}
	scopes := []*activity.Scope{
		nil, nil, nil, {}, {Step: true}, {Parent: request(1)}, {Parent: request(2)},
		{Members: []activity.Member{{SpanContext: request(2)}, {SpanContext: unsampled(3)}}},
	}
	b := new(activity.Batch)
	for range random.IntN(25) {
		id, thread, name := random.Uint64N(12), random.Int64N(3), names[random.IntN(len(names))]
		switch random.IntN(7) {
		case 0:
			b.Calls = append(b.Calls, activity.Call{Name: name, Start: at(), End: at(), Correlation: id, Thread: thread})
		case 1:
			b.Ops = append(b.Ops, activity.Op{Kind: activity.OpKind(random.IntN(6)), Name: name, Start: at(), End: at(), Correlation: id, Device: random.Uint32N(2)})
		case 2:
			b.Claims = append(b.Claims, activity.Claim{Correlation: id, Range: random.Uint64N(4)})
		case 3:
			b.Allocations = append(b.Allocations, activity.Allocation{Time: at(), Bytes: 5, Correlation: id, Thread: thread})
		default:
			b.Ranges = append(b.Ranges, activity.RangeEvent{
				Kind: activity.RangeKind(random.IntN(6)), Time: at(), Thread: thread, ID: id % 4, Name: name, Scope: scopes[random.IntN(len(scopes))],
			})
		}
	}
	return b
}

func TestRoundAfterAStallIsNotForced(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	s.deliver(0, 0)
	h.do(ms, request(1))
	h.launch(ms, "k", 2*ms, 3*ms)
	s.deliver(0, 2*correlate.MaxWait) // the first batch of the round
	h.launch(2*ms, "k", 3*ms, 4*ms)
	h.pop(3 * ms)
	s.deliver(2*correlate.MaxWait-20*ms, 2*correlate.MaxWait)
	s.end()
	s.wantAnomalies(anomaly.Counts{})
}
