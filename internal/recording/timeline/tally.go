package timeline

import "fmt"

// A Tally counts a kind of flaw and remembers the place where it first showed.
type Tally[Place fmt.Stringer] struct {
	Count int
	First Place
}

// Add counts one more.
func (t *Tally[Place]) Add(at Place) {
	if t.Count++; t.Count == 1 {
		t.First = at
	}
}

// Warn tells of the flaws, if there were any.
func (t *Tally[Place]) Warn(b *Builder, what string) {
	if t.Count > 0 {
		b.Warnf("%s (%d, the first at %v)", what, t.Count, t.First)
	}
}
