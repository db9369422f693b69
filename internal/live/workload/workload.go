// Package workload gives a GPU work of a known size and length, with no toolkit.
// The self-test and the hardware checks compare what is traced with it.
package workload

import (
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
)

// PTX is the source of the kernels.
//
//go:embed kernels.ptx
var PTX string

// TickSymbol is the name in PTX of the kernel that spans call "tick".
const TickSymbol = "_Z4tickv"

// BufferSize is the size of a GPU's Host, A and B.
const BufferSize = 1 << 20

// Simulated reports whether a device is the simulator's, and no GPU.
func Simulated(d cuda.Device) bool { return d.Name == "Simulated GPU (otelgpu)" }

// A GPU is a device that is ready for work. It lasts as long as the process.
// Launch inside its Context's Do.
type GPU struct {
	Device  cuda.Device
	Context cuda.Context
	Stream  cuda.Stream
	Host    cuda.HostMemory
	A, B    cuda.DevicePtr

	tick, spin cuda.Function
}

// Open starts the driver, and prepares the device with the given ordinal.
func Open(ordinal int) (*GPU, error) {
	if err := cuda.Init(); err != nil {
		return nil, err
	}
	devices, err := cuda.Devices()
	if err != nil {
		return nil, err
	}
	if ordinal >= len(devices) {
		return nil, fmt.Errorf("there is no GPU %d", ordinal)
	}
	g := &GPU{Device: devices[ordinal]}
	if g.Context, err = g.Device.RetainContext(); err != nil {
		return nil, err
	}
	if err := g.Context.Do(g.prepare); err != nil {
		return nil, errors.Join(err, g.Device.ReleaseContext())
	}
	return g, nil
}

func (g *GPU) prepare() error {
	module, err := cuda.LoadPTX(PTX)
	if err != nil {
		return err
	}
	if g.tick, err = module.Function(TickSymbol); err != nil {
		return err
	}
	if g.spin, err = module.Function("spin"); err != nil {
		return err
	}
	if g.Stream, err = cuda.NewStream(); err != nil {
		return err
	}
	if g.Host, err = cuda.AllocHost(BufferSize); err != nil {
		return err
	}
	if g.A, err = cuda.Alloc(BufferSize); err != nil {
		return err
	}
	if g.B, err = cuda.Alloc(BufferSize); err != nil {
		return err
	}
	// The driver may put off loading a kernel until its first launch.
	return errors.Join(g.Tick(g.Stream, 1), g.Spin(g.Stream, 0), g.Stream.Synchronize())
}

var one = cuda.Dim{X: 1}

// Tick launches n kernels that do nothing.
func (g *GPU) Tick(s cuda.Stream, n int) error {
	for range n {
		if err := s.Launch(g.tick, one, one); err != nil {
			return err
		}
	}
	return nil
}

// Spin launches one kernel that runs for d. A GPU that drives a display may end
// any kernel after two seconds.
func (g *GPU) Spin(s cuda.Stream, d time.Duration) error {
	return s.Launch(g.spin, one, one, uint64(d))
}

// Run calls launch in the GPU's context, and waits for all work in that context.
func (g *GPU) Run(launch func() error) error {
	return g.Context.Do(func() error { return errors.Join(launch(), cuda.Synchronize()) })
}

// TickGraph captures a graph of n ticks, and runs none.
func (g *GPU) TickGraph(n int) (cuda.Graph, error) {
	return g.Stream.Capture(cuda.CaptureThreadLocal, func() error { return g.Tick(g.Stream, n) })
}
