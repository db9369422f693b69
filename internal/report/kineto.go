package report

import (
	"cmp"
	"encoding/json"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// processArg says whose work is on a device's track. The PyTorch profiler needs
// none, since it writes a file for each process.
const processArg = "otelgpu pid"

// The names that the PyTorch profiler has for our attributes.
var (
	distributedArgs = map[attribute.Key]string{attr.Rank: "rank", attr.WorldSize: "world_size"}

	eventArgs = map[attribute.Key]string{
		attr.DeviceID:           "device",
		attr.StreamID:           "stream",
		attr.OpBytes:            "bytes",
		attr.GraphID:            "graph id",
		attr.KernelGrid:         "grid",
		attr.KernelBlock:        "block",
		attr.KernelRegisters:    "registers per thread",
		attr.KernelSharedMemory: "shared memory",
		attr.NCCLCollective:     "Collective name",
		attr.NCCLDataType:       "dtype",
		attr.NCCLElementsIn:     "In msg nelems",
		attr.NCCLElementsOut:    "Out msg nelems",
		attr.NCCLGroupName:      "Process Group Name",
		attr.NCCLGroupSize:      "Group size",
	}
)

func renamed(attrs attributes, names map[attribute.Key]string) args {
	out := args{}
	for _, a := range attrs {
		if name, ok := names[a.Key]; ok {
			out[name] = argValue(a)
		}
	}
	return out
}

func argValue(a attribute.KeyValue) any {
	text := a.Value.String()
	if a.Key == attr.KernelGrid || a.Key == attr.KernelBlock {
		text = "[" + text + "]"
	} else if a.Value.Type() == attribute.STRING {
		return text
	}
	if !json.Valid([]byte(text)) { // such as NaN
		return text
	}
	return json.RawMessage(text)
}

// kinetoEvent names an event and its arguments as the PyTorch profiler would.
func (t *timeline) kinetoEvent(e event) chromeEvent {
	s := t.shapes.values[e.shape]
	attrs := t.attributesOf(s)
	out := chromeEvent{Phase: "X", Name: s.name, Args: args{}}
	for _, a := range attrs {
		switch a.Key {
		case attr.KernelName, attr.ThreadID, attr.HardwareModel, attr.HardwareID, attr.MemcpyDirection, attr.MemcpyPageable:
			// The name or the track says these.
		default:
			out.Args[cmp.Or(eventArgs[a.Key], string(a.Key))] = argValue(a)
		}
	}
	if e.hasCorrelation {
		out.Args["correlation"] = uint64(e.correlation)
	}
	if s.kind.isOperation() || attrs.has(attr.ScopeKind) {
		out.Args["trace id"] = t.traces.values[e.trace].String()
	}

	switch s.kind {
	case kindKernel:
		out.Category, out.Name = "kernel", cmp.Or(attrs.text(attr.KernelName), s.name)
	case kindMemcpy:
		out.Category = "gpu_memcpy"
		if attrs.flag(attr.MemcpyPageable) {
			out.Name += pageableRoute(attrs.text(attr.MemcpyDirection))
		}
	case kindMemset:
		out.Category = "gpu_memset"
	case kindGraph:
		out.Category = "gpu_graph"
	case kindCall:
		out.Category = "cuda_runtime"
		if strings.HasPrefix(s.name, "cu") && !strings.HasPrefix(s.name, "cuda") {
			out.Category = "cuda_driver"
		}
	case kindRange:
		out.Category = "user_annotation"
	case kindSummary: // as the profiler shows a range on the device, which importers leave out
		out.Category, out.Name = "gpu_user_annotation", cmp.Or(attrs.text(attr.ScopeName), attrs.text(attr.ScopeKind))
	case kindMark:
		out.Phase, out.Scope, out.Category = "i", "t", "cpu_instant_event"
	}
	return out
}

func pageableRoute(direction string) string {
	switch direction {
	case "HtoD":
		return " (Pageable -> Device)"
	case "DtoH":
		return " (Device -> Pageable)"
	}
	return " (Pageable -> Pageable)"
}
