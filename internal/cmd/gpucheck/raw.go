//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"encoding/binary"
	"iter"
)

// A rawRecord is one of CUPTI's records as it came. The product's decoder corrects and
// drops records, which would hide what the experiments want to see. Fields that its
// kind lacks are zero.
type rawRecord struct {
	Kind        string // CUPTI's name for it, such as "MEMCPY2", or "UNKNOWN"
	Name        string // of a kernel, call or device
	Size        int
	Correlation uint32
	Start, End  int64 // on CUPTI's clock
	Device      uint32
	Graph       uint32

	ExternalID uint64

	UUID, MIGUUID [16]byte
	Visible       bool
}

// A recordLayout has the offsets of a kind's fields, or 0 for those that it lacks. They
// have been the same since CUDA 11.8, and a test holds them to the product's decoder.
type recordLayout struct {
	kind string
	size int // up to the last field that is read

	correlation, start, end, device, graph int
	externalID                             int
	uuid, migUUID, visible                 int
}

// recordLayouts is indexed by CUpti_ActivityKind.
var recordLayouts = map[uint32]recordLayout{
	1:  {kind: "MEMCPY", size: 76, correlation: 44, start: 16, end: 24, device: 32, graph: 72},
	2:  {kind: "MEMSET", size: 76, correlation: 44, start: 16, end: 24, device: 32, graph: 72},
	4:  {kind: "DRIVER", size: 36, correlation: 32, start: 8, end: 16},
	5:  {kind: "RUNTIME", size: 36, correlation: 32, start: 8, end: 16},
	8:  {kind: "DEVICE", size: 176, device: 112, uuid: 120, visible: 144, migUUID: 160},
	10: {kind: kindKernel, size: 160, correlation: 92, start: 16, end: 24, device: 40, graph: 156},
	22: {kind: "MEMCPY2", size: 84, correlation: 60, start: 16, end: 24, device: 32, graph: 80},
	39: {kind: kindExternal, size: 20, correlation: 16, externalID: 8},
	48: {kind: "INTERNAL_LAUNCH_API", size: 36, correlation: 32, start: 8, end: 16},
	49: {kind: "MEMORY2", size: 56, correlation: 12, device: 52},
	51: {kind: "GRAPH_TRACE", size: 32, correlation: 4, start: 8, end: 16, device: 24, graph: 28},
}

// The parts of the capture stream's framing that are needed here. See stream.h in package capture.
const (
	frameHeaderSize = 8
	frameName       = 3
	frameRecord     = 4
	frameRepeat     = 9
)

var littleEndian = binary.LittleEndian

// rawRecords yields the records of a whole stream. It stops at a broken frame,
// which the product's decoder would report.
func rawRecords(data []byte) iter.Seq[rawRecord] {
	return func(yield func(rawRecord) bool) {
		names := map[uint16]string{}
		var kernels []rawRecord // those that came whole
		for rest := data; len(rest) >= 2*frameHeaderSize; {
			size, kind, slot := int(littleEndian.Uint32(rest)), littleEndian.Uint16(rest[4:]), littleEndian.Uint16(rest[6:])
			if size < 2*frameHeaderSize || size > len(rest) {
				return
			}
			body := rest[frameHeaderSize:size]
			rest = rest[size:]
			var record rawRecord
			switch {
			case kind == frameName:
				names[slot] = string(body[8:min(8+int(littleEndian.Uint32(body)), len(body))])
				continue
			case kind == frameRecord:
				if record = parseRecord(body, names[slot]); record.Kind == kindKernel {
					kernels = append(kernels, record)
				}
			case kind == frameRepeat && len(body) >= 16 && slot > 0 && int(slot) <= len(kernels):
				record = kernels[len(kernels)-int(slot)]
				record.Start, record.Correlation = int64(littleEndian.Uint64(body)), littleEndian.Uint32(body[12:])
				record.End = record.Start + int64(littleEndian.Uint32(body[8:]))
			default:
				continue
			}
			if !yield(record) {
				return
			}
		}
	}
}

func parseRecord(r []byte, name string) rawRecord {
	layout, known := recordLayouts[littleEndian.Uint32(r)]
	if !known || len(r) < layout.size {
		return rawRecord{Kind: "UNKNOWN", Size: len(r)}
	}
	field := func(offset, size int) []byte {
		if offset == 0 {
			return make([]byte, size)
		}
		return r[offset : offset+size]
	}
	u32 := func(offset int) uint32 { return littleEndian.Uint32(field(offset, 4)) }
	u64 := func(offset int) uint64 { return littleEndian.Uint64(field(offset, 8)) }
	return rawRecord{
		Kind: layout.kind, Name: name, Size: len(r),
		Correlation: u32(layout.correlation), Start: int64(u64(layout.start)), End: int64(u64(layout.end)),
		Device: u32(layout.device), Graph: u32(layout.graph), ExternalID: u64(layout.externalID),
		UUID: [16]byte(field(layout.uuid, 16)), MIGUUID: [16]byte(field(layout.migUUID, 16)), Visible: field(layout.visible, 1)[0] != 0,
	}
}
