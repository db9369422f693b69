package bounded

import "slices"

// Up to this many entries, a linear search is faster than a map.
const maxUnindexed = 32

// A Top adds up weights by key, and keeps the heavy keys whenever they arrive.
//
// It is exact until it has seen more than Limit keys. Then it evicts light entries, by
// the Space-Saving rule (Metwally, Agrawal and El Abbadi, 2005). From there on:
//   - an entry's Weight is what it has gained since it last entered, so never too high;
//   - a key with more than 2/Limit of the total is present, in however small pieces it came;
//   - the Limit/4 entries with the highest Weight are never evicted.
type Top[K comparable, V any] struct {
	// Limit is the most entries that the table holds. It must be at least 4.
	Limit int

	// OnEvict, if set, sees each entry that is evicted.
	OnEvict func(*Entry[K, V])

	entries []Entry[K, V]
	index   map[K]int // complete whenever there are more than maxUnindexed entries
	total   int64
	floor   int64 // no key that is absent has had more weight than this
}

// An Entry is one key of a [Top].
type Entry[K comparable, V any] struct {
	Key    K
	Value  V
	Weight int64

	missed int64 // the most weight that the key can have had before it entered
}

// Add adds weight to a key. The value that it returns is zero for a new entry, and
// may be changed until the next call.
func (t *Top[K, V]) Add(key K, weight int64) *V {
	i := t.find(key)
	if i < 0 {
		if len(t.entries) >= t.Limit {
			t.evict()
		}
		i = len(t.entries)
		t.entries = append(t.entries, Entry[K, V]{Key: key, missed: t.floor})
		if i == maxUnindexed {
			t.buildIndex()
		} else if i > maxUnindexed {
			t.index[key] = i
		}
	}
	t.total += weight
	t.entries[i].Weight += weight
	return &t.entries[i].Value
}

func (t *Top[K, V]) find(key K) int {
	if len(t.entries) > maxUnindexed {
		if i, ok := t.index[key]; ok {
			return i
		}
		return -1
	}
	for i := range t.entries {
		if t.entries[i].Key == key {
			return i
		}
	}
	return -1
}

func (t *Top[K, V]) buildIndex() {
	if t.index == nil {
		t.index = map[K]int{}
	}
	clear(t.index)
	for i := range t.entries {
		t.index[t.entries[i].Key] = i
	}
}

// evict frees at least a quarter of the table at once, which keeps the cost of an Add low.
func (t *Top[K, V]) evict() {
	var weightBuffer, boundBuffer [maxUnindexed]int64
	weights, bounds := weightBuffer[:0], boundBuffer[:0]
	for i := range t.entries {
		e := &t.entries[i]
		weights, bounds = append(weights, e.Weight), append(bounds, e.Weight+e.missed)
	}
	byWeight, byBound := newCutoff(weights, t.Limit/4), newCutoff(bounds, t.Limit/2)
	kept := t.entries[:0]
	for i := range t.entries {
		e := &t.entries[i]
		if heavy, mayBeHeavy := byWeight.admits(e.Weight), byBound.admits(e.Weight+e.missed); heavy || mayBeHeavy {
			kept = append(kept, *e)
			continue
		}
		t.floor = max(t.floor, e.Weight+e.missed)
		if t.OnEvict != nil {
			t.OnEvict(e)
		}
	}
	clear(t.entries[len(kept):])
	if t.entries = kept; len(kept) > maxUnindexed {
		t.buildIndex()
	}
}

// A cutoff admits the n highest of some values, and of equal ones the first.
type cutoff struct {
	lowest int64
	ties   int // how many more values equal to lowest it admits
}

func newCutoff(values []int64, n int) cutoff {
	slices.Sort(values)
	highest := values[len(values)-n:]
	c := cutoff{lowest: highest[0]}
	for c.ties < n && highest[c.ties] == c.lowest {
		c.ties++
	}
	return c
}

func (c *cutoff) admits(value int64) bool {
	if value == c.lowest {
		c.ties--
		return c.ties >= 0
	}
	return value > c.lowest
}

// Entries returns the entries in the order in which they entered. The caller may
// change their values, and must not keep the slice past the next Add.
func (t *Top[K, V]) Entries() []Entry[K, V] { return t.entries }

// Total returns all the weight that was added, that of evicted entries too.
func (t *Top[K, V]) Total() int64 { return t.total }

// Merge adds all of other. For each of its entries, combine gets the value in t,
// which may be new, and the value in other.
func (t *Top[K, V]) Merge(other *Top[K, V], combine func(into, from *V)) {
	total := t.total + other.total
	for i := range other.entries {
		e := &other.entries[i]
		combine(t.Add(e.Key, e.Weight), &e.Value)
	}
	t.total = total
}

// Reset empties the table. It keeps Limit, OnEvict and a modest amount of memory.
func (t *Top[K, V]) Reset() {
	const maxKept = 256
	t.entries, t.total, t.floor = Emptied(t.entries), 0, 0
	if clear(t.index); cap(t.entries) > maxKept {
		t.entries, t.index = nil, nil
	}
}
