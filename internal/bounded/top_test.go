package bounded

import (
	"math/rand/v2"
	"testing"
)

func weights(top *Top[int, int64]) map[int]int64 {
	found := map[int]int64{}
	for _, e := range top.Entries() {
		found[e.Key] = e.Weight
	}
	return found
}

func TestTopKeepsItsPromises(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		var evicted, total int64
		top := Top[int, int64]{Limit: 8 << random.IntN(5), OnEvict: func(e *Entry[int, int64]) { evicted += e.Value }}
		truth, keys := map[int]int64{}, 1+random.IntN(3*top.Limit)
		for range 2000 {
			key, weight := random.IntN(1+random.IntN(keys)), random.Int64N(100)
			*top.Add(key, weight) += weight
			truth[key] += weight
			total += weight
		}
		found, kept := weights(&top), int64(0)
		for key, want := range truth {
			got, present := found[key]
			if kept += got; got > want || len(truth) <= top.Limit && got != want || !present && want > 2*total/int64(top.Limit) {
				t.Fatalf("seed %d: key %d has %d of its %d, in a total of %d", seed, key, got, want, total)
			}
		}
		if len(found) != len(top.Entries()) || len(found) > top.Limit || top.Total() != total || kept+evicted != total {
			t.Fatalf("seed %d: %d entries hold %d, and %d was evicted, of %d", seed, len(top.Entries()), kept, evicted, total)
		}
	}
}

func TestTopFindsAHeavyKeyThatComesInSmallPieces(t *testing.T) {
	const heavy = -1
	top := Top[int, int64]{Limit: 32}
	for key := range 32 {
		top.Add(key, 1000)
	}
	for key := 32; key < 10_000; key++ {
		top.Add(key, 10)
		top.Add(heavy, 2)
	}
	if got := weights(&top)[heavy]; got < 15_000 {
		t.Errorf("the heavy key has %d of nearly 20,000", got)
	}
}

func TestTopKeepsAnEarlyHeavyKeyThroughAFlood(t *testing.T) {
	top := Top[int, int64]{Limit: 32}
	top.Add(0, 500)
	for key := 1; key < 10_000; key++ {
		top.Add(key, 10)
	}
	if got := weights(&top)[0]; got != 500 {
		t.Errorf("the heaviest key has %d", got)
	}
}
