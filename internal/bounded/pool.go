// Package bounded has containers whose memory does not grow with the length of a run.
package bounded

import "slices"

// A Pool recycles values, so that steady work allocates nothing. The caller resets
// what it puts back. The zero Pool is empty.
type Pool[T any] struct {
	free   []*T
	unused int // how many of free nobody has needed since the last Trim
}

// Get returns a recycled value, or else a new one.
func (p *Pool[T]) Get() *T {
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

// Put keeps v for a later Get.
func (p *Pool[T]) Put(v *T) { p.free = append(p.free, v) }

// Trim lets go of the values that were not needed since the last call, so that the
// memory of a past burst is returned.
func (p *Pool[T]) Trim() {
	p.free = slices.Delete(p.free, 0, p.unused)
	p.unused = len(p.free)
}

// Emptied returns s with no elements, and with no pointers left behind in its array.
func Emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// Carve returns a new zero value from a slab, which it refills with so many at once. That
// spreads one allocation over them all, though they also stay in memory together.
func Carve[T any](slab *[]T, atOnce int) *T {
	if len(*slab) == 0 {
		*slab = make([]T, atOnce)
	}
	v := &(*slab)[0]
	*slab = (*slab)[1:]
	return v
}
