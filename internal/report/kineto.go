package report

import (
	"cmp"
	"encoding/json"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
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

func renamed(attrs []attribute.KeyValue, names map[attribute.Key]string) args {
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
func kinetoEvent(timeline *analysis.Timeline, event int) chromeEvent {
	e, t := timeline.Events[event], timeline.TemplateOf(event)
	d := describe(timeline, t)
	out := chromeEvent{Phase: "X", Name: d.name, Args: args{}}
	for _, a := range d.attributes {
		switch a.Key {
		case attr.KernelName, attr.ThreadID, attr.HardwareModel, attr.HardwareID, attr.MemcpyDirection, attr.MemcpyPageable:
			// The name or the track says these.
		default:
			out.Args[cmp.Or(eventArgs[a.Key], string(a.Key))] = argValue(a)
		}
	}
	if hasCorrelation(t) {
		out.Args["correlation"] = e.Correlation
	}
	if t.Kind == analysis.OperationEvent || t.Kind == analysis.SummaryEvent || t.IsScope {
		out.Args["trace id"] = timeline.Traces[e.Scope].String()
	}

	switch t.Kind {
	case analysis.OperationEvent:
		out.Category, out.Name = operationCategories[t.Name.Kind], cmp.Or(t.Name.Full, d.name)
		if t.Name.Kind == correlate.KindMemcpy && t.Pageable {
			out.Name += pageableRoute(t.Name.Direction)
		}
	case analysis.CallEvent:
		out.Category = "cuda_runtime"
		if strings.HasPrefix(d.name, "cu") && !strings.HasPrefix(d.name, "cuda") {
			out.Category = "cuda_driver"
		}
	case analysis.RangeEvent:
		out.Category = "user_annotation"
	case analysis.SummaryEvent: // as the profiler shows a range on the device, which importers leave out
		out.Category, out.Name = "gpu_user_annotation", spanattr.KindOf(t.Scope)
		if t.Name != nil {
			out.Name = correlate.CleanText(t.Name.Text, correlate.MaxShortNameBytes)
		}
	case analysis.MarkEvent, analysis.AllocationEvent:
		out.Phase, out.Scope, out.Category = "i", "t", "cpu_instant_event"
	}
	return out
}

var operationCategories = [correlate.OpKinds]string{"kernel", "gpu_memcpy", "gpu_memset", "gpu_graph"}

func pageableRoute(direction activity.Direction) string {
	switch direction {
	case activity.HostToDevice:
		return " (Pageable -> Device)"
	case activity.DeviceToHost:
		return " (Device -> Pageable)"
	}
	return " (Pageable -> Pageable)"
}
