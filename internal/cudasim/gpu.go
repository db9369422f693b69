package cudasim

import (
	"fmt"
	"runtime"
	"sync"
	"time"
	"unsafe"
)

// Kind is what an operation does.
type Kind uint32

// The kinds of operation.
const (
	Kernel Kind = iota
	CopyHtoD
	CopyDtoH
	CopyDtoD
	CopyHtoH
	CopyPeer // to the next device; a MEMCPY2 record
	Memset
)

// Op is an operation for the GPU. It runs for exactly Duration, once its stream
// and an engine are free.
type Op struct {
	Kind     Kind
	Name     string // of a kernel, as CUPTI is to report it
	Duration time.Duration
	Bytes    uint64
	Device   uint32 // the CUDA ordinal
	// Stream 0 is the default stream, which CUPTI reports as 7. Any other
	// number is made on first use, and reported as it is.
	Stream      uint32
	Grid, Block [3]uint32
}

// cOp is cudasim_op.
type cOp struct {
	name                 uintptr
	duration             time.Duration
	bytes                uint64
	kind, device, stream uint32
	grid, block          [3]uint32
}

// GPU plays the application in a process that runs on the simulator. Its methods
// make CUDA calls on the calling thread, and are safe for concurrent use. They
// panic if the call fails, as when there is no such device.
type GPU struct {
	names sync.Map // string to C string

	set              func(string, int64)
	get              func(string) int64
	intern           func(string) uintptr
	launch           func([]cOp, int) uint32
	launchFromThread func([]cOp, int) uint32
	launchEach       func([]cOp, int)
	bulk             func([]cOp, int, int)
	call             func(string) uint32
	graph            func([]cOp, int) uintptr
	graphLaunch      func(uintptr, uint32, uint32) uint32
	beginCapture     func(uint32, uint32) int32
	endCapture       func(uint32, uint32) uintptr
	alloc            func(uint32, uint64) uint64
	free             func(uint64) int32
	synchronize      func()
	stream           func(uint32, uint32) uintptr
	fork             func() int32
	setCompute       func(uintptr)
	readTruth        func([]cTruth, int) int
}

// Open connects to the simulator, in a process that has the environment from
// [Build] or [Env]. CUDA starts with the first call that needs it, so launching
// something before a tracer starts makes that tracer attach late.
func Open() (*GPU, error) {
	g := new(GPU)
	err := bind("libcudasim.so", map[string]any{
		"cudasim_set":                &g.set,
		"cudasim_get":                &g.get,
		"cudasim_intern":             &g.intern,
		"cudasim_launch":             &g.launch,
		"cudasim_launch_from_thread": &g.launchFromThread,
		"cudasim_launch_each":        &g.launchEach,
		"cudasim_bulk":               &g.bulk,
		"cudasim_call":               &g.call,
		"cudasim_graph":              &g.graph,
		"cudasim_graph_launch":       &g.graphLaunch,
		"cudasim_begin_capture":      &g.beginCapture,
		"cudasim_end_capture":        &g.endCapture,
		"cudasim_alloc":              &g.alloc,
		"cudasim_free":               &g.free,
		"cudasim_synchronize":        &g.synchronize,
		"cudasim_stream":             &g.stream,
		"cudasim_set_compute":        &g.setCompute,
		"cudasim_fork":               &g.fork,
		"cudasim_read_truth":         &g.readTruth,
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Set changes a setting.
func (g *GPU) Set(s Setting, value int64) { g.set(string(s), value) }

// Kernel launches a kernel on the default stream, and returns the call's correlation id.
func (g *GPU) Kernel(name string, d time.Duration) uint32 {
	return g.Launch(Op{Name: name, Duration: d})
}

// Launch makes one API call that starts all of ops, and returns its correlation id.
func (g *GPU) Launch(ops ...Op) uint32 {
	return nonzero("the launch", g.launch(g.toC(ops), len(ops)))
}

// LaunchFromThread is Launch on a new C thread, as a library's worker would make it.
func (g *GPU) LaunchFromThread(ops ...Op) uint32 {
	return nonzero("the launch", g.launchFromThread(g.toC(ops), len(ops)))
}

// Bulk launches op count times without leaving C, at perSecond or, if that is 0,
// as fast as the GPU runs it. [Counts.CPU] has the simulator's share of the cost.
func (g *GPU) Bulk(op Op, count, perSecond int) {
	g.Stream(op.Device, op.Stream)
	g.bulk(g.toC([]Op{op}), count, perSecond)
}

// Sequence returns a function that launches each of ops with a call of its own,
// without leaving C. [Counts.CPU] has the simulator's share of the cost.
func (g *GPU) Sequence(ops ...Op) (launch func()) {
	converted := g.toC(ops)
	return func() { g.launchEach(converted, len(converted)) }
}

// Call makes an API call that starts no work, such as "cudaGetDevice" or "cuCtxGetCurrent".
func (g *GPU) Call(api string) uint32 { return nonzero(api, g.call(api)) }

// Synchronize waits until every device has finished its work.
func (g *GPU) Synchronize() { g.synchronize() }

// Alloc allocates device memory and returns its address.
func (g *GPU) Alloc(device uint32, bytes uint64) uint64 {
	return nonzero("the allocation", g.alloc(device, bytes))
}

// Free releases what Alloc returned.
func (g *GPU) Free(address uint64) { succeed("freeing memory", g.free(address)) }

// Stream returns a stream's handle for the driver API.
func (g *GPU) Stream(device, stream uint32) uintptr {
	return nonzero("making the stream", g.stream(device, stream))
}

// Compute has f do the work of each kernel that is launched with cuLaunchKernel,
// outside a capture. Device addresses are host addresses, and param(i) points to
// the kernel's ith argument.
func (g *GPU) Compute(f func(kernel Op, param func(i int) unsafe.Pointer)) {
	g.setCompute(callback(func(kernel *cOp, params *unsafe.Pointer) {
		f(kernel.toGo(), func(i int) unsafe.Pointer { return unsafe.Slice(params, i+1)[i] })
	}))
}

// Fork forks a child that runs C's exit handlers, and returns its wait status.
func (g *GPU) Fork() int { return int(g.fork()) }

// Graph is an executable CUDA graph.
type Graph struct {
	gpu    *GPU
	handle uintptr
}

// NewGraph makes a graph. Nodes on stream 0 run in order on the stream that the
// graph is launched on, and the others run beside them on their own streams.
func (g *GPU) NewGraph(nodes ...Op) Graph {
	return Graph{g, nonzero("making the graph", g.graph(g.toC(nodes), len(nodes)))}
}

// Capture turns what f launches on a stream into a graph, in the global capture
// mode. None of it runs. The default stream cannot be captured.
func (g *GPU) Capture(device, stream uint32, f func()) Graph {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	succeed("beginning the capture", g.beginCapture(device, stream))
	f()
	return Graph{g, nonzero("the capture", g.endCapture(device, stream))}
}

// Launch runs the graph, and returns the call's correlation id.
func (gr Graph) Launch(device, stream uint32) uint32 {
	return nonzero("the graph launch", gr.gpu.graphLaunch(gr.handle, device, stream))
}

func (g *GPU) toC(ops []Op) []cOp {
	out := make([]cOp, len(ops))
	for i, op := range ops {
		name, ok := g.names.Load(op.Name)
		if !ok {
			name = g.intern(op.Name)
			g.names.Store(op.Name, name)
		}
		out[i] = cOp{name.(uintptr), op.Duration, op.Bytes, uint32(op.Kind), op.Device, op.Stream, op.Grid, op.Block}
	}
	return out
}

func (op cOp) toGo() Op {
	return Op{Kind(op.kind), goString(op.name), op.duration, op.bytes, op.device, op.stream, op.grid, op.block}
}

func nonzero[T uint32 | uint64 | uintptr](what string, result T) T {
	if result == 0 {
		panic("cudasim: " + what + " failed")
	}
	return result
}

func succeed(what string, code int32) {
	if code != 0 {
		panic(fmt.Sprintf("cudasim: %s failed with CUDA error %d", what, code))
	}
}
