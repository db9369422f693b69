package recent

import (
	"slices"
	"unsafe"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
)

const slotBits = 12

// A templateSet remembers recent operations or calls. Programs make the same ones again and
// again, and all but their times and ids is then stored once, in a template that never changes.
type templateSet[T any] struct {
	slots [1 << slotBits]templateSlot[T]
	used  []*T // by the entry that is being packed
}

type templateSlot[T any] struct {
	template *T
	index    int // in used, if it is there
}

// slot returns the one place where a template can be. A miss only costs another template.
func (s *templateSet[T]) slot(hash, other uint64) *templateSlot[T] {
	return &s.slots[(hash+other*0xd6e8feb86659fd93)>>(64-slotBits)]
}

// fill makes a copy of value the slot's template, and returns its size.
func (slot *templateSlot[T]) fill(value *T) int {
	slot.template = new(*value)
	return int(unsafe.Sizeof(*value))
}

// use returns the index by which the entry knows a slot's template.
func (s *templateSet[T]) use(slot *templateSlot[T]) int {
	if slot.index >= len(s.used) || s.used[slot.index] != slot.template {
		slot.index, s.used = len(s.used), append(s.used, slot.template)
	}
	return slot.index
}

// takeUsed ends an entry, and returns its templates.
func (s *templateSet[T]) takeUsed() []*T {
	used := slices.Clone(s.used)
	s.used = bounded.Emptied(s.used)
	return used
}
