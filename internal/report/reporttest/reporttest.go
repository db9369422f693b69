// Package reporttest makes activity for the tests of reports, in Go and in a browser.
package reporttest

import (
	"encoding/binary"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/mapperhook"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// Epoch is 2026-01-02 03:04:05.000000001 UTC, which a float64 cannot hold.
const Epoch = 1_767_323_045_000_000_001

// HostileNames would act as markup in a page, or as commands on a terminal.
var HostileNames = []string{
	`</script><script>window.hacked=1</script>`,
	`<img src=x onerror="window.hacked=1">`,
	`<!--<script> {{script}} {{data}} &amp;`,
	"\x1b]0;title\a\x1b[2J\u009b31m",
	"line\r\nbreak\u2028 \u202egnirts",
	"__proto__",
}

// A Process builds the activity of one process, which has one device and one stream.
type Process struct {
	activity.Batch
	Resource *resource.Resource

	lastID     uint64
	streamFree int64
}

// NewProcess returns a process with no activity. Its times count from [Epoch].
func NewProcess(pid int64, extra ...attribute.KeyValue) *Process {
	return &Process{
		Batch:    activity.Batch{WallOffset: Epoch, Devices: []activity.Device{{UUID: "GPU-1", Model: "Simulated GPU"}}},
		Resource: resource.NewSchemaless(append(extra, attr.ProcessID.Int64(pid), attr.ExecutableName.String("serve"))...),
	}
}

// Range runs body inside a range. Like body, it returns the time at which it ends.
func (p *Process) Range(thread, start int64, name string, scope *activity.Scope, body func(now int64) int64) int64 {
	p.lastID++
	id := p.lastID
	p.Ranges = append(p.Ranges, activity.RangeEvent{Kind: activity.Push, Time: start, Thread: thread, ID: id, Name: name, Scope: scope})
	end := body(start+1000) + 1000
	p.Ranges = append(p.Ranges, activity.RangeEvent{Kind: activity.Pop, Time: end, Thread: thread, ID: id})
	return end + 1000
}

// Launch queues op with a call of 5 µs, and returns a time just after that call.
func (p *Process) Launch(thread, now int64, op activity.Op, duration int64) int64 {
	p.lastID++
	op.Correlation, op.Stream = p.lastID, 7
	op.Start = max(now+8000, p.streamFree)
	op.End = op.Start + duration
	p.streamFree = op.End
	call := [...]string{"cudaLaunchKernel", "cudaMemcpyAsync", "cudaMemsetAsync", "cudaGraphLaunch"}[op.Kind]
	p.Calls = append(p.Calls, activity.Call{Name: call, Start: now, End: now + 5000, Correlation: op.Correlation, Thread: thread})
	p.Ops = append(p.Ops, op)
	return now + 6000
}

// Kernel returns a kernel with a typical grid.
func Kernel(name string) activity.Op {
	return activity.Op{Name: name, Grid: [3]uint32{128, 2, 1}, Block: [3]uint32{256, 1, 1}, Registers: 64, SharedMemory: 4096}
}

// Request returns the scope of a sampled request whose ids end in n.
func Request(n uint64) *activity.Scope {
	config := trace.SpanContextConfig{TraceID: trace.TraceID{0xab}, TraceFlags: trace.FlagsSampled}
	binary.BigEndian.PutUint64(config.TraceID[8:], n)
	binary.BigEndian.PutUint64(config.SpanID[:], n)
	return &activity.Scope{Parent: trace.NewSpanContext(config)}
}

// Serve adds requests on two threads, in pairs whose second waits for the first.
// Each copies in, runs three kernels for each layer, and copies out.
func (p *Process) Serve(requests, layers int) *Process {
	for n := range requests {
		thread, start := int64(101+n%2), p.streamFree+50_000
		if n%2 == 1 {
			start = p.streamFree - int64(layers)*60_000
		}
		p.Range(thread, start, fmt.Sprintf("infer %d", n), Request(uint64(n+1)), func(now int64) int64 {
			now = p.Launch(thread, now, activity.Op{Kind: activity.Memcpy, Direction: activity.HostToDevice, Pageable: true, Bytes: 240_000}, 20_000)
			for range layers {
				now = p.Range(thread, now, "attention", nil, func(now int64) int64 {
					now = p.Launch(thread, now, Kernel("void gemm<half, 128>(half const*, half*)"), 40_001)
					return p.Launch(thread, now, Kernel("softmax(float*)"), 10_000)
				})
				now = p.Range(thread, now, "mlp", nil, func(now int64) int64 {
					return p.Launch(thread, now, Kernel("void gemm<half, 256>(half const*, half*)"), 70_000)
				})
			}
			return p.Launch(thread, now, activity.Op{Kind: activity.Memcpy, Direction: activity.DeviceToHost, Bytes: 100_000}, 4000)
		})
	}
	return p
}

// Misname adds a request, a range and a kernel for each of [HostileNames].
func (p *Process) Misname() *Process {
	for n, name := range HostileNames {
		p.Range(1, p.streamFree+50_000, name, Request(uint64(n+1)), func(now int64) int64 {
			p.Ranges = append(p.Ranges, activity.RangeEvent{Kind: activity.Mark, Time: now, Thread: 1, Name: name})
			kernel := Kernel(name)
			kernel.Attributes = []attribute.KeyValue{attribute.String(name, name)}
			return p.Launch(1, now, kernel, 100_000)
		})
	}
	p.Devices[0].Model = HostileNames[1] + HostileNames[3]
	p.Resource = resource.NewSchemaless(attr.ExecutableName.String(HostileNames[0] + HostileNames[3]))
	return p
}

// Map passes the activity through a mapper at full detail, and returns what that found
// amiss. Its records go to collector, and its spans to emit, which may be nil.
func (p *Process) Map(collector *analysis.Collector, emit func(*spanmap.Span)) anomaly.Counts {
	m := spanmap.New(emit, mapperhook.WithSink(collector.NewSink()).(spanmap.Option),
		spanmap.WithDetail(spanmap.DetailAll), spanmap.WithResource(p.Resource), spanmap.WithSeed([]byte("test")))
	m.Add(&p.Batch)
	m.Close()
	return m.Stats().Anomalies
}

// Report returns the report of some processes.
func Report(title string, opts analysis.Options, processes ...*Process) *report.Report {
	collector, anomalies := analysis.NewCollector(opts), anomaly.Counts{}
	for _, p := range processes {
		anomalies.Merge(p.Map(collector, nil))
	}
	return &report.Report{Title: title, Result: collector.Result(), Anomalies: anomalies}
}
