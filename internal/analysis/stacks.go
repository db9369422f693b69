package analysis

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// Past these caps, the rows with least time add up in one.
const (
	maxRanges = 4096
	maxCalls  = 1024
)

var maxStacks = 1 << 14 // Tests lower it.

// A Sample adds up the operations with one name that were launched in one stack of ranges.
type Sample struct {
	Scope     string           // its name without numbers; empty if it has none
	Stack     *correlate.Stack // nil if there was no range within the scope
	Operation string
	OpTotal
}

// Ranges returns the names of the ranges around the operations, from the innermost to the scope.
func (s *Sample) Ranges() []string {
	var names []string
	for stack := s.Stack; stack != nil; stack = stack.Parent {
		names = append(names, stack.Name.Text)
	}
	if s.Scope != "" {
		names = append(names, s.Scope)
	}
	return names
}

// An Operator adds up the ranges with one name, which for PyTorch are its operators.
type Operator struct {
	Name   string
	Own    OpTotal // the operations launched directly in it
	Nested int64   // their time, and that of all launched in ranges inside it
	Host   OpTotal // the ranges themselves
}

// A Call adds up the calls of one function of the CUDA API. A call made by another is left out.
type Call struct {
	Name string
	OpTotal
}

// A stackKey is the same for equal stacks of different processes.
type stackKey struct {
	scope, operation string
	hash             uint64
}

type stacksBuilder struct {
	samples     bounded.Top[stackKey, Sample]
	otherStacks OpTotal
	ranges      bounded.Top[string, OpTotal]
	calls       bounded.Top[string, OpTotal]
	otherCalls  OpTotal

	seed       maphash.Seed
	latest     *correlate.Stack
	latestHash uint64
}

func (b *stacksBuilder) init() {
	b.seed, b.samples.Limit, b.ranges.Limit, b.calls.Limit = maphash.MakeSeed(), maxStacks, maxRanges, maxCalls
	b.samples.OnEvict = func(e *bounded.Entry[stackKey, Sample]) { b.otherStacks.add(e.Value.OpTotal) }
	b.calls.OnEvict = func(e *bounded.Entry[string, OpTotal]) { b.otherCalls.add(e.Value) }
}

func (b *stacksBuilder) addSample(op *operation, scope string) {
	if stack := op.Owner.Stack; stack != b.latest {
		b.latest, b.latestHash = stack, 0
		for ; stack != nil; stack = stack.Parent {
			b.latestHash = 31*b.latestHash + maphash.String(b.seed, stack.Name.Text)
		}
	}
	s := b.samples.Add(stackKey{scope, op.Name.Text, b.latestHash}, op.Duration())
	if s.Count == 0 {
		s.Scope, s.Stack, s.Operation = scope, op.Owner.Stack, op.Name.Text
	}
	s.add(opTotalOf(op))
}

func (b *stacksBuilder) addRange(r *correlate.Range) {
	one := OpTotal{Count: 1, Time: r.End - r.Start, Longest: r.End - r.Start}
	if r.Segment > 1 {
		one.Count = 0
	}
	// An operator often calls another of its own name, whose time must not count twice.
	if r.Owner.Stack == nil || r.Owner.Stack.Name.Text != r.Name.Text {
		b.ranges.Add(r.Name.Text, one.Time).add(one)
	}
}

func (b *stacksBuilder) addCall(c *correlate.Call) {
	b.calls.Add(c.Name.Text, c.End-c.Start).add(OpTotal{Count: 1, Time: c.End - c.Start, Longest: c.End - c.Start})
}

func (b *stacksBuilder) buildInto(t *Totals) {
	t.OtherSamples, t.OtherCalls = b.otherStacks, b.otherCalls
	for _, e := range b.calls.Entries() {
		t.Calls = append(t.Calls, Call{e.Key, e.Value})
	}
	slices.SortFunc(t.Calls, func(a, b Call) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name)) })

	operators := map[string]*Operator{}
	operator := func(name string) *Operator {
		if operators[name] == nil {
			operators[name] = &Operator{Name: name}
		}
		return operators[name]
	}
	for _, e := range b.ranges.Entries() {
		operator(e.Key).Host = e.Value
	}
	counted := map[*Operator]int{} // the latest sample that each has in its Nested time, from 1
	for i, e := range b.samples.Entries() {
		t.Samples = append(t.Samples, e.Value)
		own := operator(operatorOf(e.Value.Stack))
		own.Own.add(e.Value.OpTotal)
		own.Nested, counted[own] = own.Nested+e.Value.Time, i+1
		for stack := e.Value.Stack; stack != nil; stack = stack.Parent {
			if o := operator(stack.Name.Text); counted[o] != i+1 {
				o.Nested, counted[o] = o.Nested+e.Value.Time, i+1
			}
		}
	}
	if len(operators) == 1 && operators[NoRange] != nil {
		return
	}
	for _, o := range operators {
		t.Operators = append(t.Operators, *o)
	}
	slices.SortFunc(t.Operators, func(a, b Operator) int {
		return cmp.Or(cmp.Compare(b.Own.Time, a.Own.Time), cmp.Compare(b.Nested, a.Nested), cmp.Compare(b.Host.Time, a.Host.Time), cmp.Compare(a.Name, b.Name))
	})
}

// TopOperators returns the first n operators, and the device time of the rest.
func (t *Totals) TopOperators(n int) ([]Operator, Rest[OpTotal]) {
	n = min(n, len(t.Operators))
	rest := Rest[OpTotal]{t.OtherSamples, uint64(len(t.Operators) - n), t.OtherSamples.Count > 0}
	for _, o := range t.Operators[n:] {
		rest.Total.add(o.Own)
	}
	return t.Operators[:n], rest
}

// TopCalls returns the n calls with most time, and the rest.
func (t *Totals) TopCalls(n int) ([]Call, Rest[OpTotal]) {
	n = min(n, len(t.Calls))
	rest := Rest[OpTotal]{t.OtherCalls, uint64(len(t.Calls) - n), t.OtherCalls.Count > 0}
	for _, c := range t.Calls[n:] {
		rest.Total.add(c.OpTotal)
	}
	return t.Calls[:n], rest
}
