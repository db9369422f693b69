package correlate

import (
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
)

const chunkLaunches = 128

// A launchTiming is stored apart from its launch, so that looking for the launches
// that are due reads little memory.
type launchTiming struct {
	due        int64 // forever once it has been taken
	firstStart int64 // of its operations
}

func (t *launchTiming) taken() bool { return t.due == forever }

type chunk struct {
	timings  [chunkLaunches]launchTiming
	launches [chunkLaunches]launch
}

// A queuedChunk is a chunk with what is known of it as a whole. A launch waits through several
// steps, and this spares most of them a look at it.
type queuedChunk struct {
	*chunk
	earliest launchTiming // of those that wait
	changed  bool         // a launch may have been changed since earliest was worked out
}

// A launchQueue holds launches in the order of first sight, and finds them by
// correlation id. This is the hottest path there is, and a service comes to it with
// cold caches. So launches lie side by side, in the order in which they will be read.
type launchQueue struct {
	chunks     []queuedChunk
	spare      bounded.Pool[chunk]
	head, tail uint64   // positions, which only count up; 0 is none
	waiting    int      // how many between them have not been taken
	found      []launch // the rest of a changed chunk, from the launch that was found last
	highestID  uint64   // of all that it has had. Most new ids are higher, and need no search

	// Each bucket has the position of its latest launch, which has that of the one
	// before. A chain ends where it passes the head, so nothing is ever unlinked.
	buckets []uint64
}

func newLaunchQueue() launchQueue {
	return launchQueue{head: chunkLaunches, tail: chunkLaunches, buckets: make([]uint64, 1024)}
}

func (q *launchQueue) chunkAt(position uint64) *queuedChunk {
	return &q.chunks[position/chunkLaunches-q.head/chunkLaunches]
}

func (q *launchQueue) at(position uint64) (*launch, *launchTiming) {
	c, i := q.chunkAt(position), position%chunkLaunches
	return &c.launches[i], &c.timings[i]
}

// Ids mostly count up, so their low bits spread them perfectly and keep neighbours
// in one cache line. Those that differ only in their high bits must not share a bucket.
func (q *launchQueue) bucket(id uint64) *uint64 {
	spread := id + (id>>20*0x9e3779b97f4a7c15)>>32
	return &q.buckets[spread&uint64(len(q.buckets)-1)]
}

// find returns the waiting launch that goes by an id, or nil. The caller may change it until the next take.
func (q *launchQueue) find(id uint64) *launch {
	// A graph's nodes have one id, and other records mostly come in the order of the launches.
	for i := range min(len(q.found), 2) {
		if l := &q.found[i]; l.id == id && l.findable && !l.timing.taken() {
			q.found = q.found[i:]
			return l
		}
	}
	if id > q.highestID {
		return nil
	}
	for position := *q.bucket(id); position >= q.head; {
		c := q.chunkAt(position)
		l := &c.launches[position%chunkLaunches]
		if l.id == id && l.findable && !l.timing.taken() {
			c.changed, q.found = true, c.launches[position%chunkLaunches:]
			return l
		}
		position = l.nextInBucket
	}
	return nil
}

// add returns a new launch, due at once. Id 0 means unknown, and is never found.
func (q *launchQueue) add(id uint64) *launch {
	if q.tail-q.head >= uint64(len(q.buckets)) {
		q.growBuckets()
	}
	if q.tail%chunkLaunches == 0 {
		c := q.spare.Get()
		*c = chunk{} // Clearing it here, at one go, also brings it into the cache.
		q.chunks = append(q.chunks, queuedChunk{chunk: c})
	}
	c := &q.chunks[len(q.chunks)-1]
	c.changed = true
	l, t := &c.launches[q.tail%chunkLaunches], &c.timings[q.tail%chunkLaunches]
	l.id, l.findable, l.timing = id, id != 0, t
	*t = launchTiming{never, forever}
	q.link(l, q.tail)
	q.highestID = max(q.highestID, id)
	q.tail++
	q.waiting++
	return l
}

func (q *launchQueue) link(l *launch, position uint64) {
	if l.findable {
		bucket := q.bucket(l.id)
		l.nextInBucket, *bucket = *bucket, position
	}
}

func (q *launchQueue) growBuckets() {
	q.buckets = make([]uint64, 4*len(q.buckets))
	for position := q.head; position < q.tail; position++ {
		l, _ := q.at(position)
		q.link(l, position)
	}
}

// take appends the launches due before until, and returns the earliest start among
// the operations of the others. The caller uses them, and then calls compact.
func (q *launchQueue) take(due []timed[launch], until int64) (_ []timed[launch], firstStart int64) {
	firstStart = forever
	q.found = nil
	before, first := len(due), q.head-q.head%chunkLaunches
	for i := range q.chunks {
		c := &q.chunks[i]
		if c.changed || c.earliest.due < until {
			due = c.take(due, int(min(q.tail-first, chunkLaunches)), until)
		}
		firstStart, first = min(firstStart, c.earliest.firstStart), first+chunkLaunches
	}
	q.waiting -= len(due) - before
	return due, firstStart
}

// take looks at the first few launches, which are those in use.
func (c *queuedChunk) take(due []timed[launch], used int, until int64) []timed[launch] {
	earliest, launches := launchTiming{forever, forever}, c.launches[:used]
	for i := range launches {
		if t := &c.timings[i]; t.due < until {
			due = append(due, timed[launch]{t.due, &launches[i]})
			*t = launchTiming{forever, forever}
		} else {
			earliest.due, earliest.firstStart = min(earliest.due, t.due), min(earliest.firstStart, t.firstStart)
		}
	}
	c.earliest, c.changed = earliest, false
	return due
}

// compact frees the room of what was taken. A launch that still waits at the head, and
// would keep the queue half empty, moves to the back.
func (q *launchQueue) compact() {
	for q.head < q.tail {
		if l, t := q.at(q.head); !t.taken() {
			if q.tail-q.head < uint64(2*q.waiting+chunkLaunches) {
				return
			}
			q.moveToBack(l)
		}
		if q.head++; q.head%chunkLaunches == 0 {
			q.spare.Put(q.chunks[0].chunk)
			q.chunks = slices.Delete(q.chunks, 0, 1)
		}
	}
}

// moveToBack moves the launch that is at the head.
func (q *launchQueue) moveToBack(l *launch) {
	q.chunks[0].changed = true
	moved := q.add(l.id)
	moved.findable, moved.launchParts, *moved.timing = l.findable, l.launchParts, *l.timing
	l.findable, *l.timing = false, launchTiming{forever, forever}
	q.waiting--
}

// firstDue returns the earliest time that any launch is waiting for.
func (q *launchQueue) firstDue() int64 {
	first := int64(forever)
	for position := q.head; position < q.tail; position++ {
		if _, t := q.at(position); t.due != never {
			first = min(first, t.due)
		}
	}
	return first
}
