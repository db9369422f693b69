package spanmap

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// randomTree fills a tree with kernels in ranges. A kernel's name begins with that of its range.
func randomTree(random *rand.Rand) (t *tree, count, total int64) {
	t = &tree{limit: MinTraceLimit << random.IntN(4)}
	device := new(correlate.Device)
	for r := range 1 + random.IntN(30) {
		name := correlate.NewName(correlate.KindRange, fmt.Sprint("range ", r))
		around := item{name: name, stack: &correlate.Stack{Name: name, Serial: name.Serial}, end: random.Int64N(50)}
		binary.BigEndian.PutUint64(around.id[:], uint64(r+1))
		for range random.IntN(20) {
			spec := correlate.OpSpec{Name: correlate.NewName(correlate.KindKernel, name.Text), Device: device}
			for range 1 + random.IntN(3) {
				it := item{name: spec.Name, spec: &spec, stack: around.stack, parent: around.id, end: random.Int64N(1000)}
				t.add(&it)
				count, total = count+1, total+it.end
			}
		}
		t.add(&around)
	}
	return t, count, total
}

func TestFoldIsPureAndKeepsToItsBudget(t *testing.T) {
	var reused folder
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		tree, count, total := randomTree(random)
		budget := (1 + random.IntN(60)) * spanCost
		items, nodes, longest := slices.Clone(tree.items), slices.Clone(tree.nodes), slices.Clone(tree.longest)
		result := reused.fold(tree, budget)
		if !reflect.DeepEqual([]any{items, nodes, longest}, []any{tree.items, tree.nodes, tree.longest}) {
			t.Fatal("folding changed the tree")
		}
		if fresh := new(folder).fold(tree, budget); !reflect.DeepEqual(fresh, result) {
			t.Fatal("the same tree and budget gave another result")
		}
		if result.cost > budget || len(result.spans)*spanCost > result.cost {
			t.Fatalf("%d spans cost %d, with a budget of %d", len(result.spans), result.cost, budget)
		}
		for _, span := range result.spans {
			var g group
			name := span.name
			if span.item != nil {
				g.add(span.item)
				name = span.item.name
			} else {
				g = *span.group
			}
			if !name.Kind.IsOp() {
				continue
			}
			count, total = count-g.count, total-g.total
			parent := fmt.Sprint("range ", binary.BigEndian.Uint64(span.parent[:])-1)
			if span.parent.IsValid() && name != otherNames[name.Kind] && name.Text != parent {
				t.Fatalf("a kernel of %s is under %s", name.Text, parent)
			}
		}
		if count != 0 || total != 0 {
			t.Fatalf("%d operations and %d ns are in no span", count, total)
		}
	})
}

func TestMergingGroupsIsAddingTheirItems(t *testing.T) {
	devices := []*correlate.Device{{ID: 0}, {ID: 1}}
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		var whole, merged group
		for range 2 {
			var part group
			for range random.IntN(3) {
				spec := correlate.OpSpec{Device: devices[random.IntN(2)], Stream: random.Uint32N(2)}
				it := item{spec: &spec, method: correlate.Method(random.IntN(4)), start: random.Int64N(9), end: 9 + random.Int64N(9), bytes: random.Uint64N(9)}
				whole.add(&it)
				part.add(&it)
			}
			merged.merge(&part)
		}
		if merged != whole {
			t.Errorf("got %+v, want %+v", merged, whole)
		}
	})
}

func TestHeavyKernelsWinAfterThousandsOfLightOnes(t *testing.T) {
	s, collect := meteredScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	var at int64
	launch := func(name string, length int64) {
		h.launch(at, name, at+2*us, at+2*us+length)
		at += 3*us + length
	}
	for i := range 10_000 {
		launch(fmt.Sprint("warm-up ", i), 2*us)
	}
	for range 5000 {
		launch("heavy", us)
	}
	h.pop(at)
	all := s.end()
	if got := all.named("heavy").sum(attr.OpDuration); got < 4500*us {
		t.Errorf("its spans have %d ns", got)
	}
	summary := all.ofType(attr.TypeSummary).only(t)
	names, times := value(summary, attr.SummaryTopKernels).AsStringSlice(), value(summary, attr.SummaryTopKernelTimes).AsInt64Slice()
	if rest := number(summary, attr.SummaryOtherKernels); names[0] != "heavy" || times[0] != 5*ms || rest != 20*ms-4*2*us {
		t.Errorf("the top kernels are %q with %v ns, and the rest have %d", names, times, rest)
	}
	if got := sumsBy(collect(attr.MetricOpTime), attr.OpName); got["heavy"] != 5*ms || got["other kernels"] != 20*ms-maxFirstNames*2*us {
		t.Errorf("its series has %d ns, and the others %d", got["heavy"], got["other kernels"])
	}
}

func TestOpenScopesShareOneCap(t *testing.T) {
	const scopes, kernels = 300, 900
	s := newScript(t, WithRateLimit(0))
	names := []string{"a", "b", "c"}
	for n := range int64(scopes) {
		h, at := s.thread(n+1), n*10*ms
		h.do(at, request(uint64(n+1)))
		for k := range int64(kernels) {
			h.launch(at+k*2*us, names[k%3], at+k*2*us+us, at+k*2*us+2*us)
		}
		s.deliver(at+9*ms, at+9*ms)
	}
	// Scopes that come past the cap are still allowed a small tree.
	if size := s.Mapper.spans.trees.openSize; size > maxTreeEntries+scopes*8*MinTraceLimit {
		t.Errorf("open scopes hold %d entries", size)
	}
	if all := s.end(); all.named("a").sum(attr.OpCount) != scopes*kernels/3 || s.Stats().Anomalies[string(anomaly.OpenScopeMemory)] == 0 {
		t.Errorf("%d kernels kept their name, and the anomalies are %v", all.named("a").sum(attr.OpCount), s.Stats().Anomalies)
	}
	if size := s.Mapper.spans.trees.openSize; size != 0 {
		t.Errorf("%d entries count as open at the end", size)
	}
}
