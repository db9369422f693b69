// Package recent keeps the last moments of live activity in a fixed amount of memory, so
// that a snapshot can show all of it in full detail, whatever was sampled or folded.
package recent

import (
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
)

// DefaultCapacity is the size of a Ring unless the user gives another, in bytes.
const DefaultCapacity = 4 << 20

// A Ring holds the latest batches of any number of processes. The sizes of its entries
// never add up to more than its capacity. It is safe for concurrent use.
type Ring struct {
	capacity int

	mu      sync.Mutex
	entries []*entry // oldest first
	size    int
}

// NewRing returns a ring of about capacity bytes.
func NewRing(capacity int) *Ring { return &Ring{capacity: capacity} }

// Usage returns how many bytes the ring holds, and how many it may.
func (r *Ring) Usage() (size, capacity int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.size, r.capacity
}

func (r *Ring) add(e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries, r.size = append(r.entries, e), r.size+e.size
	for r.size > r.capacity {
		r.size -= r.entries[0].size
		r.entries[0], r.entries = nil, r.entries[1:]
	}
}

// A Recorder adds the batches of one process to a ring. It is not safe for concurrent use.
type Recorder struct {
	ring     *Ring
	resource *resource.Resource
	devices  []activity.Device // It is replaced and never changed, since entries share it.
	packer   packer
}

// Recorder returns the recorder of a new process.
func (r *Ring) Recorder(res *resource.Resource) *Recorder { return &Recorder{ring: r, resource: res} }

const maxDevices = 64

// Add keeps a copy of a batch.
func (r *Recorder) Add(b *activity.Batch) {
	if len(b.Devices) > 0 && len(r.devices) < maxDevices {
		r.devices = slices.Concat(r.devices, b.Devices[:min(len(b.Devices), maxDevices)])
	}
	if len(b.Ops)+len(b.Calls)+len(b.Claims)+len(b.Ranges)+len(b.Allocations) == 0 {
		return // An idle process must not push the last work out.
	}
	e := r.packer.pack(b)
	e.recorder, e.devices = r, r.devices
	r.ring.add(e)
}

// A Consumer takes the batches of one process.
type Consumer interface {
	Add(*activity.Batch)
	Close()
}

// Replay gives what arrived within a duration of the latest arrival to a consumer for each
// process. The batches have no Now, like those of a recording. It holds up no Recorder.
func (r *Ring) Replay(last time.Duration, open func(*resource.Resource) Consumer) {
	r.mu.Lock()
	entries := slices.Clone(r.entries)
	r.mu.Unlock()

	var order []Consumer
	consumers := map[*Recorder]Consumer{}
	var batch activity.Batch
	for _, e := range entries {
		if entries[len(entries)-1].arrived.Sub(e.arrived) > last {
			continue
		}
		if consumers[e.recorder] == nil {
			consumers[e.recorder] = open(e.recorder.resource)
			order = append(order, consumers[e.recorder])
		}
		e.unpack(&batch)
		consumers[e.recorder].Add(&batch)
	}
	for _, c := range order {
		c.Close()
	}
}
