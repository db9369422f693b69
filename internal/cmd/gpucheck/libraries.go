//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"fmt"
	"path/filepath"

	"github.com/ebitengine/purego"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
)

// bind fills each function variable from a library, by name.
func bind(path string, functions map[string]any) error {
	library, err := purego.Dlopen(path, purego.RTLD_LAZY)
	if err != nil {
		return err
	}
	for name, function := range functions {
		address, err := purego.Dlsym(library, name)
		if err != nil {
			return err
		}
		purego.RegisterFunc(function, address)
	}
	return nil
}

func status(function string, code int32) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s returned %d", function, code)
}

// cudart is the CUDA runtime, through which most programs launch. It works in the
// thread's current context.
type cudart struct {
	memsetAsync      func(to cuda.DevicePtr, value int32, bytes uint64, s cuda.Stream) int32
	graphLaunch      func(g cuda.Graph, s cuda.Stream) int32
	libraryLoadData  func(library *uintptr, code string, jitOptions, jitValues uintptr, jitCount uint32, options, values uintptr, count uint32) int32
	libraryGetKernel func(kernel *uintptr, library uintptr, name string) int32
	// On amd64 and arm64 alike, a dim3 goes in two registers.
	launchKernel func(kernel uintptr, gridXY, gridZ, blockXY, blockZ uint64, arguments uintptr, sharedMemory uint64, s cuda.Stream) int32

	kernel uintptr // zero if the driver is too old to give the runtime PTX
}

// openRuntime loads the runtime that goes with CUPTI. If there is none that works,
// it says so and returns nil.
func openRuntime(gpu *workload.GPU) *cudart {
	info, rt := loaded(), new(cudart)
	major := max(uint32(info.CUPTI)/10000, 12)
	name := fmt.Sprintf("libcudart.so.%d", major)
	functions := map[string]any{
		"cudaMemsetAsync": &rt.memsetAsync, "cudaGraphLaunch": &rt.graphLaunch, "cudaLaunchKernel": &rt.launchKernel,
		"cudaLibraryLoadData": &rt.libraryLoadData, "cudaLibraryGetKernel": &rt.libraryGetKernel,
	}
	var err error
	for _, folder := range []string{filepath.Dir(info.Library.Path), "", beside(fmt.Sprintf("../lib/cuda%d", major))} {
		if err = bind(filepath.Join(folder, name), functions); err == nil {
			break
		}
	}
	if err == nil { // The runtime starts with its first call, which is kept out of the scopes.
		err = gpu.Run(func() error { return rt.memset(gpu) })
	}
	if err != nil {
		skip("launches through the runtime API, as %s does not work here: %v", name, err)
		return nil
	}
	if err := gpu.Run(func() error { return rt.loadKernel(gpu) }); err != nil {
		skip("cudaLaunchKernel, as the runtime could not load PTX: %v", err)
		rt.kernel = 0
	}
	return rt
}

func (rt *cudart) loadKernel(gpu *workload.GPU) error {
	var library uintptr
	if err := status("cudaLibraryLoadData", rt.libraryLoadData(&library, ptx, 0, 0, 0, 0, 0, 0)); err != nil {
		return err
	}
	if err := status("cudaLibraryGetKernel", rt.libraryGetKernel(&rt.kernel, library, workload.TickSymbol)); err != nil {
		return err
	}
	return rt.tick(gpu)
}

// ptx ends in a zero, so that it is passed without a copy, and lasts: loading can be lazy.
var ptx = workload.PTX + "\x00"

func (rt *cudart) memset(gpu *workload.GPU) error {
	return status("cudaMemsetAsync", rt.memsetAsync(gpu.A, 0, workload.BufferSize, gpu.Stream))
}

func (rt *cudart) tick(gpu *workload.GPU) error {
	const oneByOne = 1<<32 | 1
	return status("cudaLaunchKernel", rt.launchKernel(rt.kernel, oneByOne, 1, oneByOne, 1, 0, 0, gpu.Stream))
}

// rawCUPTI has the calls that the product would not make in this way.
type rawCUPTI struct {
	push              func(kind int32, id uint64) int32
	pop               func(kind int32, id *uint64) int32
	enable, disable   func(kind int32) int32
	subscribe         func(subscriber *uintptr, callback, user uintptr) int32
	setAttribute      func(attribute int32, size *uintptr, value *uint8) int32
	registerCallbacks func(requested, completed uintptr) int32
	flushAll          func(flag uint32) int32
	nextRecord        func(buffer *byte, valid uintptr, record **byte) int32
}

// CUPTI's constants.
const (
	externalKindCustom2 = 5

	activityKindMemcpy  = 1
	activityKindMemset  = 2
	activityKindDriver  = 4
	activityKindKernel  = 10 // CONCURRENT_KERNEL
	activityKindMemcpy2 = 22

	attributePerThreadBuffers = 9
	flushForced               = 1

	cupti128 = 26 // the API version of CUDA 12.8
)

func openRawCUPTI() (*rawCUPTI, error) {
	c := new(rawCUPTI)
	return c, bind(loaded().Library.Path, map[string]any{
		"cuptiActivityPushExternalCorrelationId": &c.push,
		"cuptiActivityPopExternalCorrelationId":  &c.pop,
		"cuptiActivityEnable":                    &c.enable,
		"cuptiActivityDisable":                   &c.disable,
		"cuptiSubscribe":                         &c.subscribe,
		"cuptiActivitySetAttribute":              &c.setAttribute,
		"cuptiActivityRegisterCallbacks":         &c.registerCallbacks,
		"cuptiActivityFlushAll":                  &c.flushAll,
		"cuptiActivityGetNextRecord":             &c.nextRecord,
	})
}

func (c *rawCUPTI) flush(forced bool) error {
	var flag uint32
	if forced {
		flag = flushForced
	}
	return status("cuptiActivityFlushAll", c.flushAll(flag))
}
