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
	node       int32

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
// their number. It keeps two forms, since the budget is known only at the end:
// every item, for as long as that might fit; and nodes with the longest operations.
type tree struct {
	limit  int // the trace limit, to which all sizes are set
	others *[opKinds]*label

	items      []item
	itemsCost  int
	overflowed bool

	nodes    []node
	index    map[uint64]int32
	longest  []item  // not counted in nodes
	lengths  []int64 // of longest
	shortest int

	kinds [opKinds]bool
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
	if !t.overflowed {
		t.items = append(t.items, *it)
		t.itemsCost += it.cost()
		t.overflowed = t.itemsCost > t.limit*spanCost/2
	}
	if !it.label.kind.isOp() {
		if n := &t.nodes[it.node]; n.label == it.label {
			n.add(it)
		}
		return
	}
	t.kinds[it.label.kind] = true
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
	for _, present := range t.kinds {
		if present {
			count++
		}
	}
	return count
}

// addTotals adds the tree's operations to a group for each kind.
func (t *tree) addTotals(totals *[opKinds]group) {
	for i := range t.longest {
		t.foldAway(&t.longest[i])
	}
	for i := range t.nodes {
		if n := &t.nodes[i]; n.count > 0 && n.label.kind.isOp() {
			totals[n.label.kind].merge(&n.group)
		}
	}
}

// foldAway moves one of the longest operations into its node.
func (t *tree) foldAway(it *item) {
	t.nodes[it.node].add(it)
	it.label = nil
}
