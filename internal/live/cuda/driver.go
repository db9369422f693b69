//go:build linux && cgo

package cuda

// #cgo LDFLAGS: -ldl
// #include "driver.h"
import "C"

import (
	"fmt"
	"sync"
	"unsafe"
)

var load = sync.OnceValue(func() error {
	var message [512]C.char
	if C.otelgpu_cuda_load(&message[0], C.size_t(len(message))) == 0 {
		return fmt.Errorf("%w: %s", ErrNoDriver, C.GoString(&message[0]))
	}
	return nil
})

func check(function string, r C.CUresult) error {
	if r == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", function, Result(r))
}

func describe(r Result) string {
	var name, text *C.char
	if C.otelgpu_cuGetErrorName(C.CUresult(r), &name) != 0 || C.otelgpu_cuGetErrorString(C.CUresult(r), &text) != 0 {
		return ""
	}
	return C.GoString(name) + ": " + C.GoString(text)
}

// Init loads and starts the driver. It may be called again.
func Init() error {
	if err := load(); err != nil {
		return err
	}
	return check("cuInit", C.otelgpu_cuInit(0))
}

// DriverVersion returns the newest CUDA version that the driver supports, such as
// 12040 for 12.4. It needs no [Init], and works with no device.
func DriverVersion() (int, error) {
	if err := load(); err != nil {
		return 0, err
	}
	var version C.int
	err := check("cuDriverGetVersion", C.otelgpu_cuDriverGetVersion(&version))
	return int(version), err
}

// Devices lists the visible GPUs by ordinal.
func Devices() ([]Device, error) {
	var count C.int
	if err := check("cuDeviceGetCount", C.otelgpu_cuDeviceGetCount(&count)); err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for i := range devices {
		var err error
		if devices[i], err = device(i); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func device(ordinal int) (Device, error) {
	var (
		d            C.CUdevice
		name         [256]C.char
		uuid, gpu    UUID
		major, minor C.int
	)
	if err := check("cuDeviceGet", C.otelgpu_cuDeviceGet(&d, C.int(ordinal))); err != nil {
		return Device{}, err
	}
	for _, err := range []error{
		check("cuDeviceGetName", C.otelgpu_cuDeviceGetName(&name[0], C.int(len(name)-1), d)),
		check("cuDeviceGetUuid", C.otelgpu_cuDeviceGetUuid_v2((*C.CUuuid)(unsafe.Pointer(&uuid)), d)),
		check("cuDeviceGetAttribute", C.otelgpu_cuDeviceGetAttribute(&major, attributeCapabilityMajor, d)),
		check("cuDeviceGetAttribute", C.otelgpu_cuDeviceGetAttribute(&minor, attributeCapabilityMinor, d)),
	} {
		if err != nil {
			return Device{}, err
		}
	}
	// The first version of the call names the whole GPU, and the second the MIG instance if it is one.
	isMIG := C.otelgpu_cuDeviceGetUuid((*C.CUuuid)(unsafe.Pointer(&gpu)), d) == 0 && gpu != uuid
	return Device{ordinal, C.GoString(&name[0]), uuid, int(major), int(minor), isMIG, int(d)}, nil
}

// RetainContext returns the device's primary context, which the CUDA runtime uses too.
func (d Device) RetainContext() (Context, error) {
	var c C.CUcontext
	err := check("cuDevicePrimaryCtxRetain", C.otelgpu_cuDevicePrimaryCtxRetain(&c, C.CUdevice(d.handle)))
	return Context(c), err
}

// ReleaseContext undoes RetainContext. The last release frees all that the context owns.
func (d Device) ReleaseContext() error {
	return check("cuDevicePrimaryCtxRelease", C.otelgpu_cuDevicePrimaryCtxRelease_v2(C.CUdevice(d.handle)))
}

func pushContext(c Context) error {
	return check("cuCtxPushCurrent", C.otelgpu_cuCtxPushCurrent_v2(C.CUcontext(c)))
}

func popContext() error {
	var c C.CUcontext
	return check("cuCtxPopCurrent", C.otelgpu_cuCtxPopCurrent_v2(&c))
}

// CurrentContext returns the context of this OS thread, or 0.
func CurrentContext() (Context, error) {
	var c C.CUcontext
	err := check("cuCtxGetCurrent", C.otelgpu_cuCtxGetCurrent(&c))
	return Context(c), err
}

// CurrentDevice returns the ordinal of the current context's device.
func CurrentDevice() (int, error) {
	var d C.CUdevice
	err := check("cuCtxGetDevice", C.otelgpu_cuCtxGetDevice(&d))
	return int(d), err
}

// Synchronize waits for all the work of the current context.
func Synchronize() error { return check("cuCtxSynchronize", C.otelgpu_cuCtxSynchronize()) }

// EnablePeerAccess lets the current context reach the memory of c, on another device.
func (c Context) EnablePeerAccess() error {
	return check("cuCtxEnablePeerAccess", C.otelgpu_cuCtxEnablePeerAccess(C.CUcontext(c), 0))
}

// Memory returns the free and the total bytes of the current context's device.
func Memory() (free, total int, err error) {
	var f, t C.size_t
	err = check("cuMemGetInfo", C.otelgpu_cuMemGetInfo_v2(&f, &t))
	return int(f), int(t), err
}

// LoadPTX compiles PTX for the current context's device.
func LoadPTX(ptx string) (Module, error) {
	var m C.CUmodule
	err := check("cuModuleLoadData", C.otelgpu_cuModuleLoadData(&m, unsafe.Pointer(cString(ptx))))
	return Module(m), err
}

// Unload frees the module and its functions.
func (m Module) Unload() error {
	return check("cuModuleUnload", C.otelgpu_cuModuleUnload(C.CUmodule(m)))
}

// Function finds a kernel by name.
func (m Module) Function(name string) (Function, error) {
	var f C.CUfunction
	err := check("cuModuleGetFunction "+name, C.otelgpu_cuModuleGetFunction(&f, C.CUmodule(m), cString(name)))
	return Function(f), err
}

// Alloc allocates device memory in the current context.
func Alloc(bytes int) (DevicePtr, error) {
	var p C.CUdeviceptr
	err := check("cuMemAlloc", C.otelgpu_cuMemAlloc_v2(&p, C.size_t(bytes)))
	return DevicePtr(p), err
}

// Free releases what Alloc returned.
func (p DevicePtr) Free() error { return check("cuMemFree", C.otelgpu_cuMemFree_v2(C.CUdeviceptr(p))) }

// AllocHost allocates page-locked host memory.
func AllocHost(bytes int) (HostMemory, error) {
	var p unsafe.Pointer
	if err := check("cuMemAllocHost", C.otelgpu_cuMemAllocHost_v2(&p, C.size_t(bytes))); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(p), bytes), nil
}

// Free releases what AllocHost returned.
func (h HostMemory) Free() error { return check("cuMemFreeHost", C.otelgpu_cuMemFreeHost(h.pointer())) }

func (h HostMemory) pointer() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(h)) }

// cString is for arguments that the driver does not keep.
func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(s + "\x00"))) }
