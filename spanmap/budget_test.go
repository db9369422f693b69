package spanmap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// bytes overestimates the spans' size as OTLP.
func (all spans) bytes() (total int) {
	for _, s := range all {
		total += 64 + len(s.Name) + 64*len(s.Links)
		for _, a := range s.Attributes {
			total += 12 + len(a.Key) + len(a.Value.String())
		}
	}
	return total
}

func TestFoldingKeepsTheShapeAndTheLongest(t *testing.T) {
	s := newScript(t, WithTraceLimit(30))
	h := s.thread(1)
	h.do(0, request(1))
	at := us
	kernel := func(name string, length int64) {
		h.launch(at, name, at+2*us, at+2*us+length)
		at += 3*us + length
	}
	for layer := range 100 {
		h.push(at, "layer")
		h.push(at, "attention")
		kernel("flash", 50*us)
		if layer == 42 {
			kernel("flash", 9*ms)
		}
		h.pop(at)
		kernel("gemm", 20*us)
		kernel(fmt.Sprint("tiny", layer), int64(layer))
		h.pop(at)
	}
	h.pop(at)
	all := s.end()
	all.where(func(s *Span) bool { return !strings.HasPrefix(s.Name, "tiny") }).want(t, `
		request 1
		  gpu summary
		  layer ×100
		    attention ×100
		      flash ×100 by id
		      flash by id
		    gemm ×100 by id
		    other kernels ×93 by id`)
	if len(all) > 15 || len(all.named("tiny99")) != 1 {
		t.Errorf("want at most half the limit, spent on what is longest:\n%s", all)
	}
}

func TestAQuarterOfAMillionKernels(t *testing.T) {
	const kernels = 250_000
	for name, rangeName := range map[string]func(int) string{
		"repeating ranges": func(i int) string { return fmt.Sprint("layer ", i%32) },
		"ever new ranges":  func(i int) string { return fmt.Sprint("token ", i) },
	} {
		t.Run(name, func(t *testing.T) {
			spy := new(scopeSpy)
			s := newScript(t, withSink(spy))
			h := s.thread(1)
			h.do(0, request(1))
			var at, total int64
			for i := range kernels / 10 {
				h.push(at, rangeName(i))
				for k := range int64(10) {
					h.launch(at, "kernel"+string(rune('a'+k)), at+2*us, at+3*us+k)
					at, total = at+4*us, total+us+k
				}
				h.pop(at)
				if i%1000 == 999 {
					s.deliver(at, at)
				}
			}
			if tree := s.Mapper.spans.stateOf(spy.latest).tree; len(tree.items) > DefaultTraceLimit || len(tree.nodes) > 5*DefaultTraceLimit {
				t.Errorf("the scope holds %d items and %d nodes", len(tree.items), len(tree.nodes))
			}
			h.pop(at)
			all := s.end()
			if len(all) > 500 || all.sum(attr.OpCount) != kernels || all.sum(attr.OpDuration) != total {
				t.Errorf("%d spans have %d kernels and %d ns of %d", len(all), all.sum(attr.OpCount), all.sum(attr.OpDuration), total)
			}
		})
	}
}

func TestDecodeLoopStaysWithinBudget(t *testing.T) {
	for name, kernelName := range map[string]string{"short names": "k", "long names": strings.Repeat("n", 5000)} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			h := s.thread(1)
			var at int64
			for range 5000 {
				h.do(at, request(1))
				for k := range int64(4) {
					h.launch(at+k*us, fmt.Sprint(k, kernelName), at+10*us*(k+1), at+10*us*(k+2))
				}
				h.pop(at + 9*us)
				if at += ms; at%(100*ms) == 0 {
					s.deliver(at, at)
				}
			}
			if s.deliver(at+sec, at+sec); s.spans.sum(attr.ScopeCount) != 0 {
				t.Error("the rolling summary left before the trace was quiet")
			}
			s.deliver(at+7*sec, at+7*sec)
			if got := s.spans.sum(attr.OpCount); got != 20_000 {
				t.Errorf("%d kernels had left after five quiet seconds", got)
			}
			if all := s.end(); len(all) > 1000 || len(all) < 600 || all.bytes() > 2_000_000 {
				t.Errorf("the trace has %d spans and %d bytes", len(all), all.bytes())
			}
		})
	}
}

func TestTraceThatNeverEndsSendsEachMinute(t *testing.T) {
	s := newScript(t, WithTraceLimit(MinTraceLimit))
	h := s.thread(1)
	for at := int64(0); at < 200*sec; at += sec {
		h.do(at, request(1))
		h.launch(at, "k", at+ms, at+2*ms)
		h.pop(at + ms)
		s.deliver(at+sec/2, at+sec/2)
	}
	if rolled := s.spans.where(func(s *Span) bool { return number(s, attr.ScopeCount) > 1 }); len(rolled) != 3 {
		t.Errorf("got %d rolling summaries in 200 s", len(rolled))
	}
	s.end()
}

func TestSharesOfALongRequestRoll(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	for at := int64(0); at < 3000*ms; at += ms {
		h.do(at, unsampled(9), activity.Member{SpanContext: request(1), Weight: 3}, activity.Member{SpanContext: unsampled(2)})
		h.launch(at, "k", at+10*us, at+50*us)
		h.pop(at + 9*us)
	}
	if shares := s.end().in(request(1)); len(shares) > 1000 || shares.sum(attr.BatchShare) != 3000*30*us {
		t.Errorf("%d shares have %d ns", len(shares), shares.sum(attr.BatchShare))
	}
}

func TestUnderAParentTheBudgetIsPerStep(t *testing.T) {
	s := newScript(t, WithParent(request(1)))
	h := s.thread(1)
	for step := range int64(5) {
		h.scope(step*sec, "step", &activity.Scope{Step: true})
		for k := range int64(400) {
			h.launch(step*sec+k*ms, "k", step*sec+k*ms+us, step*sec+k*ms+2*us)
		}
		h.pop((step + 1) * sec)
	}
	if got := len(s.end().in(request(1)).named("k")); got != 2000 {
		t.Errorf("%d of 2,000 kernels have a span", got)
	}
}

func TestAtTheRateLimitTheSlowestKeepTheirDetail(t *testing.T) {
	s := newScript(t, WithRateLimit(100))
	for n := range int64(20) {
		h := s.thread(n + 1)
		h.do(0, request(uint64(n+1)))
		for k := range int64(21) {
			h.launch(k*us, fmt.Sprint("k", k), ms+k*us, ms+(k+1)*us*(n+1))
		}
		h.pop(ms)
	}
	s.deliver(sec, sec)
	all := s.end()
	if slowest, fastest := all.in(request(20)), all.in(request(1)); len(all) > 100 || len(slowest) != 22 || len(fastest) != 2 {
		t.Errorf("got %d spans: %d of the slowest request, and %d of the fastest", len(all), len(slowest), len(fastest))
	}
}

func TestBareTotalsKeepANameThatAllShare(t *testing.T) {
	for second, want := range map[string]string{"gemm": "gemm", "softmax": "other kernels"} {
		s := newScript(t, WithRateLimit(10))
		h := s.thread(1)
		for n := range int64(20) {
			h.do(n*ms, request(uint64(n+1)))
			h.launch(n*ms, "gemm", n*ms+10*us, n*ms+20*us)
			h.launch(n*ms+2*us, second, n*ms+20*us, n*ms+30*us)
			h.pop(n*ms + 9*us)
		}
		s.deliver(sec, sec)
		last := s.end().where(func(s *Span) bool { return s.TraceID == request(20).TraceID() && !s.Essential })
		if len(last) != 1 || last[0].Name != want {
			t.Errorf("got %v, want one span named %q", last, want)
		}
	}
}

func TestRateLimitHoldsUnderLastingOverload(t *testing.T) {
	const rate, seconds = 100, 60
	s := newScript(t, WithRateLimit(rate))
	h := s.thread(1)
	for n := range int64(seconds * 200) {
		at := n * 5 * ms
		h.do(at, request(uint64(n+1)))
		h.launch(at, "k", at+10*us, at+20*us)
		h.pop(at + 9*us)
		if n%20 == 19 {
			s.deliver(at, at)
		}
	}
	all, stats := s.end(), s.Stats()
	if len(all) > rate*(seconds+maxDebtSeconds+1)+2 || len(all) < rate*seconds || stats.Anomalies[string(anomaly.RateLimited)] != stats.Dropped {
		t.Errorf("got %d spans, and %+v", len(all), stats)
	}
}
