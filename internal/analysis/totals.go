package analysis

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// Past these caps, the kernels and devices with least time add up in one row each.
const (
	maxKernels = 4096
	maxDevices = 1024
)

// Totals is what is known of a run of any length. Each list, together with its Other
// row, accounts for all the work of its kind.
type Totals struct {
	Times      correlate.Interval
	Simulated  bool // some device is the simulator's
	Operations OpTotal

	Kernels      []Kernel // and graphs; most time first
	OtherKernels OpTotal
	Transfers    []Transfer // most time first

	Devices       []Device // by process and id
	OtherDevices  DeviceTotal
	AllDevices    DeviceTotal
	ManyProcesses bool

	Ranking Ranking
}

// An OpTotal adds up operations.
type OpTotal struct {
	Count                uint64
	Time, Longest, Bytes int64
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

// A DeviceID names one GPU as one process used it.
type DeviceID struct {
	Process Process
	ID      uint32
}

// A DeviceTotal adds up the work of one device, or of several.
type DeviceTotal struct {
	Split
	Operations, Scopes uint64
	CPUWait            int64
}

func (t *DeviceTotal) add(other DeviceTotal) {
	t.Split.add(other.Split)
	t.Operations += other.Operations
	t.Scopes += other.Scopes
	t.CPUWait += other.CPUWait
}

// A Device is the work of one process on one GPU.
type Device struct {
	DeviceID
	DeviceTotal
	Model string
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

// TopDevices returns all devices in order if there are no more than n, and else the n busiest.
func (t *Totals) TopDevices(n int) ([]Device, Rest[DeviceTotal]) {
	devices := slices.Clone(t.Devices)
	if len(devices) > n {
		slices.SortStableFunc(devices, func(a, b Device) int { return cmp.Compare(b.Busy, a.Busy) })
	}
	n = min(n, len(devices))
	rest := Rest[DeviceTotal]{t.OtherDevices, uint64(len(devices) - n), t.OtherDevices != DeviceTotal{}}
	for _, d := range devices[n:] {
		rest.Total.add(d.DeviceTotal)
	}
	return devices[:n], rest
}

type deviceKey struct {
	process *resource.Resource
	id      uint32
}

type deviceEntry struct {
	DeviceTotal
	device *correlate.Device
}

// A totalsBuilder keeps running totals.
type totalsBuilder struct {
	times        correlate.Interval
	simulated    bool
	operations   OpTotal
	kernels      bounded.Top[KernelName, OpTotal]
	otherKernels OpTotal
	transfers    map[TransferKind]*OpTotal
	devices      bounded.Top[deviceKey, deviceEntry]
	otherDevices DeviceTotal
	ranking      rankingBuilder
}

func newTotalsBuilder() *totalsBuilder {
	b := &totalsBuilder{transfers: map[TransferKind]*OpTotal{}}
	b.kernels.Limit, b.devices.Limit = maxKernels, maxDevices
	b.kernels.OnEvict = func(e *bounded.Entry[KernelName, OpTotal]) { b.otherKernels.add(e.Value) }
	b.devices.OnEvict = func(e *bounded.Entry[deviceKey, deviceEntry]) { b.otherDevices.add(e.Value.DeviceTotal) }
	return b
}

func (b *totalsBuilder) addOperation(op *correlate.Operation) {
	one := OpTotal{Count: 1, Time: op.Duration(), Longest: op.Duration(), Bytes: int64(op.Bytes)}
	b.operations.add(one)
	b.deviceTotal(op.Owner.Scope, op.Device, one.Time).Operations++
	if kind, ok := TransferKindOf(&op.OpSpec); ok {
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

func (b *totalsBuilder) addSummary(s *correlate.Scope, summary *correlate.Summary, cpuWait int64) {
	added := DeviceTotal{Split: splitOf(&summary.Totals), CPUWait: cpuWait}
	if !s.IsLate() && !summary.Late {
		added.Scopes = 1
		b.ranking.add(s, summary)
	}
	b.deviceTotal(s, summary.Device, 0).add(added)
}

func (b *totalsBuilder) deviceTotal(s *correlate.Scope, device *correlate.Device, opTime int64) *DeviceTotal {
	b.simulated = b.simulated || strings.HasPrefix(device.Description().Model, "Simulated")
	entry := b.devices.Add(deviceKey{s.Resource, device.ID}, opTime)
	entry.device = device
	return &entry.DeviceTotal
}

func (b *totalsBuilder) build() Totals {
	t := Totals{
		Times: b.times, Simulated: b.simulated, Operations: b.operations, OtherKernels: b.otherKernels,
		OtherDevices: b.otherDevices, AllDevices: b.otherDevices, Ranking: b.ranking.build(),
	}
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

	for _, e := range b.devices.Entries() {
		id := DeviceID{processOf(e.Key.process), e.Key.id}
		t.Devices = append(t.Devices, Device{id, e.Value.DeviceTotal, e.Value.device.Description().Model})
		t.AllDevices.add(e.Value.DeviceTotal)
		t.ManyProcesses = t.ManyProcesses || e.Key.process != t.Devices[0].Process.Resource
	}
	slices.SortStableFunc(t.Devices, func(a, b Device) int {
		return cmp.Or(compareProcesses(a.Process, b.Process), cmp.Compare(a.ID, b.ID), cmp.Compare(b.Busy, a.Busy))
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
