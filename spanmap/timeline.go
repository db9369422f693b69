package spanmap

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/attr"
)

// No process has this many devices. Any further ones count as one, with no attributes.
const maxDevices, unknownDevice = 256, math.MaxUint32

// A device is one GPU, and what ran on it.
type device struct {
	id         uint32
	index      int // in the order of first sight
	attributes []attribute.KeyValue

	onTime timeline
	late   timeline // for operations behind the sweep, which can only be set against each other
}

func (d *device) describe(about activity.Device) {
	if d.id == unknownDevice {
		return
	}
	d.attributes = []attribute.KeyValue{attr.DeviceID.Int64(int64(d.id))}
	if about.UUID != "" {
		d.attributes = append(d.attributes, attr.HardwareID.String(cleanText(about.UUID, maxShortNameBytes)))
	}
	if about.Model != "" {
		d.attributes = append(d.attributes, attr.HardwareModel.String(cleanText(about.Model, maxShortNameBytes)))
	}
}

// sweeper replays operations in device order.
type sweeper struct {
	devices     []*device
	deviceByID  map[uint32]*device
	lastDevice  *device
	swept       int64
	round       int // how many sweeps there have been
	unswept     int
	summaryPool pool[summary]
}

func newSweeper() sweeper { return sweeper{swept: never, deviceByID: map[uint32]*device{}} }

func (w *sweeper) device(id uint32) *device {
	if w.lastDevice != nil && w.lastDevice.id == id {
		return w.lastDevice
	}
	d := w.deviceByID[id]
	if d == nil && len(w.devices) >= maxDevices {
		id, d = unknownDevice, w.deviceByID[unknownDevice]
	}
	if d == nil {
		d = &device{id: id, index: len(w.devices)}
		d.describe(activity.Device{})
		w.devices, w.deviceByID[id] = append(w.devices, d), d
	}
	w.lastDevice = d
	return d
}

// A lane is what an operation needs to run. Another's work on the same stream, or
// on the same kind of engine, is in its way.
type lane struct {
	stream uint32
	copies bool
}

// A run is an operation as a timeline sees it.
type run struct {
	at, end int64 // at is when it was queued, in queued, and when it starts, in starts
	of      *summary
	lane    lane
	waited  bool
}

// runsByEnd is a heap. It changes by heap.Fix alone, since Push and Pop would allocate.
type runsByEnd []run

func (h runsByEnd) Len() int           { return len(h) }
func (h runsByEnd) Less(i, j int) bool { return h[i].end < h[j].end }
func (h runsByEnd) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (runsByEnd) Push(any)             {}
func (runsByEnd) Pop() any             { return nil }

// A timeline sweeps one device's operations in order of time.
type timeline struct {
	now            int64
	queued, starts []run // to come
	running        runsByEnd
	stalled        []*summary // with work queued and none running
}

// schedule hands the sweep an operation that has been waiting since queued.
func (w *sweeper) schedule(sum *summary, op *activity.Op, queued int64) {
	t := &sum.device.onTime
	if sum.behindSweep {
		t = &sum.device.late
	} else {
		queued = max(queued, w.swept)
	}
	r := run{op.Start, op.End, sum, lane{op.Stream, op.Kind == activity.Memcpy}, queued < op.Start}
	t.starts = append(t.starts, r)
	if r.waited {
		r.at = queued
		t.queued = append(t.queued, r)
	}
	sum.scope.hold()
	w.unswept++
}

// sweep accounts for all device time up to until.
func (m *Mapper) sweep(until int64) {
	m.swept = max(m.swept, until)
	m.round++
	for _, d := range m.devices {
		m.sweepTimeline(&d.onTime, m.swept)
		m.sweepTimeline(&d.late, forever)
	}
}

func (m *Mapper) sweepTimeline(t *timeline, until int64) {
	byTime := func(a, b run) int { return cmp.Compare(a.at, b.at) }
	slices.SortFunc(t.queued, byTime)
	slices.SortFunc(t.starts, byTime)

	queued, starts := t.queued, t.starts
	for len(starts) > 0 || len(t.running) > 0 {
		next := int64(forever)
		if len(t.running) > 0 {
			next = t.running[0].end
		}
		if len(starts) > 0 {
			next = min(next, starts[0].at)
		}
		if len(queued) > 0 {
			next = min(next, queued[0].at)
		}
		if next > until {
			break
		}
		t.passTime(next)
		switch {
		case len(queued) > 0 && queued[0].at == next:
			t.enqueue(&queued[0])
			queued = queued[1:]
		case len(starts) > 0 && starts[0].at == next:
			t.start(&starts[0])
			starts = starts[1:]
		default:
			m.release(t.end().scope)
			m.unswept--
		}
	}
	t.queued = slices.Delete(t.queued, 0, len(t.queued)-len(queued))
	t.starts = slices.Delete(t.starts, 0, len(t.starts)-len(starts))
}

// passTime charges a stretch in which nothing changed to those who were stalled.
func (t *timeline) passTime(until int64) {
	elapsed := until - t.now
	t.now = until
	if elapsed == 0 {
		return
	}
	for _, sum := range t.stalled {
		blocked := false
		for i := range t.running {
			r := &t.running[i]
			if other := r.of.scope; other.tenant != sum.scope.tenant && sum.waitsFor(r.lane) {
				blocked = true
				sum.blockers.blame(other, elapsed, until)
			}
		}
		if blocked {
			sum.blocked += elapsed
		} else {
			sum.idleQueued += elapsed
		}
	}
}

func (t *timeline) enqueue(r *run) {
	r.of.wait(r.lane, +1)
	t.checkStalled(r.of)
}

func (t *timeline) start(r *run) {
	sum := r.of
	if r.waited {
		sum.wait(r.lane, -1)
	}
	if sum.running++; sum.running == 1 {
		sum.busySince = t.now
	}
	t.running = append(t.running, *r)
	heap.Fix(&t.running, len(t.running)-1)
	t.checkStalled(sum)
}

func (t *timeline) end() *summary {
	sum := t.running[0].of
	if t.running = swapDelete(t.running, 0); len(t.running) > 1 {
		heap.Fix(&t.running, 0)
	}
	if sum.running--; sum.running == 0 {
		sum.busy += t.now - sum.busySince
	}
	t.checkStalled(sum)
	return sum
}

func (t *timeline) checkStalled(sum *summary) {
	stalled := sum.running == 0 && len(sum.waiting) > 0
	switch {
	case stalled && !sum.stalled:
		t.stalled = append(t.stalled, sum)
	case !stalled && sum.stalled:
		t.stalled = swapDelete(t.stalled, slices.Index(t.stalled, sum))
	}
	sum.stalled = stalled
}

func swapDelete[T any](s []T, i int) []T {
	var zero T
	last := len(s) - 1
	s[i], s[last] = s[last], zero
	return s[:last]
}
