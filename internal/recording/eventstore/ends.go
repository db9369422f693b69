package eventstore

import (
	"container/heap"

	"github.com/otelgpu/go-otelgpu/activity"
)

// pendingEnds is a heap of the ends of open ranges. Of ranges that end together,
// the one that began last ends first.
type pendingEnds []activity.RangeEvent

// add and take do without heap.Push and heap.Pop, which would box each event.
func (h *pendingEnds) add(end activity.RangeEvent) {
	*h = append(*h, end)
	heap.Fix(h, len(*h)-1)
}

func (h *pendingEnds) take() activity.RangeEvent {
	next, last := (*h)[0], len(*h)-1
	h.Swap(0, last)
	*h = (*h)[:last]
	if last > 0 {
		heap.Fix(h, 0)
	}
	return next
}

func (h *pendingEnds) Len() int      { return len(*h) }
func (h *pendingEnds) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *pendingEnds) Push(end any)  { *h = append(*h, end.(activity.RangeEvent)) }

func (h *pendingEnds) Pop() any {
	end := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return end
}

func (h *pendingEnds) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	return a.Time < b.Time || a.Time == b.Time && a.ID > b.ID
}
