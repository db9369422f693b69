package stream

import "iter"

// A RawRecord is one of CUPTI's records as it came, with nothing judged or left
// out. It serves to study CUPTI itself. Fields that its kind lacks are zero.
type RawRecord struct {
	Kind        string // CUPTI's name for it, such as "MEMCPY2", or "UNKNOWN"
	Name        string // of a kernel, call or device
	Size        int
	Correlation uint32
	Start, End  int64 // on CUPTI's clock
	Device      uint32
	Graph       uint32

	ExternalKind uint32
	ExternalID   uint64

	UUID, MIGUUID [16]byte
	Visible       bool
}

var kindNames = map[uint32]string{
	kindMemcpy: "MEMCPY", kindMemset: "MEMSET", kindKernel: "KERNEL", kindDriver: "DRIVER", kindRuntime: "RUNTIME",
	kindDevice: "DEVICE", kindConcurrentKernel: "CONCURRENT_KERNEL", kindMemcpy2: "MEMCPY2",
	kindExternalCorrelation: "EXTERNAL_CORRELATION", kindInternalLaunchAPI: "INTERNAL_LAUNCH_API",
	kindMemory2: "MEMORY2", kindGraphTrace: "GRAPH_TRACE",
}

// RawRecords yields the records of a whole stream. It stops at a broken frame,
// which a Decoder would report.
func RawRecords(data []byte) iter.Seq[RawRecord] {
	return func(yield func(RawRecord) bool) {
		names := map[uint16]string{}
		for rest := data; len(rest) >= 2*headerSize; {
			size, kind, slot := uint64(u32(rest, 0)), u16(rest, 4), u16(rest, 6)
			if size < 2*headerSize || size > uint64(len(rest)) {
				return
			}
			body := rest[headerSize:size]
			rest = rest[size:]
			if kind == frameName {
				names[slot] = string(body[8:min(8+uint64(u32(body, 0)), uint64(len(body)))])
			} else if kind == frameRecord && !yield(rawRecord(body, names[slot])) {
				return
			}
		}
	}
}

func rawRecord(r []byte, name string) RawRecord {
	kind := u32(r, 0)
	if kindNames[kind] == "" || len(r) < recordSize[kind] {
		return RawRecord{Kind: "UNKNOWN", Size: len(r)}
	}
	raw := RawRecord{Kind: kindNames[kind], Name: name, Size: len(r)}
	operation := func(correlation, start, end, device, graph int) {
		raw.Correlation, raw.Start, raw.End = u32(r, correlation), i64(r, start), i64(r, end)
		raw.Device, raw.Graph = u32(r, device), u32(r, graph)
	}
	switch kind {
	case kindConcurrentKernel, kindKernel:
		operation(kernelCorrelationID, kernelStart, kernelEnd, kernelDeviceID, kernelGraphID)
	case kindMemcpy, kindMemset:
		operation(memcpyCorrelationID, memcpyStart, memcpyEnd, memcpyDeviceID, memcpyGraphID)
	case kindMemcpy2:
		operation(memcpy2CorrelationID, memcpyStart, memcpyEnd, memcpyDeviceID, memcpy2GraphID)
	case kindGraphTrace:
		operation(graphCorrelationID, graphStart, graphEnd, graphDeviceID, graphGraphID)
	case kindRuntime, kindDriver, kindInternalLaunchAPI:
		raw.Correlation, raw.Start, raw.End = u32(r, apiCorrelationID), i64(r, apiStart), i64(r, apiEnd)
	case kindExternalCorrelation:
		raw.Correlation, raw.ExternalKind, raw.ExternalID = u32(r, externalCorrelationID), u32(r, externalKind), u64(r, externalID)
	case kindMemory2:
		raw.Correlation, raw.Device = u32(r, memoryCorrelationID), u32(r, memoryDeviceID)
	case kindDevice:
		raw.Device, raw.Visible = u32(r, deviceID), r[deviceIsCudaVisible] != 0
		raw.UUID, raw.MIGUUID = [16]byte(r[deviceUUID:]), [16]byte(r[deviceMigUUID:])
	}
	return raw
}
