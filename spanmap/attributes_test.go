package spanmap

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// randomOp differs from its neighbours in few fields, which is what a cache gets wrong.
func randomOp(random *rand.Rand, previous activity.Op) activity.Op {
	op, small := previous, func() uint32 { return 1 + random.Uint32N(2) }
	[]func(){
		func() { op.Name = []string{"gemm", "softmax", "ncclAllReduce"}[random.IntN(3)] },
		func() { op.Kind = activity.OpKind(random.IntN(2)) },
		func() { op.Device = small() },
		func() { op.Stream = small() },
		func() { op.Grid[random.IntN(3)] = small() },
		func() { op.Block[random.IntN(3)] = small() },
		func() { op.Registers = uint16(small()) },
		func() { op.SharedMemory = small() },
		func() { op.GraphID = small() },
		func() { op.Pageable = !op.Pageable },
	}[random.IntN(10)]()
	op.Bytes = 1 + random.Uint64N(1000)
	return op
}

var firstOp = activity.Op{Name: "gemm", Grid: [3]uint32{1, 1, 1}, Block: [3]uint32{1, 1, 1}, Registers: 1, SharedMemory: 1, GraphID: 1}

// launchLike launches an operation with the fields of another.
func (h *host) launchLike(like activity.Op, at, start, end int64) activity.Op {
	op := h.launch(at, "", start, end)
	like.Start, like.End, like.Correlation = op.Start, op.End, op.Correlation
	*op = like
	return like
}

func TestEverySpanHasTheAttributesOfItsOwnRecord(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		s := newScript(t, WithDetail(DetailAll))
		type truth struct {
			activity.Op
			thread int64
			uuid   string
		}
		byCorrelation, uuids, op := map[int64]truth{}, map[uint32]string{}, firstOp
		for at := sec; at < 40*sec; at += sec {
			op = randomOp(random, op)
			if random.IntN(8) == 0 {
				uuids[op.Device] = fmt.Sprint("GPU-", at)
				s.batch.Devices = append(s.batch.Devices, activity.Device{ID: op.Device, UUID: uuids[op.Device]})
			}
			h := s.thread(1 + random.Int64N(2))
			op = h.launchLike(op, at, at+5*us, at+9*us)
			byCorrelation[int64(op.Correlation)] = truth{op, h.id, uuids[op.Device]}
			s.deliver(at+sec/2, at+sec/2)
		}
		dimensions := func(d [3]uint32) string { return fmt.Sprintf("%d,%d,%d", d[0], d[1], d[2]) }
		for _, span := range s.end().where(func(s *Span) bool { return number(s, attr.CorrelationID) != 0 }) {
			want := byCorrelation[number(span, attr.CorrelationID)]
			if text(span, attr.Type) == attr.TypeCall {
				wantNumbers(t, span, map[attribute.Key]int64{attr.ThreadID: want.thread})
				continue
			}
			wantNumbers(t, span, map[attribute.Key]int64{
				attr.DeviceID: int64(want.Device), attr.StreamID: int64(want.Stream), attr.GraphID: int64(want.GraphID),
				attr.KernelRegisters: int64(want.Registers), attr.KernelSharedMemory: int64(want.SharedMemory),
				attr.OpBytes: int64(want.Bytes), attr.OpDuration: 4 * us, attr.LaunchDelay: 5 * us,
			})
			if text(span, attr.KernelGrid) != dimensions(want.Grid) || text(span, attr.KernelBlock) != dimensions(want.Block) ||
				text(span, attr.HardwareID) != want.uuid || value(span, attr.MemcpyPageable).AsBool() != want.Pageable ||
				text(span, attr.Type) != want.Kind.String() || want.Kind == activity.Kernel && span.Name != want.Name {
				t.Fatalf("%+v became %+v", want, span)
			}
		}
	})
}

// Scopes that follow one another add up to the same figures, whether they are shown,
// folded or rolled up.
func TestMergingLosesNoFigure(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		whole, merged := newScript(t, WithDetail(DetailAll)), newScript(t, WithTraceLimit(MinTraceLimit+random.IntN(30)))
		seed := random.Uint64()
		ops := playScopes(whole, seed)
		playScopes(merged, seed)
		want, got := whole.end().in(request(1)), merged.end().in(request(1))
		if got.sum(attr.ScopeCount) == 0 {
			t.Fatal("nothing was rolled up")
		}
		for _, key := range []attribute.Key{
			attr.SummaryOpCount, attr.SummaryBusy, attr.SummaryBlocked, attr.SummaryIdleQueued, attr.SummaryKernel, attr.SummaryCopy,
			attr.SummaryCollective, attr.SummaryCopyBytes, attr.SummaryCPUWait, attr.SummaryAllocCount, attr.SummaryAllocBytes,
			attr.SummaryFreeCount, attr.SummaryFreeBytes, attr.SummaryOtherBlockers, attr.BatchShare, attr.BatchBusy, attr.BatchWeight,
		} {
			if got.sum(key) != want.sum(key) {
				t.Errorf("%s adds up to %d, want %d", key, got.sum(key), want.sum(key))
			}
		}
		if got, want := listedTimes(got), listedTimes(want); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("kernels and blockers add up to %v, want %v", got, want)
		}
		checkFoldedSpans(t, got, ops)
	})
}

// playScopes scripts many scopes and batches of request 1, each behind a kernel of request 2.
func playScopes(s *script, seed uint64) (ops []activity.Op) {
	random, op := rand.New(rand.NewPCG(seed, 1)), firstOp
	h, other := s.thread(1), s.thread(2)
	for at := sec; at < sec+30*ms; at += ms {
		other.do(at, request(2))
		other.launch(at, "hog", at+10*us, at+90*us)
		other.pop(at + 5*us)
		h.do(at, request(1))
		for k := range 1 + random.Int64N(12) {
			op = randomOp(random, op)
			op.Device = 0
			h.push(at+3*k*us, fmt.Sprint("range ", random.IntN(3)))
			ops = append(ops, h.launchLike(op, at+3*k*us, at+(100+10*k)*us, at+(101+10*k)*us+random.Int64N(9*us)))
			h.pop(at + (3*k+2)*us)
		}
		h.call("cudaStreamSynchronize", at+50*us, at+300*us)
		s.batch.Allocations = append(s.batch.Allocations, activity.Allocation{Time: epoch + at + 301*us, Thread: 1, Bytes: random.Int64N(100) - 50})
		h.pop(at + 400*us)
		h.do(at+500*us, request(3), activity.Member{SpanContext: request(1), Weight: 1 + random.Uint64N(5)}, activity.Member{Weight: 3})
		h.launch(at+500*us, "batched", at+510*us, at+600*us)
		h.pop(at + 505*us)
	}
	return ops
}

// listedTimes adds up the top kernels and the blockers of summaries.
func listedTimes(all spans) map[string]int64 {
	times := map[string]int64{}
	for _, s := range all.ofType(attr.TypeSummary) {
		for i, name := range value(s, attr.SummaryTopKernels).AsStringSlice() {
			times[name] += value(s, attr.SummaryTopKernelTimes).AsInt64Slice()[i]
		}
		for _, link := range s.Links {
			times[link.SpanContext.TraceID().String()] += link.Attributes[0].Value.AsInt64()
		}
	}
	return times
}

// checkFoldedSpans wants the bytes and the longest time of each kind to survive, and
// no stream to be given more operations than it ran.
func checkFoldedSpans(t *testing.T, all spans, ops []activity.Op) {
	for kind := range activity.Memcpy + 1 {
		var bytes, longest, gotLongest int64
		onStream := map[int64]int64{}
		for _, op := range ops {
			if op.Kind == kind {
				bytes, longest = bytes+int64(op.Bytes), max(longest, op.End-op.Start)
				onStream[int64(op.Stream)]++
			}
		}
		for _, s := range all.ofType(kind.String()) {
			count, most := number(s, attr.OpCount), number(s, attr.OpMaxDuration)
			if most == 0 {
				most = number(s, attr.OpDuration)
			}
			gotLongest = max(gotLongest, most)
			if stream := value(s, attr.StreamID); stream.Type() == attribute.INT64 {
				if onStream[stream.AsInt64()] -= count; onStream[stream.AsInt64()] < 0 {
					t.Errorf("stream %d has operations of type %s that it never ran", stream.AsInt64(), kind)
				}
			}
		}
		if got := all.ofType(kind.String()).sum(attr.OpBytes); got != bytes || gotLongest != longest {
			t.Errorf("type %s has %d bytes and at most %d ns, want %d and %d", kind, got, gotLongest, bytes, longest)
		}
	}
}

func TestDetailIsMarshalledAsItsName(t *testing.T) {
	for detail := range DetailSummary + 1 {
		var back Detail
		if name, err := detail.MarshalText(); err != nil || back.UnmarshalText(name) != nil || back != detail {
			t.Errorf("%s became %q (%v), and then %s", detail, name, err, back)
		}
	}
	if _, err := Detail(9).MarshalText(); err == nil {
		t.Error("an unknown level was marshalled")
	}
}
