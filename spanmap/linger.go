package spanmap

import "github.com/otelgpu/go-otelgpu/activity"

const maxLingering = 1 << 15

// lingering remembers launches that have been placed, and may yet get more work.
type lingering struct {
	byID    map[uint64]pastLaunch
	order   []lingerer // oldest first
	highest uint64     // of all ids so far, which spares new ones a lookup
}

type pastLaunch struct {
	call    activity.Call
	hasCall bool
	claim   uint64
	owner   owner
	since   int64
}

type lingerer struct {
	id    uint64
	since int64
}

// linger remembers a launch if more work may come for it, or if it was remembered before.
func (m *Mapper) linger(l *launch, placed *owner, mayGetMore bool) {
	all := &m.lingering
	if !l.findable || !mayGetMore && l.id > all.highest {
		return
	}
	past, known := all.byID[l.id]
	if !known {
		if !mayGetMore {
			return
		}
		if all.byID == nil {
			all.byID = map[uint64]pastLaunch{}
		}
		past.since, all.highest = m.now, max(all.highest, l.id)
		all.order = append(all.order, lingerer{l.id, m.now})
	}
	all.byID[l.id] = pastLaunch{l.call, l.hasCall, l.claim, *placed, past.since}
}

// revive gives a new launch what is remembered under its id.
func (j *joiner) revive(l *launch) {
	if past, ok := j.lingering.byID[l.id]; ok {
		l.call, l.hasCall, l.claim = past.call, past.hasCall, past.claim
		j.extrasOf(l).owner = past.owner
	}
}

func (l *lingering) expire(now int64) {
	for len(l.order) > maxLingering || len(l.order) > 0 && now-l.order[0].since > 2*maxWait {
		if oldest := l.order[0]; l.byID[oldest.id].since == oldest.since { // or the id has come round again
			delete(l.byID, oldest.id)
		}
		l.order = l.order[1:]
	}
	if len(l.order) == 0 {
		l.highest = 0
	}
}
