package spanmap

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const commonCacheSize, roomForOwn = 1024, 4

// A shape is what stays the same when a model launches a kernel again, or makes a call again.
type shape struct {
	label  *label
	thread int64 // of a call

	device                        *description
	grid, block                   [3]uint32
	stream, sharedMemory, graphID uint32
	registers                     uint16
	method                        method
	pageable                      bool
}

// A common holds the attributes that follow from a shape, and has room after them
// for a span's own. So a span is built in place, and they are never copied.
type common struct {
	shape
	attributes []attribute.KeyValue
}

func shapeOf(it *item, device *description) shape {
	return shape{
		it.label, it.thread, device, it.Grid, it.Block,
		it.Stream, it.SharedMemory, it.GraphID, it.Registers, it.method, it.Pageable,
	}
}

// fits is *s == shapeOf(it, device) for an item with the same label, without building a shape.
func (s *shape) fits(it *item, device *description) bool {
	return s.thread == it.thread && s.device == device && s.grid == it.Grid && s.block == it.Block &&
		s.stream == it.Stream && s.sharedMemory == it.SharedMemory && s.graphID == it.GraphID &&
		s.registers == it.Registers && s.method == it.method && s.pageable == it.Pageable
}

// useCommon begins a span's attributes with those of its shape. A call has no device.
func (w *writer) useCommon(it *item, device *description) {
	found := it.label.lastCommon
	if found == nil || !found.fits(it, device) {
		s := shapeOf(it, device)
		if found = w.commons.get(s); found == nil {
			found = w.newCommon(s)
		}
		it.label.lastCommon = found
	}
	w.span.Common, w.span.Attributes = slices.Clip(found.attributes), found.attributes
}

func (w *writer) newCommon(s shape) *common {
	w.useType(s.label.kind.String())
	w.addIfSet(attr.ThreadID, s.thread)
	if s.label.kind.isOp() {
		w.addLabel(s.label)
		w.addAll(attr.OpCount.Int64(1), attr.CorrelationMethod.String(s.method.String()), attr.StreamID.Int64(int64(s.stream)))
		w.addAll(s.device.attributes...)
		w.addDimensions(attr.KernelGrid, s.grid)
		w.addDimensions(attr.KernelBlock, s.block)
		w.addIfSet(attr.KernelRegisters, int64(s.registers))
		w.addIfSet(attr.KernelSharedMemory, int64(s.sharedMemory))
		w.addIfSet(attr.GraphID, int64(s.graphID))
		if s.pageable {
			w.add(attr.MemcpyPageable.Bool(true))
		}
	}
	made := &common{s, append(make([]attribute.KeyValue, 0, len(w.span.Attributes)+roomForOwn), w.span.Attributes...)}
	w.commons.put(s, made)
	return made
}

func (w *writer) addDimensions(key attribute.Key, size [3]uint32) {
	if size != ([3]uint32{}) {
		w.add(key.String(fmt.Sprintf("%d,%d,%d", size[0], size[1], size[2])))
	}
}
