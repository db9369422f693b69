package eventstore

import "fmt"

// A FlawCounter counts a kind of flaw and remembers the position where it first showed.
type FlawCounter[Position fmt.Stringer] struct {
	Count int
	First Position
}

// Add counts one more.
func (t *FlawCounter[Position]) Add(at Position) {
	if t.Count++; t.Count == 1 {
		t.First = at
	}
}

// Warn adds a warning with the count and the first position, if there were any flaws.
func (t *FlawCounter[Position]) Warn(b *Builder, what string) {
	if t.Count > 0 {
		b.Warnf("%s (%d, the first at %v)", what, t.Count, t.First)
	}
}
