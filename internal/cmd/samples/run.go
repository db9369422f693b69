package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A run is a few steps of a model with two layers.
type run struct {
	seed uint64

	slowAttention bool // the attention kernel takes half as long again
	pageableInput bool // the input is copied from memory that is not pinned

	// With several ranks, each step ends in an all-reduce. The GPU of the last rank is
	// slower, so the others wait for it there.
	ranks, rank int
}

const (
	steps  = 8
	layers = 2
	stream = 7
	origin = 1_767_225_600_000_000_000 // the start of 2026

	us = time.Microsecond
)

type kernel struct {
	operator, name string
	duration       time.Duration
	blocks         int
}

var (
	attention = kernel{"aten::scaled_dot_product_attention", "void sim::flash_attention_kernel<__half, 128>(sim::AttentionParams)", 600 * us, 256}
	linear    = kernel{"aten::linear", "void sim::gemm_kernel<__half, 128, 128>(sim::GemmParams)", 800 * us, 512}
	norm      = kernel{"aten::layer_norm", "void sim::layer_norm_kernel<__half>(__half const*, __half*, int)", 60 * us, 64}
	gelu      = kernel{"aten::gelu", "void sim::gelu_kernel<__half>(__half*, int)", 90 * us, 128}
)

// trace returns the recording of the run's rank. All ranks are simulated, since they wait for one another.
func (r run) trace() []byte {
	processes := make([]*process, max(r.ranks, 1))
	for rank := range processes {
		processes[rank] = &process{run: r, pid: 4100 + rank, device: rank, slowdown: 1, cpu: time.Second, random: rand.New(rand.NewPCG(r.seed, uint64(rank)))}
	}
	if r.ranks > 1 {
		processes[r.ranks-1].slowdown = 1.3
	}
	for step := range steps {
		var lastToArrive time.Duration
		for _, p := range processes {
			p.stepStart = p.cpu
			p.forward()
			lastToArrive = max(lastToArrive, p.gpu)
		}
		for _, p := range processes {
			if r.ranks > 1 {
				p.allReduce(lastToArrive + 200*us)
			}
			p.finishStep(step)
		}
	}

	var text strings.Builder
	fmt.Fprintf(&text, `{"simulated": "made up by otelgpu's internal/cmd/samples; no GPU ran this",
"schemaVersion": 1, "baseTimeNanoseconds": %d,
"deviceProperties": [{"id": %d, "name": "Simulated GPU"}],
`, int64(origin), r.rank)
	if r.ranks > 1 {
		fmt.Fprintf(&text, `"distributedInfo": {"backend": "nccl", "rank": %d, "world_size": %d},`+"\n", r.rank, r.ranks)
	}
	fmt.Fprintf(&text, "\"traceEvents\": [\n%s\n]}\n", strings.Join(processes[r.rank].events, ",\n"))
	return []byte(text.String())
}

// A process has one thread and one stream, each with a clock.
type process struct {
	run
	pid, device int
	slowdown    float64
	random      *rand.Rand

	cpu, gpu    time.Duration
	stepStart   time.Duration
	correlation int
	events      []string
}

// vary adds up to 2% of noise, either way.
func (p *process) vary(d time.Duration) time.Duration {
	return d * time.Duration(980+p.random.IntN(41)) / 1000
}

func (p *process) event(category, name string, pid, tid int, start, end time.Duration, args string) {
	micros := func(d time.Duration) string { return fmt.Sprintf("%d.%03d", int64(d/us), int64(d%us)) }
	p.events = append(p.events, fmt.Sprintf(`{"ph": "X", "cat": %q, "name": %q, "pid": %d, "tid": %d, "ts": %s, "dur": %s, "args": {%s}}`,
		category, name, pid, tid, micros(start), micros(end-start), args))
}

// within runs body inside a range on the host.
func (p *process) within(category, name string, body func()) {
	start := p.cpu
	p.cpu += p.vary(6 * us)
	body()
	p.cpu += p.vary(3 * us)
	p.event(category, name, p.pid, p.pid, start, p.cpu, "")
}

// call adds an API call that returns after a usual time, but not before until.
func (p *process) call(name string, until time.Duration) {
	start := p.cpu
	p.cpu = max(p.cpu, until) + p.vary(5*us)
	p.correlation++
	p.event("cuda_runtime", name, p.pid, p.pid, start, p.cpu, fmt.Sprintf(`"correlation": %d`, p.correlation))
}

// nextStart returns when work that is launched now would start.
func (p *process) nextStart() time.Duration { return max(p.gpu+us, p.cpu+8*us) }

// enqueue adds the work of the next call.
func (p *process) enqueue(category, name string, duration time.Duration, args string) {
	start := p.nextStart()
	p.gpu = start + duration
	p.event(category, name, p.device, stream, start, p.gpu,
		fmt.Sprintf(`"device": %d, "stream": %d, "correlation": %d, %s`, p.device, stream, p.correlation+1, args))
}

func (p *process) launch(k kernel, extraArgs string) {
	p.within("cpu_op", k.operator, func() {
		p.enqueue("kernel", k.name, k.duration, fmt.Sprintf(`"grid": [%d, 1, 1], "block": [256, 1, 1]%s`, k.blocks, extraArgs))
		p.call("cudaLaunchKernel", 0)
	})
}

func (p *process) compute(kernels ...kernel) {
	for _, k := range kernels {
		if p.slowAttention && k == attention {
			k.duration += k.duration / 2
		}
		k.duration = p.vary(time.Duration(float64(k.duration) * p.slowdown))
		p.launch(k, "")
	}
}

func (p *process) forward() {
	p.within("cpu_op", "aten::copy_", func() {
		const size = `"bytes": 4194304`
		if p.pageableInput { // such a copy is slower, and the call waits for it
			p.enqueue("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", p.vary(700*us), size)
			p.call("cudaMemcpyAsync", p.gpu)
		} else {
			p.enqueue("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", p.vary(170*us), size)
			p.call("cudaMemcpyAsync", 0)
		}
	})
	for range layers {
		p.within("user_annotation", "attention", func() { p.compute(norm, attention) })
		p.within("user_annotation", "mlp", func() { p.compute(linear, gelu, linear) })
	}
}

// allReduce launches a collective that ends at the same time on every rank.
func (p *process) allReduce(end time.Duration) {
	p.launch(kernel{"c10d::allreduce_", "ncclDevKernel_AllReduce_Sum_f16_RING_LL", end - p.nextStart(), 16}, fmt.Sprintf(
		`, "Collective name": "allreduce", "dtype": "Half", "In msg nelems": 2097152, "Out msg nelems": 2097152, "Process Group Name": "0", "Group size": %d`, p.ranks))
}

func (p *process) finishStep(step int) {
	p.call("cudaStreamSynchronize", p.gpu)
	p.cpu += p.vary(10 * us)
	p.event("user_annotation", fmt.Sprint("ProfilerStep#", step), p.pid, p.pid, p.stepStart, p.cpu, "")
	p.cpu += p.vary(10 * us)
}
