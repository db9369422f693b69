package spanmap

import (
	"fmt"
	"math/rand/v2"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelgpu/go-otelgpu/activity"
)

const kernelsPerRound = 10_000

// A server is a steady workload: each round is one delivery of whole scopes, from
// some threads that share a GPU. Every ten kernels are in a range.
type server struct {
	mapper  *Mapper
	round   activity.Batch
	scopes  []*activity.Scope
	length  int64
	lastID  uint64
	request uint64
}

func newServer(threads, kernelsPerScope int, options ...Option) *server {
	random := rand.New(rand.NewPCG(1, 1))
	s := newScript(nil)
	var hosts []*host
	for i := range int64(threads) {
		hosts = append(hosts, s.thread(i+1))
	}
	var at, gpuFree int64
	for k := range kernelsPerRound / threads {
		for _, h := range hosts {
			if k%kernelsPerScope == 0 {
				h.do(at, request(1))
			}
			if k%10 == 0 {
				h.push(at, fmt.Sprint("layer ", k/10%8))
			}
			start := max(at+5*us, gpuFree)
			gpuFree = start + random.Int64N(20*us)
			op := h.launch(at, fmt.Sprintf("void at::native::kernel%d<%0300d>(int)", k%50, 0), start, gpuFree)
			op.Stream, op.Grid, op.Block, op.Registers = uint32(h.id), [3]uint32{uint32(k%50 + 1), 1, 1}, [3]uint32{128, 1, 1}, 32
			at += 10*us + 200
			if k%10 == 9 {
				h.pop(at)
			}
			if k%kernelsPerScope == kernelsPerScope-1 {
				h.pop(at)
			}
		}
	}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	srv := &server{round: s.batch, length: max(at, gpuFree) + us, lastID: s.lastID}
	srv.mapper = New(func(*Span) {}, append(options, WithRateLimit(0), WithMeterProvider(meters))...)
	names := map[string]string{}
	for i, op := range srv.round.Ops { // A source has one string for each name.
		if names[op.Name] == "" {
			names[op.Name] = op.Name
		}
		srv.round.Ops[i].Name = names[op.Name]
	}
	for _, e := range srv.round.Ranges {
		if e.Scope != nil {
			srv.scopes = append(srv.scopes, e.Scope)
		}
	}
	return srv
}

// serve moves the round on in time and ids, and maps it.
func (s *server) serve() {
	b := &s.round
	for i := range b.Ops {
		op, call, claim := &b.Ops[i], &b.Calls[i], &b.Claims[i]
		op.Start, op.End, op.Correlation = op.Start+s.length, op.End+s.length, op.Correlation+s.lastID
		call.Start, call.End, call.Correlation = call.Start+s.length, call.End+s.length, op.Correlation
		claim.Correlation, claim.Range = op.Correlation, claim.Range+s.lastID
	}
	for i := range b.Ranges {
		b.Ranges[i].Time += s.length
		b.Ranges[i].ID += s.lastID
	}
	for _, scope := range s.scopes {
		s.request++
		scope.Parent = request(s.request)
	}
	b.Now = b.Ops[len(b.Ops)-1].End
	b.Watermark = b.Now - 20*ms
	s.mapper.Add(b)
}

func BenchmarkMapper(b *testing.B) {
	for _, c := range []struct {
		detail           Detail
		threads, kernels int
	}{
		{DetailAuto, 1, 10_000}, {DetailAuto, 1, 100}, {DetailAuto, 10, 100}, {DetailAuto, 50, 10}, {DetailAll, 1, 10_000},
	} {
		b.Run(fmt.Sprintf("detail=%s/threads=%d/scope=%d", c.detail, c.threads, c.kernels), func(b *testing.B) {
			s := newServer(c.threads, c.kernels, WithDetail(c.detail))
			b.ReportAllocs()
			for b.Loop() {
				s.serve()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*kernelsPerRound), "ns/kernel")
		})
	}
}

func TestSteadyStateBarelyAllocates(t *testing.T) {
	for _, detail := range []Detail{DetailAuto, DetailAll} {
		s := newServer(2, 500, WithDetail(detail))
		s.serve()
		if perKernel := testing.AllocsPerRun(3, s.serve) / kernelsPerRound; perKernel >= 0.1 {
			t.Errorf("detail %s: %.3f allocations for each kernel", detail, perKernel)
		}
	}
}
