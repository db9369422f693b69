//go:build linux && cgo

package nvmlmetrics

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file declares the part of NVML that we use. A test holds it against NVIDIA's header.

// A library calls NVML's functions. The arguments are integers, handles and pointers.
type library interface {
	call(function string, args ...any) result
}

// A handle is an nvmlDevice_t.
type handle uintptr

// A result is an nvmlReturn_t.
type result int32

const (
	success                      result = 0
	errorNotSupported            result = 3
	errorNoPermission            result = 4
	errorNotFound                result = 6
	errorDriverNotLoaded         result = 9
	errorFunctionNotFound        result = 13
	errorGPUIsLost               result = 15
	errorResetRequired           result = 16
	errorLibRMVersionMismatch    result = 18
	errorArgumentVersionMismatch result = 25
)

func (r result) Error() string {
	switch r {
	case errorNotSupported:
		return "not supported"
	case errorNoPermission:
		return "no permission"
	case errorFunctionNotFound:
		return "the driver is too old"
	case errorGPUIsLost:
		return "the GPU is lost"
	case errorResetRequired:
		return "the GPU needs a reset"
	}
	return fmt.Sprintf("NVML error %d", int32(r))
}

const (
	deviceMIGEnable            = 1
	temperatureGPU             = 0
	clockSM                    = 1
	perfPolicyPower            = 0
	perfPolicyThermal          = 1
	memoryErrorTypeCorrected   = 0
	memoryErrorTypeUncorrected = 1
	volatileECC                = 0

	clocksEventReasonApplicationsClocksSetting = 0x2
	clocksEventReasonSwPowerCap                = 0x4
	clocksThrottleReasonHwSlowdown             = 0x8
	clocksEventReasonSyncBoost                 = 0x10
	clocksEventReasonSwThermalSlowdown         = 0x20
	clocksThrottleReasonHwThermalSlowdown      = 0x40
	clocksThrottleReasonHwPowerBrakeSlowdown   = 0x80
	clocksEventReasonDisplayClockSetting       = 0x100
)

//nolint:unused // Each field keeps NVIDIA's name, by which a test checks its offset.
type (
	utilizationRates struct{ gpu, memory uint32 }
	violationTime    struct{ referenceTime, violationTime uint64 }
	memoryInfo       struct{ total, free, used uint64 }
	memoryInfoV2     struct {
		version                     uint32
		total, reserved, free, used uint64
	}
)

// memoryV2 is what a memoryInfoV2's version must be.
const memoryV2 = uint32(unsafe.Sizeof(memoryInfoV2{})) | 2<<24

// get calls a function whose last parameter receives a value.
func get[T any](lib library, function string, args ...any) (value T, r result) {
	r = lib.call(function, append(args, &value)...)
	return value, r
}

type textBuffer [96]byte

// getText calls a function whose last parameters are a buffer and its size.
func getText(lib library, function string, args ...any) (string, result) {
	var buffer textBuffer
	r := lib.call(function, append(args, &buffer, len(buffer))...)
	return unix.ByteSliceToString(buffer[:]), r
}
