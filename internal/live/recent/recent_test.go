package recent

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
)

type replayed struct {
	activity.Batch
	closed bool
}

func (r *replayed) Close() { r.closed = true }

func (r *replayed) Add(b *activity.Batch) {
	r.Calls, r.Claims = append(r.Calls, b.Calls...), append(r.Claims, b.Claims...)
	r.Ops, r.Ranges, r.Devices = append(r.Ops, b.Ops...), append(r.Ranges, b.Ranges...), b.Devices
}

func replay(ring *Ring, last time.Duration) (all []*replayed) {
	ring.Replay(last, func(*resource.Resource) Consumer {
		all = append(all, new(replayed))
		return all[len(all)-1]
	})
	return all
}

// randomEvent sets every field but Attributes to one of two values, also a field that is added later.
func randomEvent[T any](random *rand.Rand) (event T) {
	for _, field := range reflect.ValueOf(&event).Elem().Fields() {
		if field.Kind() == reflect.Array {
			field = field.Index(random.IntN(field.Len()))
		}
		switch n := random.IntN(2); {
		case field.CanInt():
			field.SetInt(int64(n) * math.MinInt64)
		case field.CanUint():
			field.SetUint(uint64(-n))
		case field.Kind() == reflect.Bool:
			field.SetBool(n == 1)
		case field.Kind() == reflect.String:
			field.SetString(strconv.Itoa(n))
		}
	}
	return event
}

func TestReplayGivesTheLatestEventsWhole(t *testing.T) {
	const capacity = 1 << 20
	random, ring := rand.New(rand.NewPCG(1, 2)), NewRing(capacity)
	recorder := ring.Recorder(nil)
	recorder.Add(&activity.Batch{Devices: []activity.Device{{Model: "first"}}})
	var all activity.Batch
	for range 300 {
		var b activity.Batch
		for range 20 {
			b.Ops = append(b.Ops, slices.Repeat([]activity.Op{randomEvent[activity.Op](random), randomEvent[activity.Op](random)}, 3)...)
			b.Calls, b.Claims = append(b.Calls, randomEvent[activity.Call](random)), append(b.Claims, randomEvent[activity.Claim](random))
		}
		all.Ops, all.Calls, all.Claims = append(all.Ops, b.Ops...), append(all.Calls, b.Calls...), append(all.Claims, b.Claims...)
		recorder.Add(&b)
		clear(b.Ops)
		clear(b.Calls)
		if size, _ := ring.Usage(); size > capacity {
			t.Fatalf("the ring holds %d bytes", size)
		}
	}
	got := replay(ring, time.Hour)[0]
	if n := len(got.Ops); n < 5000 || n == len(all.Ops) || !reflect.DeepEqual(got.Ops, all.Ops[len(all.Ops)-n:]) {
		t.Errorf("the %d operations are not the last of the %d", n, len(all.Ops))
	}
	if from := len(all.Calls) - len(got.Ops)/6; !slices.Equal(got.Calls, all.Calls[from:]) || !slices.Equal(got.Claims, all.Claims[from:]) {
		t.Errorf("the %d calls and %d claims are not those of the operations", len(got.Calls), len(got.Claims))
	}
	if !got.closed || len(got.Devices) != 1 {
		t.Errorf("closed is %t, and the devices are %v", got.closed, got.Devices)
	}
}

func TestNamesOfBatchesComeBackWholeFromLittleRoom(t *testing.T) {
	random, ring := rand.New(rand.NewPCG(1, 2)), NewRing(1<<30)
	recorder := ring.Recorder(nil)
	member := func() string { return fmt.Sprintf("traceparent=%x;phase=decode", random.Uint64()) }
	var members, names []string
	for range 300 {
		members = append(members, member())
	}
	for step := range 500 {
		leaves, changes := random.IntN(len(members)), random.IntN(len(members))
		members[changes] += ";done"
		members = append(slices.Delete(members, leaves, leaves+1), member())
		names = append(names, fmt.Sprint("step batch.id=", step, " ", strings.Join(members, " ")))
		lent := []byte(names[step]) // The agent reuses the memory of such a name.
		recorder.Add(&activity.Batch{Ranges: []activity.RangeEvent{{Name: "short"}, {Name: unsafe.String(&lent[0], len(lent))}}})
		clear(lent)
	}
	got := replay(ring, time.Hour)[0].Ranges
	for step, name := range names {
		if got[2*step].Name != "short" || got[2*step+1].Name != name {
			t.Fatalf("step %d has the name\n%s, want\n%s", step, got[2*step+1].Name, name)
		}
	}
	if size, _ := ring.Usage(); size > len(names)*len(names[0])/3 {
		t.Errorf("%d names of %d bytes take %d", len(names), len(names[0]), size)
	}
}

func TestReplayReachesBackFromTheLatestWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring := NewRing(1 << 20)
		gone, running := ring.Recorder(nil), ring.Recorder(nil)
		scope := &activity.Scope{Step: true}
		for _, recorder := range []*Recorder{gone, running, running} {
			recorder.Add(&activity.Batch{Ranges: []activity.RangeEvent{{Scope: scope}}})
			time.Sleep(6 * time.Second)
		}
		*scope = activity.Scope{}
		time.Sleep(time.Hour)
		running.Add(&activity.Batch{Watermark: 1})
		if got := replay(ring, 10*time.Second); len(got) != 1 || len(got[0].Ranges) != 2 || !got[0].Ranges[0].Scope.Step {
			t.Errorf("got %+v", got)
		}
	})
}

func BenchmarkAdd(b *testing.B) {
	var batch activity.Batch
	for i := range 1000 {
		batch.Ops = append(batch.Ops, activity.Op{Name: "kernel " + strconv.Itoa(i%100), Grid: [3]uint32{uint32(i % 300)}})
	}
	recorder := NewRing(DefaultCapacity).Recorder(nil)
	for b.Loop() {
		recorder.Add(&batch)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(batch.Ops)), "ns/kernel")
}
