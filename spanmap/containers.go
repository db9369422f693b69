package spanmap

import (
	"cmp"
	"slices"
)

// A pool recycles values, so that steady work allocates nothing. The caller
// resets what it puts back.
type pool[T any] struct {
	free   []*T
	unused int // how many of free nobody has needed since the last trim
}

func (p *pool[T]) get() *T {
	last := len(p.free) - 1
	if last < 0 {
		return new(T)
	}
	v := p.free[last]
	p.free[last] = nil
	p.free = p.free[:last]
	p.unused = min(p.unused, last)
	return v
}

func (p *pool[T]) put(v *T) { p.free = append(p.free, v) }

// trim gives back what a past burst left behind.
func (p *pool[T]) trim() {
	p.free = slices.Delete(p.free, 0, p.unused)
	p.unused = len(p.free)
}

// A cache keeps what was used lately: at least limit entries, and at most twice that.
type cache[K comparable, V any] struct {
	young, old map[K]*V
	limit      int
}

func newCache[K comparable, V any](limit int) cache[K, V] {
	return cache[K, V]{young: map[K]*V{}, old: map[K]*V{}, limit: limit}
}

func (c *cache[K, V]) get(key K) *V {
	if v := c.young[key]; v != nil {
		return v
	}
	v := c.old[key]
	if v != nil {
		c.put(key, v)
	}
	return v
}

func (c *cache[K, V]) put(key K, v *V) {
	if len(c.young) >= c.limit {
		c.age()
	}
	c.young[key] = v
}

// age forgets what has not been used since the last call.
func (c *cache[K, V]) age() {
	clear(c.old)
	c.young, c.old = c.old, c.young
}

// A timed value sorts by time, then by tie, without being touched.
type timed[T any] struct {
	at    int64
	tie   uint64
	value *T
}

func sortByTime[T any](s []timed[T]) {
	// This is the common case, and far quicker to see without a function call for each pair.
	inOrder := 1
	for inOrder < len(s) && s[inOrder-1].at < s[inOrder].at {
		inOrder++
	}
	if inOrder >= len(s) {
		return
	}
	slices.SortFunc(s, func(a, b timed[T]) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Compare(a.tie, b.tie)
	})
}

// emptied returns s with no elements, and with no pointers left behind in it.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// An extent is the stretch of time that covers everything added to it.
type extent struct {
	start, end int64
	valid      bool
}

func (e *extent) cover(start, end int64) {
	if !e.valid {
		*e = extent{start, end, true}
		return
	}
	e.start, e.end = min(e.start, start), max(e.end, end)
}

func (e *extent) merge(other extent) {
	if other.valid {
		e.cover(other.start, other.end)
	}
}

func (e *extent) duration() int64 { return e.end - e.start }
