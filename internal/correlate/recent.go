package correlate

import "time"

const (
	maxRecentLaunches = 1 << 15 // of those that had no operation, and as many of those that had

	// What may get late work is remembered for longMemory. While the watermark keeps its
	// promise, little should come. So a busy process, which has more than manyRemembered
	// graph launches or scopes, forgets them after shortMemory. That outlasts a segment, and
	// so a scope that is still open does not expire.
	longMemory, shortMemory = 2 * MaxWait, segmentLength + int64(5*time.Second)
	manyRemembered          = 1 << 10

	// Replay that lags by more than this is catching up after a stall, and what was held
	// up may still wait in the queue.
	usualLag = int64(5 * time.Second)
)

// memoryFor returns for how long things are remembered when there are so many.
func (c *clock) memoryFor(count int) int64 {
	if count > manyRemembered && c.live && !c.forced() && c.now >= c.thisRound-usualLag {
		return shortMemory
	}
	return longMemory
}

// recentLaunches remembers the launches that have been placed and may yet get more
// work, so that such work finds the same owner. Every id in byID is also in one of the lists.
type recentLaunches struct {
	byID      map[uint64]recentLaunch
	awaited   []recentID // those that had no operation when they were placed, oldest first
	graphs    []recentID // and those that had
	highestID uint64     // no id in byID is higher, which spares new ids a lookup
}

type recentLaunch struct {
	call   hostCall
	claim  uint64
	placed placement
	since  int64
}

type recentID struct {
	id    uint64
	since int64
}

// remember keeps a launch if more work may come for it, and updates one that is kept already.
func (r *recentLaunches) remember(l *launch, placed *placement, mayGetMore bool, now int64) {
	if !l.findable || !mayGetMore && l.id > r.highestID {
		return
	}
	past, known := r.byID[l.id]
	if !known {
		if !mayGetMore {
			return
		}
		if r.byID == nil {
			r.byID = map[uint64]recentLaunch{}
		}
		past.since, r.highestID = now, max(r.highestID, l.id)
		if l.hasOp() {
			r.graphs = append(r.graphs, recentID{l.id, now})
		} else {
			r.awaited = append(r.awaited, recentID{l.id, now})
		}
	}
	r.byID[l.id] = recentLaunch{l.call, l.claim, *placed, past.since}
}

func (r *recentLaunches) expire(clock *clock) {
	for len(r.awaited) > maxRecentLaunches || len(r.awaited) > 0 && clock.now-r.awaited[0].since > longMemory {
		r.awaited = r.forgetFirst(r.awaited)
	}
	for len(r.graphs) > maxRecentLaunches || len(r.graphs) > 0 && clock.now-r.graphs[0].since > clock.memoryFor(len(r.graphs)) {
		r.graphs = r.forgetFirst(r.graphs)
	}
	if len(r.byID) == 0 {
		r.highestID = 0
	}
}

func (r *recentLaunches) forgetFirst(list []recentID) (rest []recentID) {
	// If the times differ, a later launch has reused the id, and stays.
	if oldest := list[0]; r.byID[oldest.id].since == oldest.since {
		delete(r.byID, oldest.id)
	}
	return list[1:]
}
