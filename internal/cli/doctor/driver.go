package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
)

const remedyDriver = "check that nvidia-smi works, look in dmesg for lines with NVRM, and reboot if the driver was just updated"

// startRemedies are for the codes with which cuInit is known to fail.
var startRemedies = map[cuda.Result]string{
	802: "start nvidia-fabricmanager, which a machine with NVSwitch needs",
	803: "libcuda and the kernel module are of different versions: reboot if the driver was just updated, or take the other libcuda out of the library path",
	804: "this GPU cannot use a forward-compatibility driver: take the toolkit's compat folder out of the library path",
}

func probeDriver(r reporter) bool {
	r.begin(checkDriver, "loading the driver, libcuda.so.1", remedyDriver)
	version, err := cuda.DriverVersion()
	path := cmp.Or(loadedLibrary("libcuda.so"), "libcuda.so.1")
	if err == nil {
		r.begin(checkDriver, "starting the driver "+path, remedyDriver)
		err = cuda.Init()
	}
	code, _ := errors.AsType[cuda.Result](err)
	switch {
	case err == nil, code == cuda.ErrNoDevice:
		return r.report(passed(checkDriver, fmt.Sprintf("%s, for CUDA up to %d.%d", path, version/1000, version%1000/10)))
	case errors.Is(err, cuda.ErrNoDriver):
		return r.report(failed(checkDriver, err.Error(), "install NVIDIA's driver, or give the container a GPU (docker run --gpus all)"))
	case code == cuda.ErrStubLibrary:
		return r.report(failed(checkDriver, path+" is the toolkit's stub, not a driver",
			"take the stubs folder, and any link to it, out of LD_LIBRARY_PATH and /etc/ld.so.conf.d"))
	case code == cuda.ErrNotFound:
		return r.report(failed(checkDriver, path+" lacks the functions of NVIDIA's driver", "take it out of the library path"))
	}
	return r.report(failed(checkDriver, fmt.Sprintf("%s does not start: %v", path, err), cmp.Or(startRemedies[code], remedyDriver)))
}

// loadedLibrary returns the path of the loaded file whose name has a prefix.
func loadedLibrary(prefix string) string {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, a message is less exact
	for line := range strings.Lines(string(maps)) {
		if at := strings.IndexByte(line, '/'); at >= 0 && strings.HasPrefix(filepath.Base(line[at:]), prefix) {
			return strings.TrimSuffix(line[at:], "\n")
		}
	}
	return ""
}

// probeDevices returns none if it has reported a failure.
func probeDevices(r reporter) []cuda.Device {
	r.begin(checkDevices, "listing the GPUs", remedyDriver)
	var devices []cuda.Device
	err := cuda.Init()
	if err == nil {
		devices, err = cuda.Devices()
	}
	visible, restricted := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	switch {
	case err != nil && !errors.Is(err, cuda.ErrNoDevice):
		r.report(failed(checkDevices, "the driver cannot list its GPUs: "+err.Error(), remedyDriver))
	case len(devices) == 0 && restricted:
		r.report(failed(checkDevices, fmt.Sprintf("the driver sees no GPU, and CUDA_VISIBLE_DEVICES is %q", visible),
			"unset CUDA_VISIBLE_DEVICES, or name a GPU that nvidia-smi -L lists"))
	case len(devices) == 0:
		r.report(failed(checkDevices, "the driver sees no GPU",
			"check that nvidia-smi lists one, that this user may open /dev/nvidia*, and that a container was given a GPU"))
	default:
		f := passed(checkDevices, fmt.Sprintf("%d visible", len(devices)))
		if restricted {
			f.Observed += fmt.Sprintf(", with CUDA_VISIBLE_DEVICES=%s", visible)
		}
		for _, d := range devices {
			f.Details = append(f.Details, fmt.Sprintf("%d: %s, compute capability %d.%d, %s", d.Ordinal, d.Name, d.Major, d.Minor, d.HardwareID()))
		}
		r.send(message{Simulated: workload.Simulated(devices[0])})
		r.report(f)
	}
	return devices
}
