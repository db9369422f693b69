package spanmap

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/attr"
)

const commonCacheSize, roomForOwn = 1024, 4

// An opShape is what stays the same when a model launches a kernel again.
type opShape struct {
	label                         *label
	device                        *description
	grid, block                   [3]uint32
	stream, sharedMemory, graphID uint32
	registers                     uint16
	method                        method
	pageable                      bool
}

// A common holds the attributes that follow from a shape, and has room after them
// for an operation's own. So a span is built in place, and they are never copied.
type common struct {
	shape      opShape
	attributes []attribute.KeyValue
}

// addCommon gives a span, which has only its type so far, the attributes of its operation's shape.
func (m *Mapper) addCommon(it *item) {
	shape := opShape{
		it.label, m.device(it.Device).description, it.Grid, it.Block,
		it.Stream, it.SharedMemory, it.GraphID, it.Registers, it.method, it.Pageable,
	}
	found := it.label.lastCommon
	if found == nil || found.shape != shape {
		if found = m.commons.get(shape); found == nil {
			found = m.newCommon(shape)
		}
		it.label.lastCommon = found
	}
	m.span.Common, m.span.Attributes = slices.Clip(found.attributes), found.attributes
}

func (w *writer) newCommon(shape opShape) *common {
	w.addLabel(shape.label)
	w.addAll(attr.OpCount.Int64(1), attr.CorrelationMethod.String(shape.method.String()), attr.StreamID.Int64(int64(shape.stream)))
	w.addAll(shape.device.attributes...)
	w.addDimensions(attr.KernelGrid, shape.grid)
	w.addDimensions(attr.KernelBlock, shape.block)
	w.addIfSet(attr.KernelRegisters, int64(shape.registers))
	w.addIfSet(attr.KernelSharedMemory, int64(shape.sharedMemory))
	w.addIfSet(attr.GraphID, int64(shape.graphID))
	if shape.pageable {
		w.add(attr.MemcpyPageable.Bool(true))
	}
	made := &common{shape, append(make([]attribute.KeyValue, 0, len(w.span.Attributes)+roomForOwn), w.span.Attributes...)}
	w.commons.put(shape, made)
	return made
}

func (w *writer) addDimensions(key attribute.Key, size [3]uint32) {
	if size != ([3]uint32{}) {
		w.add(key.String(fmt.Sprintf("%d,%d,%d", size[0], size[1], size[2])))
	}
}
