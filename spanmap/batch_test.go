package spanmap

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

func decode(n uint64) activity.Member {
	return activity.Member{SpanContext: request(n), Phase: "decode"}
}

func prefill(n, tokens uint64, tenant string) activity.Member {
	return activity.Member{SpanContext: request(n), Phase: "prefill", Weight: tokens, Labels: []activity.Label{{Key: "tenant", Value: tenant}}}
}

func done(n uint64) activity.Member { return activity.Member{SpanContext: request(n), Done: true} }

// step launches one kernel in a range that names a batch.
func (h *host) step(at int64, kernel string, start, end int64, members ...activity.Member) {
	h.namedStep(at, &activity.Scope{Members: members}, kernel, start, end)
}

func (h *host) namedStep(at int64, scope *activity.Scope, kernel string, start, end int64) {
	h.push(at, rangename.FormatScope("step", scope))
	h.launch(at, kernel, start, end)
	h.pop(at + 2*us)
}

// blockersOf describes the links of a span to its blockers.
func blockersOf(s *Span) (described []string) {
	for _, l := range s.Links {
		var values []string
		for _, a := range l.Attributes {
			values = append(values, a.Value.String())
		}
		if len(values) > 0 {
			described = append(described, fmt.Sprint("request ", requestOf(l.SpanContext.SpanID()), ": ", strings.Join(values, " ")))
		}
	}
	return described
}

func wantBlockers(t *testing.T, s *Span, explanation string, want ...string) {
	t.Helper()
	if got := blockersOf(s); !slices.Equal(got, want) || text(s, attr.Explanation) != explanation {
		t.Errorf("%s says %q, and links to %q; want %q and %q", s.Name, text(s, attr.Explanation), got, explanation, want)
	}
}

func TestDecodeNamesThePrefillThatStalledIt(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	long := prefill(2, 999, "bulk")
	long.SpanContext = unsampled(2)
	h.step(0, "attention", 0, 4*ms, prefill(1, 10, "acme"))
	h.step(10*ms, "gemv", 10*ms, 18*ms, decode(1))
	h.step(20*ms, "gemm", 20*ms, 120*ms, decode(1), long)
	h.step(120*ms, "gemv", 120*ms, 130*ms, decode(1), activity.Member{Phase: "decode", Weight: 4})
	all := s.end()
	all.in(request(1)).want(t, `
		request 1
		  gpu prefill
		  gpu decode
		    stalled by prefill`)

	got := all.named("gpu decode").only(t)
	wantNumbers(t, got, map[attribute.Key]int64{
		attr.ScopeCount: 3, attr.BatchWeight: 3, attr.BatchShare: 8*ms + 100*us + 2*ms, attr.BatchBusy: 118 * ms,
		attr.BatchStalled: 99_900 * us, attr.BatchBlocked: 0, attr.BatchIdle: 2 * ms,
	})
	wantBlockers(t, got, "stalled 99.9 ms of 120 ms, mostly by prefill (tenant=bulk)", "request 2: 99900000 prefill gemm bulk")
	if step := all.in(got.Links[0].SpanContext); len(step.named("gemm")) != 1 {
		t.Errorf("its first link leads to:\n%s", step)
	}
	if bar := all.ofType(attr.TypeWait).only(t); bar.Start != epoch+20*ms || bar.End-bar.Start != 99_900*us {
		t.Errorf("the bar is %+v", bar)
	}
	first := all.named("gpu prefill").only(t)
	wantBlockers(t, first, "busy 4 ms of 4 ms with 1 batch, of which 4 ms was its own share")
	if text(first, attr.LabelPrefix+"tenant") != "acme" || text(first, attr.BatchPhase) != "prefill" {
		t.Errorf("the prefill has %v", first.Attributes)
	}
}

func TestPreemptedRequestIsBlocked(t *testing.T) {
	s := newScript(t)
	h, other := s.thread(1), s.thread(2)
	h.step(0, "gemv", 0, 10*ms, decode(1))
	h.step(10*ms, "gemm", 10*ms, 60*ms, prefill(2, 500, "bulk"))
	other.push(60*ms, rangename.FormatScope("rerank", &activity.Scope{Parent: unsampled(3)}))
	other.launch(60*ms, "score", 60*ms, 80*ms)
	other.pop(61 * ms)
	h.step(80*ms, "gemm", 80*ms, 85*ms, prefill(1, 20, "acme")) // It computes again what it had lost.
	other.do(85*ms, request(1))
	other.launch(85*ms, "sample", 85*ms, 87*ms)
	other.pop(86 * ms)
	h.step(90*ms, "gemv", 90*ms, 100*ms, decode(1))

	got := s.end().named("gpu decode").only(t)
	wantNumbers(t, got, map[attribute.Key]int64{attr.BatchBusy: 20 * ms, attr.BatchBlocked: 70 * ms, attr.BatchIdle: 10 * ms})
	wantBlockers(t, got, "blocked 70 ms of 100 ms, mostly by prefill (tenant=bulk)",
		"request 2: 50000000 prefill gemm bulk", "request 3: 20000000 rerank score")
}

func TestBlockersThatRunAtOnceCountOnceForAMember(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.step(0, "gemv", 0, 10*ms, decode(1))
	for n := range uint64(2) {
		other := s.thread(2 + int64(n))
		other.do(10*ms, request(2+n))
		other.launch(10*ms, "score", 20*ms, 50*ms)
		other.pop(11 * ms)
	}
	h.step(90*ms, "gemv", 90*ms, 100*ms, decode(1))

	got := s.end().named("gpu decode").only(t)
	wantNumbers(t, got, map[attribute.Key]int64{attr.BatchBusy: 20 * ms, attr.BatchBlocked: 30 * ms, attr.BatchIdle: 50 * ms})
}

func TestRollupHasTheSizeOfTheBatchThatGaveItMost(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.step(0, "gemv", 0, 3*ms, decode(1))
	h.step(10*ms, "gemv", 10*ms, 20*ms, decode(1), decode(2))
	h.step(20*ms, "gemv", 20*ms, 32*ms, decode(1), decode(2), decode(3))
	wantNumbers(t, s.end().in(request(1)).only(t), map[attribute.Key]int64{attr.BatchSize: 2})
}

func TestOldestRollupsLeaveWhenTooManyAreOpen(t *testing.T) {
	s := newScript(t, WithRateLimit(0))
	h := s.thread(1)
	const size = maxShareRollups / 4
	for n := range int64(5) {
		members := make([]activity.Member, size)
		for i := range members {
			members[i] = decode(uint64(1 + n*size + int64(i)))
		}
		h.step(n*10*ms, "gemv", n*10*ms, n*10*ms+5*ms, members...)
	}
	s.deliver(sec, sec)
	left := s.spans.ofType(attr.TypeShare)
	if len(left) != size || len(left.in(request(1))) != 1 || s.Stats().PendingShares != maxShareRollups {
		t.Errorf("%d roll-ups left and %d are open; want the first batch's %d to leave", len(left), s.Stats().PendingShares, size)
	}
}

func TestLongPreemptionIsInTheNextPart(t *testing.T) {
	for _, live := range []bool{false, true} {
		s := newScript(t)
		h := s.thread(1)
		h.step(0, "gemm", 0, 10*ms, prefill(1, 10, "acme"))
		h.step(10*ms, "gemv", 10*ms, 20*ms, decode(1))
		for at := 20 * ms; at < 5*sec; at += 20 * ms {
			if h.step(at, "gemv", at, at+15*ms, decode(2)); live {
				s.deliver(at+19*ms, at+19*ms)
			}
		}
		h.step(5*sec, "gemm", 5*sec, 5010*ms, prefill(1, 11, "acme"))
		h.step(5010*ms, "gemv", 5010*ms, 5020*ms, decode(1))
		own := s.end().in(request(1))
		if prefills := own.named("gpu prefill"); len(prefills) != 2 || prefills.sum(attr.BatchBlocked) != 0 {
			t.Errorf("live %t: got:\n%s", live, own)
		}
		wantBlockers(t, own.named("gpu decode")[1], "blocked 3.7 s of 5 s, mostly by decode", "request 2: 3735000000 decode gemv")
	}
}

func TestStepsThatOverlapDoNotBlockEachOther(t *testing.T) {
	for _, phase := range []string{"decode", ""} {
		s := newScript(t, WithDetail(DetailAll))
		h := s.thread(1)
		for n := range int64(10) {
			members := []activity.Member{{SpanContext: request(1), Phase: phase}, {Phase: phase}}
			if n >= 5 {
				members = append(members, activity.Member{SpanContext: request(2), Phase: phase})
			}
			h.step(max(n*10*ms-8*ms, 0), "gemv", n*10*ms, (n+1)*10*ms, members...)
		}
		all := s.end()
		if all.in(request(1)).sum(attr.BatchBlocked) != 0 || all.sum(attr.SummaryBlocked) != 0 {
			t.Errorf("phase %q: a request or a step was blocked by the one before:\n%s", phase, all)
		}
		if got := all.in(request(2)).sum(attr.BatchBlocked); got < 8*ms-us || got > 8*ms {
			t.Errorf("phase %q: the request that joined was blocked for %d ns by the step that it had no part in", phase, got)
		}
		if got := text(all.ofType(attr.TypeSummary)[3], attr.Explanation); got != "busy 10 ms of 18 ms, longest in gemv" {
			t.Errorf("a step says %q", got)
		}
	}
}

func TestBlockedRequestSaysByWhom(t *testing.T) {
	s := newScript(t)
	hog := s.thread(1)
	for i, name := range []string{"upload", "rerank"} {
		at := int64(i) * ms
		hog.scope(at, name, &activity.Scope{Parent: unsampled(1), Labels: []activity.Label{{Key: "tenant", Value: "bulk"}}})
		hog.launch(at, name+"_kernel", at, at+(1+40*int64(i))*ms)
		hog.pop(at + 2*us)
	}
	h := s.thread(2)
	h.do(0, request(2))
	h.launch(0, "embed", 42*ms, 45*ms)
	h.pop(2 * us)
	all := s.end()
	all.want(t, `
		request 2
		  gpu summary
		    blocked by rerank
		  embed by id`)
	wantBlockers(t, all.ofType(attr.TypeSummary).only(t), "blocked 42 ms of 45 ms, mostly by rerank (tenant=bulk)",
		"request 1: 41999000 rerank rerank_kernel bulk")
}

func TestRequestThatWaitsForItsOwnBatchSaysSo(t *testing.T) {
	for waiter, blocker := range map[uint64]string{2: "its own batch", 3: "step"} {
		s := newScript(t)
		h := s.thread(1)
		h.step(0, "gemv", 0, 40*ms, decode(1), decode(2))
		h.do(ms, request(waiter))
		h.launch(ms, "sample", 40*ms, 41*ms)
		h.pop(ms + 2*us)
		own := s.end().in(request(waiter))
		if got := text(own.ofType(attr.TypeSummary).only(t), attr.Explanation); got != "blocked 39 ms of 40 ms, mostly by "+blocker {
			t.Errorf("request %d says %q", waiter, got)
		}
		own.named("blocked by " + blocker).only(t)
	}
}

func TestSingleShareTakesItsWaitFromTheSummary(t *testing.T) {
	s := newScript(t)
	hog := s.thread(1)
	hog.scope(0, "rerank", &activity.Scope{Parent: unsampled(9)})
	hog.launch(0, "score", 0, 60*ms)
	hog.pop(2 * us)
	s.thread(2).step(ms, "classify", 61*ms, 71*ms, activity.Member{SpanContext: request(1)}, activity.Member{Weight: 24})
	all := s.end()
	summary, got := all.ofType(attr.TypeSummary).only(t), all.ofType(attr.TypeShare).only(t)
	wantNumbers(t, got, map[attribute.Key]int64{
		attr.BatchShare: 400 * us, attr.BatchBlocked: number(summary, attr.SummaryBlocked), attr.BatchIdle: number(summary, attr.SummaryIdle),
	})
	wantBlockers(t, got, "blocked 59 ms of 70 ms, mostly by rerank", "request 9: 59000000 rerank score")
}

func TestMemberWithNoPhaseIsRolledUpAfterFourBatches(t *testing.T) {
	s := newScript(t)
	for n := range int64(100) {
		s.thread(1).step(n*ms, "k", n*ms, (n+1)*ms, activity.Member{SpanContext: request(1)})
	}
	var counts []int64
	for _, share := range s.end().named("gpu share") {
		counts = append(counts, number(share, attr.ScopeCount))
	}
	if !slices.Equal(counts, []int64{0, 0, 0, 0, 96}) {
		t.Errorf("the shares count %v batches", counts)
	}
}

func TestWhenARollupLeaves(t *testing.T) {
	for name, c := range map[string]struct {
		then        func(*host)
		held, leave int64
	}{
		"quiet": {func(*host) {}, 2 * sec, 2100 * ms},
		"done while its last step runs": {func(h *host) {
			h.step(10*ms, "k", 20*ms, 500*ms, decode(1))
			h.push(11*ms, rangename.Format("step", done(1), done(7)))
			h.pop(12 * ms)
		}, 400 * ms, 510 * ms},
		"a step of three seconds": {func(h *host) { h.step(10*ms, "k", 20*ms, 3*sec, decode(1)) }, 4900 * ms, 5100 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			h := s.thread(1)
			h.step(0, "k", 0, 10*ms, decode(1))
			c.then(h)
			for at := 100 * ms; at <= c.held; at += 100 * ms {
				s.deliver(at, at)
			}
			if stats := s.Stats(); len(s.spans.in(request(1))) > 0 || stats.Pending == 0 || stats.PendingShares == 0 || stats.PendingShareTime < 10e6 {
				t.Errorf("the roll-up has left, or is in no account: %+v", stats)
			}
			s.deliver(c.leave, c.leave)
			s.spans.in(request(1)).only(t)
			if all := s.end(); len(all.in(request(1))) != 1 || len(all.named("step")) != len(all.ofType(attr.TypeSummary))-len(all.totals()) {
				t.Errorf("got:\n%s", all)
			}
		})
	}
}

// totals returns the summaries that stand for a second's batches.
func (all spans) totals() spans {
	return all.ofType(attr.TypeSummary).where(func(s *Span) bool { return number(s, attr.ScopeCount) > 0 })
}

func TestLongRollupLeavesInPartsThatMeet(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	for at := int64(0); at < 70*sec; at += 100 * ms {
		h.step(at, "k", at, at+40*ms, decode(1))
		h.step(at+50*ms, "k", at+50*ms, at+80*ms, decode(2))
		s.deliver(at+90*ms, at+90*ms)
	}
	parts := s.end().in(request(1)).ofType(attr.TypeShare)
	if len(parts) != 3 || parts[0].End != parts[1].Start || parts[1].End != parts[2].Start ||
		parts.sum(attr.BatchBlocked) != 699*30*ms || parts.sum(attr.ScopeCount) != 700 {
		t.Errorf("got %d parts, blocked for %d ns", len(parts), parts.sum(attr.BatchBlocked))
	}
}

func TestSequencesOfOneRequestShareARollup(t *testing.T) {
	s := newScript(t)
	sibling := decode(1)
	sibling.SpanContext = sibling.SpanContext.WithSpanID(request(2).SpanID())
	s.thread(1).step(0, "k", 0, 9*ms, decode(1), decode(1), sibling)
	shares := s.end().ofType(attr.TypeShare)
	if len(shares) != 2 || shares[1].ParentID != request(2).SpanID() {
		t.Fatalf("got:\n%s", shares)
	}
	wantNumbers(t, shares[0], map[attribute.Key]int64{attr.ScopeCount: 1, attr.BatchWeight: 2, attr.BatchShare: 6 * ms, attr.BatchBusy: 9 * ms})
}

// serve runs 100 steps a second for 20 seconds, of which the one at 12.34 s is slow.
func serve(s *script, offset int64, members func(step int64) []activity.Member) spans {
	h := s.thread(1)
	for n := range int64(2000) {
		at, kernel, length := offset+n*10*ms, "usual", 5*ms+(n*7+offset)%11*us
		if n == 1234 {
			kernel, length = "slow", 9*ms
		}
		h.namedStep(at, &activity.Scope{BatchID: fmt.Sprint("e0.", n), Members: members(n)}, kernel, at, at+length)
		if n%10 == 9 {
			s.deliver(at+10*ms, at+10*ms)
		}
	}
	return s.end()
}

func TestAFewStepsAreKept(t *testing.T) {
	for name, members := range map[string]func(int64) []activity.Member{
		"no traces": func(int64) []activity.Member { return []activity.Member{{Phase: "decode"}, {Weight: 2}} },
		"a new request in each step": func(n int64) []activity.Member {
			return []activity.Member{decode(1), prefill(uint64(n+2), 1, "acme"), done(uint64(n + 1)), done(1 << 20)}[:2+min(n, 2)]
		},
	} {
		t.Run(name, func(t *testing.T) {
			ranks := []spans{serve(newScript(t), 0, members), serve(newScript(t, WithSeed([]byte("other"))), 123*ms+7, members)}
			all, kept := ranks[0], ranks[0].named("step")
			if len(kept) < 3*20 || len(kept) > 7*20 || len(all.named("slow")) != 1 || len(all.totals()) < 19 || len(all.totals()) > 21 ||
				int64(len(kept))+all.totals().sum(attr.ScopeCount) != 2000 {
				t.Errorf("%d steps were kept, %d of them slow, and %d totals", len(kept), len(all.named("slow")), len(all.totals()))
			}
			onOtherRank := map[trace.TraceID]bool{}
			for _, step := range ranks[1].named("step") {
				onOtherRank[step.TraceID] = true
			}
			if shared := kept.where(func(s *Span) bool { return onOtherRank[s.TraceID] }); len(shared) < len(kept)*9/10 {
				t.Errorf("the ranks share %d of %d steps", len(shared), len(kept))
			}
		})
	}
}

func TestStepWithAFailedCallIsKept(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	for n := range int64(100) {
		if h.step(n*ms, "k", n*ms, n*ms+500*us, decode(1)); n%10 == 9 {
			s.batch.Calls[n].Status = 2
		}
	}
	if failed := s.end().where(func(s *Span) bool { return s.Failure != "" }); len(failed) != 10 {
		t.Errorf("%d of 10 failures show", len(failed))
	}
}

func TestRollupSaysThatBatchesWereLost(t *testing.T) {
	for name, lose := range map[string]func(*host){
		"nothing": nil,
		"its name": func(h *host) {
			h.scope(20*ms, "", &activity.Scope{Lost: true})
			h.pop(21 * ms)
		},
		"its push": func(h *host) {
			h.claims = []uint64{1 << 40}
			h.launch(20*ms, "k", 20*ms, 25*ms)
			h.claims = nil
		},
	} {
		s := newScript(t)
		h := s.thread(1)
		h.step(0, "k", 0, 5*ms, decode(1), prefill(2, 1, "a"), decode(3))
		h.step(10*ms, "k", 10*ms, 15*ms, done(1), decode(2), decode(3))
		if lose != nil {
			lose(h)
		}
		h.step(30*ms, "k", 30*ms, 35*ms, decode(2), done(3))
		h.step(40*ms, "k", 40*ms, 45*ms, decode(4))
		var got, want []string
		for _, share := range s.end().where(func(s *Span) bool { return value(s, attr.BatchIncomplete).AsBool() }) {
			got = append(got, fmt.Sprint(share.Name, " ", requestOf(share.ParentID)))
		}
		if lose != nil {
			want = []string{"gpu decode 2", "gpu decode 3"}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("after losing %s, %q are incomplete", name, got)
		}
	}
}

func TestAtTheRateLimitWorkStaysUnderItsOwnSpan(t *testing.T) {
	s := newScript(t, WithRateLimit(100))
	h := s.thread(1)
	stages := []string{"upload", "forward", "sample"}
	for n := range int64(120) {
		h.do(n*ms, request(uint64(1+n/3)).WithSpanID(request(uint64(1000+n)).SpanID()))
		h.launch(n*ms, stages[n%3], n*ms+10*us, n*ms+(11+n)*us)
		h.pop(n*ms + 9*us)
	}
	s.deliver(sec, sec)
	if stats := s.Stats(); stats.Pending == 0 || int64(stats.Represented) != s.spans.sum(attr.SummaryOpCount) {
		t.Errorf("with roll-ups held back, the account is %+v", stats)
	}
	all := s.end()
	for n := range int64(120) {
		under := all.where(func(s *Span) bool { return requestOf(s.ParentID) == uint64(1000+n) })
		if got := under.sum(attr.SummaryBusy); got != (1+n)*us {
			t.Fatalf("%s of request %d has %d ns", stages[n%3], 1+n/3, got)
		}
	}
}

func TestSpanForEachTokenStaysWithinBudget(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	for n := range int64(3000) {
		h.do(n*ms, request(1).WithSpanID(request(uint64(1000+n)).SpanID()))
		h.launch(n*ms, "k", n*ms+10*us, n*ms+20*us)
		h.pop(n*ms + 9*us)
	}
	all := s.end()
	merged := all.where(func(s *Span) bool { return number(s, attr.ScopeCount) > 1 }).only(t)
	if len(all) > DefaultTraceLimit || merged.ParentID.IsValid() {
		t.Errorf("the trace has %d spans, and those that were merged hang under %s", len(all), merged.ParentID)
	}
}

func TestEveryDroppedShareIsCounted(t *testing.T) {
	s := newScript(t, WithRateLimit(10))
	h := s.thread(1)
	const steps, size = 50, 200
	for n := range int64(steps) {
		var members []activity.Member
		for i := range int64(size) {
			members = append(members, decode(uint64(1+n/10*size+i)))
		}
		h.step(n*sec, "k", n*sec, n*sec+ms, members...)
		s.deliver(n*sec+sec/2, n*sec+sec/2)
	}
	written := s.end().ofType(attr.TypeShare).sum(attr.ScopeCount)
	if dropped := int64(s.Stats().Anomalies[string(anomaly.SharesDropped)]); dropped == 0 || written+dropped != steps*size {
		t.Errorf("%d shares were written and %d dropped, of %d", written, dropped, steps*size)
	}
}

func TestLabelsAreCapped(t *testing.T) {
	s := newScript(t)
	member := decode(1)
	member.Labels = []activity.Label{{Key: "model", Value: "own"}, {Key: "long", Value: strings.Repeat("é", 5000)}, {Key: "empty"}}
	for i := range 20 {
		member.Labels = append(member.Labels, activity.Label{Key: fmt.Sprint("z", i), Value: "\xff"})
	}
	scope := &activity.Scope{Labels: []activity.Label{{Key: "model", Value: "llama"}, {Key: "zone", Value: "a"}}, Members: []activity.Member{member}}
	s.thread(1).namedStep(0, scope, "k", 0, ms)
	all := s.end()
	share := all.ofType(attr.TypeShare).only(t)
	labels := slices.DeleteFunc(share.Attributes, func(a attribute.KeyValue) bool { return !strings.HasPrefix(string(a.Key), attr.LabelPrefix) })
	share.Attributes = labels
	if len(labels) != rangename.MaxLabels || text(share, "gpu.label.model") != "own" || text(share, "gpu.label.zone") != "a" ||
		text(share, "gpu.label.long") != strings.Repeat("é", 64) || text(share, "gpu.label.z0") != "\uFFFD" ||
		text(all.ofType(attr.TypeSummary).only(t), "gpu.label.model") != "llama" || s.Stats().Anomalies[string(anomaly.LabelLimit)] == 0 {
		t.Errorf("the share has %v", labels)
	}
}

func TestSpansKeepTheirRequestsFlagsAndState(t *testing.T) {
	state, _ := trace.ParseTraceState("vendor=1")
	sc := request(1).WithTraceFlags(trace.FlagsSampled | trace.FlagsRandom).WithTraceState(state)
	s := newScript(t)
	h := s.thread(1)
	h.step(0, "k", 0, ms, activity.Member{SpanContext: sc})
	h.push(2*ms, rangename.Format("plain", activity.Member{SpanContext: sc})+", op_id = 3")
	h.launch(2*ms, "k", 2*ms, 3*ms)
	h.pop(3 * ms)
	own := s.end().in(sc)
	for _, span := range own {
		if got := span.Snapshot().SpanContext(); got.TraceFlags() != 3 || got.TraceState().String() != "vendor=1" {
			t.Errorf("%s has %v", span.Name, got)
		}
	}
	if len(own) != 4 {
		t.Errorf("got:\n%s", own)
	}
}

func TestReleasedLibraryClaimsWorkForARangeThatIsNoScope(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	h.claims = append(h.claims, h.push(us, "headers={"+rangename.Format("", decode(2))+"}"))
	h.launch(2*us, "k", 10*us, 20*us)
	h.pop(4 * us)
	h.pop(5 * us)
	s.end().in(request(1)).named("k").only(t)
}

func TestFormatDuration(t *testing.T) {
	for ns, want := range map[int64]string{
		0: "0 ns", 400 * us: "400 µs", 41 * ms: "41 ms", 999_600 * us: "1 s", 2940 * ms: "2.9 s", 11_249 * ms: "11.2 s", 4000 * sec: "4000 s",
	} {
		if got := formatDuration(ns); got != want {
			t.Errorf("%d ns is %q, want %q", ns, got, want)
		}
	}
}

func TestExplanationOfACrowd(t *testing.T) {
	blocker := func(name string, time int64) correlate.Blocker {
		return correlate.Blocker{IsMember: true, Time: time, Account: &correlate.Account{Phase: name, Key: name}}
	}
	parts := timeParts{duration: 100 * ms, busy: 30 * ms, stalled: 20 * ms, blocked: 70 * ms}
	parts.blockers = []correlate.Blocker{blocker("embed", 9*ms), blocker("rerank", 10*ms), blocker("embed", 8*ms)}
	if got, want := explainWait(&parts), "blocked 70 ms of 100 ms, longest by embed; stalled 20 ms"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
