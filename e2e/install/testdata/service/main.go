// Service is a user's program: it launches three kernels on the simulator for one
// request, whose trace context is its argument.
package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>

static int launch(void) {
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	if (!driver) return 0;
	uint32_t (*kernel)(const char *, uint64_t, uint32_t) = dlsym(driver, "cudasim_kernel");
	void (*synchronize)(void) = dlsym(driver, "cudasim_synchronize");
	int ok = kernel("embed", 1000, 0) && kernel("attend", 1000, 0) && kernel("score", 1000, 0);
	synchronize();
	return ok;
}
*/
import "C"

import (
	"context"
	"errors"
	"log"
	"os"

	"go.opentelemetry.io/otel/propagation"

	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func main() {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": os.Args[1]})
	gpu, err := otelgpu.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	err = otelgpu.Do(ctx, func() error {
		if C.launch() == 0 {
			return errors.New("the kernels were not launched")
		}
		return nil
	})
	if err := errors.Join(err, gpu.Shutdown(ctx)); err != nil {
		log.Fatal(err)
	}
}
