package spanmap

import (
	"math"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// A foldResult is the spans that stand for a tree. Each operation counts in exactly one.
type foldResult struct {
	spans  []foldedSpan
	cost   int
	folded bool // false if every item has a span of its own
}

// A foldedSpan shows either one item, or a group under a name.
type foldedSpan struct {
	id     trace.SpanID // zero for operations
	parent trace.SpanID // zero for the root of the scope
	item   *item
	name   *correlate.Name
	group  *group
}

// A folder is the working memory of fold. Nothing in it carries over from one call to the next.
type folder struct {
	work    tree
	weights []nodeWeight
	choices []choice
	ranking []ranked
	others  [][correlate.OpKinds]group
	result  foldResult
}

// A choice is what folding decides about one node.
type choice struct {
	shown bool

	// hidden counts, by kind, the nodes of operations in its subtree that no shown
	// node below it covers. A shown range needs a span for each kind that has some.
	hidden [correlate.OpKinds]int32

	nearestShown int32 // itself or an ancestor
	id           trace.SpanID
	others       int32 // counts from 1 in the folder's others, if it shows hidden operations
}

// fold chooses the spans that explain most of a tree within a budget, which must cover
// the tree's minimum. It is a pure function: it does not change t, and the same tree and
// budget always give the same result. That is valid until t changes, or the next call.
func (f *folder) fold(t *tree, budget int) *foldResult {
	f.result, f.others = foldResult{spans: bounded.Emptied(f.result.spans)}, f.others[:0]
	if !t.merged && t.itemsCost <= budget {
		for i := range t.items {
			f.showItem(&t.items[i], t.items[i].parent)
		}
		f.result.cost = t.itemsCost
		return &f.result
	}
	f.result.folded, f.result.cost = true, t.minimumSpans()*spanCost
	if budget-f.result.cost < spanCost {
		f.others = append(f.others, [correlate.OpKinds]group{})
		t.addTotalsTo(&f.others[0])
		f.showTotals(&f.others[0], &t.names, trace.SpanID{})
		return &f.result
	}
	f.work.reset(t.limit)
	if t.merged {
		f.work.nodes, f.work.longest = append(f.work.nodes, t.nodes...), append(f.work.longest, t.longest...)
	} else {
		f.work.mergeAll(t.items)
	}
	f.result.cost += f.chooseLongest((budget - f.result.cost) / 4)
	f.result.cost += f.chooseNodes(budget - f.result.cost)
	f.showChosen()
	return &f.result
}

// chooseLongest keeps as many of the longest operations out of their nodes as the
// budget allows, and returns their cost.
func (f *folder) chooseLongest(budget int) (cost int) {
	t := &f.work
	f.ranking = f.ranking[:0]
	for i := range t.longest {
		f.ranking = append(f.ranking, rank(t.longest[i].duration(), i))
	}
	slices.Sort(f.ranking)
	for _, r := range f.ranking {
		if it := &t.longest[r.index()]; cost+it.cost() <= budget {
			cost += it.cost()
		} else {
			t.nodes[it.node].add(it)
			it.name = nil
		}
	}
	t.longest = slices.DeleteFunc(t.longest, func(it item) bool { return it.name == nil })
	return cost
}

// chooseNodes shows the heaviest nodes that fit the budget, and returns their cost.
func (f *folder) chooseNodes(budget int) (cost int) {
	t := &f.work
	f.weights = slices.Grow(bounded.Emptied(f.weights), len(t.nodes))[:len(t.nodes)]
	f.choices = slices.Grow(bounded.Emptied(f.choices), len(t.nodes))[:len(t.nodes)]
	f.ranking = t.rank(f.ranking[:0], f.weights)
	for i := len(t.nodes) - 1; i > rootNode; i-- {
		n, c := &t.nodes[i], &f.choices[i]
		if n.name.Kind.IsOp() && n.count > 0 {
			c.hidden[n.name.Kind] = 1
		}
		for kind, count := range c.hidden {
			f.choices[n.parent].hidden[kind] += count
		}
	}
	f.choices[rootNode].shown = true

	for _, r := range f.ranking {
		n, c := &t.nodes[r.index()], &f.choices[r.index()]
		parent := &f.choices[n.parent]
		if n.count == 0 || !parent.shown {
			continue
		}
		extra := n.sample.cost()
		for kind, count := range c.hidden {
			if count > 0 && !n.name.Kind.IsOp() {
				extra += spanCost // for the operations that are hidden under it
			}
			if count > 0 && count == parent.hidden[kind] {
				extra -= spanCost // since the parent has none of that kind left
			}
		}
		if cost+extra > budget {
			continue
		}
		cost += extra
		c.shown = true
		for kind, count := range c.hidden {
			parent.hidden[kind] -= count
		}
	}
	return cost
}

// showChosen lists the shown nodes, the longest operations, and under each shown
// range one span for each kind of operation that is hidden there.
func (f *folder) showChosen() {
	t := &f.work
	for i := rootNode + 1; i < len(t.nodes); i++ {
		n, c := &t.nodes[i], &f.choices[i]
		c.nearestShown = f.choices[n.parent].nearestShown
		above := &f.choices[c.nearestShown]
		switch {
		case c.shown && n.count == 1:
			f.showItem(&n.sample, above.id)
		case c.shown:
			f.result.spans = append(f.result.spans, foldedSpan{id: n.sample.id, parent: above.id, name: n.name, group: &n.group})
		case n.count > 0 && n.name.Kind.IsOp():
			if above.others == 0 {
				f.others = append(f.others, [correlate.OpKinds]group{})
				above.others = int32(len(f.others))
			}
			f.others[above.others-1][n.name.Kind].merge(&n.group)
		}
		if c.shown {
			c.nearestShown, c.id = int32(i), n.sample.id
		}
	}
	for i := range t.longest {
		it := &t.longest[i]
		f.showItem(it, f.choices[f.choices[t.nodes[it.node].parent].nearestShown].id)
	}
	for i := range f.choices {
		if c := &f.choices[i]; c.others != 0 {
			f.showTotals(&f.others[c.others-1], &otherNames, c.id)
		}
	}
}

func (f *folder) showItem(it *item, parent trace.SpanID) {
	f.result.spans = append(f.result.spans, foldedSpan{id: it.id, parent: parent, item: it})
}

func (f *folder) showTotals(totals *[correlate.OpKinds]group, names *[correlate.OpKinds]*correlate.Name, parent trace.SpanID) {
	for kind := range totals {
		if totals[kind].count > 0 {
			f.result.spans = append(f.result.spans, foldedSpan{parent: parent, name: names[kind], group: &totals[kind]})
		}
	}
}

// A nodeWeight says how much time a node explains.
type nodeWeight struct {
	deviceTime int64 // of the operations in its subtree
	weight     int64 // that or its own time, whichever is more, and never less than a child's
}

// rank appends all nodes but the root to ranking, heaviest first, so a parent always comes
// before its children. It needs a zero weight for each node as working memory.
func (t *tree) rank(ranking []ranked, weights []nodeWeight) []ranked {
	for i := range t.longest {
		weights[t.longest[i].node].deviceTime += t.longest[i].duration()
	}
	for i := len(t.nodes) - 1; i > rootNode; i-- {
		n, w := &t.nodes[i], &weights[i]
		if n.name.Kind.IsOp() {
			w.deviceTime += n.total
		}
		w.weight = max(w.weight, w.deviceTime, n.total)
		if n.failure != 0 { // A failure matters however brief it was, and so do the ranges around it.
			w.weight = math.MaxInt64
		}
		parent := &weights[n.parent]
		parent.deviceTime += w.deviceTime
		parent.weight = max(parent.weight, w.weight)
		ranking = append(ranking, rank(w.weight, i))
	}
	slices.Sort(ranking)
	return ranking
}

// A ranked is an index with a weight. It sorts heaviest first, and then by index. It is
// one word because plain numbers sort several times faster.
type ranked int64

const indexBits = 20

func rank(weight int64, index int) ranked {
	return ranked(-min(max(weight, 0), 1<<(62-indexBits))<<indexBits | int64(index))
}

func (r ranked) index() int { return int(r & (1<<indexBits - 1)) }
