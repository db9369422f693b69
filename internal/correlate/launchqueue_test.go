package correlate

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLaunchQueueActsAsAMapInBoundedRoom(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	q := newLaunchQueue()
	dueByID := map[uint64]int64{}
	for now := range int64(300) {
		for range random.IntN(1500) {
			id := 1 + random.Uint64N(8000)<<(20*random.IntN(2))
			l := q.find(id)
			if due, waiting := dueByID[id]; waiting != (l != nil) || waiting && (l.timing.due != due || l.claim != id) {
				t.Fatalf("for id %d, waiting=%v until %d, found %+v", id, waiting, due, l)
			}
			if l == nil {
				if l = q.add(id); l.claim != 0 {
					t.Fatalf("a new launch has the parts of %d", l.claim)
				}
				l.claim, l.timing.due = id, now+random.Int64N(3)
				if random.IntN(50) == 0 { // a straggler
					l.timing.due += 100
				}
				l.timing.firstStart = l.timing.due
				dueByID[id] = l.timing.due
			} else if random.IntN(4) == 0 { // Its call has come.
				*l.timing, dueByID[id] = launchTiming{now - 1, now - 1}, now-1
			}
		}
		taken, firstStart := q.take(nil, now)
		for _, l := range taken {
			if due, waiting := dueByID[l.value.claim]; !waiting || due != l.at || due >= now {
				t.Fatalf("at %d took %+v, waiting=%v until %d", now, l, waiting, due)
			}
			delete(dueByID, l.value.claim)
			l.value.launchParts = launchParts{}
		}
		if want := slices.Min(append(slices.Collect(maps.Values(dueByID)), forever)); firstStart != want {
			t.Fatalf("at %d, the first start of those that wait is %d, want %d", now, firstStart, want)
		}
		q.compact()
		if room := len(q.chunks) * chunkLaunches; q.waiting != len(dueByID) || q.firstDue() < now || room > 2*q.waiting+3*chunkLaunches {
			t.Fatalf("at %d, %d of %d launches wait in room for %d, the first until %d", now, q.waiting, len(dueByID), room, q.firstDue())
		}
	}
}

func TestLaunchThatWasMovedAndTakenDoesNotHoldBackTheSweep(t *testing.T) {
	q := newLaunchQueue()
	for id := range uint64(chunkLaunches + 4) {
		q.add(id + 1).timing.due = 1
	}
	*q.find(1).timing = launchTiming{due: 1000, firstStart: 5}
	q.find(100).timing.due = 900 // This keeps the first chunk in the queue.
	q.take(nil, 10)
	q.compact()
	q.find(1).timing.due = 4
	if taken, firstStart := q.take(nil, 20); len(taken) != 1 || firstStart != forever {
		t.Errorf("took %d launches, and the others start at %d", len(taken), firstStart)
	}
}
