package spanmap

import (
	"cmp"
	"encoding/binary"
	"slices"

	"go.opentelemetry.io/otel/trace"
)

const shownBlockers, trackedBlockers = 3, 32

// A tenant tells whose work something is, when scopes compete for a device. It
// stands for the trace, except that steps and windows stay apart under WithParent.
type tenant uint64

func tenantOf(id trace.TraceID) tenant {
	high := binary.BigEndian.Uint64(id[:])
	return tenant(splitMix(&high) ^ binary.BigEndian.Uint64(id[8:]))
}

// blockers tracks the traces whose work ran while a scope's was waiting. Every
// kernel visits those of every waiting scope, so the search is through a bare array.
type blockers struct {
	tenants [trackedBlockers]tenant
	list    []blocker
	least   int64 // at most the time of the last in a full list
}

type blocker struct {
	time, latest int64
	link         trace.SpanContext
}

// blame notes that another scope's work was in the way for a time ending at until.
func (b *blockers) blame(other *scope, elapsed, until int64) {
	if i := slices.Index(b.tenants[:len(b.list)], other.tenant); i >= 0 {
		if known := &b.list[i]; known.latest != until { // Its operations may run side by side.
			known.time, known.latest = known.time+elapsed, until
		}
	} else if elapsed > b.least {
		b.add(other.tenant, blocker{elapsed, until, other.linkTarget()})
	}
}

// add makes room, if it must, by forgetting the one that mattered least.
func (b *blockers) add(who tenant, added blocker) {
	if len(b.list) < trackedBlockers {
		b.tenants[len(b.list)], b.list = who, append(b.list, added)
		return
	}
	least := 0
	for i := range b.list {
		if b.list[i].time < b.list[least].time {
			least = i
		}
	}
	if b.least = b.list[least].time; added.time > b.least {
		b.tenants[least], b.list[least] = who, added
	}
}

func (b *blockers) merge(other *blockers) {
	for j, theirs := range other.list {
		if i := slices.Index(b.tenants[:len(b.list)], other.tenants[j]); i >= 0 {
			b.list[i].time += theirs.time
		} else {
			b.add(other.tenants[j], theirs)
		}
	}
}

// top returns those that were in the way for longest, and can be linked to. It
// leaves b fit only to be emptied.
func (b *blockers) top() []blocker {
	b.list = slices.DeleteFunc(b.list, func(b blocker) bool { return !b.link.IsValid() })
	slices.SortStableFunc(b.list, func(a, b blocker) int { return cmp.Compare(b.time, a.time) })
	return b.list[:min(len(b.list), shownBlockers)]
}

func (b *blockers) emptied() blockers { return blockers{list: emptied(b.list)} }
