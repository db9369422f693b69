package model

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"unsafe"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/nvtx"
)

//go:embed model.ptx
var ptx string

const (
	floatSize  = 4
	blockSize  = 128 // threads
	workspaces = 8   // requests on the GPU at once
)

// gpuEngine runs the model through the CUDA driver, so that the example needs no
// toolkit. Its binding is internal to this module; otelgpu works with any other.
//
// All requests share one stream, so a request can wait behind another's kernels.
// Its "gpu summary" span then says for how long, and links to the other's trace.
type gpuEngine struct {
	device                cuda.Device
	context               cuda.Context
	stream                cuda.Stream
	linear, relu, softmax cuda.Function
	layers                []gpuLayer
	idle                  chan *workspace
}

type gpuLayer struct {
	name            string
	inputs, outputs int
	weights, bias   cuda.DevicePtr
}

// A workspace holds one request's data on its way through the model.
type workspace struct {
	host    cuda.HostMemory
	in, out cuda.DevicePtr // they swap roles after each layer
	done    cuda.Event
}

// Forward implements Engine.
func (e *gpuEngine) Forward(ctx context.Context, inputs []float32) ([]float32, error) {
	var w *workspace
	select {
	case w = <-e.idle:
		defer func() { e.idle <- w }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	rows := len(inputs) / Features
	result := w.host[:rows*Classes*floatSize]
	err := e.context.Do(func() error {
		in, out := w.in, w.out
		if err := e.stream.CopyToDevice(in, stage(w.host, inputs)); err != nil {
			return err
		}
		for i, l := range e.layers {
			if err := e.launchLayer(l, out, in, rows, i == len(e.layers)-1); err != nil {
				return err
			}
			in, out = out, in
		}
		if err := e.stream.CopyToHost(result, in); err != nil {
			return err
		}
		return e.wait(w.done)
	})
	if err != nil {
		return nil, err
	}
	return slices.Clone(floats(result)), nil
}

func (e *gpuEngine) launchLayer(l gpuLayer, out, in cuda.DevicePtr, rows int, last bool) error {
	// The range becomes a span, and the parent of the kernels that are launched inside it.
	defer nvtx.Push(l.name).Pop()

	block := cuda.Dim{X: blockSize}
	err := e.stream.Launch(e.linear, grid(l.outputs, rows), block,
		out, in, l.weights, l.bias, uint32(l.inputs), uint32(l.outputs))
	if err != nil {
		return err
	}
	if last {
		return e.stream.Launch(e.softmax, grid(rows, 1), block, out, uint32(rows), uint32(l.outputs))
	}
	return e.stream.Launch(e.relu, grid(rows*l.outputs, 1), block, out, uint32(rows*l.outputs))
}

// wait returns when the stream has done the work that it has now. Synchronizing
// the stream itself could also wait for requests that come later.
func (e *gpuEngine) wait(event cuda.Event) error {
	if err := e.stream.Record(event); err != nil {
		return err
	}
	return event.Synchronize()
}

// grid returns enough blocks for the given threads, in each of the rows.
func grid(threads, rows int) cuda.Dim {
	return cuda.Dim{X: uint32((threads + blockSize - 1) / blockSize), Y: uint32(rows)}
}

func floats(h cuda.HostMemory) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&h[0])), len(h)/floatSize)
}

// stage copies values to the start of h, and returns that part.
func stage(h cuda.HostMemory, values []float32) cuda.HostMemory {
	h = h[:len(values)*floatSize]
	copy(floats(h), values)
	return h
}

// Device implements Engine.
func (e *gpuEngine) Device() string { return e.device.Name }

// Close implements Engine. The context takes all that was made in it along.
func (e *gpuEngine) Close() error { return e.device.ReleaseContext() }

// newGPUEngine loads the model on the first GPU.
func newGPUEngine(m Model) (*gpuEngine, error) {
	if err := cuda.Init(); err != nil {
		return nil, err
	}
	devices, err := cuda.Devices()
	if err != nil {
		return nil, err
	}
	if len(devices) == 0 {
		return nil, errors.New("the driver has no GPU")
	}
	e := &gpuEngine{device: devices[0], idle: make(chan *workspace, workspaces)}
	if e.context, err = e.device.RetainContext(); err != nil {
		return nil, err
	}
	if err := e.context.Do(func() error { return e.load(m) }); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *gpuEngine) load(m Model) error {
	module, err := cuda.LoadPTX(ptx)
	if err != nil {
		return err
	}
	for name, f := range map[string]*cuda.Function{"linear": &e.linear, "relu": &e.relu, "softmax": &e.softmax} {
		if *f, err = module.Function(name); err != nil {
			return err
		}
	}
	if e.stream, err = cuda.NewStream(); err != nil {
		return err
	}
	for _, l := range m {
		parameters, err := e.upload(slices.Concat(l.weights, l.bias))
		if err != nil {
			return err
		}
		bias := parameters + cuda.DevicePtr(len(l.weights)*floatSize)
		e.layers = append(e.layers, gpuLayer{l.name, l.inputs, l.outputs, parameters, bias})
	}
	for range workspaces {
		w, err := newWorkspace()
		if err != nil {
			return err
		}
		e.idle <- w
	}
	return nil
}

func (e *gpuEngine) upload(values []float32) (cuda.DevicePtr, error) {
	host, err := cuda.AllocHost(len(values) * floatSize)
	if err != nil {
		return 0, err
	}
	p, err := cuda.Alloc(len(host))
	if err != nil {
		return 0, err
	}
	return p, errors.Join(e.stream.CopyToDevice(p, stage(host, values)), e.stream.Synchronize(), host.Free())
}

func newWorkspace() (w *workspace, err error) {
	const size = MaxRows * max(Features, hidden, Classes) * floatSize
	w = new(workspace)
	if w.host, err = cuda.AllocHost(size); err != nil {
		return nil, err
	}
	if w.in, err = cuda.Alloc(2 * size); err != nil {
		return nil, err
	}
	w.out = w.in + size
	w.done, err = cuda.NewEvent()
	return w, err
}
