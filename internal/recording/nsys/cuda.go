package nsys

import (
	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// readCall reads a call of the runtime or the driver: one table holds both.
func (r *reader) readCall(row row) {
	start, end, ok := r.interval(row)
	if !ok {
		return
	}
	if end < start {
		r.untimed.Add(r.at)
		return
	}
	nameID := row.int("nameId")
	name, ok := r.calls[nameID]
	if !ok {
		name = r.text(eventstore.CallName(r.strings[nameID]))
		r.calls[nameID] = name
	}
	thread := row.int("globalTid")
	p := r.process(thread)
	p.Calls = eventstore.Append(p.Calls, eventstore.Call{
		Start: start, End: end, Thread: thread & idMask, Name: r.name(name),
		Correlation: uint64(row.int("correlationId")), Status: row.uint32("returnValue"),
	})
}

func (r *reader) addOp(row row, name eventstore.Text, info eventstore.OpInfo) {
	start, end, ok := r.interval(row)
	if !ok {
		return
	}
	info.Device, info.Stream = row.uint32("deviceId"), row.uint32("streamId")
	if info.GraphID = row.uint32("graphExecId"); info.GraphID == 0 {
		info.GraphID = row.uint32("graphId")
	}
	p := r.process(row.int("globalPid"))
	p.Ops = eventstore.Append(p.Ops, eventstore.Op{
		Start: start, End: end, Correlation: uint64(row.int("correlationId")), Name: name, Info: r.out.OpInfo(info),
	})
}

func (r *reader) readKernel(row row) {
	var name eventstore.Text
	for _, column := range []string{"demangledName", "mangledName", "shortName"} {
		if name == 0 && row.has(column) {
			name = r.lookup(row.int(column))
		}
	}
	r.addOp(row, r.name(name), eventstore.OpInfo{
		Kind:         activity.Kernel,
		Grid:         [3]uint32{row.uint32("gridX"), row.uint32("gridY"), row.uint32("gridZ")},
		Block:        [3]uint32{row.uint32("blockX"), row.uint32("blockY"), row.uint32("blockZ")},
		Registers:    uint16(row.int("registersPerThread")),
		SharedMemory: row.uint32("staticSharedMemory") + row.uint32("dynamicSharedMemory"),
	})
}

// directions is keyed by copyKind. 3 to 7 involve arrays, and 11 to 13 unified memory.
var directions = map[int64]activity.Direction{
	1: activity.HostToDevice, 3: activity.HostToDevice, 11: activity.HostToDevice,
	2: activity.DeviceToHost, 4: activity.DeviceToHost, 12: activity.DeviceToHost,
	5: activity.DeviceToDevice, 6: activity.DeviceToDevice, 7: activity.DeviceToDevice,
	8: activity.DeviceToDevice, 13: activity.DeviceToDevice,
	9:  activity.HostToHost,
	10: activity.PeerToPeer,
}

// The kinds of host memory. All others are on a device.
const (
	pageableMemory = 0
	pinnedMemory   = 1
)

func (r *reader) readMemcpy(row row) {
	const firstMigration, lastMigration = 11, 13
	kind := row.int("copyKind")
	migration := firstMigration <= kind && kind <= lastMigration
	pageable := func(column string) bool { return row.has(column) && row.int(column) == pageableMemory }
	r.addOp(row, 0, eventstore.OpInfo{
		Kind: activity.Memcpy, Bytes: uint64(max(0, row.int("bytes"))),
		Direction: directions[kind], Migration: migration,
		Pageable: !migration && (pageable("srcKind") || pageable("dstKind")),
	})
}

func (r *reader) readMemset(row row) {
	r.addOp(row, 0, eventstore.OpInfo{Kind: activity.Memset, Bytes: uint64(max(0, row.int("bytes")))})
}

func (r *reader) readGraph(row row) { r.addOp(row, 0, eventstore.OpInfo{Kind: activity.Graph}) }

func (r *reader) readAllocation(row row) {
	const deallocation = 1
	if kind := row.int("memKind"); row.has("memKind") && (kind == pageableMemory || kind == pinnedMemory) {
		return
	}
	at, ok := row.time("start")
	if !ok {
		r.untimed.Add(r.at)
		return
	}
	bytes := row.int("bytes")
	if row.int("memoryOperationType") == deallocation {
		bytes = -bytes
	}
	p := r.process(row.int("globalPid"))
	p.Allocations = eventstore.Append(p.Allocations, activity.Allocation{
		Time: at, Bytes: bytes, Device: row.uint32("deviceId"), Correlation: uint64(row.int("correlationId")),
	})
}
