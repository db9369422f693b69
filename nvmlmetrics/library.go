//go:build linux && cgo

package nvmlmetrics

import (
	"context"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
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

// load keeps the library in memory for good. go-nvml would unload it at shutdown,
// leaving its lazily bound calls pointing at nothing after a second Start.
func load(path string) (nvml.Interface, error) {
	if err := dl.New(path, dl.RTLD_LAZY|dl.RTLD_GLOBAL).Open(); err != nil {
		return nil, fmt.Errorf("%w: %w. Install the NVIDIA driver; in a container, add utility to NVIDIA_DRIVER_CAPABILITIES", ErrUnavailable, err)
	}
	return nvml.New(nvml.WithLibraryPath(path)), nil
}

func initialise(lib nvml.Interface) error {
	ret := lib.Init()
	switch ret {
	case nvml.SUCCESS:
		return nil
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return fmt.Errorf("%w: the NVIDIA driver is not loaded, or %s is the CUDA toolkit's stub. Check that nvidia-smi works, and take any stubs folder off LD_LIBRARY_PATH", ErrUnavailable, libraryName)
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return fmt.Errorf("%w: %s and the loaded driver differ in version. Reboot after upgrading the driver", ErrUnavailable, libraryName)
	case nvml.ERROR_NO_PERMISSION:
		return fmt.Errorf("%w: this process may not use the driver. Give it access to /dev/nvidia*", ErrUnavailable)
	}
	return fmt.Errorf("%w: NVML did not start (%w). Check that nvidia-smi works", ErrUnavailable, ret)
}
