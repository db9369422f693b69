// Package cuda is a small binding of the CUDA driver API. It loads libcuda.so.1
// at run time, so building it needs no toolkit. Off Linux, or without cgo, every
// call fails with [ErrNoDriver].
//
// Call [Init] first. The driver keeps the current context per OS thread, and
// goroutines move between threads, so make the other calls inside [Context.Do].
package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
)

// ErrNoDriver matches the error of a process that cannot load the driver.
var ErrNoDriver = errors.New("no CUDA driver")

// Result is an error code of the driver. Test for one with [errors.Is].
type Result int

// The codes that callers tell apart.
const (
	ErrNotInitialized  Result = 3
	ErrStubLibrary     Result = 34
	ErrNoDevice        Result = 100
	ErrInvalidContext  Result = 201
	ErrNotFound        Result = 500 // also a function that the driver is too old to have
	errNotReady        Result = 600
	errCaptureImplicit Result = 906
)

func (r Result) Error() string {
	if text := describe(r); text != "" {
		return text
	}
	if r == ErrStubLibrary { // which cannot describe its own error
		return "CUDA_ERROR_STUB_LIBRARY: libcuda.so.1 is the toolkit's stub, not a driver"
	}
	return fmt.Sprintf("CUDA error %d", int(r))
}

const (
	attributeCapabilityMajor = 75
	attributeCapabilityMinor = 76
	streamNonBlocking        = 1
)

// Device is a GPU that this process can see.
type Device struct {
	Ordinal      int // after CUDA_VISIBLE_DEVICES
	Name         string
	UUID         UUID
	Major, Minor int  // compute capability
	IsMIG        bool // It is an instance within a GPU.

	handle int
}

// HardwareID returns the device's UUID as NVML writes it.
func (d Device) HardwareID() string {
	if d.IsMIG {
		return "MIG" + strings.TrimPrefix(d.UUID.String(), "GPU")
	}
	return d.UUID.String()
}

// UUID identifies a GPU, or a MIG instance.
type UUID [16]byte

// String returns the form that nvidia-smi shows.
func (u UUID) String() string {
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// The driver's handles. One that came from another library converts to them.
type (
	// Context owns modules, memory, streams and events on one device.
	Context uintptr
	// Module is loaded device code.
	Module uintptr
	// Function is a kernel.
	Function uintptr
	// Stream runs work in order. 0 is the current context's default stream.
	Stream uintptr
	// Event marks a point in a stream.
	Event uintptr
	// Graph is captured work, ready to launch.
	Graph uintptr
	// DevicePtr is an address in device memory.
	DevicePtr uint64
)

// HostMemory is page-locked memory from [AllocHost], or a slice of it. A copy
// goes on after its call returns, so Go's own memory will not do.
type HostMemory []byte

// Dim is the size of a grid or a block. A 0 in Y or Z means 1.
type Dim struct{ X, Y, Z uint32 }

// CaptureMode says whose stream captures forbid a thread to wait, query or allocate.
type CaptureMode int

// The capture modes.
const (
	CaptureGlobal      CaptureMode = 0 // its own, and other threads' global ones
	CaptureThreadLocal CaptureMode = 1 // its own
	CaptureRelaxed     CaptureMode = 2 // none
)

// Do calls f on one OS thread, with c as its current context, and then restores
// the thread's previous context.
func (c Context) Do(f func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := pushContext(c); err != nil {
		return err
	}
	defer func() { err = keepFirst(err, popContext()) }()
	return f()
}

// WithCaptureMode calls f on one OS thread, in the given mode. Under
// [CaptureRelaxed], querying an event spoils no capture that the event is not part of.
func WithCaptureMode(mode CaptureMode, f func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := exchangeCaptureMode(&mode); err != nil {
		return err
	}
	defer func() { err = keepFirst(err, exchangeCaptureMode(&mode)) }()
	return f()
}

// Capture returns a graph of the work that f puts on s, none of which runs.
func (s Stream) Capture(mode CaptureMode, f func() error) (graph Graph, err error) {
	runtime.LockOSThread() // a capture must end on the thread that began it
	defer runtime.UnlockOSThread()
	if err := beginCapture(s, mode); err != nil {
		return 0, err
	}
	var complete bool
	defer func() {
		var endErr error
		graph, endErr = endCapture(s, complete)
		err = keepFirst(err, endErr)
	}()
	err = f()
	complete = err == nil
	return 0, err
}

func keepFirst(err, later error) error {
	if err != nil {
		return err
	}
	return later
}
