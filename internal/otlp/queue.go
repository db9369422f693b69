package otlp

import (
	"slices"
	"sync"
	"time"
)

// The queue's memory comes in blocks, which return to the garbage collector once
// they lie idle.
const blockBytes = 32 << 10

var blockPool = sync.Pool{New: func() any { return &block{data: make([]byte, 0, blockBytes)} }}

// A block holds encoded spans of one lane.
type block struct {
	number uint64
	born   time.Time
	data   []byte
	parts  batch // slices of data
}

func (b *block) add(from *origin, span []byte) {
	if len(b.parts) == 0 || b.parts[len(b.parts)-1].from != from {
		b.parts = append(b.parts, part{from: from, data: b.data[len(b.data):]})
	}
	b.data = append(b.data, span...)
	last := &b.parts[len(b.parts)-1]
	last.data = last.data[:len(last.data)+len(span)]
	last.spans++
}

// A lane is a class of spans. The first is sent first and given up last.
type lane int

const (
	essential lane = iota
	detail
)

// A queue is two lanes of blocks under one bound. Its owner does the locking.
type queue struct {
	capacity  int // bounds bytes
	takeBytes int // how much the sender takes at once

	lanes   [2][]*block // oldest first
	taken   []*block    // with the sender
	bytes   int         // the size of all those blocks
	waiting int         // the size of those in lanes
	newest  uint64      // the number of the latest block
}

func newQueue(capacity, requestBytes int) queue {
	capacity = max(capacity, 8*blockBytes)
	// Leave a block's worth of a request for resources and framing. What is taken
	// cannot be evicted, so it must be a small part of the whole.
	return queue{capacity: capacity, takeBytes: min(requestBytes-blockBytes, capacity/8)}
}

// spare returns an empty slice with the room that is left in the lane's last block.
func (q *queue) spare(l lane) []byte {
	blocks := q.lanes[l]
	if len(blocks) == 0 {
		return nil
	}
	data := blocks[len(blocks)-1].data
	return data[len(data):]
}

// extend adds a span to the lane's last block, if it fits there.
func (q *queue) extend(l lane, from *origin, span []byte) bool {
	blocks := q.lanes[l]
	if len(blocks) == 0 {
		return false
	}
	b := blocks[len(blocks)-1]
	if len(span) > cap(b.data)-len(b.data) {
		return false
	}
	b.add(from, span)
	return true
}

func (q *queue) hasRoom(spanBytes int) bool {
	return q.bytes+max(spanBytes, blockBytes) <= q.capacity
}

// grow adds a span in a new block, and reports whether the sender should look.
func (q *queue) grow(l lane, from *origin, span []byte) bool {
	var b *block
	if len(span) <= blockBytes {
		b = blockPool.Get().(*block)
	} else {
		b = &block{data: make([]byte, 0, len(span))}
	}
	q.newest++
	b.number, b.born = q.newest, time.Now()
	b.add(from, span)
	q.lanes[l] = append(q.lanes[l], b)
	wasEmpty := q.waiting == 0
	q.bytes += cap(b.data)
	q.waiting += cap(b.data)
	return wasEmpty || q.fillsRequest()
}

func (q *queue) fillsRequest() bool { return q.waiting > q.takeBytes }

func (q *queue) hasDetail() bool { return len(q.lanes[detail]) > 0 }

// evictDetail frees the newest block of detail, and returns how many spans it had.
// New detail is refused too, so an outage leaves one gap and not many.
func (q *queue) evictDetail() uint64 {
	blocks := q.lanes[detail]
	b := blocks[len(blocks)-1]
	q.lanes[detail] = slices.Delete(blocks, len(blocks)-1, len(blocks))
	spans := b.parts.spans()
	q.waiting -= cap(b.data)
	q.free(b, true)
	return spans
}

// oldest returns the block that has waited longest in a lane, or nil.
func (q *queue) oldest() *block {
	var oldest *block
	for _, blocks := range q.lanes {
		if len(blocks) > 0 && (oldest == nil || blocks[0].number < oldest.number) {
			oldest = blocks[0]
		}
	}
	return oldest
}

// holds reports whether any block up to the given number is waiting or taken.
func (q *queue) holds(number uint64) bool {
	old := func(b *block) bool { return b != nil && b.number <= number }
	return old(q.oldest()) || slices.ContainsFunc(q.taken, old)
}

// take appends about a request's worth of spans to into. They stay valid, and
// count against the bound, until release.
func (q *queue) take(into batch) batch {
	size := 0
	for l, blocks := range q.lanes {
		n := 0
		for _, b := range blocks {
			if size > 0 && size+cap(b.data) > q.takeBytes {
				break
			}
			size += cap(b.data)
			into = append(into, b.parts...)
			n++
		}
		q.taken = append(q.taken, blocks[:n]...)
		q.lanes[l] = slices.Delete(blocks, 0, n)
	}
	q.waiting -= size
	return into
}

func (q *queue) release(reusable bool) {
	for _, b := range q.taken {
		q.free(b, reusable)
	}
	q.taken = slices.Delete(q.taken, 0, len(q.taken))
}

func (q *queue) free(b *block, reusable bool) {
	q.bytes -= cap(b.data)
	if reusable && cap(b.data) == blockBytes {
		clear(b.parts)
		b.data, b.parts = b.data[:0], b.parts[:0]
		blockPool.Put(b)
	}
}

// clear forgets every block. None is reused, since the sender may still read it.
func (q *queue) clear() {
	q.lanes, q.taken, q.bytes, q.waiting = [2][]*block{}, nil, 0, 0
}
