package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// Past these caps, further kernels and devices add up in one row each.
const (
	maxKernels = 4096
	maxDevices = 1024
)

// totals is what a report knows of a run of any length.
type totals struct {
	interval
	simulated  bool
	operations tally
	kernels    map[kernelKey]*tally
	transfers  map[string]*tally
	devices    map[deviceKey]*device
	scopes     ranking
}

// An interval grows to cover what it is given.
type interval struct{ start, end int64 }

var emptyInterval = interval{math.MaxInt64, math.MinInt64}

func (i *interval) cover(start, end int64) { i.start, i.end = min(i.start, start), max(i.end, end) }

func (i interval) length() int64 {
	if i == emptyInterval {
		return 0
	}
	return i.end - i.start
}

// A tally adds up operations.
type tally struct {
	count                uint64
	time, longest, bytes int64
}

func (t *tally) add(other tally) {
	t.count += other.count
	t.time += other.time
	t.longest = max(t.longest, other.longest)
	t.bytes += other.bytes
}

func (t tally) mean() int64 { return t.time / int64(max(t.count, 1)) }

// A split divides the duration of summaries. queued is a part of idle.
type split struct{ busy, blocked, idle, queued int64 }

func (s *split) add(other split) {
	s.busy += other.busy
	s.blocked += other.blocked
	s.idle += other.idle
	s.queued += other.queued
}

func (s split) total() int64 { return s.busy + s.blocked + s.idle }

func splitOf(summary *span) split {
	return split{
		summary.number(attr.SummaryBusy), summary.number(attr.SummaryBlocked),
		summary.number(attr.SummaryIdle), summary.number(attr.SummaryIdleQueued),
	}
}

type kernelKey struct{ name, fullName string }

var otherKernels = kernelKey{"(other kernels)", "(other kernels)"}

type deviceKey struct {
	process *resource.Resource
	id      int64
}

var otherDevices = deviceKey{id: -1}

// A device is one GPU as one process used it.
type device struct {
	deviceKey
	split
	model      string
	operations uint64
	scopes     uint64
	cpuWait    int64
}

func newTotals() *totals {
	return &totals{
		interval:  emptyInterval,
		kernels:   map[kernelKey]*tally{},
		transfers: map[string]*tally{},
		devices:   map[deviceKey]*device{},
	}
}

func (t *totals) add(s *span) {
	t.cover(s.Start, s.End)
	switch {
	case s.kind.isOperation():
		t.addOperation(s)
	case s.kind == kindSummary:
		t.addSummary(s)
	}
}

func (t *totals) addOperation(s *span) {
	one := tally{count: 1, time: s.End - s.Start, longest: s.End - s.Start, bytes: s.number(attr.OpBytes)}
	t.operations.add(one)
	t.deviceOf(s).operations++
	if s.kind == kindMemcpy || s.kind == kindMemset {
		entry(t.transfers, transferName(s)).add(one)
		return
	}
	key := kernelKey{s.Name, s.fullName()}
	if len(t.kernels) >= maxKernels && t.kernels[key] == nil {
		key = otherKernels
	}
	entry(t.kernels, key).add(one)
}

func (t *totals) addSummary(s *span) {
	d := t.deviceOf(s)
	d.add(splitOf(s))
	d.cpuWait += s.number(attr.SummaryCPUWait)
	if !s.flag(attr.SummaryLate) {
		d.scopes++
		t.scopes.add(s)
	}
}

func (t *totals) deviceOf(s *span) *device {
	model := s.text(attr.HardwareModel)
	t.simulated = t.simulated || strings.HasPrefix(model, "Simulated")
	key := deviceKey{s.Resource, s.number(attr.DeviceID)}
	if len(t.devices) >= maxDevices && t.devices[key] == nil {
		key, model = otherDevices, ""
	}
	d := entry(t.devices, key)
	d.deviceKey, d.model = key, cmp.Or(d.model, model)
	return d
}

func entry[K comparable, V any](m map[K]*V, key K) *V {
	value := m[key]
	if value == nil {
		value = new(V)
		m[key] = value
	}
	return value
}

var directionNames = map[string]string{
	"HtoD": "Host to device",
	"DtoH": "Device to host",
	"DtoD": "Device to device",
	"HtoH": "Host to host",
	"PtoP": "Peer to peer",
}

func transferName(s *span) string {
	if s.kind == kindMemset {
		return "Memset"
	}
	name := cmp.Or(directionNames[s.text(attr.MemcpyDirection)], "Other copies")
	if s.flag(attr.MemcpyPageable) {
		return name + ", pageable"
	}
	return name
}

// A row is a named tally.
type row[K any] struct {
	key K
	tally
}

// byTime lists tallies, the most device time first.
func byTime[K comparable](tallies map[K]*tally, name func(K) string) []row[K] {
	rows := make([]row[K], 0, len(tallies))
	for key, t := range tallies {
		rows = append(rows, row[K]{key, *t})
	}
	slices.SortFunc(rows, func(a, b row[K]) int {
		return cmp.Or(cmp.Compare(b.time, a.time), cmp.Compare(name(a.key), name(b.key)))
	})
	return rows
}

func itself(s string) string { return s }

// kernelFamilies merges the instances of each template.
func (t *totals) kernelFamilies() []row[string] {
	families := map[string]*tally{}
	for key, kernel := range t.kernels {
		entry(families, key.name).add(*kernel)
	}
	return byTime(families, itself)
}

func (t *totals) sortedDevices() []*device {
	return slices.SortedFunc(maps.Values(t.devices), func(a, b *device) int {
		return cmp.Or(compareProcesses(a.process, b.process), cmp.Compare(a.id, b.id), cmp.Compare(b.busy, a.busy))
	})
}

// compareProcesses puts "rank 2" before "rank 10".
func compareProcesses(a, b *resource.Resource) int {
	x, y := processName(a), processName(b)
	return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
}

// deviceName is "GPU 0", after the name of its process if there are several.
func (t *totals) deviceName(key deviceKey) string {
	if key == otherDevices {
		return "(other devices)"
	}
	for other := range t.devices {
		if other.process != key.process {
			return processName(key.process) + " · " + gpuName(key.id)
		}
	}
	return gpuName(key.id)
}

// all adds up the devices.
func (t *totals) all() device {
	var sum device
	for _, d := range t.devices {
		sum.add(d.split)
		sum.cpuWait += d.cpuWait
	}
	return sum
}

// overview is the run in one line.
func (t *totals) overview() string {
	if t.operations.count == 0 {
		return "No GPU work was recorded."
	}
	return plural(t.operations.count, "operation") + " took " + formatDuration(t.operations.time) +
		" of device time, in " + formatDuration(t.length()) + " traced."
}
