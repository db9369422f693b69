package analysis

import (
	"cmp"
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// Past this cap, the kernels with least time add up in one row.
const maxKernels = 4096

// Totals is what is known of a run of any length. Each list, together with its Other
// row, accounts for all the work of its kind.
type Totals struct {
	Times      correlate.Interval
	Simulated  bool // some device is the simulator's
	Operations OpTotal

	Kernels      []Kernel // and graphs; most time first
	OtherKernels OpTotal
	Transfers    []Transfer // most time first

	Samples      []Sample
	OtherSamples OpTotal
	Operators    []Operator // most device time of their own first; none if there are no ranges
	Calls        []Call     // most time first
	OtherCalls   OpTotal
}

// An OpTotal adds up operations.
type OpTotal struct {
	Count                uint64
	Time, Longest, Bytes int64
}

func opTotalOf(op *operation) OpTotal {
	return OpTotal{Count: 1, Time: op.Duration(), Longest: op.Duration(), Bytes: int64(op.Bytes)}
}

func (t *OpTotal) add(other OpTotal) {
	t.Count += other.Count
	t.Time += other.Time
	t.Longest = max(t.Longest, other.Longest)
	t.Bytes += other.Bytes
}

// Mean returns the time of an average operation.
func (t OpTotal) Mean() int64 { return t.Time / int64(max(t.Count, 1)) }

// BytesPerSecond returns the rate while the operations ran.
func (t OpTotal) BytesPerSecond() float64 {
	if t.Time <= 0 {
		return 0
	}
	return 1e9 * float64(t.Bytes) / float64(t.Time)
}

// A Split divides the duration of summaries. IdleQueued is a part of Idle.
type Split struct{ Busy, Blocked, Idle, IdleQueued int64 }

func splitOf(t *correlate.Totals) Split { return Split{t.Busy, t.Blocked, t.Idle(), t.IdleQueued} }

func (s *Split) add(other Split) {
	s.Busy += other.Busy
	s.Blocked += other.Blocked
	s.Idle += other.Idle
	s.IdleQueued += other.IdleQueued
}

// Total returns the whole duration.
func (s Split) Total() int64 { return s.Busy + s.Blocked + s.Idle }

// A KernelName names a kernel or, with no Full name, a family of them.
type KernelName struct{ Name, Full string }

// A Kernel adds up the runs of one kernel, or of one family.
type Kernel struct {
	KernelName
	OpTotal
}

// A TransferKind is a memset, or a kind of copy.
type TransferKind struct {
	Memset    bool
	Direction activity.Direction
	Pageable  bool
	Migration bool
}

// TransferKindOf reports whether an operation is a transfer, and of which kind.
func TransferKindOf(op *correlate.OpSpec) (TransferKind, bool) {
	if op.Name.Kind == correlate.KindMemcpy {
		return TransferKind{Direction: op.Name.Direction, Pageable: op.Pageable, Migration: op.Name.Migration}, true
	}
	return TransferKind{Memset: true}, op.Name.Kind == correlate.KindMemset
}

// A Transfer adds up the transfers of one kind.
type Transfer struct {
	TransferKind
	OpTotal
}

// A Rest stands for what a list that was cut leaves out.
type Rest[T any] struct {
	Total    T
	Count    uint64
	MoreThan bool // others were evicted earlier, and nobody knows how many
}

// IsEmpty reports whether nothing was left out.
func (r Rest[T]) IsEmpty() bool { return r.Count == 0 && !r.MoreThan }

// TopFamilies returns the n kernel families with most time. A family merges the instances of a template.
func (t *Totals) TopFamilies(n int) ([]Kernel, Rest[OpTotal]) {
	var families []Kernel
	index := map[string]int{}
	for _, k := range t.Kernels {
		if _, ok := index[k.Name]; !ok {
			index[k.Name], families = len(families), append(families, Kernel{KernelName: KernelName{Name: k.Name}})
		}
		families[index[k.Name]].add(k.OpTotal)
	}
	sortKernels(families)
	n = min(n, len(families))
	rest := Rest[OpTotal]{t.OtherKernels, uint64(len(families) - n), t.OtherKernels.Count > 0}
	for _, k := range families[n:] {
		rest.Total.add(k.OpTotal)
	}
	return families[:n], rest
}

func sortKernels(kernels []Kernel) {
	slices.SortFunc(kernels, func(a, b Kernel) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Full, b.Full), cmp.Compare(a.Name, b.Name))
	})
}

// A totalsBuilder keeps running totals.
type totalsBuilder struct {
	times        correlate.Interval
	operations   OpTotal
	kernels      bounded.Top[KernelName, OpTotal]
	otherKernels OpTotal
	transfers    map[TransferKind]*OpTotal
	stacksBuilder
	ranking rankingBuilder
}

func newTotalsBuilder() *totalsBuilder {
	b := &totalsBuilder{transfers: map[TransferKind]*OpTotal{}}
	b.init()
	b.kernels.Limit = maxKernels
	b.kernels.OnEvict = func(e *bounded.Entry[KernelName, OpTotal]) { b.otherKernels.add(e.Value) }
	return b
}

func (b *totalsBuilder) addOperation(op *operation, scope string) {
	one := opTotalOf(op)
	b.operations.add(one)
	b.addSample(op, scope)
	if kind, ok := TransferKindOf(op.OpSpec); ok {
		b.addTransfer(kind, one)
	} else {
		b.kernels.Add(KernelName{op.Name.Text, cmp.Or(op.Name.Full, op.Name.Text)}, one.Time).add(one)
	}
}

func (b *totalsBuilder) addTransfer(kind TransferKind, one OpTotal) {
	if b.transfers[kind] == nil {
		b.transfers[kind] = new(OpTotal)
	}
	b.transfers[kind].add(one)
}

func (b *totalsBuilder) build() Totals {
	t := Totals{Times: b.times, Operations: b.operations, OtherKernels: b.otherKernels}
	b.buildInto(&t)
	for _, e := range b.kernels.Entries() {
		t.Kernels = append(t.Kernels, Kernel{e.Key, e.Value})
	}
	sortKernels(t.Kernels)

	for kind, total := range b.transfers {
		t.Transfers = append(t.Transfers, Transfer{kind, *total})
	}
	slices.SortFunc(t.Transfers, func(a, b Transfer) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), compareBools(a.Memset, b.Memset),
			cmp.Compare(a.Direction, b.Direction), compareBools(a.Pageable, b.Pageable), compareBools(a.Migration, b.Migration))
	})
	return t
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
