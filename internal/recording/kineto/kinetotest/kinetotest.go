// Package kinetotest makes up PyTorch profiler traces of any size, for tests and
// benchmarks. They follow real ones in layout, order and proportions: about 250
// bytes an event, and one event in sixteen a kernel.
package kinetotest

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
)

// Options describes a trace.
type Options struct {
	Size int64 // in bytes; the trace ends with the first step that reaches it
	Rank int

	// KernelsPerStep is 800 if zero.
	KernelsPerStep int
}

// Totals is what a trace holds.
type Totals struct {
	Steps, Kernels, Copies int
	KernelTime             int64 // nanoseconds
}

// Origin is the baseTimeNanoseconds of every trace.
const Origin = 1_767_225_600_000_000_000

var operators = []string{"linear", "addmm", "layer_norm", "gelu", "add", "mul", "softmax", "bmm", "copy_", "dropout", "sum", "cat"}

type generator struct {
	Totals
	out      *bufio.Writer
	written  int64
	random   *rand.Rand
	pid, id  int
	cpu, gpu int64 // the two clocks, in nanoseconds
}

// Write writes a training run whose backward pass has a thread of its own. The same
// options give the same bytes.
func Write(w io.Writer, opts Options) (Totals, error) {
	if opts.KernelsPerStep == 0 {
		opts.KernelsPerStep = 800
	}
	g := &generator{
		out: bufio.NewWriterSize(w, 1<<20), random: rand.New(rand.NewPCG(1, uint64(opts.Rank))),
		pid: 4100 + opts.Rank, cpu: 3_600_000_000_000_000,
	}
	g.printf(`{
  "schemaVersion": 1,
  "deviceProperties": [
    {"id": 0, "name": "Made-up GPU", "totalGlobalMem": 85899345920, "computeMajor": 9, "computeMinor": 0}
  ],
  "cupti_version": 26, "cuda_runtime_version": 12080, "cuda_driver_version": 12080,
  "distributedInfo": {"backend": "nccl", "rank": %d, "world_size": 8},
  "traceEvents": [`, opts.Rank)
	for g.Steps == 0 || g.written < opts.Size {
		g.step(opts.KernelsPerStep)
	}
	g.printf(`
  {
    "name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": %s
  }
  ],
  "traceName": "/home/PRIVATE-CANARY/trace.json",
  "displayTimeUnit": "ms",
  "baseTimeNanoseconds": %d
}
`, micros(g.cpu), Origin)
	return g.Totals, g.out.Flush()
}

func (g *generator) printf(format string, args ...any) {
	n, _ := fmt.Fprintf(g.out, format, args...) // Flush reports errors
	g.written += int64(n)
}

func micros(ns int64) string { return fmt.Sprintf("%d.%03d", ns/1000, ns%1000) }

func (g *generator) interval(cat, name string, pid, tid int, start, duration int64, args string) {
	g.printf(`
  {
    "ph": "X", "cat": "%s", "name": "%s", "pid": %d, "tid": %d,
    "ts": %s, "dur": %s,
    "args": {
      "External id": %d, %s
    }
  },`, cat, name, pid, tid, micros(start), micros(duration), g.id, args)
}

func (g *generator) arrow(phase string, pid, tid int, at int64) {
	g.printf(`
  {
    "ph": "%s", "id": %d, "pid": %d, "tid": %d, "ts": %s,
    "cat": "ac2g", "name": "ac2g", "bp": "e"
  },`, phase, g.id, pid, tid, micros(at))
}

func (g *generator) step(kernels int) {
	start := g.cpu
	g.cpu += 5000
	g.Copies++
	g.launch(g.pid, "cudaMemcpyAsync", "gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 40_000, `"bytes": 1048576, "memory bandwidth (GB/s)": 26.2`)
	for i := range kernels {
		thread := g.pid
		if i >= kernels/3 {
			thread += 100
		}
		g.operator(thread, i%97)
	}
	g.cpu += 5000
	g.interval("user_annotation", fmt.Sprint("ProfilerStep#", g.Steps), g.pid, g.pid, start, g.cpu-start, `"Ev Idx": 0`)
	g.Steps++
	g.cpu += 20_000
}

// operator writes six nested operators, within which one kernel is launched.
func (g *generator) operator(thread, variant int) {
	const depth, margin = 6, 1500
	start := g.cpu
	g.cpu += depth * margin
	for _, name := range []string{"cudaStreamIsCapturing", "cudaEventRecord", "cudaGetDevice"}[:2+variant%2] {
		g.id++
		g.interval("cuda_runtime", name, g.pid, thread, g.cpu, 700, fmt.Sprintf(`"cbid": 317, "correlation": %d`, g.id))
		g.arrow("f", g.pid, thread, g.cpu)
		g.cpu += 1000
	}
	name := fmt.Sprintf("void demo::%s_kernel_%d<%sfloat>(int, float const*, float*)",
		operators[variant%len(operators)], variant, strings.Repeat("demo::Tile<128, 64, float, true>, ", variant%16))
	duration := 2000 + g.random.Int64N(int64(1+variant)*1000)
	g.Kernels++
	g.KernelTime += duration
	g.launch(thread, "cudaLaunchKernel", "kernel", name, duration, fmt.Sprintf(`"queued": 0, "registers per thread": 40, "shared memory": 4096,
      "blocks per SM": 4.74, "warps per SM": 75.85, "grid": [%d, 1, 1], "block": [256, 1, 1], "est. achieved occupancy %%": 75`, 8*(1+variant)))
	g.cpu += depth * margin
	for level := range depth {
		inset := int64(level) * margin
		g.interval("cpu_op", "aten::"+operators[(variant+level)%len(operators)], g.pid, thread, start+inset, g.cpu-start-2*inset,
			fmt.Sprintf(`"Record function id": 0, "Sequence number": %d, "Input type": ["float", "Scalar"], "Input Dims": [[32, %d], []], "Ev Idx": %d`, g.Kernels, 64*(1+variant%8), g.id))
	}
	g.cpu += 2000
}

func (g *generator) launch(thread int, call, cat, name string, duration int64, args string) {
	const stream = 7
	g.id++
	g.gpu = max(g.gpu+500, g.cpu+8000)
	g.interval(cat, name, 0, stream, g.gpu, duration, fmt.Sprintf(`"device": 0, "context": 1, "stream": %d, "correlation": %d, %s`, stream, g.id, args))
	g.arrow("f", 0, stream, g.gpu)
	g.interval("cuda_runtime", call, g.pid, thread, g.cpu, 5000, fmt.Sprintf(`"cbid": 211, "correlation": %d`, g.id))
	g.arrow("s", g.pid, thread, g.cpu)
	g.gpu += duration
	g.cpu += 6000
}
