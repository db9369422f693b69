package correlate

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const second = int64(time.Second)

// A transcript is a sink that writes down its records.
type transcript []string

func (t *transcript) add(format string, args ...any) { *t = append(*t, fmt.Sprintf(format, args...)) }

func where(o *Owner) string {
	path := ""
	for s := o.Stack; s != nil; s = s.Parent {
		path = "/" + s.Name.Text + path
	}
	return fmt.Sprint(o.Scope.TraceID[0], path)
}

func (t *transcript) Launch(l *Launch) {
	for _, c := range l.NewCalls {
		t.add("call %s in %s", c.Name.Text, where(c.Owner))
	}
	for _, op := range l.Ops {
		t.add("op %s in %s", op.Name.Text, where(l.Owner))
	}
}

func (t *transcript) Mark(m *Mark)             { t.add("mark %s in %s", m.Name.Text, where(m.Owner)) }
func (t *transcript) Allocation(a *Allocation) { t.add("%d bytes in %s", a.Bytes, where(a.Owner)) }
func (t *transcript) Range(r *Range) {
	t.add("range %s in %s with %d attributes", r.Name.Text, where(r.Owner), len(r.Attributes))
}

func (t *transcript) Settled(_ Progress, finished []*Scope) {
	for _, s := range finished {
		t.add("scope %d with %d ops, late=%v", s.TraceID[0], s.Operations(), s.IsLate())
	}
}

func newCorrelator(sinks ...Sink) *Correlator {
	return New(Config{IDs: NewIDs(nil), Anomalies: anomaly.Counts{}, Resource: resource.Empty()}, sinks...)
}

func request(n byte) *activity.Scope {
	return &activity.Scope{Parent: trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{n}, SpanID: trace.SpanID{n}})}
}

func TestEverySinkGetsTheRecordsInHostOrder(t *testing.T) {
	var first, second transcript
	c := newCorrelator(&first, &second)
	c.Add(&activity.Batch{
		Ranges: []activity.RangeEvent{
			{Kind: activity.Push, Time: 10, Thread: 1, ID: 1, Scope: request(7)},
			{Kind: activity.Push, Time: 11, Thread: 1, ID: 2, Name: "layer"},
			{Kind: activity.Push, Time: 12, Thread: 1, ID: 3, Name: "nccl", Attributes: []attribute.KeyValue{attribute.Int("bytes", 8)}},
			{Kind: activity.Pop, Time: 20, Thread: 1, ID: 3},
			{Kind: activity.Mark, Time: 21, Thread: 1, Name: "done"},
			{Kind: activity.Pop, Time: 30, Thread: 1, ID: 2},
			{Kind: activity.Pop, Time: 40, Thread: 1, ID: 1},
		},
		Calls:       []activity.Call{{Name: "cudaGraphLaunch", Start: 13, End: 14, Thread: 1, Correlation: 5}},
		Ops:         []activity.Op{{Name: "b", Start: 60, End: 70, Correlation: 5}, {Name: "a", Start: 50, End: 60, Correlation: 5}},
		Allocations: []activity.Allocation{{Time: 35, Thread: 1, Bytes: 64}},
		Watermark:   1e9,
	})
	c.Add(&activity.Batch{Ops: []activity.Op{{Name: "late", Start: 70, End: 80, Correlation: 5}}})
	c.Close()
	want := transcript{
		"call cudaGraphLaunch in 7/layer/nccl", "op a in 7/layer/nccl", "op b in 7/layer/nccl",
		"range nccl in 7/layer with 1 attributes", "mark done in 7/layer", "range layer in 7 with 0 attributes", "64 bytes in 7",
		"scope 7 with 2 ops, late=false", "op late in 7", "scope 7 with 1 ops, late=true",
	}
	if !slices.Equal(first, want) || !slices.Equal(second, want) {
		t.Errorf("got %q\nand %q\nwant %q", first, second, want)
	}
}

func TestALossCountsInItsUnit(t *testing.T) {
	c := newCorrelator()
	c.Add(&activity.Batch{Losses: []activity.Loss{
		{Reason: "ring_full", Count: 3, Unit: activity.LostOperations},
		{Reason: "log_full", Count: 40},
		{Reason: string(anomaly.BadTimestamps), Count: 500},
	}})
	if got := c.Counts(); got != (Counts{Seen: 503, Lost: 503}) || c.config.Anomalies["log_full"] != 40 {
		t.Errorf("got %+v and %v", got, c.config.Anomalies)
	}
}

func TestLaunchesAndThreadsAreForgotten(t *testing.T) {
	c := newCorrelator()
	b := activity.Batch{Watermark: second, Now: second}
	for i := range int64(maxRecentLaunches + 1000) {
		for k, name := range []string{"cudaGetDevice", "cudaGraphLaunch"} {
			b.Calls = append(b.Calls, activity.Call{Name: name, Start: i + 1, End: i + 1, Thread: 1, Correlation: uint64(2*i) + uint64(k) + 1})
		}
	}
	kept := func() int { return int(c.joiner.queue.tail-c.joiner.queue.head) + len(c.joiner.recent.byID) }
	if c.Add(&b); kept() != maxRecentLaunches {
		t.Errorf("%d launches are kept, want only the latest %d graph launches", kept(), maxRecentLaunches)
	}
	if c.Add(&activity.Batch{Watermark: 200 * second, Now: 200 * second}); kept() != 0 || len(c.nester.threads) != 0 {
		t.Errorf("%d launches and %d threads are kept for good", kept(), len(c.nester.threads))
	}
}

// A server's steps must not pile up for minutes, and yet a slow graph's last node must find its owner.
func TestFinishedStepsAreRememberedForLongOnlyIfFewOrForced(t *testing.T) {
	for name, c := range map[string]struct {
		stepsPerSecond, seconds int64
		stuck, wantsOwner       bool
	}{
		"few":          {stepsPerSecond: 5, seconds: 80, wantsOwner: true},
		"many":         {stepsPerSecond: 100, seconds: 80},
		"many, lately": {stepsPerSecond: 100, seconds: 14, wantsOwner: true},
		"many, forced": {stepsPerSecond: 100, seconds: 80, stuck: true, wantsOwner: true},
	} {
		t.Run(name, func(t *testing.T) {
			var records transcript
			correlator, steps := newCorrelator(&records), c.stepsPerSecond*c.seconds
			var now int64
			for n := int64(1); n <= steps; n++ {
				now = second + n*second/c.stepsPerSecond
				b := activity.Batch{
					Now: now + 9, Watermark: now + 9,
					Ranges: []activity.RangeEvent{{Time: now, Thread: 1, ID: uint64(n), Scope: request(1)}, {Kind: activity.Pop, Time: now + 3, Thread: 1, ID: uint64(n)}},
					Calls:  []activity.Call{{Name: "cudaGraphLaunch", Start: now + 1, End: now + 2, Thread: 1, Correlation: uint64(n)}},
					Ops:    []activity.Op{{Name: "first", Start: now + 4, End: now + 5, Correlation: uint64(n)}},
				}
				if c.stuck {
					b.Watermark = 1
				}
				correlator.Add(&b)
			}
			if held := len(correlator.joiner.recent.byID) + correlator.nester.claimable.Len(); !c.wantsOwner && held > 60*int(c.stepsPerSecond) {
				t.Errorf("%d launches and scopes are remembered", held)
			}
			records = nil
			correlator.Add(&activity.Batch{
				Ops:    []activity.Op{{Name: "node", Start: now, End: now + 1, Correlation: 1}, {Name: "claimed", Start: now, End: now + 1, Correlation: 1 << 30}},
				Claims: []activity.Claim{{Correlation: 1 << 30, Range: 1}},
			})
			correlator.Close()
			if owned := slices.Contains(records, "scope 1 with 2 ops, late=true"); owned != c.wantsOwner {
				t.Errorf("the first step's late work has an owner: %v", owned)
			}
		})
	}
}

// A long kernel holds back the watermark, and its launch was not recorded. So only its claim tells
// its owner, and it waits in the queue while the whole stall is replayed.
func TestClaimFindsItsScopeAfterAStallOfABusyProcess(t *testing.T) {
	const tick, stallFrom, stallUntil = second / 100, 38 * second, 83 * second
	var records transcript
	c := newCorrelator(&records)
	for now := tick; now < stallUntil+second; now += tick {
		id := uint64(now)
		b := activity.Batch{
			Now: now + 9, Watermark: now + 9,
			Ranges: []activity.RangeEvent{{Time: now, Thread: 1, ID: id, Scope: request(1)}, {Kind: activity.Pop, Time: now + 3, Thread: 1, ID: id}},
		}
		switch {
		case now == stallUntil:
			b.Ops = []activity.Op{{Name: "long", Start: stallFrom + 1, End: now - tick, Correlation: 5}}
			b.Claims = []activity.Claim{{Correlation: 5, Range: uint64(stallFrom)}}
		case now >= stallFrom && now < stallUntil:
			b.Watermark = stallFrom
		}
		c.Add(&b)
	}
	if c.Close(); !slices.Contains(records, "op long in 1") {
		t.Errorf("the kernel has no owner, and the anomalies are %v", c.config.Anomalies)
	}
}

func TestMainSummaryDoesNotDependOnTheOrderOfDelivery(t *testing.T) {
	var devices deviceSet
	higher, lower := &Summary{Device: devices.get(1)}, &Summary{Device: devices.get(0)}
	higher.Ops, lower.Ops = 1, 1
	if main := (&Scope{Summaries: []*Summary{higher, lower}}).MainSummary(); main != lower {
		t.Errorf("the main device is %d", main.Device.ID)
	}
}

func TestRangesThatNeverEndAreBounded(t *testing.T) {
	for name, c := range map[string]struct {
		kind           activity.RangeKind
		limit, threads int64
	}{
		"started":      {activity.Start, maxStarted, 1},
		"one thread":   {activity.Push, maxDepth, 1},
		"many threads": {activity.Push, maxFrames, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			var records transcript
			correlator, b := newCorrelator(&records), activity.Batch{Watermark: second}
			last := c.limit + 100
			for i := int64(1); i <= last; i++ {
				b.Ranges = append(b.Ranges, activity.RangeEvent{Kind: c.kind, Time: i, Thread: 1 + i%c.threads, ID: uint64(i), Scope: request(1)})
			}
			b.Ranges[last-1].Scope = request(2)
			b.Calls = []activity.Call{{Name: "launch", Start: last + 1, End: last + 2, Thread: 1 + last%c.threads}}
			correlator.Add(&b)
			open := int64(correlator.nester.frameCount + len(correlator.nester.started))
			if closed := int64(correlator.config.Anomalies[string(anomaly.UnclosedRange)]); open > c.limit || open+closed != last {
				t.Errorf("%d ranges are open and %d were closed, of %d", open, closed, last)
			}
			if c.kind == activity.Push && !slices.Contains(records, "call launch in 2") {
				t.Error("the latest request did not get its call")
			}
		})
	}
}
