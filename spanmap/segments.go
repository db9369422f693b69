package spanmap

import (
	"slices"
	"time"
)

const (
	// A live range leaves in segments of this length, so that it holds nothing back.
	segmentLength = int64(10 * time.Second)
	cutPeriod     = int64(250 * time.Millisecond)
)

// cut ends a frame's segment and begins the next, under whatever is now below it.
func (m *Mapper) cut(th *thread, depth int, at int64) {
	f := &th.stack[depth]
	f.segment.segment = max(f.segment.segment, 1)
	m.leave(f, at)
	f.segment.segment++
	if f.opens != nil {
		f.opens = m.newScope(f.opens.Scope)
	}
	m.enter(th, depth, at)
}

// cutSegments sends on what has been open too long.
func (m *Mapper) cutSegments() {
	m.nextCut = m.now + cutPeriod
	isOld := func(f *frame) bool {
		// Short ranges that overlap can hand a scope on for ever.
		holdsOldScope := f.inside.scope != nil && m.now-f.inside.scope.began >= 2*segmentLength
		return m.now-f.segment.Start >= segmentLength || holdsOldScope
	}

	for _, id := range sortedKeysWhere(m.threads, func(th *thread) bool {
		return slices.ContainsFunc(th.stack, func(f frame) bool { return isOld(&f) })
	}) {
		th := m.threads[id]
		for depth := range th.stack {
			if isOld(&th.stack[depth]) {
				m.cut(th, depth, m.now)
			}
		}
	}
	for _, id := range sortedKeysWhere(m.started, isOld) {
		f := m.started[id]
		f.segment.segment = max(f.segment.segment, 1)
		m.keepLeaf(f, m.now)
		f.segment.segment++
		f.segment.Start = m.now
		if f.outside.scope.isWindow() {
			f.outside = m.unowned()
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
