//go:build linux

package main

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
)

const ptx = `
.version 6.0
.target sm_52
.address_size 64
.visible .entry decode_kernel() { ret; }
` + "\x00"

// A gpu stands for a binding that needs no cgo, such as one of llama.cpp.
type gpu struct {
	driver, context, module, kernel uintptr
	err                             error // the first
}

func openGPU() (*gpu, error) {
	driver, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW)
	if err != nil {
		return nil, fmt.Errorf("there is no NVIDIA driver: %w", err)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	g := &gpu{driver: driver}
	g.call("cuInit", 0)
	g.call("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&g.context)), 0)
	g.call("cuCtxSetCurrent", g.context)
	g.call("cuModuleLoadData", uintptr(unsafe.Pointer(&g.module)), uintptr(unsafe.Pointer(unsafe.StringData(ptx))))
	g.call("cuModuleGetFunction", uintptr(unsafe.Pointer(&g.kernel)), g.module, uintptr(unsafe.Pointer(unsafe.StringData("decode_kernel\x00"))))
	return g, g.err
}

// decode launches one kernel, and does not wait for it. The goroutine must be locked
// to its thread. It works on a copy, so that each caller has an error of its own.
func (g gpu) decode(blocks int) error {
	g.call("cuCtxSetCurrent", g.context)
	g.call("cuLaunchKernel", g.kernel, uintptr(blocks), 1, 1, 128, 1, 1, 0, 0, 0, 0)
	return g.err
}

//go:uintptrescapes
func (g *gpu) call(name string, args ...uintptr) {
	var function uintptr
	if g.err == nil {
		function, g.err = purego.Dlsym(g.driver, name)
	}
	if g.err != nil {
		return
	}
	if status, _, _ := purego.SyscallN(function, args...); int32(status) != 0 {
		g.err = fmt.Errorf("%s failed with CUDA error %d", name, int32(status))
	}
}
