package bounded

import (
	"math/rand/v2"
	"testing"
)

// Filling up and expiring both begin a new generation. One just after the other must not empty the cache.
func TestCacheKeepsWhatIsRecentAndForgetsWhatIsOld(t *testing.T) {
	const limit, life = 50, 40
	random := rand.New(rand.NewPCG(1, 2))
	c := NewCache[int, int](limit)
	var putAt []int64 // by key
	for now := range int64(5000) {
		for range random.IntN(int(2 + now/1000)) {
			c.Put(len(putAt), new(0))
			putAt = append(putAt, now)
		}
		c.Expire(now, life)
		for key := max(len(putAt)-3*limit, 0); key < len(putAt); key++ {
			age, later := now-putAt[key], len(putAt)-key
			kept := c.young[key] != nil || c.old[key] != nil // Get would count as a use.
			if !kept && age < life && later <= limit || kept && (age > 2*life || later > 2*limit) {
				t.Fatalf("at %d, kept is %v of the entry %d from the end, whose age is %d", now, kept, later, age)
			}
		}
	}
}
