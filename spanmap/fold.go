package spanmap

import (
	"slices"

	"go.opentelemetry.io/otel/trace"
)

// A choice is what folding works out about one node of a tree.
type choice struct {
	weight int64 // how much time it explains; never less than a child's
	shown  bool

	// hidden counts, by kind, the nodes of operations in its subtree that no shown
	// node below it covers. A shown range needs a span for each kind that has some.
	hidden [opKinds]int32

	host int32 // the nearest shown node, itself included
	id   trace.SpanID
	rest *[opKinds]group
}

// writeTree writes a scope's tree within a budget, and returns what that cost. The
// budget must cover one span for each kind of operation.
func (m *Mapper) writeTree(s *scope, budget int) (cost int) {
	t := s.tree
	if !t.folded && t.itemsCost <= budget {
		for i := range t.items {
			m.writeItem(s, &t.items[i])
		}
		return t.itemsCost
	}
	s.folded = true
	cost = t.opKindCount() * spanCost
	if budget-cost < spanCost {
		m.writeTotals(&s.destination, s.root, &t.totals, &t.names)
		return cost
	}
	t.fold()
	cost += m.spareLongest(t, (budget-cost)/4)
	m.choices = t.weigh(m.choices)
	cost += m.choose(t, budget-cost)
	m.writeChosen(s)
	return cost
}

// spareLongest keeps as many of the longest operations out of their nodes as the
// budget allows, and returns their cost.
func (m *Mapper) spareLongest(t *tree, budget int) (cost int) {
	m.ranking = m.ranking[:0]
	for i, length := range t.lengths {
		m.ranking = append(m.ranking, rank(length, i))
	}
	slices.Sort(m.ranking)

	for _, r := range m.ranking {
		if it := &t.longest[r.index()]; cost+it.cost() <= budget {
			cost += it.cost()
		} else {
			t.foldAway(it)
		}
	}
	t.longest = slices.DeleteFunc(t.longest, func(it item) bool { return it.label == nil })
	return cost
}

// weigh returns a choice for each node, with only the root shown. A range weighs
// as much as its own time or its operations', whichever is more.
func (t *tree) weigh(buffer []choice) []choice {
	choices := slices.Grow(emptied(buffer), len(t.nodes))[:len(t.nodes)]
	deviceTime := make([]int64, len(t.nodes))
	for i := range t.longest {
		deviceTime[t.longest[i].node] += t.longest[i].duration()
	}
	for i := len(t.nodes) - 1; i > rootNode; i-- { // Children come after their parents.
		n, c := &t.nodes[i], &choices[i]
		if n.label.kind.isOp() && n.count > 0 {
			deviceTime[i] += n.total
			c.hidden[n.label.kind] = 1
		}
		c.weight = max(c.weight, deviceTime[i], n.total)

		parent := &choices[n.parent]
		deviceTime[n.parent] += deviceTime[i]
		parent.weight = max(parent.weight, c.weight)
		for k, count := range c.hidden {
			parent.hidden[k] += count
		}
	}
	choices[rootNode].shown = true
	return choices
}

// A ranked index sorts heaviest first, and then lowest first, so that a parent comes
// before its children. It is one word because plain numbers sort several times faster.
type ranked int64

const indexBits = 20

func rank(weight int64, index int) ranked {
	return ranked(-min(max(weight, 0), 1<<(62-indexBits))<<indexBits | int64(index))
}

func (r ranked) index() int { return int(r & (1<<indexBits - 1)) }

// choose shows the heaviest nodes that fit the budget, and returns their cost.
func (m *Mapper) choose(t *tree, budget int) (cost int) {
	choices := m.choices
	m.ranking = m.ranking[:0]
	for i := rootNode + 1; i < len(choices); i++ {
		m.ranking = append(m.ranking, rank(choices[i].weight, i))
	}
	slices.Sort(m.ranking)

	for _, r := range m.ranking {
		i := r.index()
		n, c := &t.nodes[i], &choices[i]
		parent := &choices[n.parent]
		if n.count == 0 || !parent.shown {
			continue
		}
		extra := n.sample.cost()
		for k, count := range c.hidden {
			if count > 0 && !n.label.kind.isOp() {
				extra += spanCost
			}
			if count > 0 && count == parent.hidden[k] {
				extra -= spanCost
			}
		}
		if cost+extra > budget {
			continue
		}
		cost += extra
		c.shown = true
		for k, count := range c.hidden {
			parent.hidden[k] -= count
		}
	}
	return cost
}

// writeChosen writes the shown nodes, the longest operations, and under each shown
// range one span for each kind of operation that is hidden there.
func (m *Mapper) writeChosen(s *scope) {
	t, choices := s.tree, m.choices
	choices[rootNode].id = s.root
	for i := rootNode + 1; i < len(t.nodes); i++ {
		n, c := &t.nodes[i], &choices[i]
		c.host = choices[n.parent].host
		host := &choices[c.host]
		switch {
		case c.shown:
			c.host, c.id = int32(i), n.sample.id
			m.writeNode(s, n, host.id)
		case n.count > 0 && n.label.kind.isOp():
			if host.rest == nil {
				host.rest = new([opKinds]group)
			}
			host.rest[n.label.kind].merge(&n.group)
		}
	}
	for i := range t.longest {
		it := &t.longest[i]
		it.parent = choices[choices[t.nodes[it.node].parent].host].id
		m.writeItem(s, it)
	}
	for i := range choices {
		if c := &choices[i]; c.rest != nil {
			m.writeTotals(&s.destination, c.id, c.rest, t.others)
		}
	}
}

func (m *Mapper) writeNode(s *scope, n *node, parent trace.SpanID) {
	if n.count == 1 {
		n.sample.parent = parent
		m.writeItem(s, &n.sample)
		return
	}
	m.buildGroup(&s.destination, n.sample.id, parent, n.label, &n.group)
	if !n.label.kind.isOp() {
		m.span.Events = s.takeMarks(n.sample.id)
	}
	m.write()
}
