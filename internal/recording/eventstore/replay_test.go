package eventstore_test

import (
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore/storetest"
)

const origin = 1_700_000_000e9

func TestTiesNestSensibly(t *testing.T) {
	b := eventstore.NewBuilder()
	p := b.Process(1)
	for i, r := range []struct {
		name       string
		start, end int64
	}{
		{"next", 20, 30}, {"shorter", 10, 15}, {"outer", 10, 20}, {"twin", 10, 20}, {"empty", 30, 30}, {"empty too", 30, 30},
	} {
		p.Ranges = append(p.Ranges, eventstore.Range{Start: r.start, End: r.end, Thread: 1, Name: b.Text(r.name), Order: uint32(i)})
	}
	want := []string{
		"process gpu.recording.format=kineto",
		"push #1 at 10 thread 1 outer", "push #2 at 10 thread 1 twin", "push #3 at 10 thread 1 shorter",
		"pop #3 at 15 thread 1", "pop #2 at 20 thread 1", "pop #1 at 20 thread 1",
		"push #4 at 20 thread 1 next", "pop #4 at 30 thread 1",
		"push #5 at 30 thread 1 empty", "pop #5 at 30 thread 1", "push #6 at 30 thread 1 empty too", "pop #6 at 30 thread 1",
	}
	if diff := cmp.Diff(want, storetest.Lines(t, b.Finish(eventstore.Kineto, origin), origin)); diff != "" {
		t.Error(diff)
	}
}

// randomProcess has graphs, operations with no launch, and, if span is small, heavy ties.
func randomProcess(seed uint64, span int64, shuffle bool) *eventstore.Process {
	random := rand.New(rand.NewPCG(seed, 0))
	b := eventstore.NewBuilder()
	p := b.Process(1)
	if shuffle {
		b.Text("shifts every reference")
	}
	for i := range uint64(5000) {
		at := random.Int64N(span)
		p.Ranges = append(p.Ranges, eventstore.Range{Start: at, End: at + random.Int64N(span), Thread: 1 + random.Int64N(3), Name: b.Text("range")})
		p.Calls = append(p.Calls, eventstore.Call{Start: at, End: at + 5, Thread: 1, Correlation: 1 + i})
		start := random.Int64N(2 * span)
		p.Ops = append(p.Ops, eventstore.Op{
			Start: start, End: start + 9, Correlation: 1 + random.Uint64N(2)*random.Uint64N(6000), Name: b.Text("kernel"), Info: b.OpInfo(eventstore.OpInfo{}),
		})
	}
	if shuffle {
		random.Shuffle(5000, func(i, j int) {
			p.Ranges[i], p.Ranges[j] = p.Ranges[j], p.Ranges[i]
			p.Ops[i], p.Ops[j] = p.Ops[j], p.Ops[i]
		})
	}
	return b.Finish(eventstore.Nsys, origin).Processes[0]
}

func TestReplayDeliversEverythingInOrder(t *testing.T) {
	for seed, span := range []int64{1, 3, 1000, 1e9} {
		all := storetest.Replay(t, randomProcess(uint64(seed), span, false))
		if len(all.Ops) != 5000 || len(all.Calls) != 5000 || len(all.Ranges) != 10000 {
			t.Fatalf("span %d: got %d operations, %d calls and %d range events", span, len(all.Ops), len(all.Calls), len(all.Ranges))
		}
		open, now := map[uint64]bool{}, int64(0)
		for _, event := range all.Ranges {
			if event.Time < now || open[event.ID] != (event.Kind == activity.Pop) {
				t.Fatalf("span %d: %+v is out of order", span, event)
			}
			open[event.ID], now = event.Kind == activity.Push, event.Time
		}
	}
}

func TestFingerprintFollowsTheEventsAlone(t *testing.T) {
	first := randomProcess(1, 1e6, false).Fingerprint
	if randomProcess(1, 1e6, true).Fingerprint != first {
		t.Error("the order of events changed the fingerprint")
	}
	if randomProcess(2, 1e6, false).Fingerprint == first {
		t.Error("other events have the same fingerprint")
	}
}
