// Package activity is the event model between the sources of GPU activity and
// the mapper that turns it into spans.
//
// Live capture and every recording format produce the same events, so nothing
// past this package knows a driver, a file format or a wall clock. To map
// activity from a source of your own, fill a [Batch] and give it to a
// spanmap.Mapper.
//
// All times are nanoseconds on one timeline per process, which never jumps.
// [Batch.WallOffset] relates that timeline to Unix time.
package activity

import "go.opentelemetry.io/otel/attribute"

// A Batch holds events from one process. They may come in any order, within a
// batch and across batches, except that each thread's Ranges keep the order in
// which they happened.
//
// A consumer may keep the strings, Attributes, Members and Labels that it finds in a
// batch, so a source must not change those. It may reuse everything else.
type Batch struct {
	Ops         []Op
	Calls       []Call
	Claims      []Claim
	Ranges      []RangeEvent
	Allocations []Allocation
	Devices     []Device
	Losses      []Loss

	// Watermark promises that every range event and call before this time, and
	// all the work those calls launched, is in this batch or an earlier one.
	// Zero promises nothing.
	Watermark int64

	// Now is the time at which a live source made the batch. It lets a consumer
	// give up on a watermark that is stuck. Recordings leave it zero.
	Now int64

	// WallOffset is what to add to a time to get Unix nanoseconds.
	WallOffset int64
}

// Reset empties b and keeps its memory for reuse.
func (b *Batch) Reset() {
	*b = Batch{
		Ops:         b.Ops[:0],
		Calls:       b.Calls[:0],
		Claims:      b.Claims[:0],
		Ranges:      b.Ranges[:0],
		Allocations: b.Allocations[:0],
		Devices:     b.Devices[:0],
		Losses:      b.Losses[:0],
	}
}

// OpKind says what an operation did.
type OpKind uint8

// The kinds of operation.
const (
	Kernel OpKind = iota
	Memcpy
	Memset
	Graph // a whole graph, timed as one
)

// String returns the kind as spans show it.
func (k OpKind) String() string {
	return enumName(k, "kernel", "memcpy", "memset", "graph")
}

// Direction says where a copy went.
type Direction uint8

// The directions of a copy. CUDA arrays count as device memory.
const (
	UnknownDirection Direction = iota
	HostToDevice
	DeviceToHost
	DeviceToDevice
	HostToHost
	PeerToPeer
)

// String returns the direction as spans show it, such as "HtoD".
func (d Direction) String() string {
	return enumName(d, "unknown", "HtoD", "DtoH", "DtoD", "HtoH", "PtoP")
}

func enumName[E ~uint8](value E, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return "unknown"
}

// An Op is one operation that ran on a device. Fields that a source does not
// know are zero.
type Op struct {
	Kind      OpKind
	Direction Direction // of a Memcpy
	Pageable  bool      // a Memcpy's host memory was not pinned, which makes it slow
	Migration bool      // a Memcpy of unified memory that the driver made by itself, with no launch
	Registers uint16    // per thread of a Kernel

	Device      uint32
	Start, End  int64
	Correlation uint64 // shared with the Call that launched it
	Stream      uint32
	GraphID     uint32 // the executable graph that it is, or is a node of

	Name         string // of a Kernel, mangled or not
	Grid, Block  [3]uint32
	SharedMemory uint32 // bytes per block, static and dynamic
	Bytes        uint64 // of a Memcpy or Memset

	// Attributes holds whatever else the span should carry.
	Attributes []attribute.KeyValue
}

// A Call is one call of the runtime or driver API. It may launch any number of
// operations. A driver call made by a runtime call may share its Correlation.
type Call struct {
	Name        string // with no version suffix, such as "cudaLaunchKernel"
	Start, End  int64
	Correlation uint64
	Thread      int64  // zero if unknown; only a Claim can then place the call
	Status      uint32 // the error code it returned
}

// A Claim says which scope a call was made in, whatever the clocks say. CUPTI
// calls this an external correlation.
type Claim struct {
	Correlation uint64
	Range       uint64 // the ID of the Push that opened the scope; of several claims, the highest wins
}

// An Allocation is device memory taken or given back.
type Allocation struct {
	Time        int64
	Bytes       int64 // negative for a free
	Device      uint32
	Thread      int64  // who asked, or zero to find out by Correlation
	Correlation uint64 // of the call that asked
}

// A Device describes the GPU that operations know by ID.
type Device struct {
	ID    uint32
	UUID  string // as NVML writes it: "GPU-…" or "MIG-…"
	Model string
}

// A Loss reports what a source had to leave out, or found amiss.
type Loss struct {
	Reason string // in snake case; docs/troubleshooting.md lists those of our sources
	Count  uint64

	// Detail tells a person what the reason alone does not, such as the name of a
	// kernel that is stuck. It is usually empty, and may hold any bytes.
	Detail string

	// Unit says what Count counts. The reasons of our own sources imply theirs.
	Unit LossUnit
}

// A LossUnit says what a [Loss] counts.
type LossUnit uint8

// The units of a loss.
const (
	// LostRecords are events of any kind. They show among a mapper's anomalies alone.
	LostRecords LossUnit = iota
	// LostOperations are kernels, copies, memsets and graphs. A mapper also counts
	// them as seen and dropped.
	LostOperations
)
