//go:build cgo && linux && (amd64 || arm64)

package capture

/*
#include <dlfcn.h>
#include <stdlib.h>

static int flush_injected(int timeout_ms) {
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	if (!library) return 0;
	int (*flush)(int) = (int (*)(int))dlsym(library, "otelgpu_flush");
	int status = flush ? flush(timeout_ms) : 0;
	dlclose(library);
	return status;
}
*/
import "C"

import (
	"errors"
	"math"
	"time"
)

// FlushInjected has the library of otelgpu run, if it is in this process, hand over
// the GPU work so far. The library does that at exit, but Go runs no C exit handlers.
func FlushInjected(timeout time.Duration) error {
	if C.flush_injected(C.int(min(timeout.Milliseconds(), math.MaxInt32))) != 0 {
		return errors.New("the last GPU work did not reach the otelgpu agent in time")
	}
	return nil
}
