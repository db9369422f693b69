package recent

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
)

type replayed struct {
	activity.Batch
	closed bool
}

func (r *replayed) Close() { r.closed = true }

func (r *replayed) Add(b *activity.Batch) {
	r.Ops, r.Ranges, r.Devices = append(r.Ops, b.Ops...), append(r.Ranges, b.Ranges...), b.Devices
}

func replay(ring *Ring, last time.Duration) (all []*replayed) {
	ring.Replay(last, func(*resource.Resource) Consumer {
		all = append(all, new(replayed))
		return all[len(all)-1]
	})
	return all
}

// randomOp sets every field but Attributes to one of two values, also a field that is added later.
func randomOp(random *rand.Rand) (op activity.Op) {
	for _, field := range reflect.ValueOf(&op).Elem().Fields() {
		if field.Kind() == reflect.Array {
			field = field.Index(random.IntN(field.Len()))
		}
		switch n := random.IntN(2); {
		case field.CanInt():
			field.SetInt(int64(n))
		case field.CanUint():
			field.SetUint(uint64(n))
		case field.Kind() == reflect.Bool:
			field.SetBool(n == 1)
		case field.Kind() == reflect.String:
			field.SetString(strconv.Itoa(n))
		}
	}
	return op
}

func TestReplayGivesTheLatestOperationsWhole(t *testing.T) {
	const capacity = 1 << 20
	random, ring := rand.New(rand.NewPCG(1, 2)), NewRing(capacity)
	recorder := ring.Recorder(nil)
	recorder.Add(&activity.Batch{Devices: []activity.Device{{Model: "first"}}})
	var all []activity.Op
	for range 300 {
		var b activity.Batch
		for range 20 {
			b.Ops = append(b.Ops, slices.Repeat([]activity.Op{randomOp(random), randomOp(random)}, 3)...)
		}
		all = append(all, b.Ops...)
		recorder.Add(&b)
		clear(b.Ops)
		if size, _ := ring.Usage(); size > capacity {
			t.Fatalf("the ring holds %d bytes", size)
		}
	}
	got := replay(ring, time.Hour)[0]
	if n := len(got.Ops); n < 5000 || n == len(all) || !reflect.DeepEqual(got.Ops, all[len(all)-n:]) {
		t.Errorf("the %d operations are not the last of the %d", n, len(all))
	}
	if !got.closed || len(got.Devices) != 1 {
		t.Errorf("closed is %t, and the devices are %v", got.closed, got.Devices)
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
