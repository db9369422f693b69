package correlate

import (
	"math"
	"sync/atomic"

	"github.com/otelgpu/go-otelgpu/activity"
)

const (
	// MaxDevices is more than any process has. Further devices count as one.
	MaxDevices = 256

	// UnknownDevice is the ID of that one.
	UnknownDevice = math.MaxUint32
)

// A Device is one GPU of the process. It is safe for concurrent use.
type Device struct {
	ID    uint32
	Index int // counts from 0 in the order of first sight, for use in slices

	description atomic.Pointer[Description]
	lastEnd     int64 // of the operations placed so far; for the correlator alone
}

// A Description is what the source has said about a device. It never changes: when
// the source says something new, the device gets another.
type Description struct{ UUID, Model string }

// Description returns the latest description, which is empty until the source gives one.
func (d *Device) Description() *Description { return d.description.Load() }

func (d *Device) describe(about activity.Device) {
	described := Description{CleanText(about.UUID, MaxShortNameBytes), CleanText(about.Model, MaxShortNameBytes)}
	if d.ID != UnknownDevice && described != *d.Description() {
		d.description.Store(&described)
	}
}

// A deviceSet has one Device for each id. The zero deviceSet is empty.
type deviceSet struct{ byID map[uint32]*Device }

func (s *deviceSet) get(id uint32) *Device {
	if s.byID == nil {
		s.byID = map[uint32]*Device{}
	}
	if s.byID[id] == nil && len(s.byID) >= MaxDevices {
		id = UnknownDevice
	}
	if s.byID[id] == nil {
		d := &Device{ID: id, Index: len(s.byID), lastEnd: never}
		d.description.Store(new(Description))
		s.byID[id] = d
	}
	return s.byID[id]
}
