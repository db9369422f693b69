package bounded

// A Cache keeps what was used lately: at least its limit of entries, and at most
// twice as many.
type Cache[K comparable, V any] struct {
	young, old map[K]*V
	limit      int

	generation uint64
	youngSince int64
	isDated    bool // youngSince has been set since young was begun
}

// NewCache returns an empty cache.
func NewCache[K comparable, V any](limit int) Cache[K, V] {
	return Cache[K, V]{young: map[K]*V{}, old: map[K]*V{}, limit: limit}
}

// Get returns the value of key, or nil. It counts as a use.
func (c *Cache[K, V]) Get(key K) *V {
	if v := c.young[key]; v != nil {
		return v
	}
	v := c.old[key]
	if v != nil {
		c.Put(key, v)
	}
	return v
}

// Put sets the value of key.
func (c *Cache[K, V]) Put(key K, v *V) {
	if len(c.young) >= c.limit {
		c.age()
	}
	c.young[key] = v
}

// Len returns how many entries there are. One that is in both generations counts twice.
func (c *Cache[K, V]) Len() int { return len(c.young) + len(c.old) }

// Generation changes whenever an entry must be used again in order to stay.
func (c *Cache[K, V]) Generation() uint64 { return c.generation }

// Expire is called now and then to forget old entries. It keeps those that were used within
// life, and forgets those that have not been for about twice as long.
func (c *Cache[K, V]) Expire(now, life int64) {
	if c.isDated && now >= c.youngSince+life {
		c.age()
	}
	if !c.isDated {
		c.youngSince, c.isDated = now, true
	}
}

// age forgets the old generation, and begins a new one.
func (c *Cache[K, V]) age() {
	c.generation++
	clear(c.old)
	c.young, c.old, c.isDated = c.old, c.young, false
}
