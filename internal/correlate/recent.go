package correlate

const maxRecentLaunches = 1 << 15

// recentLaunches remembers the launches that have been placed and may yet get more
// work, so that such work finds the same owner. Every id in byID is also in order.
type recentLaunches struct {
	byID      map[uint64]recentLaunch
	order     []recentID // oldest first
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
		r.order = append(r.order, recentID{l.id, now})
	}
	r.byID[l.id] = recentLaunch{l.call, l.claim, *placed, past.since}
}

func (r *recentLaunches) expire(now int64) {
	for len(r.order) > maxRecentLaunches || len(r.order) > 0 && now-r.order[0].since > 2*MaxWait {
		// If the times differ, a later launch has reused the id, and stays.
		if oldest := r.order[0]; r.byID[oldest.id].since == oldest.since {
			delete(r.byID, oldest.id)
		}
		r.order = r.order[1:]
	}
	if len(r.order) == 0 {
		r.highestID = 0
	}
}
