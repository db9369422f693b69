package spanmap

import (
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
)

// An item is one finished operation, call or range. The last two use a few of
// Op's fields: Start, End, Correlation and Attributes.
type item struct {
	activity.Op
	label      *label
	id, parent trace.SpanID // an operation gets its id when it is written
	node       int32        // of a range its own, and of others their parent's until they are folded

	method   method
	launched bool
	delay    int64

	thread          int64
	status          uint32
	segment         int32 // from 1, if the range was cut
	ended, unclosed bool
}

func (it *item) duration() int64 { return it.End - it.Start }

// A group is any number of items, folded.
type group struct {
	count, total, longest int64
	bytes                 uint64
	span                  extent
	method                method // the least certain

	device, stream           uint32
	manyDevices, manyStreams bool
}

func (g *group) add(it *item) {
	g.include(it.Device, it.Stream, it.method)
	g.count++
	g.total += it.duration()
	g.longest = max(g.longest, it.duration())
	g.bytes += it.Bytes
	g.span.cover(it.Start, it.End)
}

func (g *group) merge(other *group) {
	if other.count == 0 {
		return
	}
	g.include(other.device, other.stream, other.method)
	g.manyDevices, g.manyStreams = g.manyDevices || other.manyDevices, g.manyStreams || other.manyStreams
	g.count += other.count
	g.total += other.total
	g.longest = max(g.longest, other.longest)
	g.bytes += other.bytes
	g.span.merge(other.span)
}

func (g *group) include(device, stream uint32, how method) {
	if g.count == 0 {
		g.device, g.stream = device, stream
	}
	g.manyDevices, g.manyStreams = g.manyDevices || g.device != device, g.manyStreams || g.stream != stream
	g.method = max(g.method, how)
}

// A node folds the items that have the same label and the same path of ranges
// above them, as a flame graph does.
type node struct {
	label  *label
	parent int32
	group
	sample item // the first, shown as it is if it stays alone
}

const (
	rootNode = 0

	// These hold whatever the trace limit.
	maxNodes   = 1 << 16
	maxLongest = 256
)

// nodeKey packs what tells nodes apart into one word, which a map finds fastest.
// Devices whose ids clash in it only fold together.
func nodeKey(parent int32, l *label, device uint32) uint64 {
	return uint64(l.serial)<<32 | uint64(parent)<<12 | uint64(device&0xfff)
}

// A tree holds a scope's items for DetailAuto, in memory that does not grow with
// their number. The budget is known only at the end, and may allow every item or,
// at the rate limit, nothing but totals. Neither needs folding, so that is put off
// until there are too many items to keep.
type tree struct {
	limit  int // the trace limit, to which all sizes are set
	others *[opKinds]*label

	totals [opKinds]group
	names  [opKinds]*label // of totals: the one that all their operations have, or else others

	items     []item // until folded
	itemsCost int
	folded    bool

	nodes    []node // of ranges alone, until folded
	index    map[uint64]int32
	longest  []item  // not counted in nodes
	lengths  []int64 // of longest
	shortest int
}

func (m *Mapper) treeOf(s *scope) *tree {
	if s.tree == nil {
		t := m.treePool.get()
		if t.index == nil {
			t.index = map[uint64]int32{}
		}
		t.limit, t.others = m.traceLimit, &m.labels.others
		t.nodes = append(t.nodes, node{})
		s.tree = t
	}
	return s.tree
}

func (m *Mapper) recycleTree(t *tree) {
	clear(t.index)
	*t = tree{items: emptied(t.items), nodes: emptied(t.nodes), index: t.index, longest: emptied(t.longest), lengths: t.lengths[:0]}
	m.treePool.put(t)
}

// nodeOf returns the node for a range that begins under o.
func (m *Mapper) nodeOf(o owner, name *label) int32 {
	if !o.scope.sampled || m.detail != DetailAuto {
		return rootNode
	}
	return m.treeOf(o.scope).child(o.node, name, 0)
}

// child returns the node under parent for a label. In a tree that is full, new
// operations go to a node for their kind, and new ranges and calls get the parent's.
func (t *tree) child(parent int32, l *label, device uint32) int32 {
	key := nodeKey(parent, l, device)
	if i, ok := t.index[key]; ok {
		return i
	}
	if len(t.nodes) >= min(4*t.limit, maxNodes) {
		if !l.kind.isOp() {
			return parent
		}
		if other := t.others[l.kind]; l != other {
			return t.child(parent, other, 0)
		}
	}
	i := int32(len(t.nodes))
	t.nodes = append(t.nodes, node{label: l, parent: parent})
	t.index[key] = i
	return i
}

func (t *tree) add(it *item) {
	if k := it.label.kind; k.isOp() {
		if t.totals[k].count == 0 && it.cost() == spanCost {
			t.names[k] = it.label
		} else if t.names[k] != it.label {
			t.names[k] = t.others[k]
		}
		t.totals[k].add(it)
	}
	if t.folded {
		t.foldIn(it)
		return
	}
	t.items = append(t.items, *it)
	if t.itemsCost += it.cost(); t.itemsCost > t.limit*spanCost {
		t.fold()
	}
}

func (t *tree) fold() {
	for i := range t.items {
		t.foldIn(&t.items[i])
	}
	t.items, t.folded = emptied(t.items), true
}

func (t *tree) foldIn(it *item) {
	if it.label.kind != rangeKind { // A range has had its node since it began.
		it.node = t.child(it.node, it.label, it.Device)
	}
	if !it.label.kind.isOp() {
		if n := &t.nodes[it.node]; n.label == it.label {
			n.add(it)
		}
		return
	}
	switch length := it.duration(); {
	case len(t.longest) < min(t.limit/16, maxLongest):
		t.longest, t.lengths = append(t.longest, *it), append(t.lengths, length)
		if length < t.lengths[t.shortest] {
			t.shortest = len(t.lengths) - 1
		}
	case length > t.lengths[t.shortest]:
		t.foldAway(&t.longest[t.shortest])
		t.longest[t.shortest], t.lengths[t.shortest] = *it, length
		t.shortest = slices.Index(t.lengths, slices.Min(t.lengths))
	default:
		t.nodes[it.node].add(it)
	}
}

func (n *node) add(it *item) {
	if n.count == 0 {
		n.sample = *it
	}
	n.group.add(it)
}

// opKindCount returns the fewest spans in which the tree's operations add up.
func (t *tree) opKindCount() int {
	count := 0
	for k := range t.totals {
		if t.totals[k].count > 0 {
			count++
		}
	}
	return count
}

// foldAway moves one of the longest operations into its node.
func (t *tree) foldAway(it *item) {
	t.nodes[it.node].add(it)
	it.label = nil
}
