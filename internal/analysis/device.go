package analysis

import (
	"cmp"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

// Past this many devices of processes that have ended, the least busy add up in one row.
const maxDevices = 1024

// A DeviceID names one GPU as one process used it.
type DeviceID struct {
	Process Process
	ID      uint32
}

// Use is the wall-clock use of a device by one process, unsampled work included.
type Use struct {
	Window     int64 // from the start of the first operation to the end of the last
	Busy       int64 // at least one operation ran
	Collective int64 // at least one collective ran
	Exposed    int64 // a collective ran, and no other kernel

	// Wait adds up how much longer each collective took than on the rank where it was shortest.
	// ExposedWait is the part of it that is also part of Exposed.
	Wait, ExposedWait int64
	HasWait           bool // some collective was matched with those of other ranks

	// These explain parts of the idle time, and do not overlap.
	IdleCauses  [idle.NumCauses]int64
	Queued      int64 // the next operation had been launched in good time
	WithoutWork int64 // no request had arrived
}

// Idle returns the time in which nothing ran.
func (u Use) Idle() int64 { return u.Window - u.Busy }

// Unexplained returns the idle time of which nothing is known. The host was then mostly
// outside all ranges.
func (u Use) Unexplained() int64 {
	rest := u.Idle() - u.Queued - u.WithoutWork
	for _, time := range u.IdleCauses {
		rest -= time
	}
	return max(rest, 0)
}

// Overlapped returns the collective time during which another kernel ran.
func (u Use) Overlapped() int64 { return u.Collective - u.Exposed }

// Working returns the busy time that was not spent waiting for other ranks.
func (u Use) Working() int64 { return u.Busy - u.ExposedWait }

func (u *Use) add(other Use) {
	u.Window += other.Window
	u.Busy += other.Busy
	u.Collective += other.Collective
	u.Exposed += other.Exposed
	u.Queued += other.Queued
	u.WithoutWork += other.WithoutWork
	u.Wait += other.Wait
	u.ExposedWait += other.ExposedWait
	u.HasWait = u.HasWait || other.HasWait
	for cause, time := range other.IdleCauses {
		u.IdleCauses[cause] += time
	}
}

// A DeviceTotal adds up the work of one device, or of several.
type DeviceTotal struct {
	Use Use

	// Split adds up the summaries of requests and batches, and Scopes counts them. They may
	// overlap, so this is no wall-clock time.
	Split
	Scopes uint64

	Operations, Unsampled uint64 // the second are those of the first that the tables leave out
	CPUWait               int64
}

func (t *DeviceTotal) add(other DeviceTotal) {
	t.Use.add(other.Use)
	t.Split.add(other.Split)
	t.Scopes += other.Scopes
	t.Operations += other.Operations
	t.Unsampled += other.Unsampled
	t.CPUWait += other.CPUWait
}

// A Device is the work of one process on one GPU.
type Device struct {
	DeviceID
	DeviceTotal
	Model string
	Times correlate.Interval // its window

	// Caused is how long the other ranks waited, on average, in collectives that it reached last.
	Caused int64
}

func (d Device) isSimulated() bool { return strings.HasPrefix(d.Model, "Simulated") }

// A DeviceList accounts for all devices.
type DeviceList struct {
	Devices       []Device // by process and id
	OtherDevices  DeviceTotal
	AllDevices    DeviceTotal
	ManyProcesses bool
}

// TopDevices returns all devices in order if there are no more than n, and else the n busiest.
func (l *DeviceList) TopDevices(n int) ([]Device, Rest[DeviceTotal]) {
	devices := slices.Clone(l.Devices)
	if len(devices) > n {
		slices.SortStableFunc(devices, func(a, b Device) int { return cmp.Compare(b.Use.Working(), a.Use.Working()) })
	}
	n = min(n, len(devices))
	rest := Rest[DeviceTotal]{l.OtherDevices, uint64(len(devices) - n), l.OtherDevices != DeviceTotal{}}
	for _, d := range devices[n:] {
		rest.Total.add(d.DeviceTotal)
	}
	return devices[:n], rest
}

// TopRanks returns the devices that ran collectives, in order. Of more than n, it returns the
// n for which the others waited longest, and how many it leaves out.
func (l *DeviceList) TopRanks(n int) (ranks []Device, rest int) {
	ranks = slices.DeleteFunc(slices.Clone(l.Devices), func(d Device) bool { return d.Use.Collective == 0 })
	if len(ranks) <= n {
		return ranks, 0
	}
	slices.SortStableFunc(ranks, func(a, b Device) int { return cmp.Compare(b.Caused, a.Caused) })
	return ranks[:n], len(ranks) - n
}

// A device gathers a Device, and the evidence for its findings.
type device struct {
	DeviceID
	DeviceTotal
	sweeper
	evidence
	source     *correlate.Device
	wallOffset int64
	lastEnd    int64 // of the operations launched so far
	waits      deviceWaits
}

func (d *device) add(op *operation, r run) {
	if d.Operations++; d.Operations == 1 || op.End > d.lastEnd {
		d.lastEnd = op.End
	}
	d.schedule(r)
	d.noteOperation(op, r.class)
}

// unix turns two times of the device's process into Unix times.
func (d *device) unix(start, end int64) correlate.Interval {
	return correlate.Interval{Start: start + d.wallOffset, End: end + d.wallOffset, Valid: true}
}

// addSummary counts a summary, and returns its split as the reports show it.
func (d *device) addSummary(s *correlate.Scope, summary *correlate.Summary, cpuWait int64) Split {
	d.CPUWait += cpuWait
	if s.Kind != correlate.Request && s.Kind != correlate.Batch {
		return Split{Busy: summary.Busy, Idle: summary.Idle(), IdleQueued: summary.IdleQueued}
	}
	split := splitOf(&summary.Totals)
	if s.ContinuesSeries {
		// It queued behind the batch before it, which is how a server keeps the GPU busy.
		split.Idle, split.IdleQueued = split.Idle-split.IdleQueued, 0
	}
	d.noteBlockers(summary)
	d.Split.add(split)
	if !s.IsLate() && !summary.Late {
		d.Scopes++
	}
	return split
}

func (d *device) build(waits deviceWaits) Device {
	built := Device{DeviceID: d.DeviceID, DeviceTotal: d.DeviceTotal, Model: d.source.Description().Model, Caused: waits.caused}
	use := &built.Use
	use.Busy, use.Collective, use.Exposed = d.busy, d.collective, d.exposed
	use.Queued, use.WithoutWork = d.queued, d.withoutWork
	use.Wait, use.ExposedWait, use.HasWait = waits.wait, waits.exposedWait, waits.matched > 0
	if d.window.Valid {
		// While the process runs, the sweep may have stopped inside an operation.
		built.Times = d.unix(d.window.Start, d.now)
		use.Window = built.Times.Duration()
	}
	return built
}

// A deviceSet has the devices of the processes that run, and the busiest of all others.
type deviceSet struct {
	running []*device
	ended   bounded.Top[*device, struct{}]
	other   DeviceTotal
}

func newDeviceSet() *deviceSet {
	set := new(deviceSet)
	set.ended.Limit = maxDevices
	set.ended.OnEvict = func(e *bounded.Entry[*device, struct{}]) { set.other.add(e.Key.build(e.Key.waits).DeviceTotal) }
	return set
}

func (set *deviceSet) open(process Process, source *correlate.Device) *device {
	d := &device{DeviceID: DeviceID{process, source.ID}, sweeper: newSweeper(), source: source}
	set.running = append(set.running, d)
	return d
}

func (set *deviceSet) close(d *device) {
	d.runs, d.lastCollective, d.lastPageable = nil, nil, nil
	set.running = slices.DeleteFunc(set.running, func(other *device) bool { return other == d })
	set.ended.Add(d, d.busy)
}

func (set *deviceSet) sorted() []*device {
	devices := slices.Clone(set.running)
	for _, e := range set.ended.Entries() {
		devices = append(devices, e.Key)
	}
	slices.SortStableFunc(devices, func(a, b *device) int {
		return cmp.Or(compareProcesses(a.Process, b.Process), cmp.Compare(a.ID, b.ID), cmp.Compare(b.busy, a.busy))
	})
	return devices
}

func (set *deviceSet) build(devices []*device, waits *waitResult) DeviceList {
	l := DeviceList{OtherDevices: set.other, AllDevices: set.other}
	for _, d := range devices {
		built := d.build(*waits.ofDevice(d))
		l.Devices = append(l.Devices, built)
		l.AllDevices.add(built.DeviceTotal)
		l.ManyProcesses = l.ManyProcesses || d.Process.Resource != devices[0].Process.Resource
	}
	return l
}
