package spanmap

import (
	"math"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// No process has this many devices. Any further ones count as one, with no attributes.
const maxDevices, unknownDevice = 256, math.MaxUint32

// A device is one GPU, and what ran on it.
type device struct {
	id    uint32
	index int // in the order of first sight
	*description

	onTime timeline
	late   timeline // for operations behind the sweep, which can only be set against each other
}

// A description is replaced, and never changed, when a source tells more.
type description struct{ attributes []attribute.KeyValue }

func (d *device) describe(about activity.Device) {
	d.description = new(description)
	if d.id == unknownDevice {
		return
	}
	d.attributes = []attribute.KeyValue{attr.DeviceID.Int64(int64(d.id))}
	if about.UUID != "" {
		d.attributes = append(d.attributes, attr.HardwareID.String(cleanText(about.UUID, maxShortNameBytes)))
	}
	if about.Model != "" {
		d.attributes = append(d.attributes, attr.HardwareModel.String(cleanText(about.Model, maxShortNameBytes)))
	}
}

func (w *sweeper) device(id uint32) *device {
	if w.lastDevice != nil && w.lastDevice.id == id {
		return w.lastDevice
	}
	d := w.deviceByID[id]
	if d == nil && len(w.devices) >= maxDevices {
		id, d = unknownDevice, w.deviceByID[unknownDevice]
	}
	if d == nil {
		d = &device{id: id, index: len(w.devices)}
		d.describe(activity.Device{})
		w.devices, w.deviceByID[id] = append(w.devices, d), d
	}
	w.lastDevice = d
	return d
}
