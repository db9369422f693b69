package spanmap

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// A world is a random program, with the truth about each operation. Its clock ticks
// in whole milliseconds, so that ties are common and a model can visit every tick.
type world struct {
	*script
	random *rand.Rand
	ops    []trueOp
	scopes uint64
}

type trueOp struct {
	activity.Op
	call    activity.Call
	scope   trace.SpanContext // not valid if nothing owns it
	inRange string
}

// Each scope hangs from a span of its own, and several share a trace.
func (w *world) newRequest() trace.SpanContext {
	w.scopes++
	n := 1 + w.random.Uint64N(6)
	sc := request(n).WithSpanID(request(w.scopes).SpanID())
	if n == 6 {
		return sc.WithTraceFlags(0)
	}
	return sc
}

func newWorld(t *testing.T, random *rand.Rand, options ...Option) *world {
	w := &world{script: newScript(t, append(options, WithoutImplicitScopes(), WithRateLimit(0))...), random: random}
	for thread := range int64(1 + random.IntN(4)) {
		h, at := w.thread(thread+1), ms
		for range 1 + random.IntN(12) {
			at = w.act(h, at, 0, trace.SpanContext{}, "")
		}
	}
	return w
}

// act makes a thread do one random thing from a time on, and returns when it was done.
func (w *world) act(h *host, at int64, depth int, scope trace.SpanContext, inRange string) int64 {
	ticks := func(n int64) int64 { return w.random.Int64N(n) * ms }
	at += ticks(3)
	switch dice := w.random.IntN(10); {
	case depth < 4 && dice < 2 || depth == 0 && dice < 8:
		// Live sources make claims and recordings do not, so each thread keeps to one way.
		if scope, inRange = w.newRequest(), ""; h.id%2 == 0 {
			h.do(at, scope)
		} else {
			h.scope(at, "", &activity.Scope{Parent: scope})
		}
	case depth < 4 && dice < 4:
		inRange = fmt.Sprint("range ", w.random.IntN(3))
		h.push(at, inRange)
	default:
		end := at + ms + ticks(2)
		id := h.call("cudaGraphLaunch", at, end)
		for node := range w.random.IntN(4) {
			start := at - ms + ticks(20)
			op := w.op(id, fmt.Sprint("k", w.random.IntN(20)), start, start+ticks(6))
			op.Kind, op.Device, op.Stream = activity.OpKind(w.random.IntN(4)), w.random.Uint32N(2), w.random.Uint32N(3)
			op.GraphID = uint32(node + 1)
			w.ops = append(w.ops, trueOp{*op, w.batch.Calls[len(w.batch.Calls)-1], scope, inRange})
		}
		return end
	}
	for range w.random.IntN(6) {
		at = w.act(h, at, depth+1, scope, inRange)
	}
	h.pop(at)
	return at
}

// trickle delivers the program as CUPTI might: each record some random time after
// it happened, in random order. With honest, the watermarks keep their promise.
func (w *world) trickle(honest bool) {
	type record struct {
		launched, arrives int64
		add               func(*activity.Batch)
	}
	var records []record
	after := func(t int64) int64 { return t + w.random.Int64N(30)*ms }
	launched := map[uint64]int64{}
	for _, c := range w.batch.Calls {
		launched[c.Correlation] = c.Start
		records = append(records, record{c.Start, after(c.End), func(b *activity.Batch) { b.Calls = append(b.Calls, c) }})
	}
	for _, c := range w.batch.Claims {
		at := launched[c.Correlation]
		records = append(records, record{at, after(at), func(b *activity.Batch) { b.Claims = append(b.Claims, c) }})
	}
	for _, op := range w.batch.Ops {
		records = append(records, record{launched[op.Correlation], after(op.End), func(b *activity.Batch) { b.Ops = append(b.Ops, op) }})
	}
	w.random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	for _, e := range w.batch.Ranges {
		records = append(records, record{e.Time, e.Time, func(b *activity.Batch) { b.Ranges = append(b.Ranges, e) }})
	}

	w.batch = activity.Batch{}
	for now := epoch; len(records) > 0; now += (1 + w.random.Int64N(15)) * ms {
		watermark := now
		records = slices.DeleteFunc(records, func(r record) bool {
			if r.arrives < now {
				r.add(&w.batch)
			} else if honest {
				watermark = min(watermark, r.launched)
			}
			return r.arrives < now
		})
		w.deliver(watermark-epoch, now-epoch)
	}
}

// A scopeOnDevice names one summary.
type scopeOnDevice struct {
	parent trace.SpanID
	device int64
}

// model works out a summary by looking at every tick.
func (w *world) model(of scopeOnDevice) (start, end int64, parts map[attribute.Key]int64) {
	var mine, others []trueOp
	for _, op := range w.ops {
		if int64(op.Device) == of.device && op.scope.SpanID() == of.parent {
			mine = append(mine, op)
		}
	}
	for _, op := range w.ops {
		if int64(op.Device) == of.device && op.scope.TraceID() != mine[0].scope.TraceID() {
			others = append(others, op)
		}
	}
	start, end = math.MaxInt64, math.MinInt64
	for _, op := range mine {
		start, end = min(start, op.call.Start, op.Start), max(end, op.End)
	}
	parts = map[attribute.Key]int64{attr.SummaryOpCount: int64(len(mine)), attr.SummaryBusy: 0, attr.SummaryBlocked: 0, attr.SummaryIdle: 0, attr.SummaryIdleQueued: 0}
	for t := start; t < end; t += ms {
		runs := func(op trueOp) bool { return op.Start <= t && t < op.End }
		waits := func(op trueOp) bool { return op.call.End <= t && t < op.Start }
		isBlocked := func(op trueOp) bool {
			return waits(op) && slices.ContainsFunc(others, func(other trueOp) bool {
				return runs(other) && (other.Stream == op.Stream || (other.Kind == activity.Memcpy) == (op.Kind == activity.Memcpy))
			})
		}
		switch {
		case slices.ContainsFunc(mine, runs):
			parts[attr.SummaryBusy] += ms
		case slices.ContainsFunc(mine, isBlocked):
			parts[attr.SummaryBlocked] += ms
		case slices.ContainsFunc(mine, waits):
			parts[attr.SummaryIdleQueued] += ms
			fallthrough
		default:
			parts[attr.SummaryIdle] += ms
		}
	}
	return start, end, parts
}

// checkOwners holds promise 1, that no operation goes to the wrong request. With
// exact, each must also be under the right scope and range.
func (w *world) checkOwners(t *testing.T, all spans, exact bool) {
	byID := map[trace.SpanID]*Span{}
	for _, s := range all {
		byID[s.SpanID] = s
	}
	for _, op := range w.ops {
		found := all.where(func(s *Span) bool {
			return number(s, attr.CorrelationID) == int64(op.Correlation) && number(s, attr.GraphID) == int64(op.GraphID)
		})
		if len(found) == 0 && (!exact || !op.scope.IsSampled()) {
			continue
		}
		s := found.only(t)
		if s.TraceID != op.scope.TraceID() || s.Start != op.Start || s.End != op.End {
			t.Fatalf("%+v became %+v", op, s)
		}
		inRange := ""
		for ; byID[s.ParentID] != nil; s = byID[s.ParentID] {
			if parent := byID[s.ParentID]; text(parent, attr.Type) == attr.TypeRange {
				inRange = cmp.Or(inRange, parent.Name)
			}
		}
		if s.ParentID != op.scope.SpanID() || exact && inRange != op.inRange {
			t.Fatalf("%+v is in %q under %s", op, inRange, s.ParentID)
		}
	}
}

// checkTotals holds promise 2, that each trace's counts and times are what the GPU did.
func (w *world) checkTotals(t *testing.T, all spans) {
	for n := range uint64(6) {
		for kind := range activity.Graph + 1 {
			var count, total int64
			for _, op := range w.ops {
				if op.Kind == kind && op.scope.IsSampled() && op.scope.TraceID() == request(n+1).TraceID() {
					count, total = count+1, total+op.End-op.Start
				}
			}
			if got := all.in(request(n + 1)).ofType(kind.String()); got.sum(attr.OpCount) != count || got.sum(attr.OpDuration) != total {
				t.Fatalf("trace %d should have %d of type %s, with %d ns:\n%s", n+1, count, kind, total, got)
			}
		}
	}
}

func forEachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := range uint64(150) {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 1))) }) {
			return
		}
	}
}

func TestAnyOrderGivesTheModelsOwnersAndSummaries(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, random, WithDetail(Detail(random.IntN(2))), WithTraceLimit(10_000))
		w.trickle(true)
		all := w.end()
		w.checkOwners(t, all, true)
		w.checkTotals(t, all)
		for _, s := range all.ofType(attr.TypeSummary) {
			start, end, parts := w.model(scopeOnDevice{s.ParentID, number(s, attr.DeviceID)})
			if wantNumbers(t, s, parts); s.Start != start || s.End != end {
				t.Errorf("a summary runs from %d to %d, want %d to %d", s.Start, s.End, start, end)
			}
		}
	})
}

func TestAnyBudgetHoldsAndAddsUp(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		limit := MinTraceLimit + random.IntN(60)
		w := newWorld(t, random, WithTraceLimit(limit))
		w.trickle(true)
		all := w.end()
		w.checkOwners(t, all, false)
		w.checkTotals(t, all)
		for n := range uint64(6) {
			if got := len(all.in(request(n + 1))); got > max(limit, limit/2+30) { // A tiny limit has no room for five roll-ups.
				t.Errorf("trace %d has %d spans, past its limit of %d", n+1, got, limit)
			}
		}
	})
}

// A source that breaks its promise, or a tiny memory cap, may cost owners. It must
// never give a wrong one, or spoil the counts.
func TestStragglersAreNeverMisplaced(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, random, WithDetail(Detail(random.IntN(3))), WithTraceLimit(MinTraceLimit<<random.IntN(8)), withMaxPending(5+random.IntN(100)))
		w.trickle(random.IntN(2) == 0)
		w.checkOwners(t, w.end(), false)
		if seen := w.Stats().Seen; seen != uint64(len(w.ops)) {
			t.Errorf("saw %d operations of %d", seen, len(w.ops))
		}
	})
}
