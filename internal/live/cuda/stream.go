//go:build linux && cgo

package cuda

// #include "driver.h"
import "C"

import (
	"fmt"
	"math"
	"time"
)

// NewStream makes a stream in the current context. It does not wait for the default stream.
func NewStream() (Stream, error) {
	var s C.CUstream
	err := check("cuStreamCreate", C.otelgpu_cuStreamCreate(&s, streamNonBlocking))
	return Stream(s), err
}

// Destroy frees the stream once its work is done.
func (s Stream) Destroy() error {
	return check("cuStreamDestroy", C.otelgpu_cuStreamDestroy_v2(C.CUstream(s)))
}

// Context returns the stream's context. For a default stream that is the current one.
func (s Stream) Context() (Context, error) {
	var c C.CUcontext
	err := check("cuStreamGetCtx", C.otelgpu_cuStreamGetCtx(C.CUstream(s), &c))
	return Context(c), err
}

// Synchronize waits for the stream's work.
func (s Stream) Synchronize() error {
	return check("cuStreamSynchronize", C.otelgpu_cuStreamSynchronize(C.CUstream(s)))
}

// Launch queues a kernel. Each argument is a DevicePtr, int32, uint32, int64,
// uint64, float32 or float64, to match the kernel's parameter.
func (s Stream) Launch(f Function, grid, block Dim, args ...any) error {
	var launch struct { // one allocation, since what is passed to C escapes
		grid, block [3]C.uint32_t
		values      [C.CUDA_MAX_ARGUMENTS]C.uint64_t
	}
	if len(args) > len(launch.values) {
		return fmt.Errorf("a kernel may have %d arguments, not %d", len(launch.values), len(args))
	}
	for i, arg := range args {
		bits, ok := argumentBits(arg)
		if !ok {
			return fmt.Errorf("kernel argument %d is of type %T, not a DevicePtr or a sized number", i, arg)
		}
		launch.values[i] = C.uint64_t(bits)
	}
	launch.grid, launch.block = grid.toC(), block.toC()
	return check("cuLaunchKernel", C.otelgpu_cuda_launch(C.CUfunction(f), &launch.grid[0], &launch.block[0],
		C.CUstream(s), &launch.values[0], C.size_t(len(args))))
}

func (d Dim) toC() [3]C.uint32_t {
	return [3]C.uint32_t{C.uint32_t(d.X), C.uint32_t(max(d.Y, 1)), C.uint32_t(max(d.Z, 1))}
}

func argumentBits(arg any) (bits uint64, ok bool) {
	switch v := arg.(type) {
	case DevicePtr:
		return uint64(v), true
	case int32:
		return uint64(v), true
	case uint32:
		return uint64(v), true
	case int64:
		return uint64(v), true
	case uint64:
		return v, true
	case float32:
		return uint64(math.Float32bits(v)), true
	case float64:
		return math.Float64bits(v), true
	}
	return 0, false
}

// CopyToDevice queues a copy of all of from.
func (s Stream) CopyToDevice(to DevicePtr, from HostMemory) error {
	return check("cuMemcpyHtoDAsync",
		C.otelgpu_cuMemcpyHtoDAsync_v2(C.CUdeviceptr(to), from.pointer(), C.size_t(len(from)), C.CUstream(s)))
}

// CopyToHost queues a copy that fills to.
func (s Stream) CopyToHost(to HostMemory, from DevicePtr) error {
	return check("cuMemcpyDtoHAsync",
		C.otelgpu_cuMemcpyDtoHAsync_v2(to.pointer(), C.CUdeviceptr(from), C.size_t(len(to)), C.CUstream(s)))
}

// Copy queues a copy within device memory.
func (s Stream) Copy(to, from DevicePtr, bytes int) error {
	return check("cuMemcpyDtoDAsync",
		C.otelgpu_cuMemcpyDtoDAsync_v2(C.CUdeviceptr(to), C.CUdeviceptr(from), C.size_t(bytes), C.CUstream(s)))
}

// CopyPeer queues a copy between the device memory of two contexts.
func (s Stream) CopyPeer(to DevicePtr, toContext Context, from DevicePtr, fromContext Context, bytes int) error {
	return check("cuMemcpyPeerAsync", C.otelgpu_cuMemcpyPeerAsync(C.CUdeviceptr(to), C.CUcontext(toContext),
		C.CUdeviceptr(from), C.CUcontext(fromContext), C.size_t(bytes), C.CUstream(s)))
}

// Memset queues the filling of device memory with one byte.
func (s Stream) Memset(to DevicePtr, value byte, bytes int) error {
	return check("cuMemsetD8Async",
		C.otelgpu_cuMemsetD8Async(C.CUdeviceptr(to), C.uchar(value), C.size_t(bytes), C.CUstream(s)))
}

// NewEvent makes an event that can be timed, in the current context.
func NewEvent() (Event, error) {
	var e C.CUevent
	err := check("cuEventCreate", C.otelgpu_cuEventCreate(&e, 0))
	return Event(e), err
}

// Destroy frees the event.
func (e Event) Destroy() error {
	return check("cuEventDestroy", C.otelgpu_cuEventDestroy_v2(C.CUevent(e)))
}

// Record makes e happen when the stream has done the work that it has now.
func (s Stream) Record(e Event) error {
	return check("cuEventRecord", C.otelgpu_cuEventRecord(C.CUevent(e), C.CUstream(s)))
}

// Done reports, without waiting, whether e has happened. See [WithCaptureMode].
func (e Event) Done() (bool, error) {
	r := C.otelgpu_cuEventQuery(C.CUevent(e))
	if Result(r) == errNotReady {
		return false, nil
	}
	return r == 0, check("cuEventQuery", r)
}

// Synchronize waits until e has happened.
func (e Event) Synchronize() error {
	return check("cuEventSynchronize", C.otelgpu_cuEventSynchronize(C.CUevent(e)))
}

// Elapsed returns the time between two events that have happened, to about 0.5 µs.
func Elapsed(start, end Event) (time.Duration, error) {
	var ms C.float
	err := check("cuEventElapsedTime", C.otelgpu_cuEventElapsedTime(&ms, C.CUevent(start), C.CUevent(end)))
	return time.Duration(float64(ms) * float64(time.Millisecond)), err
}

// Capturing reports whether work put on s now would join or spoil a stream capture.
func (s Stream) Capturing() (bool, error) {
	var status C.CUstreamCaptureStatus
	r := C.otelgpu_cuStreamIsCapturing(C.CUstream(s), &status)
	if Result(r) == errCaptureImplicit { // the default stream, while a stream that it waits for is capturing
		return true, nil
	}
	return status != 0, check("cuStreamIsCapturing", r)
}

func exchangeCaptureMode(mode *CaptureMode) error {
	m := C.CUstreamCaptureMode(*mode)
	err := check("cuThreadExchangeStreamCaptureMode", C.otelgpu_cuThreadExchangeStreamCaptureMode(&m))
	*mode = CaptureMode(m)
	return err
}

func beginCapture(s Stream, mode CaptureMode) error {
	return check("cuStreamBeginCapture", C.otelgpu_cuStreamBeginCapture_v2(C.CUstream(s), C.CUstreamCaptureMode(mode)))
}

func endCapture(s Stream, instantiate bool) (Graph, error) {
	var template C.CUgraph
	if err := check("cuStreamEndCapture", C.otelgpu_cuStreamEndCapture(C.CUstream(s), &template)); err != nil {
		return 0, err
	}
	defer C.otelgpu_cuGraphDestroy(template)
	if !instantiate {
		return 0, nil
	}
	var g C.CUgraphExec
	err := check("cuGraphInstantiate", C.otelgpu_cuGraphInstantiateWithFlags(&g, template, 0))
	return Graph(g), err
}

// LaunchGraph queues all the work of g.
func (s Stream) LaunchGraph(g Graph) error {
	return check("cuGraphLaunch", C.otelgpu_cuGraphLaunch(C.CUgraphExec(g), C.CUstream(s)))
}

// Destroy frees the graph.
func (g Graph) Destroy() error {
	return check("cuGraphExecDestroy", C.otelgpu_cuGraphExecDestroy(C.CUgraphExec(g)))
}
