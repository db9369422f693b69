package spanmap

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

// A modelRequest is one request of a simulated server, with what its spans must add up to.
type modelRequest struct {
	member           activity.Member
	prefills, tokens int // steps to go
	preemptedFor     int
	byPhase          map[string]*modelShare
}

type modelShare struct {
	batches, weight, busy int64
	share, stalled        float64
}

// A modelRun is a time for which the GPU ran the work of some requests.
type modelRun struct {
	start, end int64
	requests   []*modelRequest
}

// A modelServer batches continuously. Its steps run one after another, and it may launch
// each while the last still runs.
type modelServer struct {
	*script
	random   *rand.Rand
	active   []*modelRequest
	all      []*modelRequest
	ended    []activity.Member
	runs     []modelRun
	usage    map[string]float64 // by phase and tenant
	busy     int64
	now, gpu int64 // where the host and the device have got to
}

func (m *modelServer) admit() {
	r := &modelRequest{prefills: m.random.IntN(3), tokens: 1 + m.random.IntN(40), byPhase: map[string]*modelShare{}}
	m.all = append(m.all, r)
	switch n := uint64(len(m.all)); m.random.IntN(4) {
	case 0: // It has no trace.
	case 1:
		r.member.SpanContext = unsampled(n)
	default:
		r.member.SpanContext = request(n)
	}
	r.member.Labels = []activity.Label{{Key: "tenant", Value: fmt.Sprint(m.random.IntN(3))}}
	m.active = append(m.active, r)
}

// schedule returns the members of the next step, and their requests.
func (m *modelServer) schedule() (members []activity.Member, requests []*modelRequest) {
	for _, r := range m.active {
		if r.preemptedFor > 0 {
			r.preemptedFor--
			continue
		}
		member := r.member
		if member.Phase, member.Weight = "decode", 1; r.prefills > 0 {
			member.Phase, member.Weight = "prefill", 1+m.random.Uint64N(500)
			r.prefills--
		} else if r.tokens--; m.random.IntN(20) == 0 {
			r.preemptedFor, r.prefills = 1+m.random.IntN(10), m.random.IntN(2)
		}
		members, requests = append(members, member), append(requests, r)
	}
	return members, requests
}

// run launches some kernels in the scope that is open, and returns their busy time.
func (m *modelServer) run(h *host, requests []*modelRequest) (busy int64) {
	for range 1 + m.random.IntN(3) {
		start := max(m.now+2*us, m.gpu+m.random.Int64N(100*us))
		m.gpu = start + 1 + m.random.Int64N(20*ms)
		h.launch(m.now, fmt.Sprint("k", m.random.IntN(5)), start, m.gpu)
		m.runs, m.now, busy = append(m.runs, modelRun{start, m.gpu, requests}), m.now+2*us, busy+m.gpu-start
	}
	h.pop(m.now)
	m.busy += busy
	return busy
}

func (m *modelServer) step(h *host, byName bool) {
	members, requests := m.schedule()
	if len(members) == 0 {
		return
	}
	if scope := (&activity.Scope{Members: append(slices.Clip(members), m.ended...)}); byName {
		h.push(m.now, rangename.FormatScope("step", scope))
	} else {
		h.scope(m.now, "step", scope)
	}
	busy := m.run(h, requests)

	weights := map[string]uint64{}
	for _, member := range members {
		weights[member.Phase] += member.Weight
	}
	all := weights["prefill"] + weights["decode"]
	for i, member := range members {
		if requests[i].byPhase[member.Phase] == nil {
			requests[i].byPhase[member.Phase] = new(modelShare)
		}
		sum, share := requests[i].byPhase[member.Phase], float64(busy)*float64(member.Weight)/float64(all)
		sum.batches, sum.weight, sum.busy, sum.share = sum.batches+1, sum.weight+int64(member.Weight), sum.busy+busy, sum.share+share
		sum.stalled += float64(busy) * float64(all-weights[member.Phase]) / float64(all)
		m.usage[member.Phase+member.Labels[0].Value] += share
	}
	m.ended = nil
	m.active = slices.DeleteFunc(m.active, func(r *modelRequest) bool {
		if r.tokens == 0 && m.random.IntN(2) == 0 {
			m.ended = append(m.ended, activity.Member{SpanContext: r.member.SpanContext, Done: true})
		}
		return r.tokens == 0
	})
}

func (m *modelServer) serve(steps int, live bool) {
	h, other := m.thread(1), m.thread(2)
	for range steps {
		for m.random.IntN(4) == 0 {
			m.admit()
		}
		m.step(h, m.random.IntN(2) == 0)
		switch dice := m.random.IntN(100); {
		case dice < 10:
			other.scope(m.now, "rerank", &activity.Scope{Parent: unsampled(1 << 20)})
			m.usage[""] += float64(m.run(other, nil))
		case dice == 10:
			m.now += m.random.Int64N(4 * sec)
		case dice == 11 && live:
			m.Flush()
		case dice < 70:
			m.now = max(m.now, m.gpu+m.random.Int64N(ms))
		}
		if live && m.random.IntN(5) == 0 {
			m.deliver(m.now, m.now)
		}
	}
}

// blockedWithin returns for how long the GPU ran the work of others during a span.
func (m *modelServer) blockedWithin(s *Span, r *modelRequest) (blocked int64) {
	for _, run := range m.runs {
		if !slices.Contains(run.requests, r) {
			blocked += max(min(epoch+run.end, s.End)-max(epoch+run.start, s.Start), 0)
		}
	}
	return blocked
}

func (m *modelServer) check(t *testing.T, shares spans) {
	for n, r := range m.all {
		own := shares.in(request(uint64(n + 1)))
		if !r.member.SpanContext.IsSampled() {
			r.byPhase = nil
		}
		var batches int64
		for phase, want := range r.byPhase {
			got := own.named("gpu " + phase)
			rounding := float64(want.batches) * float64(len(m.all))
			if got.sum(attr.ScopeCount) != want.batches || got.sum(attr.BatchWeight) != want.weight || got.sum(attr.BatchBusy) != want.busy ||
				math.Abs(float64(got.sum(attr.BatchShare))-want.share) > float64(want.batches) ||
				math.Abs(float64(got.sum(attr.BatchStalled))-want.stalled) > rounding {
				t.Fatalf("the %s of request %d should add up to %+v, and is %+v", phase, n+1, *want, got[0].Attributes)
			}
			batches += want.batches
		}
		if own.sum(attr.ScopeCount) != batches {
			t.Fatalf("request %d has spans that it should not:\n%s", n+1, own)
		}
		for _, s := range own {
			if got, want := number(s, attr.BatchBlocked), m.blockedWithin(s, r); got != want {
				t.Fatalf("the %s of request %d was blocked for %d ns, and says %d", s.Name, n+1, want, got)
			}
			var linked int64
			for _, l := range s.Links[1:] {
				linked += l.Attributes[0].Value.AsInt64()
			}
			if waited := number(s, attr.BatchBlocked) + number(s, attr.BatchStalled); linked > waited || linked == 0 && waited > us {
				t.Fatalf("the %s of request %d waited for %d ns, and links to %q", s.Name, n+1, waited, blockersOf(s))
			}
		}
	}
}

// secondsBy adds up a counter of seconds by the values of some attributes, joined.
func secondsBy(data metricdata.Aggregation, keys ...attribute.Key) map[string]float64 {
	sums := map[string]float64{}
	for _, point := range data.(metricdata.Sum[float64]).DataPoints {
		var joined string
		for _, key := range keys {
			if v, ok := point.Attributes.Value(key); ok {
				joined += v.String()
			}
		}
		sums[joined] += point.Value
	}
	return sums
}

func TestSharesStallsAndUsageAddUp(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		s, collect := meteredScript(t, WithDetail(Detail(random.IntN(3))))
		m := &modelServer{script: s, random: random, usage: map[string]float64{}}
		m.admit()
		m.serve(20+random.IntN(200), random.IntN(2) == 0)
		m.check(t, s.end().ofType(attr.TypeShare))

		usage := collect(attr.MetricUsageTime)
		got := secondsBy(usage, attr.BatchPhase, attr.LabelPrefix+"tenant")
		for account, want := range m.usage {
			if math.Abs(got[account]*1e9-want) > 1000 {
				t.Errorf("%q used %.0f ns, and is charged %.0f", account, want, got[account]*1e9)
			}
		}
		for _, total := range []float64{secondsBy(usage)[""], secondsBy(collect(attr.MetricBusyTime))[""]} {
			if math.Round(total*1e9) != float64(m.busy) {
				t.Errorf("the GPU was busy for %d ns, and a metric says %v s", m.busy, total)
			}
		}
	})
}

func TestScopesThatRunAtOnceSplitTheirUsageEqually(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		s, collect := meteredScript(t, WithoutImplicitScopes())
		const length = 200
		var running [length + 30]map[string]bool
		for n := range int64(1 + random.IntN(7)) {
			h, name := s.thread(n+1), ""
			if n > 0 { // The first has no owner.
				name = fmt.Sprint("model", n)
				h.scope(0, name, &activity.Scope{Parent: unsampled(uint64(n))})
			}
			for range 1 + random.IntN(6) {
				start := random.Int64N(length)
				end := start + 1 + random.Int64N(30)
				h.launch(0, "k", start*us, end*us)
				for tick := start; tick < end; tick++ {
					if running[tick] == nil {
						running[tick] = map[string]bool{}
					}
					running[tick][name] = true
				}
			}
		}
		s.end()
		want, busy := map[string]float64{}, 0.0
		for _, names := range running {
			for name := range names {
				want[name] += 1000 / float64(len(names))
			}
			busy += 1000 * float64(min(len(names), 1))
		}
		usage := collect(attr.MetricUsageTime)
		for name, got := range secondsBy(usage, attr.ScopeName) {
			if math.Abs(got*1e9-want[name]) > 100 {
				t.Errorf("%q used %.0f ns, and is charged %.0f", name, want[name], got*1e9)
			}
		}
		if got := secondsBy(usage)[""]; math.Round(got*1e9) != busy {
			t.Errorf("usage adds up to %v s, of %v ns", got, busy)
		}
	})
}

func TestUsageSeriesAreCapped(t *testing.T) {
	s, collect := meteredScript(t)
	h := s.thread(1)
	for n := range int64(3000) {
		tenant, length := fmt.Sprint(n), 10*us
		if n >= 2800 {
			tenant, length = "heavy", ms
		}
		h.scope(n*ms, fmt.Sprint("step ", n), &activity.Scope{Labels: []activity.Label{{Key: "tenant", Value: tenant}}})
		h.launch(n*ms, "k", n*ms, n*ms+length)
		h.pop(n*ms + 2*us)
	}
	s.end()
	usage := collect(attr.MetricUsageTime)
	got := secondsBy(usage, attr.ScopeName, attr.LabelPrefix+"tenant", overflowKey)
	if len(got) != maxFirstUsageSeries+2 || got["step Nheavy"] < 0.15 || got["true"] == 0 || math.Round(secondsBy(usage)[""]*1e6) != 228_000 {
		t.Errorf("%d series add up to %v; the heavy one has %v, and the overflow %v", len(got), secondsBy(usage), got["step Nheavy"], got["true"])
	}
}
