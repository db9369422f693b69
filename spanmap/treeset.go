package spanmap

import "time"

const (
	// maxTreeEntries caps the items and nodes of all open scopes, which take 170 to 270
	// bytes each. It is raised as far as a high trace limit needs for a few scopes.
	maxTreeEntries = 1 << 17

	treeTrimPeriod = int64(10 * time.Second)
)

// A treeSet makes and recycles trees, and keeps their memory within a cap. Past the cap,
// a tree that grows is shrunk, unless it is tiny.
type treeSet struct {
	traceLimit int
	maxSize    int

	openSize int // of the trees in use
	free     []*tree
	freeSize int
	trimmed  int64
}

func newTreeSet(traceLimit int) treeSet {
	return treeSet{traceLimit: traceLimit, maxSize: max(maxTreeEntries, 16*traceLimit)}
}

func (set *treeSet) get() *tree {
	last := len(set.free) - 1
	if last < 0 {
		return &tree{limit: set.traceLimit}
	}
	t := set.free[last]
	set.free[last], set.free = nil, set.free[:last]
	set.freeSize -= t.size()
	set.openSize += t.size()
	return t
}

// add adds an item to a tree, and reports whether the tree had to shrink.
func (set *treeSet) add(t *tree, it *item) (shrunk bool) {
	before := t.size()
	t.add(it)
	if t.size() != before {
		shrunk = set.openSize+t.size()-before > set.maxSize && t.shrink()
		set.openSize += t.size() - before
	}
	return shrunk
}

func (set *treeSet) put(t *tree) {
	set.openSize -= t.size()
	if set.openSize+set.freeSize+t.size() <= set.maxSize {
		t.reset(set.traceLimit)
		set.free = append(set.free, t)
		set.freeSize += t.size()
	}
}

// trim lets go of the free trees now and then, so that the memory of a past burst is returned.
func (set *treeSet) trim(now int64) {
	if now-set.trimmed >= treeTrimPeriod || now < set.trimmed {
		set.trimmed, set.free, set.freeSize = now, nil, 0
	}
}
