// Package spanattr spells a correlator's records as attributes. Spans, metrics and the
// reports' timelines all use it, so they describe the same work in the same words.
//
// Its functions append to a list and return it. They leave out what a source did not know.
package spanattr

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// A summary shows so many of its kernels and blockers.
const (
	ShownKernels  = 5
	ShownBlockers = 3
)

// A List is a list of attributes.
type List = []attribute.KeyValue

// TypeOf returns the value of [attr.Type] for a kind.
func TypeOf(kind correlate.Kind) string {
	switch kind {
	case correlate.KindRange:
		return attr.TypeRange
	case correlate.KindCall:
		return attr.TypeCall
	}
	return activity.OpKind(kind).String()
}

// KindOf returns the value of [attr.ScopeKind] for a kind of scope.
func KindOf(kind correlate.ScopeKind) string {
	return [...]string{attr.ScopeRequest, attr.ScopeBatch, attr.ScopeStep, attr.ScopeWindow}[kind]
}

// Int fills in an attribute where it will lie, which takes fewer copies than append.
func Int(list List, key attribute.Key, value int64) List {
	list = slices.Grow(list, 1)[:len(list)+1]
	last := &list[len(list)-1]
	last.Key, last.Value = key, attribute.Int64Value(value)
	return list
}

// IntIfSet is Int for a value that is not zero.
func IntIfSet(list List, key attribute.Key, value int64) List {
	if value == 0 {
		return list
	}
	return Int(list, key, value)
}

func textIfSet(list List, key attribute.Key, value string) List {
	if value == "" {
		return list
	}
	return append(list, key.String(value))
}

func dimensionsIfSet(list List, key attribute.Key, size [3]uint32) List {
	if size == ([3]uint32{}) {
		return list
	}
	return append(list, key.String(fmt.Sprintf("%d,%d,%d", size[0], size[1], size[2])))
}

// Device appends what is known of a device so far.
func Device(list List, d *correlate.Device) List {
	if d.ID == correlate.UnknownDevice {
		return list
	}
	about := d.Description()
	list = Int(list, attr.DeviceID, int64(d.ID))
	list = textIfSet(list, attr.HardwareID, about.UUID)
	return textIfSet(list, attr.HardwareModel, about.Model)
}

// Name appends what a name says beyond its Text.
func Name(list List, name *correlate.Name) List {
	if name.Direction != activity.UnknownDirection {
		list = append(list, attr.MemcpyDirection.String(name.Direction.String()))
	}
	list = textIfSet(list, attr.RangeDomain, name.Domain)
	return textIfSet(list, attr.KernelName, name.Full)
}

// OpSpec appends what all the operations with one spec have, if their owners were found by one method.
func OpSpec(list List, spec *correlate.OpSpec, method correlate.Method) List {
	list = Name(list, spec.Name)
	list = append(list, attr.OpCount.Int64(1), attr.CorrelationMethod.String(method.String()), attr.StreamID.Int64(int64(spec.Stream)))
	list = Device(list, spec.Device)
	list = dimensionsIfSet(list, attr.KernelGrid, spec.Grid)
	list = dimensionsIfSet(list, attr.KernelBlock, spec.Block)
	list = IntIfSet(list, attr.KernelRegisters, int64(spec.Registers))
	list = IntIfSet(list, attr.KernelSharedMemory, int64(spec.SharedMemory))
	list = IntIfSet(list, attr.GraphID, int64(spec.GraphID))
	if spec.Pageable {
		list = append(list, attr.MemcpyPageable.Bool(true))
	}
	return list
}

// Range appends the attributes of a range, other than those that the source gave it.
func Range(list List, name *correlate.Name, thread int64, segment int32, unclosed bool) List {
	list = Name(list, name)
	list = IntIfSet(list, attr.ThreadID, thread)
	list = IntIfSet(list, attr.RangeSegment, int64(segment))
	if unclosed {
		list = append(list, attr.RangeUnclosed.Bool(true))
	}
	return list
}

// ScopeRange appends what the range of a scope has beyond any other range.
func ScopeRange(list List, kind correlate.ScopeKind, members int) List {
	return IntIfSet(append(list, attr.ScopeKind.String(KindOf(kind))), attr.BatchSize, int64(members))
}

// Mark appends the attributes of a mark, other than those that the source gave it.
func Mark(list List, name *correlate.Name, thread int64) List {
	return Name(Int(list, attr.ThreadID, thread), name)
}

// Allocation returns the name and the attributes of the event that shows an allocation.
func Allocation(device *correlate.Device, bytes int64) (name string, list List) {
	name = "allocate"
	if bytes < 0 {
		name, bytes = "free", -bytes
	}
	return name, List{attr.DeviceID.Int64(int64(device.ID)), attr.OpBytes.Int64(bytes)}
}

// Summary appends the figures of a summary.
func Summary(list List, kind correlate.ScopeKind, t *correlate.Totals, cpuWait int64) List {
	return append(list, attr.ScopeKind.String(KindOf(kind)),
		attr.SummaryOpCount.Int64(t.Ops),
		attr.SummaryBusy.Int64(t.Busy),
		attr.SummaryBlocked.Int64(t.Blocked),
		attr.SummaryIdle.Int64(t.Idle()),
		attr.SummaryIdleQueued.Int64(t.IdleQueued),
		attr.SummaryKernel.Int64(t.KernelTime),
		attr.SummaryCopy.Int64(t.CopyTime),
		attr.SummaryCollective.Int64(t.CollectiveTime),
		attr.SummaryCopyBytes.Int64(t.CopyBytes),
		attr.SummaryCPUWait.Int64(cpuWait),
		attr.SummaryAllocCount.Int64(t.Allocs.Count),
		attr.SummaryAllocBytes.Int64(t.Allocs.Bytes),
		attr.SummaryFreeCount.Int64(t.Frees.Count),
		attr.SummaryFreeBytes.Int64(t.Frees.Bytes))
}

// TopKernels appends a summary's heaviest kernels, and the time of the others.
func TopKernels(list List, top []correlate.KernelTime, rest int64) List {
	if len(top) == 0 {
		return list
	}
	names, times := make([]string, 0, ShownKernels), make([]int64, 0, ShownKernels)
	for _, k := range top {
		names, times = append(names, k.Name), append(times, k.Time)
	}
	list = append(list, attr.SummaryTopKernels.StringSlice(names), attr.SummaryTopKernelTimes.Int64Slice(times))
	return IntIfSet(list, attr.SummaryOtherKernels, rest)
}

// Labels appends the labels of an account.
func Labels(list List, account *correlate.Account) List {
	for _, label := range account.Labels {
		list = append(list, attribute.String(attr.LabelPrefix+label.Key, label.Value))
	}
	return list
}

// SummaryScope appends what lets a summary be queried with no look at its parent. The
// name is nil for a scope that has none, and given is what the source put on its range.
func SummaryScope(list List, name *correlate.Name, members int, given List, late bool) List {
	if name != nil {
		list = append(list, attr.ScopeName.String(correlate.CleanText(name.Text, correlate.MaxShortNameBytes)))
	}
	list = IntIfSet(list, attr.BatchSize, int64(members))
	for _, a := range given {
		if a.Key == attr.Step {
			list = append(list, a)
		}
	}
	if late {
		list = append(list, attr.SummaryLate.Bool(true))
	}
	return list
}
