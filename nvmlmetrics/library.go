//go:build linux && cgo

package nvmlmetrics

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
)

const libraryName = "libnvidia-ml.so.1"

func start(meter metric.Meter) (func(context.Context) error, error) {
	lib, err := load(libraryName)
	if err != nil {
		return nil, err
	}
	c, err := newCollector(lib, meter, otel.Handle)
	if err != nil {
		return nil, err
	}
	return c.stop, nil
}

func load(path string) (library, error) {
	lib, err := openLibrary(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w. Install the NVIDIA driver; in a container, add utility to NVIDIA_DRIVER_CAPABILITIES", ErrUnavailable, err)
	}
	return lib, nil
}

func initialise(lib library) error {
	ret := lib.call("nvmlInit_v2")
	switch ret {
	case success:
		return nil
	case errorDriverNotLoaded:
		return fmt.Errorf("%w: the NVIDIA driver is not loaded, or %s is the CUDA toolkit's stub. Check that nvidia-smi works, and take any stubs folder off LD_LIBRARY_PATH", ErrUnavailable, libraryName)
	case errorLibRMVersionMismatch:
		return fmt.Errorf("%w: %s and the loaded driver differ in version. Reboot after upgrading the driver", ErrUnavailable, libraryName)
	case errorNoPermission:
		return fmt.Errorf("%w: this process may not use the driver. Give it access to /dev/nvidia*", ErrUnavailable)
	}
	return fmt.Errorf("%w: NVML did not start (%w). Check that nvidia-smi works", ErrUnavailable, ret)
}
