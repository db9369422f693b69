//go:build linux && cgo

package nvmlmetrics

import "go.opentelemetry.io/otel/attribute"

// These names are a contract with users. Tests hold docs/device-metrics.md to
// this file, and hw.* to the OpenTelemetry conventions. What those do not cover
// is under gpu.*, since others should not add to their namespace.

type kind string

const (
	gauge         kind = "gauge"
	counter       kind = "counter"
	upDownCounter kind = "up-down counter"
)

type instrument struct {
	name        string
	kind        kind
	unit        string
	description string
}

var (
	utilization       = &instrument{"hw.gpu.utilization", gauge, "1", "Fraction of time spent in a specific task."}
	memoryLimit       = &instrument{"hw.gpu.memory.limit", upDownCounter, "By", "Size of the GPU memory."}
	memoryUsage       = &instrument{"hw.gpu.memory.usage", upDownCounter, "By", "GPU memory used."}
	memoryUtilization = &instrument{"hw.gpu.memory.utilization", gauge, "1", "Fraction of GPU memory used."}
	power             = &instrument{"hw.power", gauge, "W", "Instantaneous power consumed by the component."}
	energy            = &instrument{"hw.energy", counter, "J", "Energy consumed by the component."}
	temperature       = &instrument{"hw.temperature", gauge, "Cel", "Temperature in degrees Celsius."}
	errorCount        = &instrument{"hw.errors", counter, "{error}", "Number of errors encountered by the component."}
	status            = &instrument{"hw.status", upDownCounter, "1", "Operational status: `1` (true) or `0` (false) for each of the possible states."}
	powerLimit        = &instrument{"gpu.power.limit", gauge, "W", "Power at which the GPU lowers its clocks."}
	clockFrequency    = &instrument{"gpu.clock.frequency", gauge, "Hz", "Clock rate of the streaming multiprocessors."}
	throttleActive    = &instrument{"gpu.throttle.active", gauge, "{state}", "Whether a reason holds the clocks down now: 1 or 0."}
	throttleTime      = &instrument{"gpu.throttle.time", counter, "s", "Time for which a reason has held the clocks down."}

	instruments = []*instrument{
		utilization, memoryLimit, memoryUsage, memoryUtilization, power, energy, temperature,
		errorCount, status, powerLimit, clockFrequency, throttleActive, throttleTime,
	}
)

// Attributes, beside attr.HardwareID and attr.HardwareModel.
const (
	keyType          attribute.Key = "hw.type"
	keyVendor        attribute.Key = "hw.vendor"
	keyDriverVersion attribute.Key = "hw.driver_version"
	keyParent        attribute.Key = "hw.parent"
	keyTask          attribute.Key = "hw.gpu.task"
	keyState         attribute.Key = "hw.state"
	keyErrorType     attribute.Key = "error.type"
	keyReason        attribute.Key = "gpu.throttle.reason"
)

var (
	typeGPU      = keyType.String("gpu")
	vendorNVIDIA = keyVendor.String("NVIDIA")
	taskGeneral  = keyTask.String("general")

	stateOK       = keyState.String("ok")
	stateDegraded = keyState.String("degraded")
	stateFailed   = keyState.String("failed")

	errorCorrected   = keyErrorType.String("corrected")
	errorUncorrected = keyErrorType.String("uncorrected")
	errorPCIeReplay  = keyErrorType.String("pcie_replay")

	reasonPower    = keyReason.String("power")
	reasonThermal  = keyReason.String("thermal")
	reasonHardware = keyReason.String("hardware")
	reasonSetting  = keyReason.String("setting")
)
