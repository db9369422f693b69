package analysis_test

import (
	"fmt"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
)

const µs, ms = int64(1000), int64(1_000_000)

// A program records what one thread does, on a GPU that starts work 8 µs after its launch.
type program struct {
	*reporttest.Process
	now, thread int64
	stream      uint32
	streamFree  map[uint32]int64
	lastID      uint64
}

func newProgram(pid int64, resource ...attribute.KeyValue) *program {
	return &program{Process: reporttest.NewProcess(pid, resource...), now: ms, thread: 1, stream: 7, streamFree: map[uint32]int64{}}
}

func (p *program) call(name string, end int64) {
	p.lastID++
	p.Calls = append(p.Calls, activity.Call{Name: name, Start: p.now, End: end, Correlation: p.lastID, Thread: p.thread})
	p.now = end
}

func (p *program) queue(op activity.Op, duration int64) *activity.Op {
	op.Correlation, op.Stream, op.Start = p.lastID+1, p.stream, max(p.now+8*µs, p.streamFree[p.stream])
	op.End = op.Start + duration
	p.streamFree[p.stream], p.Ops = op.End, append(p.Ops, op)
	return &p.Ops[len(p.Ops)-1]
}

func (p *program) launch(name string, duration int64, attributes ...attribute.KeyValue) {
	p.queue(activity.Op{Name: name, Attributes: attributes}, duration)
	p.call("cudaLaunchKernel", p.now+5*µs)
}

// launchUntil launches a kernel that ends at a given time, as a collective does on all ranks.
func (p *program) launchUntil(name string, end int64, attributes ...attribute.KeyValue) {
	p.launch(name, end-p.nextStart(), attributes...)
}

func (p *program) nextStart() int64 { return max(p.now+8*µs, p.streamFree[p.stream]) }

// upload returns only when it is done, if the memory is pageable.
func (p *program) upload(duration int64, pageable bool) {
	op := p.queue(activity.Op{Kind: activity.Memcpy, Direction: activity.HostToDevice, Pageable: pageable, Bytes: uint64(5 * duration)}, duration)
	if pageable {
		p.call("cudaMemcpyAsync", op.End+2*µs)
	} else {
		p.call("cudaMemcpyAsync", p.now+5*µs)
	}
}

func (p *program) sync() {
	end := p.now
	for _, free := range p.streamFree {
		end = max(end, free)
	}
	p.call("cudaDeviceSynchronize", end+2*µs)
}

func (p *program) scope(name string, scope *activity.Scope, body func(), attributes ...attribute.KeyValue) {
	p.lastID++
	id := p.lastID
	p.Ranges = append(p.Ranges, activity.RangeEvent{Kind: activity.Push, Time: p.now, Thread: p.thread, ID: id, Name: name, Scope: scope, Attributes: attributes})
	body()
	p.Ranges = append(p.Ranges, activity.RangeEvent{Kind: activity.Pop, Time: p.now, Thread: p.thread, ID: id})
}

func (p *program) in(name string, body func()) { p.scope(name, nil, body) }

func (p *program) work(name string, duration int64) { p.in(name, func() { p.now += duration }) }

func (p *program) step(number int, body func()) {
	p.scope(fmt.Sprint("ProfilerStep#", number), &activity.Scope{Step: true}, body)
}

func (p *program) steps(count int, body func()) *program {
	for i := range count {
		p.step(i, body)
	}
	return p
}

// forward keeps the GPU busy for 5 ms.
func (p *program) forward() {
	p.in("forward", func() {
		for range 20 {
			p.launch("gemm", 250*µs)
		}
	})
}

func resultOf(programs ...*program) *analysis.Result {
	c := analysis.NewCollector(analysis.Options{})
	for _, p := range programs {
		p.Map(c, nil)
	}
	return c.Result()
}

// near allows for the microseconds that launches and waits add to a planted time.
func near(got, want int64) bool { return max(got-want, want-got) <= want/20 }
