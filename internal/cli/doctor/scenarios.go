package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/nvtx"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// A scenario launches work, waits for it, and tells its requests what to expect.
type scenario struct {
	name, about string
	run         func(*bench) (spanCheck, error)
}

// A spanCheck, where a scenario has one, looks further at spans whose counts were right.
type spanCheck func([]sdktrace.ReadOnlySpan) Finding

// Pausing comes last, since graphs can lose their owner after it.
var scenarios = []scenario{
	{"threads", "kernels from 4 threads at once", counted((*bench).threads)},
	{"ranges", "kernels in nested NVTX ranges and scopes", counted((*bench).ranges)},
	{"copies", "copies and a memset", counted((*bench).copies)},
	{"graphs", "a graph that one request captures and two launch", counted((*bench).graphs)},
	{"sampling", "sampled, unsampled and unowned kernels", counted((*bench).sampling)},
	{checkDurations, "kernels between CUDA events", (*bench).durations},
	{"pause", "kernels before, during and after a pause", counted((*bench).pause)},
}

func counted(run func(*bench) error) func(*bench) (spanCheck, error) {
	return func(b *bench) (spanCheck, error) { return nil, run(b) }
}

const launchCall = "cuLaunchKernel"

func (b *bench) request(name string) *request {
	q := &request{name, startSpan(context.Background(), sdktrace.AlwaysSample()), opCounts{}}
	b.requests = append(b.requests, q)
	return q
}

// serve launches work for a request, and waits for it outside the scope.
func (b *bench) serve(q *request, launch func() error) error {
	return b.Run(func() error { return otelgpu.Do(q.ctx, launch) })
}

// tick launches n kernels, and expects them under these ranges of q.
func (b *bench) tick(q *request, s cuda.Stream, n int, ranges ...string) error {
	q.expect(n, append(ranges, launchCall, "tick")...)
	return b.Tick(s, n)
}

func (b *bench) threads() error {
	const threads = 4
	var streams [threads]cuda.Stream
	for i := range streams {
		err := b.Context.Do(func() (err error) {
			streams[i], err = cuda.NewStream()
			return err
		})
		if err != nil {
			return err
		}
	}
	var inScope, done sync.WaitGroup
	inScope.Add(threads)
	errs := make([]error, threads)
	for i, stream := range streams {
		q, name := b.request(fmt.Sprintf("request %d", i)), fmt.Sprintf("range %d", i)
		arrive := sync.OnceFunc(inScope.Done)
		done.Go(func() {
			defer arrive() // even if the scope never opens
			errs[i] = b.serve(q, func() error {
				// With every scope open, each goroutine is locked to a thread of its own.
				arrive()
				inScope.Wait()
				defer nvtx.Push(name).Pop()
				return b.tick(q, stream, 100+10*i, name)
			})
		})
	}
	done.Wait()
	return errors.Join(errs...)
}

func (b *bench) ranges() error {
	q, nested := b.request("request"), b.request("nested request")
	return b.serve(q, func() error {
		errs := []error{b.tick(q, b.Stream, 1)}
		outer := nvtx.Push("outer")
		errs = append(errs, b.tick(q, b.Stream, 2, "outer"))
		inner := nvtx.NewDomain("self-test").Push("inner")
		errs = append(errs, b.tick(q, b.Stream, 3, "outer", "inner"))
		inner.Pop()
		errs = append(errs,
			otelgpu.Do(nested.ctx, func() error { return b.tick(nested, b.Stream, 4) }),
			b.tick(q, b.Stream, 5, "outer"))
		outer.Pop()
		return errors.Join(append(errs, b.tick(q, b.Stream, 6))...)
	})
}

func (b *bench) copies() error {
	const size, half = workload.BufferSize, workload.BufferSize / 2
	q := b.request("request")
	q.expect(1, "cuMemsetD8Async", "Memset"+ofSize(size))
	q.expect(1, "cuMemcpyHtoDAsync", "Memcpy HtoD"+ofSize(half))
	q.expect(1, "cuMemcpyDtoDAsync", "Memcpy DtoD"+ofSize(size))
	q.expect(1, "cuMemcpyDtoHAsync", "Memcpy DtoH"+ofSize(size))

	want := append(bytes.Repeat([]byte{1}, half), bytes.Repeat([]byte{2}, half)...)
	clear(b.Host)
	copy(b.Host, want[:half])
	err := b.serve(q, func() error {
		s := b.Stream
		return errors.Join(s.Memset(b.A, 2, size), s.CopyToDevice(b.A, b.Host[:half]), s.Copy(b.B, b.A, size), s.CopyToHost(b.Host, b.B))
	})
	if err == nil && !bytes.Equal(b.Host, want) {
		err = errors.New("the data came back wrong")
	}
	return err
}

// graphs has kernels alone, since the driver may turn a graph's copies into kernels.
func (b *bench) graphs() error {
	const nodes = 5
	var graph cuda.Graph
	err := b.serve(b.request("capturing request"), func() (err error) {
		graph, err = b.TickGraph(nodes)
		return err
	})
	for launches := 1; launches <= 2 && err == nil; launches++ {
		q := b.request(fmt.Sprintf("request %d", launches))
		q.expect(launches*nodes, "replay", "cuGraphLaunch", "tick"+inGraph)
		err = b.serve(q, func() (err error) {
			defer nvtx.Push("replay").Pop()
			for range launches {
				err = errors.Join(err, b.Stream.LaunchGraph(graph))
			}
			return err
		})
	}
	return err
}

func (b *bench) sampling() error {
	q, unsampled := b.request("sampled request"), b.request("unsampled request")
	unsampled.ctx = startSpan(context.Background(), sdktrace.NeverSample())
	const unowned = 7
	b.unowned += unowned
	return b.Run(func() error {
		return errors.Join(
			otelgpu.Do(unsampled.ctx, func() error { return b.Tick(b.Stream, 3) }),
			otelgpu.Do(q.ctx, func() error { return b.tick(q, b.Stream, 5) }),
			b.Tick(b.Stream, unowned))
	})
}

func (b *bench) pause() error {
	ctx := context.Background()
	before, during, after := b.request("request before"), b.request("request during"), b.request("request after")
	return errors.Join(
		b.serve(before, func() error { return b.tick(before, b.Stream, 3) }),
		b.tracer.Pause(ctx),
		b.serve(during, func() error { return b.Tick(b.Stream, 5) }),
		b.tracer.Resume(ctx),
		b.serve(after, func() error { return b.tick(after, b.Stream, 7) }))
}
