package spanmap

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// otherNames are the names of operations that are folded together whatever their own.
var otherNames = [correlate.OpKinds]*correlate.Name{
	correlate.NewName(correlate.KindKernel, "other kernels"),
	correlate.NewName(correlate.KindMemcpy, "other copies"),
	correlate.NewName(correlate.KindMemset, "other memsets"),
	correlate.NewName(correlate.KindGraph, "other graphs"),
}

// An item is a copy of the record of an operation, call or range, from which a span can
// be built later.
type item struct {
	name *correlate.Name
	spec *correlate.OpSpec // of an operation

	start, end int64
	id, parent trace.SpanID     // an operation gets its id when it is written
	stack      *correlate.Stack // the ranges around it, or of a range those inside it
	attributes []attribute.KeyValue

	correlation, bytes uint64
	launchDelay        int64
	thread             int64
	status             uint32
	segment            int32
	node               int32            // in its tree, once it is merged
	method             correlate.Method // by which an operation's owner was found
	launched, unclosed bool
}

func rangeItem(r *correlate.Range) item {
	return item{
		name: r.Name, start: r.Start, end: r.End, id: r.ID, stack: r.Stack,
		attributes: r.Attributes, thread: r.Thread, segment: r.Segment, unclosed: r.Unclosed,
	}
}

func (it *item) duration() int64 { return it.end - it.start }
func (it *item) cost() int       { return costOf(it.name, it.attributes) }

// A group adds up any number of items. The zero group has none.
type group struct {
	count, total, longest int64
	bytes                 uint64
	times                 correlate.Interval

	device                   *correlate.Device // that of the first
	stream                   uint32
	manyDevices, manyStreams bool
	method                   correlate.Method // the least certain
	failure                  uint32           // the status of calls that failed, which all have the same
}

func (g *group) add(it *item) {
	if it.spec != nil {
		g.include(it.spec.Device, it.spec.Stream, it.method)
	} else if isFailure(it.status) {
		g.failure = it.status
	}
	g.count++
	g.total += it.duration()
	g.longest = max(g.longest, it.duration())
	g.bytes += it.bytes
	g.times.Cover(it.start, it.end)
}

func (g *group) merge(other *group) {
	if other.count == 0 {
		return
	}
	g.include(other.device, other.stream, other.method)
	g.manyDevices, g.manyStreams = g.manyDevices || other.manyDevices, g.manyStreams || other.manyStreams
	g.failure = max(g.failure, other.failure)
	g.count += other.count
	g.total += other.total
	g.longest = max(g.longest, other.longest)
	g.bytes += other.bytes
	g.times.Merge(other.times)
}

func (g *group) include(device *correlate.Device, stream uint32, method correlate.Method) {
	switch {
	case g.count == 0:
		g.device, g.stream = device, stream
	case g.device != device || g.stream != stream:
		g.manyDevices, g.manyStreams = g.manyDevices || g.device != device, g.manyStreams || g.stream != stream
	}
	g.method = max(g.method, method)
}
