package correlate

import (
	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/opspec"
)

const specSlotBits, specCacheSize = 12, 1 << 12

// An OpSpec is what stays the same when a program launches an operation again. It never
// changes, and is comparable, so that a sink can work out once what follows from it.
//
// Operations that are alike share one OpSpec, unless thousands of others came between them.
type OpSpec struct {
	Name                          *Name
	Device                        *Device
	Grid, Block                   [3]uint32
	Stream, SharedMemory, GraphID uint32
	Registers                     uint16
	Pageable                      bool
}

type knownSpec struct {
	OpSpec
	source activity.Op // the latest that needed a look in the map
}

// specs hands out the OpSpec of each operation as it arrives. What waits for the watermark
// is then a third of the size, and so more of it stays in the processor's cache.
type specs struct {
	names   *names
	devices *deviceSet
	all     bounded.Cache[OpSpec, knownSpec]
	slots   [1 << specSlotBits]*knownSpec
}

func newSpecs(names *names, devices *deviceSet) *specs {
	return &specs{names: names, devices: devices, all: bounded.NewCache[OpSpec, knownSpec](specCacheSize)}
}

func (s *specs) of(op *activity.Op) *OpSpec {
	slot := &s.slots[opspec.Hash(op)>>(64-specSlotBits)]
	if *slot == nil || !opspec.Same(&(*slot).source, op) {
		*slot = s.findOrAdd(op)
	}
	return &(*slot).OpSpec
}

func (s *specs) findOrAdd(op *activity.Op) *knownSpec {
	spec := OpSpec{
		Name: s.names.ofOp(op), Device: s.devices.get(op.Device), Grid: op.Grid, Block: op.Block,
		Stream: op.Stream, SharedMemory: op.SharedMemory, GraphID: op.GraphID, Registers: op.Registers, Pageable: op.Pageable,
	}
	found := s.all.Get(spec)
	if found == nil {
		found = &knownSpec{OpSpec: spec}
		s.all.Put(spec, found)
	}
	found.source, found.source.Attributes = *op, nil
	return found
}
