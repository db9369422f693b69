// Package tracerhook lets package otelgpuhttp look inside an otelgpu.Tracer, so that services
// which do not mount the handler link no reports, and the tracer needs no more public methods.
package tracerhook

import (
	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// Capture is a tracer that is using CUPTI.
type Capture interface {
	IsPaused() bool
	Detail() spanmap.Detail
	LosesGraphOwners() bool

	// RecordTo has all later activity added to a ring, in place of any earlier one.
	RecordTo(*recent.Ring)
}

// CaptureOf takes an *otelgpu.Tracer, and returns nil unless it is using CUPTI. Package otelgpu sets it.
var CaptureOf func(tracer any) Capture
