package recent

import (
	"slices"
	"time"
	"unsafe"

	"github.com/otelgpu/go-otelgpu/activity"
)

// An entry is a copy of one batch, which never changes. Operations are nearly all of a
// server's activity, so they are packed.
type entry struct {
	recorder *Recorder
	devices  []activity.Device
	arrived  time.Time
	size     int // in bytes, roughly

	ops                   []packedOp
	calls                 []activity.Call
	claims                []activity.Claim
	ranges                []activity.RangeEvent
	allocations           []activity.Allocation
	watermark, wallOffset int64
}

type packedOp struct {
	template    *template
	start, end  int64
	correlation uint64
}

// An opKey is what stays the same when an operation is launched again. Live capture gives
// operations no Attributes.
type opKey struct {
	name                                  string
	bytes                                 uint64
	grid, block                           [3]uint32
	device, stream, graphID, sharedMemory uint32
	registers                             uint16
	kind                                  activity.OpKind
	direction                             activity.Direction
	pageable, migration                   bool
}

type template struct {
	opKey
	next *template // the one that last came after it; only the packer uses this
}

// maxTemplates bounds a packer's table, which is not part of the ring's capacity.
const maxTemplates = 4096

// A packer makes entries. Programs launch the same operations in the same order again and
// again, so it tries the one that came next last time before it looks in its table.
type packer struct {
	templates map[opKey]*template
	previous  *template
}

func (p *packer) templateOf(op *activity.Op, size *int) *template {
	key := opKey{op.Name, op.Bytes, op.Grid, op.Block, op.Device, op.Stream, op.GraphID, op.SharedMemory, op.Registers, op.Kind, op.Direction, op.Pageable, op.Migration}
	if p.previous != nil && p.previous.next != nil && p.previous.next.opKey == key {
		p.previous = p.previous.next
		return p.previous
	}
	t := p.templates[key]
	if t == nil {
		if p.templates == nil || len(p.templates) == maxTemplates {
			p.forget()
		}
		t = &template{opKey: key}
		p.templates[key] = t
		*size += int(unsafe.Sizeof(*t)) + len(key.name)
	}
	if p.previous != nil {
		p.previous.next = t
	}
	p.previous = t
	return t
}

// forget cuts the links between templates, or one that an entry holds would keep all later ones alive.
func (p *packer) forget() {
	for _, t := range p.templates {
		t.next = nil
	}
	p.templates, p.previous = map[opKey]*template{}, nil
}

func sizeOf[T any](list []T) int {
	var element T
	return cap(list) * int(unsafe.Sizeof(element))
}

func (p *packer) pack(b *activity.Batch) *entry {
	e := &entry{
		arrived: time.Now(), watermark: b.Watermark, wallOffset: b.WallOffset, ops: make([]packedOp, len(b.Ops)),
		calls: slices.Clone(b.Calls), claims: slices.Clone(b.Claims), ranges: slices.Clone(b.Ranges), allocations: slices.Clone(b.Allocations),
	}
	e.size = int(unsafe.Sizeof(*e)) + sizeOf(e.ops) + sizeOf(e.calls) + sizeOf(e.claims) + sizeOf(e.ranges) + sizeOf(e.allocations)
	for i := range b.Ops {
		op := &b.Ops[i]
		e.ops[i] = packedOp{p.templateOf(op, &e.size), op.Start, op.End, op.Correlation}
	}
	for i := range e.ranges {
		event := &e.ranges[i]
		e.size += len(event.Name) + sizeOf(event.Attributes)
		if event.Scope != nil { // The source reuses it.
			event.Scope = new(*event.Scope)
			e.size += int(unsafe.Sizeof(*event.Scope)) + sizeOf(event.Scope.Members)
		}
	}
	return e
}

func (e *entry) unpack(b *activity.Batch) {
	*b = activity.Batch{
		Ops: b.Ops[:0], Calls: e.calls, Claims: e.claims, Ranges: e.ranges, Allocations: e.allocations, Devices: e.devices,
		Watermark: e.watermark, WallOffset: e.wallOffset,
	}
	for _, op := range e.ops {
		k := &op.template.opKey
		b.Ops = append(b.Ops, activity.Op{
			Kind: k.kind, Direction: k.direction, Pageable: k.pageable, Migration: k.migration, Registers: k.registers,
			Device: k.device, Start: op.start, End: op.end, Correlation: op.correlation, Stream: k.stream, GraphID: k.graphID,
			Name: k.name, Grid: k.grid, Block: k.block, SharedMemory: k.sharedMemory, Bytes: k.bytes,
		})
	}
}
