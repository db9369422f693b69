package bounded

// A Cache keeps what was used lately: at least its limit of entries, and at most
// twice as many.
type Cache[K comparable, V any] struct {
	young, old map[K]*V
	limit      int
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
		c.Age()
	}
	c.young[key] = v
}

// Len returns how many entries there are, or up to twice that.
func (c *Cache[K, V]) Len() int { return len(c.young) + len(c.old) }

// Age forgets what has not been used since the last call.
func (c *Cache[K, V]) Age() {
	clear(c.old)
	c.young, c.old = c.old, c.young
}
