//go:build linux && cgo

package nvmlmetrics

import (
	"fmt"
	"slices"
	"strings"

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
	lib       library
	known     map[int][]attribute.KeyValue // by index: a lost GPU cannot say who it is
	mentioned map[string]bool

	points []point
	news   []string
}

func newReader(lib library) *reader {
	return &reader{lib: lib, known: map[int][]attribute.KeyValue{}, mentioned: map[string]bool{}}
}

func (r *reader) succeeded(what string, ret result) bool {
	if ret != success {
		r.mention(what, ret.Error())
	}
	return ret == success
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
	if version, ret := getText(r.lib, "nvmlSystemGetDriverVersion"); ret == success {
		common = append(common, keyDriverVersion.String(version))
	}
	if count, ret := get[uint32](r.lib, "nvmlDeviceGetCount_v2"); r.succeeded("all devices", ret) {
		for index := range int(count) {
			r.readGPU(index, common)
		}
	}
	if len(r.news) > 0 {
		news = fmt.Errorf("nvmlmetrics: carrying on without these, on at least one device: %s", strings.Join(r.news, ", "))
	}
	return r.points, news
}

func (r *reader) readGPU(index int, common []attribute.KeyValue) {
	gpu, ret := get[handle](r.lib, "nvmlDeviceGetHandleByIndex_v2", index)
	d := device{reader: r}
	if ret == success {
		d, ret = r.identify(gpu, common)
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

func (r *reader) identify(gpu handle, common []attribute.KeyValue) (device, result) {
	d := device{reader: r, handle: gpu}
	var ret result
	if d.uuid, ret = getText(r.lib, "nvmlDeviceGetUUID", gpu); ret != success {
		return d, ret
	}
	d.attrs = append(slices.Clip(common), attr.HardwareID.String(d.uuid))
	if model, ret := getText(r.lib, "nvmlDeviceGetName", gpu); ret == success {
		d.attrs = append(d.attrs, attr.HardwareModel.String(model))
	}
	return d, success
}

func isFailure(ret result) bool {
	return ret == errorGPUIsLost || ret == errorResetRequired
}
