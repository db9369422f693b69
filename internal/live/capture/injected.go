//go:build cgo && linux && (amd64 || arm64)

package capture

/*
#include <dlfcn.h>
#include <stdlib.h>

enum { NOT_LOADED = 1, NO_FUNCTION };

static int call_injected(const char *name, int timeout_ms) {
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	if (!library) return NOT_LOADED;
	int (*function)(int) = (int (*)(int))dlsym(library, name);
	int status = function ? function(timeout_ms) : NO_FUNCTION;
	dlclose(library);
	return status;
}
*/
import "C"

import (
	"errors"
	"math"
	"time"
	"unsafe"
)

// callInjected returns the function's 0 or -1, or else why it could not be called.
func callInjected(function string, timeout time.Duration) C.int {
	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))
	return C.call_injected(name, C.int(min(timeout.Milliseconds(), math.MaxInt32)))
}

// SetInjectedPaused pauses or resumes the library of otelgpu run.
func SetInjectedPaused(paused bool, timeout time.Duration) error {
	function := "otelgpu_resume"
	if paused {
		function = "otelgpu_pause"
	}
	switch callInjected(function, timeout) {
	case 0:
		return nil
	case C.NOT_LOADED, C.NO_FUNCTION:
		return errors.New("another tool traces this process, and it has not been loaded yet or cannot be paused")
	}
	return errors.New("the library of otelgpu run did not comply: CUDA has not started, CUPTI did not answer in time, or the agent keeps it paused")
}

// FlushInjected has the library of otelgpu run, if it is in this process, hand over
// the GPU work so far. The library does that at exit, but Go runs no C exit handlers.
func FlushInjected(timeout time.Duration) error {
	if callInjected("otelgpu_flush", timeout) < 0 {
		return errors.New("the last GPU work did not reach the otelgpu agent in time")
	}
	return nil
}
