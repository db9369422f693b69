package kineto

import (
	"bytes"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// A category is what an event means to us.
type category uint8

// The categories from userRange to graph are those of the intervals that are imported.
const (
	unknown category = iota
	ignored          // known, and left out on purpose
	userRange
	apiCall
	kernel
	memcpy
	memset
	graph
	instant
	wholeTrace
)

func (k category) isInterval() bool { return userRange <= k && k <= graph }

var categories = map[string]category{
	"cpu_op": userRange, "user_annotation": userRange, "operator": userRange,
	"cuda_runtime": apiCall, "cuda_driver": apiCall, "runtime": apiCall,
	"xpu_runtime": apiCall, "xpu_driver": apiCall, "mtia_runtime": apiCall,
	"privateuse1_runtime": apiCall, "privateuse1_driver": apiCall,
	"kernel":     kernel,
	"gpu_memcpy": memcpy, "memcpy": memcpy,
	"gpu_memset": memset, "memset": memset,
	"gpu_graph":         graph, // written by otelgpu's --chrome
	"cpu_instant_event": instant,
	"trace":             wholeTrace,

	// Python frames are private, and the others repeat what calls and ranges say.
	"python_function": ignored, "gpu_user_annotation": ignored, "overhead": ignored,
	"cuda_sync": ignored, "cuda_event": ignored, "cuda_profiler_range": ignored, "external_correlation": ignored,
}

func (e *event) category() category {
	kind := categories[string(e.cat)]
	if kind != unknown || len(e.cat) == 0 {
		return kind
	}
	if e.cat[0] < 'a' { // as in 2021
		var lower [32]byte
		n := copy(lower[:], e.cat)
		for i, c := range lower[:n] {
			if 'A' <= c && c <= 'Z' {
				lower[i] += 'a' - 'A'
			}
		}
		return categories[string(lower[:n])]
	}
	// Each backend of PyTorch names its calls in this way.
	if e.correlation != nil && (bytes.HasSuffix(e.cat, []byte("_runtime")) || bytes.HasSuffix(e.cat, []byte("_driver"))) {
		return apiCall
	}
	return unknown
}

// An event holds the fields that are imported, as text in the buffer. No other
// field is ever looked at, which is what keeps paths and stacks out of spans.
type event struct {
	phase, cat, name, pid, tid, ts, dur []byte

	correlation, device, stream, bytes   []byte
	registers, sharedMemory, grid, block []byte
	inputShapes, deviceType              []byte
	graphID, process, externalID         []byte
	scopeKind, step                      []byte
	collective                           collective
}

type collective struct {
	name, dataType, elementsIn, elementsOut, groupName, groupSize []byte
}

// parse reads an event over whatever fields e has already.
func (e *event) parse(s *scanner) {
	for ok := s.enter('{'); ok && s.more('}'); {
		switch string(s.key()) {
		case "ph":
			e.phase = s.scalar()
		case "cat":
			e.cat = s.scalar()
		case "name":
			e.name = s.name()
		case "pid":
			e.pid = s.scalar()
		case "tid":
			e.tid = s.scalar()
		case "ts":
			e.ts = s.scalar()
		case "dur":
			e.dur = s.scalar()
		case "args":
			e.parseArgs(s)
		default:
			s.skip()
		}
	}
}

func (e *event) parseArgs(s *scanner) {
	for ok := s.enter('{'); ok && s.more('}'); {
		switch string(s.key()) {
		case "correlation":
			e.correlation = s.scalar()
		case "External id", "external id":
			e.externalID = s.scalar()
		case "device", "Device Id":
			e.device = s.scalar()
		case "stream":
			e.stream = s.scalar()
		case "graph id":
			e.graphID = s.scalar()
		case "otelgpu pid": // whose operation it is, where --chrome wrote several processes
			e.process = s.scalar()
		case string(attr.ScopeKind): // with the next, how --chrome marks a step
			e.scopeKind = s.scalar()
		case string(attr.Step):
			e.step = s.scalar()
		case "bytes", "Bytes":
			e.bytes = s.scalar()
		case "registers per thread":
			e.registers = s.scalar()
		case "shared memory":
			e.sharedMemory = s.scalar()
		case "grid":
			e.grid = s.raw()
		case "block":
			e.block = s.raw()
		case "Input Dims", "Input dims":
			e.inputShapes = s.raw()
		case "Device Type":
			e.deviceType = s.scalar()
		case "Collective name":
			e.collective.name = s.scalar()
		case "dtype":
			e.collective.dataType = s.scalar()
		case "In msg nelems":
			e.collective.elementsIn = s.scalar()
		case "Out msg nelems":
			e.collective.elementsOut = s.scalar()
		case "Process Group Name":
			e.collective.groupName = s.scalar()
		case "Group size":
			e.collective.groupSize = s.scalar()
		default:
			s.skip()
		}
	}
}

// dimensions reads a grid or block such as [128, 1, 1].
func dimensions(text []byte) (dims [3]uint32) {
	for i := range dims {
		var item []byte
		item, text, _ = bytes.Cut(text, []byte(","))
		dims[i] = uint32(integer(bytes.Trim(item, "[]\" \t\r\n")))
	}
	return dims
}
