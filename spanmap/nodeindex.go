package spanmap

import "math/bits"

// A nodeIndex finds a tree's nodes by key. It is a hash table with linear probing, which
// is looked into for every kernel, and takes a fraction of a map's time and memory.
//
// A slot holds the index of a node, or rootNode if it is free. At least half are free.
type nodeIndex struct {
	slots []int32 // as many as some power of two
	shift uint8   // A hash that is shifted right by this is a slot's number.
}

// find returns the node with a key, or rootNode if there is none.
func (x *nodeIndex) find(nodes []node, key nodeKey) int32 {
	if len(x.slots) == 0 {
		return rootNode
	}
	return *x.slotFor(nodes, key)
}

func (x *nodeIndex) slotFor(nodes []node, key nodeKey) *int32 {
	for i := int(key * 0x9e3779b97f4a7c15 >> (x.shift % 64)); ; i = (i + 1) & (len(x.slots) - 1) {
		if slot := &x.slots[i]; *slot == rootNode || nodes[*slot].key == key {
			return slot
		}
	}
}

// addLast adds a node that has just been appended.
func (x *nodeIndex) addLast(nodes []node) {
	if last := len(nodes) - 1; 2*last < len(x.slots) {
		*x.slotFor(nodes, nodes[last].key) = int32(last)
	} else {
		x.rebuild(nodes)
	}
}

// rebuild makes a new table, whose size suits the nodes.
func (x *nodeIndex) rebuild(nodes []node) {
	sizeBits := max(bits.Len(uint(2*len(nodes))), 5)
	x.slots, x.shift = make([]int32, 1<<sizeBits), uint8(64-sizeBits)
	for i := rootNode + 1; i < len(nodes); i++ {
		*x.slotFor(nodes, nodes[i].key) = int32(i)
	}
}

func (x *nodeIndex) clear() { clear(x.slots) }
