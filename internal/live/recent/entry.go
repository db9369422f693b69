package recent

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/opspec"
)

// An entry is a copy of one batch, which never changes.
type entry struct {
	recorder *Recorder
	devices  []activity.Device
	arrived  time.Time
	size     int // in bytes, roughly

	// Operations, calls and claims are nearly all of a server's activity, so they are packed
	// in that order as varints. An operation or call is the index of its template, its start
	// less the start before it, its duration, and its correlation id less the one before it.
	packed             []byte
	ops, calls, claims int
	opTemplates        []*activity.Op
	callTemplates      []*activity.Call

	ranges    []activity.RangeEvent
	longNames []longName // of those ranges, which then have none

	allocations           []activity.Allocation
	watermark, wallOffset int64
}

type longName struct {
	index  int // in ranges
	pieces []string
}

// A packer makes entries.
type packer struct {
	ops    templateSet[activity.Op]
	calls  templateSet[activity.Call]
	names  nameSplitter
	buffer []byte
}

// deltas holds the values from which the next are counted. Differences may wrap around.
type deltas struct {
	start              int64
	correlation, scope uint64
}

func (d *deltas) appendEvent(b []byte, template int, start, end int64, correlation uint64) []byte {
	b = binary.AppendVarint(b, int64(template))
	b = binary.AppendVarint(b, start-d.start)
	b = binary.AppendVarint(b, end-start)
	b = binary.AppendVarint(b, int64(correlation-d.correlation))
	d.start, d.correlation = start, correlation
	return b
}

func (d *deltas) appendClaim(b []byte, c activity.Claim) []byte {
	b = binary.AppendVarint(b, int64(c.Correlation-d.correlation))
	b = binary.AppendVarint(b, int64(c.Range-d.scope))
	d.correlation, d.scope = c.Correlation, c.Range
	return b
}

func sizeOf[T any](list []T) int {
	var element T
	return cap(list) * int(unsafe.Sizeof(element))
}

func (p *packer) pack(b *activity.Batch) *entry {
	e := &entry{
		arrived: time.Now(), watermark: b.Watermark, wallOffset: b.WallOffset, ops: len(b.Ops), calls: len(b.Calls), claims: len(b.Claims),
		ranges: slices.Clone(b.Ranges), allocations: slices.Clone(b.Allocations),
	}
	var d deltas
	packed := p.buffer[:0]
	for i := range b.Ops {
		op := &b.Ops[i]
		slot := p.ops.slot(opspec.Hash(op), op.Bytes)
		// Live capture gives operations no Attributes.
		if t := slot.template; t == nil || !opspec.Same(t, op) || t.Bytes != op.Bytes {
			e.size += slot.fill(op) + len(op.Name)
		}
		packed = d.appendEvent(packed, p.ops.use(slot), op.Start, op.End, op.Correlation)
	}
	for i := range b.Calls {
		call := &b.Calls[i]
		slot := p.calls.slot(opspec.HashName(call.Name), uint64(call.Thread))
		if t := slot.template; t == nil || !opspec.SameName(t.Name, call.Name) || t.Thread != call.Thread || t.Status != call.Status {
			e.size += slot.fill(call) + len(call.Name)
		}
		packed = d.appendEvent(packed, p.calls.use(slot), call.Start, call.End, call.Correlation)
	}
	for _, claim := range b.Claims {
		packed = d.appendClaim(packed, claim)
	}
	p.buffer = packed
	e.packed, e.opTemplates, e.callTemplates = slices.Clone(packed), p.ops.takeUsed(), p.calls.takeUsed()

	e.size += int(unsafe.Sizeof(*e)) + sizeOf(e.packed) + sizeOf(e.opTemplates) + sizeOf(e.callTemplates) + sizeOf(e.ranges) + sizeOf(e.allocations)
	for i := range e.ranges {
		event := &e.ranges[i]
		if len(event.Name) >= minSplitName {
			pieces, size := p.names.split(event.Name)
			e.longNames, e.size, event.Name = append(e.longNames, longName{i, pieces}), e.size+size, ""
		}
		e.size += len(event.Name) + sizeOf(event.Attributes)
		if event.Scope != nil { // The source reuses it.
			event.Scope = new(*event.Scope)
			e.size += int(unsafe.Sizeof(*event.Scope)) + sizeOf(event.Scope.Members)
		}
	}
	return e
}

// An unpacker reads what a packer has written.
type unpacker struct {
	deltas
	rest []byte
}

func (u *unpacker) next() int64 {
	value, n := binary.Varint(u.rest)
	u.rest = u.rest[n:]
	return value
}

// nextTimes reads what follows the index of a template.
func (u *unpacker) nextTimes() (start, end int64, correlation uint64) {
	u.start += u.next()
	end = u.start + u.next()
	u.correlation += uint64(u.next())
	return u.start, end, u.correlation
}

func (e *entry) unpack(b *activity.Batch) {
	*b = activity.Batch{
		Ops: b.Ops[:0], Calls: b.Calls[:0], Claims: b.Claims[:0], Ranges: append(b.Ranges[:0], e.ranges...),
		Allocations: e.allocations, Devices: e.devices, Watermark: e.watermark, WallOffset: e.wallOffset,
	}
	for _, name := range e.longNames {
		b.Ranges[name.index].Name = strings.Join(name.pieces, "")
	}
	u := unpacker{rest: e.packed}
	for range e.ops {
		op := *e.opTemplates[u.next()]
		op.Start, op.End, op.Correlation = u.nextTimes()
		b.Ops = append(b.Ops, op)
	}
	for range e.calls {
		call := *e.callTemplates[u.next()]
		call.Start, call.End, call.Correlation = u.nextTimes()
		b.Calls = append(b.Calls, call)
	}
	for range e.claims {
		u.correlation += uint64(u.next())
		u.scope += uint64(u.next())
		b.Claims = append(b.Claims, activity.Claim{Correlation: u.correlation, Range: u.scope})
	}
}
