package spanmap

import (
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

const (
	rootNode = 0

	// These hold whatever the trace limit.
	maxNodes   = 1 << 16
	maxLongest = 256
)

// A node merges the items that have the same name and the same ranges around them, as
// a flame graph does.
type node struct {
	name   *correlate.Name
	key    nodeKey
	parent int32 // always a lower index
	group
	sample item // the first, which is shown as it is if it stays alone
}

func (n *node) add(it *item) {
	if n.count == 0 {
		n.sample = *it
	}
	n.group.add(it)
}

// A nodeKey packs what tells nodes apart into one word: a
// serial in the high half, and for a leaf its parent and its device in the low half.
type nodeKey uint64

const deviceBits = 12

func rangeKey(stack *correlate.Stack) nodeKey { return nodeKey(stack.Serial) << 32 }

func leafKey(parent int32, name *correlate.Name, device int) nodeKey {
	return nodeKey(name.Serial)<<32 | nodeKey(parent)<<deviceBits | nodeKey(device)
}

func (k nodeKey) device() int { return int(k & (1<<deviceBits - 1)) }

// A tree holds a scope's items for DetailAuto, in memory that does not grow with their
// number. The budget is known only at the end, and may allow every item or nothing but
// totals. Neither needs nodes, so items are merged only once there are too many to keep.
//
// Every operation counts in exactly one of items, nodes and longest.
type tree struct {
	limit int // in spans; all sizes follow from it

	// For each kind of operation that it has, this is the name that all have, or else that in otherNames.
	names [correlate.OpKinds]*correlate.Name

	items     []item // until merged
	itemsCost int
	merged    bool

	nodes     []node
	index     nodeIndex
	pruneAt   int              // the number of nodes at which light ones must go
	lastStack *correlate.Stack // the latest that was looked up, whose node is lastNode
	lastNode  int32

	longest  []item  // the longest operations, which are kept out of their nodes
	lengths  []int64 // of longest
	shortest int     // an index in longest
}

// reset empties t, and keeps its memory.
func (t *tree) reset(limit int) {
	t.index.clear()
	*t = tree{
		limit: limit, items: bounded.Emptied(t.items), nodes: bounded.Emptied(t.nodes), index: t.index,
		longest: bounded.Emptied(t.longest), lengths: t.lengths[:0],
	}
}

// size returns how many items and nodes t has memory for.
func (t *tree) size() int { return cap(t.items) + cap(t.nodes) + cap(t.longest) }

func (t *tree) nodeLimit() int { return min(4*t.limit, maxNodes) }

// minimumSpans returns the fewest spans in which the operations add up. t may be nil.
func (t *tree) minimumSpans() (count int) {
	if t == nil {
		return 0
	}
	for _, name := range t.names {
		if name != nil {
			count++
		}
	}
	return count
}

// addTotalsTo adds up the operations by kind.
func (t *tree) addTotalsTo(totals *[correlate.OpKinds]group) {
	for _, items := range [...][]item{t.items, t.longest} {
		for i := range items {
			if it := &items[i]; it.spec != nil {
				totals[it.name.Kind].add(it)
			}
		}
	}
	for i := rootNode + 1; i < len(t.nodes); i++ {
		if n := &t.nodes[i]; n.name.Kind.IsOp() {
			totals[n.name.Kind].merge(&n.group)
		}
	}
}

func (t *tree) add(it *item) {
	if kind := it.name.Kind; kind.IsOp() && t.names[kind] != otherNames[kind] {
		if t.names[kind] == nil && it.cost() == spanCost {
			t.names[kind] = it.name
		} else if t.names[kind] != it.name {
			t.names[kind] = otherNames[kind]
		}
	}
	if t.merged {
		t.mergeItem(it)
		return
	}
	t.items = append(t.items, *it)
	if t.itemsCost += it.cost(); t.itemsCost > t.limit*spanCost {
		t.mergeAll(t.items)
		t.items = bounded.Emptied(t.items)
	}
}

// mergeAll gives a tree with no nodes those of some items.
func (t *tree) mergeAll(items []item) {
	t.merged, t.nodes, t.pruneAt = true, append(t.nodes, node{}), t.nodeLimit()
	for i := range items { // Ranges come first, and so win a tie with an operation.
		t.rangeNode(items[i].stack)
	}
	for i := range items {
		it := items[i]
		t.mergeItem(&it)
	}
}

func (t *tree) mergeItem(it *item) {
	if len(t.nodes) >= t.pruneAt {
		t.prune()
	}
	it.node = t.rangeNode(it.stack)
	switch it.name.Kind {
	case correlate.KindRange:
		t.nodes[it.node].add(it)
	case correlate.KindCall:
		it.node = t.leafNode(it.node, it.name, 0)
		t.nodes[it.node].add(it)
	default:
		it.node = t.leafNode(it.node, it.name, it.spec.Device.Index)
		t.mergeOp(it)
	}
}

func (t *tree) mergeOp(it *item) {
	switch length := it.duration(); {
	case len(t.longest) < min(t.limit/16, maxLongest):
		t.longest, t.lengths = append(t.longest, *it), append(t.lengths, length)
		if length < t.lengths[t.shortest] {
			t.shortest = len(t.lengths) - 1
		}
	case length > t.lengths[t.shortest]:
		displaced := &t.longest[t.shortest]
		t.nodes[displaced.node].add(displaced)
		*displaced, t.lengths[t.shortest] = *it, length
		t.shortest = slices.Index(t.lengths, slices.Min(t.lengths))
	default:
		t.nodes[it.node].add(it)
	}
}

// rangeNode returns the node of a stack's innermost range.
func (t *tree) rangeNode(stack *correlate.Stack) int32 {
	if stack == nil {
		return rootNode
	}
	if stack != t.lastStack {
		i := t.index.find(t.nodes, rangeKey(stack))
		if i == rootNode {
			i = t.addNode(rangeKey(stack), t.rangeNode(stack.Parent), stack.Name)
		}
		t.lastStack, t.lastNode = stack, i
	}
	return t.lastNode
}

// leafNode returns the node of an operation or a call.
func (t *tree) leafNode(parent int32, name *correlate.Name, device int) int32 {
	key := leafKey(parent, name, device)
	if i := t.index.find(t.nodes, key); i != rootNode {
		return i
	}
	return t.addNode(key, parent, name)
}

func (t *tree) addNode(key nodeKey, parent int32, name *correlate.Name) int32 {
	i := int32(len(t.nodes))
	t.nodes = append(t.nodes, node{name: name, key: key, parent: parent})
	t.index.addLast(t.nodes)
	return i
}

// prune makes room for new nodes, so that a heavy path wins however late it comes. It
// keeps the heaviest quarter. The operations of the others move to a node for their kind
// under the nearest range that stays, and their ranges and calls are forgotten.
func (t *tree) prune() {
	ranking := t.rank(nil, make([]nodeWeight, len(t.nodes)))
	stays := make([]bool, len(t.nodes))
	for _, r := range ranking[:min(len(ranking), t.nodeLimit()/4)] {
		stays[r.index()] = true
	}

	// moved is a node's new index or, for a range that goes, that of its nearest ancestor
	// that stays. A node adds at most one new one, so they can move within the same array.
	old, moved := t.nodes, make([]int32, len(t.nodes))
	t.nodes, t.lastStack = t.nodes[:1], nil
	t.index.clear()
	for i := rootNode + 1; i < len(old); i++ {
		n := old[i]
		parent := moved[n.parent]
		switch kind := n.name.Kind; {
		case stays[i] && kind == correlate.KindRange:
			moved[i] = t.addNode(n.key, parent, n.name)
		case stays[i]:
			moved[i] = t.leafNode(parent, n.name, n.key.device())
		case kind.IsOp():
			moved[i] = t.leafNode(parent, otherNames[kind], 0)
		default:
			moved[i] = parent
			continue
		}
		into := &t.nodes[moved[i]]
		if into.count == 0 {
			into.sample = n.sample
		}
		into.merge(&n.group)
	}
	clear(old[len(t.nodes):])
	for i := range t.longest {
		t.longest[i].node = moved[t.longest[i].node]
	}
	t.pruneAt = max(t.nodeLimit(), 2*len(t.nodes))
}

// shrink gives up detail to free memory. It reports false if t is too small for that.
func (t *tree) shrink() bool {
	switch {
	case !t.merged && len(t.items) > MinTraceLimit:
		t.mergeAll(t.items)
	case t.merged && len(t.nodes) > 4*MinTraceLimit:
		t.limit = max(min(t.limit, len(t.nodes)/4)/2, MinTraceLimit)
		t.prune()
	default:
		return false
	}
	t.items, t.nodes = nil, slices.Clone(t.nodes)
	t.index.rebuild(t.nodes)
	return true
}
