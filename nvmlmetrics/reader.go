//go:build linux && cgo

package nvmlmetrics

import (
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// A point is one value of an instrument.
type point struct {
	instrument *instrument
	value      float64
	attrs      []attribute.KeyValue
}

// A reader asks NVML about its devices. It lists them afresh each time, since MIG
// instances come and go. It is not safe for concurrent use.
type reader struct {
	lib       nvml.Interface
	symbols   map[string]bool
	known     map[int][]attribute.KeyValue // by index: a lost GPU cannot say who it is
	mentioned map[string]bool

	points []point
	news   []string
}

func newReader(lib nvml.Interface) *reader {
	return &reader{lib: lib, symbols: map[string]bool{}, known: map[int][]attribute.KeyValue{}, mentioned: map[string]bool{}}
}

// has must precede the call of any function that a driver may lack: go-nvml binds
// lazily, so calling a missing one ends the process.
func (r *reader) has(symbol string) bool {
	found, asked := r.symbols[symbol]
	if !asked {
		found = r.lib.Extensions().LookupSymbol(symbol) == nil
		r.symbols[symbol] = found
	}
	return found
}

// need is has, for a function without which something is left out.
func (r *reader) need(what, symbol string) bool {
	if !r.has(symbol) {
		r.mention(what, "the driver is too old")
	}
	return r.has(symbol)
}

func (r *reader) succeeded(what string, ret nvml.Return) bool {
	switch ret {
	case nvml.SUCCESS:
		return true
	case nvml.ERROR_NOT_SUPPORTED:
		r.mention(what, "not supported")
	default:
		r.mention(what, ret.Error())
	}
	return false
}

func (r *reader) mention(what, why string) {
	if item := fmt.Sprintf("%s (%s)", what, why); !r.mentioned[item] {
		r.mentioned[item] = true
		r.news = append(r.news, item)
	}
}

// read returns all that it can, and one note on what has not been missed before.
func (r *reader) read() (points []point, news error) {
	r.points, r.news = nil, nil
	common := []attribute.KeyValue{typeGPU, vendorNVIDIA}
	if version, ret := r.lib.SystemGetDriverVersion(); ret == nvml.SUCCESS {
		common = append(common, keyDriverVersion.String(version))
	}
	if count, ret := r.lib.DeviceGetCount(); r.succeeded("all devices", ret) {
		for index := range count {
			r.readGPU(index, common)
		}
	}
	if len(r.news) > 0 {
		news = fmt.Errorf("nvmlmetrics: carrying on without these, on at least one device: %s", strings.Join(r.news, ", "))
	}
	return r.points, news
}

func (r *reader) readGPU(index int, common []attribute.KeyValue) {
	handle, ret := r.lib.DeviceGetHandleByIndex(index)
	d := device{reader: r}
	if ret == nvml.SUCCESS {
		d, ret = r.identify(handle, common)
	}
	if !r.succeeded(fmt.Sprintf("GPU %d", index), ret) {
		if d.attrs = r.known[index]; d.attrs != nil && isFailure(ret) {
			d.failed = true
			d.addStatus()
		}
		return
	}
	r.known[index] = d.attrs

	if d.isPartitioned() {
		d.readInstances(common)
	} else {
		d.readUtilization() // NVML has none under MIG
	}
	d.readMemory()
	d.readPower()
	d.readTemperature()
	d.readClock()
	d.readThrottling()
	d.readErrors()
	d.addStatus()
}

func (r *reader) identify(handle nvml.Device, common []attribute.KeyValue) (device, nvml.Return) {
	d := device{reader: r, handle: handle}
	var ret nvml.Return
	if d.uuid, ret = handle.GetUUID(); ret != nvml.SUCCESS {
		return d, ret
	}
	d.attrs = append(slices.Clip(common), attr.HardwareID.String(d.uuid))
	if model, ret := handle.GetName(); ret == nvml.SUCCESS {
		d.attrs = append(d.attrs, attr.HardwareModel.String(model))
	}
	return d, nvml.SUCCESS
}

func isFailure(ret nvml.Return) bool {
	return ret == nvml.ERROR_GPU_IS_LOST || ret == nvml.ERROR_RESET_REQUIRED
}
