package otlp

import (
	"slices"
	"sync"
	"time"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

// The queue's memory comes in blocks, which return to the garbage collector once
// they lie idle.
const blockBytes = 32 << 10

var blockPool = sync.Pool{New: func() any { return &block{data: make([]byte, 0, blockBytes)} }}

// A block holds encoded spans of one priority. Its data never moves, and its parts
// are consecutive slices that cover the data.
type block struct {
	number  uint64 // blocks are numbered in the order of their creation
	created time.Time
	data    []byte
	parts   batch
}

// add appends a part of one span, which must fit.
func (b *block) add(span *part) {
	if len(b.parts) == 0 || b.parts[len(b.parts)-1].from != span.from {
		b.parts = append(b.parts, part{from: span.from, data: b.data[len(b.data):]})
	}
	b.data = append(b.data, span.data...) // This copies nothing if the span was encoded in place.
	last := &b.parts[len(b.parts)-1]
	last.data = last.data[:len(last.data)+len(span.data)]
	last.spans++
	last.attributes += span.attributes
}

// A priority is a class of spans. Earlier ones are sent first and dropped last.
type priority int

const (
	essential priority = iota

	// The root of a large batch is essential too, but its links take as much room as
	// dozens of shares, and each of those has the same link the other way.
	linkList

	detail
	priorities
)

// A span with more links than this counts as a linkList. A summary or a share has up to four.
const maxEssentialLinks = 8

func priorityOf(s *spanmap.Span) priority {
	switch {
	case !s.Essential:
		return detail
	case len(s.Links) > maxEssentialLinks:
		return linkList
	}
	return essential
}

// A queue holds blocks from their creation until the backend has answered for them.
// Each block is either waiting or in flight, and together they never take more than
// capacity. The Exporter's mutex guards it.
type queue struct {
	capacity  int
	takeBytes int // how much one call of take returns

	waiting      [priorities][]*block // by priority, oldest first
	inFlight     []*block
	bytes        int    // the size of all blocks
	waitingBytes int    // the size of those that wait
	newest       uint64 // the number of the latest block
}

func newQueue(capacity, requestBytes int) queue {
	q := queue{capacity: max(capacity, 8*blockBytes)}
	// A block's worth of each request is left for resources and framing.
	q.takeBytes = min(requestBytes-blockBytes, q.maxInFlightBytes())
	return q
}

// maxInFlightBytes is a small part of the whole, because detail that is in flight
// cannot be evicted to make room for essential spans.
func (q *queue) maxInFlightBytes() int { return q.capacity / 8 }

// spare returns an empty slice with the room that is left in the priority's last block.
func (q *queue) spare(p priority) []byte {
	blocks := q.waiting[p]
	if len(blocks) == 0 {
		return nil
	}
	data := blocks[len(blocks)-1].data
	return data[len(data):]
}

// extend adds a span to the priority's last block, if it fits there.
func (q *queue) extend(p priority, span *part) bool {
	if len(span.data) > cap(q.spare(p)) {
		return false
	}
	q.waiting[p][len(q.waiting[p])-1].add(span)
	return true
}

func (q *queue) hasRoom(spanBytes int) bool {
	return q.bytes+max(spanBytes, blockBytes) <= q.capacity
}

// grow adds a span in a new block, and reports whether no other block waits.
func (q *queue) grow(p priority, span *part) (isFirst bool) {
	var b *block
	if len(span.data) <= blockBytes {
		b = blockPool.Get().(*block)
	} else {
		b = &block{data: make([]byte, 0, len(span.data))}
	}
	q.newest++
	b.number, b.created = q.newest, time.Now()
	b.add(span)
	q.waiting[p] = append(q.waiting[p], b)
	isFirst = q.waitingBytes == 0
	q.bytes += cap(b.data)
	q.waitingBytes += cap(b.data)
	return isFirst
}

// evictBelow frees the newest block of the lowest priority below p, and returns how many
// spans it had, or 0 if there is none. New spans of that priority are refused too, so an
// outage leaves one gap and not many.
func (q *queue) evictBelow(p priority) uint64 {
	lowest := detail
	for lowest > p && len(q.waiting[lowest]) == 0 {
		lowest--
	}
	if lowest == p {
		return 0
	}
	blocks := q.waiting[lowest]
	b := blocks[len(blocks)-1]
	q.waiting[lowest] = slices.Delete(blocks, len(blocks)-1, len(blocks))
	spans := b.parts.spans()
	q.waitingBytes -= cap(b.data)
	q.free(b, true)
	return spans
}

// oldest returns the block that has waited longest, or nil.
func (q *queue) oldest() *block {
	var oldest *block
	for _, blocks := range q.waiting {
		if len(blocks) > 0 && (oldest == nil || blocks[0].number < oldest.number) {
			oldest = blocks[0]
		}
	}
	return oldest
}

// holds reports whether any block up to the given number is waiting or in flight.
func (q *queue) holds(number uint64) bool {
	old := func(b *block) bool { return b != nil && b.number <= number }
	return old(q.oldest()) || slices.ContainsFunc(q.inFlight, old)
}

// take puts about a request's worth of blocks in flight. They stay unchanged, and count
// against the capacity, until release.
func (q *queue) take() []*block {
	start, size := len(q.inFlight), 0
	for p, blocks := range q.waiting {
		n := 0
		for _, b := range blocks {
			if size > 0 && size+cap(b.data) > q.takeBytes {
				break
			}
			size += cap(b.data)
			n++
		}
		q.inFlight = append(q.inFlight, blocks[:n]...)
		q.waiting[p] = slices.Delete(blocks, 0, n)
	}
	q.waitingBytes -= size
	return slices.Clone(q.inFlight[start:])
}

// release frees blocks that take returned, unless clear has forgotten them.
func (q *queue) release(blocks []*block, reusable bool) {
	q.inFlight = slices.DeleteFunc(q.inFlight, func(b *block) bool {
		released := slices.Contains(blocks, b)
		if released {
			q.free(b, reusable)
		}
		return released
	})
}

func (q *queue) free(b *block, reusable bool) {
	q.bytes -= cap(b.data)
	if reusable && cap(b.data) == blockBytes {
		clear(b.parts)
		b.data, b.parts = b.data[:0], b.parts[:0]
		blockPool.Put(b)
	}
}

// clear forgets every block. None is reused, since a request may still read it.
func (q *queue) clear() {
	q.waiting, q.inFlight, q.bytes, q.waitingBytes = [priorities][]*block{}, nil, 0, 0
}
