package stream

import (
	"fmt"
	"math"

	"github.com/otelgpu/go-otelgpu/activity"
)

// recordSize is the least length of each kind that is understood.
var recordSize = [...]int{
	kindMemcpy:              memcpySize,
	kindMemset:              memcpySize,
	kindKernel:              kernelSize,
	kindDriver:              apiSize,
	kindRuntime:             apiSize,
	kindDevice:              deviceSize,
	kindConcurrentKernel:    kernelSize,
	kindMemcpy2:             memcpy2Size,
	kindExternalCorrelation: externalSize,
	kindInternalLaunchAPI:   apiSize,
	kindMemory2:             memorySize,
	kindGraphTrace:          graphSize,
}

var directions = [256]activity.Direction{
	copyKindHtoD: activity.HostToDevice,
	copyKindHtoA: activity.HostToDevice,
	copyKindDtoH: activity.DeviceToHost,
	copyKindAtoH: activity.DeviceToHost,
	copyKindAtoA: activity.DeviceToDevice,
	copyKindAtoD: activity.DeviceToDevice,
	copyKindDtoA: activity.DeviceToDevice,
	copyKindDtoD: activity.DeviceToDevice,
	copyKindHtoH: activity.HostToHost,
	copyKindPtoP: activity.PeerToPeer,
}

func (d *Decoder) record(r []byte, name string, b *activity.Batch) {
	kind := u32(r, 0)
	if kind >= uint32(len(recordSize)) || recordSize[kind] == 0 {
		d.losses[unknownRecord]++
		return
	}
	if len(r) < recordSize[kind] {
		d.losses[unreadableBuffer]++
		return
	}
	switch kind {
	case kindConcurrentKernel, kindKernel:
		d.kernel(r, name, b)
	case kindRuntime, kindDriver, kindInternalLaunchAPI:
		d.call(r, name, b)
	case kindExternalCorrelation:
		if u32(r, externalKind) == externalKindCustom2 {
			b.Claims = append(b.Claims, activity.Claim{Correlation: uint64(u32(r, externalCorrelationID)), Range: u64(r, externalID)})
		}
	case kindMemcpy, kindMemcpy2, kindMemset:
		d.transfer(kind, r, b)
	case kindGraphTrace:
		d.graph(r, b)
	case kindMemory2:
		d.allocation(r, b)
	case kindDevice:
		device(r, name, b)
	}
}

// addOp appends a copy of an operation with these times and this launch, unless the times are bad.
func (d *Decoder) addOp(b *activity.Batch, like *activity.Op, cuptiStart, cuptiEnd int64, correlation uint32) {
	if cuptiEnd == 0 && d.roundFlags&forcedFlush != 0 {
		d.losses[unfinished]++
		return
	}
	start, end, _ := d.clock.place(cuptiStart, cuptiEnd)
	if cuptiStart == 0 || !d.clock.isPlausible(start, end) {
		d.losses[badTimestamps]++
		return
	}
	if like.GraphID != 0 && d.roundFlags&graphsUntrusted != 0 {
		correlation = 0
		d.losses[graphAfterRestart]++
	}
	b.Ops = append(b.Ops, *like)
	op := &b.Ops[len(b.Ops)-1]
	op.Start, op.End, op.Correlation = start, end, uint64(correlation)
}

// kernel reads a kernel's record. A field that is added here must also be compared in ../repeats.c.
func (d *Decoder) kernel(r []byte, name string, b *activity.Batch) {
	r = r[:kernelSize]
	op := &d.kernels[d.kernelCount%maxRepeatDistance]
	d.kernelCount++
	op.Kind, op.Name, op.GraphID = activity.Kernel, name, u32(r, kernelGraphID)
	op.Device, op.Stream = u32(r, kernelDeviceID), u32(r, kernelStreamID)
	op.Grid = [3]uint32{u32(r, kernelGridX), u32(r, kernelGridY), u32(r, kernelGridZ)}
	op.Block = [3]uint32{u32(r, kernelBlockX), u32(r, kernelBlockY), u32(r, kernelBlockZ)}
	op.Registers = u16(r, kernelRegistersPerThread)
	op.SharedMemory = u32(r, kernelStaticSharedMemory) + u32(r, kernelDynamicSharedMemory)
	d.addOp(b, op, i64(r, kernelStart), i64(r, kernelEnd), u32(r, kernelCorrelationID))
}

// repeat reads struct og_repeat_frame.
func (d *Decoder) repeat(distance uint64, body []byte, b *activity.Batch) error {
	if distance == 0 || distance > min(d.kernelCount, maxRepeatDistance) {
		return fmt.Errorf("%w: a kernel repeats the one %d before it, which is not known", ErrMalformed, distance)
	}
	start := i64(body, 0)
	d.addOp(b, &d.kernels[(d.kernelCount-distance)%maxRepeatDistance], start, start+int64(u32(body, 8)), u32(body, 12))
	return nil
}

func (d *Decoder) transfer(kind uint32, r []byte, b *activity.Batch) {
	correlation, graph := memcpyCorrelationID, memcpyGraphID
	if kind == kindMemcpy2 {
		correlation, graph = memcpy2CorrelationID, memcpy2GraphID
	}
	op := activity.Op{Kind: activity.Memset, Bytes: u64(r, memcpyBytes), GraphID: u32(r, graph)}
	op.Device, op.Stream = u32(r, memcpyDeviceID), u32(r, memcpyStreamID)
	if kind != kindMemset {
		op.Kind, op.Direction = activity.Memcpy, directions[r[memcpyCopyKind]]
		op.Pageable = r[memcpySrcKind] == memoryKindPageable || r[memcpyDstKind] == memoryKindPageable
	}
	d.addOp(b, &op, i64(r, memcpyStart), i64(r, memcpyEnd), u32(r, correlation))
}

// graph reads a graph timed whole, which CUPTI reports in place of its nodes.
func (d *Decoder) graph(r []byte, b *activity.Batch) {
	op := activity.Op{Kind: activity.Graph, Stream: u32(r, graphStreamID), GraphID: u32(r, graphGraphID)}
	if id := u32(r, graphDeviceID); id != math.MaxInt32 { // which means that it began on the host
		op.Device = id
	}
	d.addOp(b, &op, i64(r, graphStart), i64(r, graphEnd), u32(r, graphCorrelationID))
}

func (d *Decoder) call(r []byte, name string, b *activity.Batch) {
	r = r[:apiSize]
	start, end, sure := d.clock.place(i64(r, apiStart), i64(r, apiEnd))
	if i64(r, apiStart) == 0 || !d.clock.isPlausible(start, end) {
		// The call is kept, since a Claim can still give its work an owner.
		start, end, sure = d.clock.now, d.clock.now, false
	}
	var thread int64
	if sure {
		thread = int64(u32(r, apiThreadID))
	}
	b.Calls = append(b.Calls, activity.Call{})
	call := &b.Calls[len(b.Calls)-1]
	call.Name, call.Start, call.End, call.Thread = name, start, end, thread
	call.Correlation, call.Status = uint64(u32(r, apiCorrelationID)), u32(r, apiReturnValue)
}

func (d *Decoder) allocation(r []byte, b *activity.Batch) {
	if kind := u32(r, memoryKind); kind == memoryKindPageable || kind == memoryKindPinned {
		return // host memory
	}
	bytes := int64(min(u64(r, memoryBytes), math.MaxInt64))
	switch u32(r, memoryOperationType) {
	case memoryOperationAllocation:
	case memoryOperationRelease:
		bytes = -bytes
	default:
		return
	}
	at, _, _ := d.clock.place(i64(r, memoryTimestamp), i64(r, memoryTimestamp))
	if !d.clock.isPlausible(at, at) {
		at = d.clock.now
	}
	b.Allocations = append(b.Allocations, activity.Allocation{
		Time: at, Bytes: bytes, Device: u32(r, memoryDeviceID), Correlation: uint64(u32(r, memoryCorrelationID)),
	})
}

func device(r []byte, name string, b *activity.Batch) {
	if r[deviceIsCudaVisible] == 0 {
		return // its ID could be taken for that of a visible device
	}
	prefix, id := "GPU", [16]byte(r[deviceUUID:])
	if mig := [16]byte(r[deviceMigUUID:]); r[deviceIsMigEnabled] != 0 && mig != [16]byte{} {
		prefix, id = "MIG", mig
	}
	var uuid string
	if id != [16]byte{} {
		uuid = fmt.Sprintf("%s-%x-%x-%x-%x-%x", prefix, id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	}
	b.Devices = append(b.Devices, activity.Device{ID: u32(r, deviceID), UUID: uuid, Model: name})
}
