package correlate

import (
	"slices"
	"time"
)

const (
	// A live range that stays open is cut into segments of this length, so that its
	// scope can finish.
	segmentLength = int64(10 * time.Second)
	cutPeriod     = int64(250 * time.Millisecond)
)

// cut ends a frame's segment and begins the next, under whatever is now below it.
func (n *nester) cut(th *thread, depth int, at int64) {
	f := &th.stack[depth]
	f.record.Segment = max(f.record.Segment, 1)
	n.leave(f, at)
	f.record.Segment++
	if f.opens != nil {
		f.opens = n.scopes.create(f.opens.spec)
	}
	n.enter(th, depth, at)
}

// cutSegments cuts the ranges that have been open too long.
func (n *nester) cutSegments() {
	now := n.clock.now
	n.nextCut = now + cutPeriod
	isOld := func(f *frame) bool {
		// A series of short ranges that overlap could otherwise keep one scope open for ever.
		holdsOldScope := f.inside.Scope != nil && now-f.inside.Scope.Began >= 2*segmentLength
		return now-f.record.Start >= segmentLength || holdsOldScope
	}

	for _, id := range sortedKeysWhere(n.threads, func(th *thread) bool {
		return slices.ContainsFunc(th.stack, func(f frame) bool { return isOld(&f) })
	}) {
		th := n.threads[id]
		for depth := range th.stack {
			if isOld(&th.stack[depth]) {
				n.cut(th, depth, now)
			}
		}
	}
	for _, id := range sortedKeysWhere(n.started, isOld) {
		f := n.started[id]
		f.record.Segment = max(f.record.Segment, 1)
		n.emitStarted(f, now)
		f.record.Segment++
		f.record.Start = now
		if f.outside.Scope.Kind == Window {
			f.outside = n.scopes.unowned()
		}
	}
}

// sortedKeysWhere lets a walk over a map have the same effects every time.
func sortedKeysWhere[K int64 | uint64, V any](all map[K]V, wanted func(V) bool) []K {
	var keys []K
	for key, value := range all {
		if wanted(value) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
