//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

const (
	longQueue         = 2000
	kernelsPerRequest = 10
)

func (b *bench) queue() {
	r := b.medians(b.job("queue"))[0]
	for _, order := range []string{"in order", "taking turns"} {
		one, many := r[order+" 1"], r[fmt.Sprint(order, " ", longQueue)]
		b.row("Mapping with 2,000 waiting, "+order, "1.5× the cost with one", many <= 1.5*one,
			"%.2f µs a kernel, against %.2f µs: %.2f×", many/1e3, one/1e3, many/one)
	}
}

// measureQueue gives the mapper's CPU for a kernel, with one request waiting and with many.
func measureQueue() result {
	const warmUp, rounds = 20, 50 // Warming up fills the mapper's table of recent traces.
	r := result{}
	for order, takeTurns := range map[string]bool{"in order": false, "taking turns": true} {
		for _, waiting := range []int{1, longQueue} {
			q := newQueue(waiting, takeTurns)
			for range warmUp {
				q.mapRound()
			}
			before := used()
			for range rounds {
				q.mapRound()
			}
			r[fmt.Sprint(order, " ", waiting)] = before.per(rounds * len(q.round.Ops))["ns"]
		}
	}
	return r
}

// A queue is a server whose requests come in bursts, each request on a thread of its own.
// A burst launches all its kernels before the first one runs.
type queue struct {
	mapper   *spanmap.Mapper
	round    activity.Batch
	length   int64 // of a round
	requests uint64
}

func newQueue(waiting int, takeTurns bool) *queue {
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	q := &queue{mapper: spanmap.New(func(*spanmap.Span) {}, spanmap.WithRateLimit(0), spanmap.WithMeterProvider(meters))}
	random := rand.New(rand.NewPCG(1, 1))
	var names [kernelsPerRequest]string
	for k := range names {
		names[k] = fmt.Sprintf("void at::native::kernel%d<float>(int)", k)
	}
	const us = int64(time.Microsecond)
	b, now, size := &q.round, us, waiting+1
	for range (longQueue + 1) / size {
		first := len(b.Calls)
		for thread := range int64(size) {
			id := uint64(len(b.Ranges) + 1)
			b.Ranges = append(b.Ranges, activity.RangeEvent{Kind: activity.Push, Time: now, Thread: thread + 1, ID: id, Scope: new(activity.Scope)})
			for range kernelsPerRequest {
				b.Calls = append(b.Calls, activity.Call{
					Name: "cudaLaunchKernel", Start: now, End: now + us, Thread: thread + 1, Correlation: uint64(len(b.Calls) + 1),
				})
				now += 2 * us
			}
			b.Ranges = append(b.Ranges, activity.RangeEvent{Kind: activity.Pop, Time: now, Thread: thread + 1, ID: id})
		}
		for i := range size * kernelsPerRequest {
			request, k := i/kernelsPerRequest, i%kernelsPerRequest
			if takeTurns {
				request, k = i%size, i/size
			}
			end := now + 5*us + random.Int64N(20*us)
			b.Ops = append(b.Ops, activity.Op{Name: names[k], Start: now, End: end, Correlation: b.Calls[first+request*kernelsPerRequest+k].Correlation})
			now = end + us
		}
	}
	q.length = now + int64(10*time.Millisecond)
	return q
}

// mapRound moves the round on in time and ids, and maps it.
func (q *queue) mapRound() {
	b := &q.round
	for i := range b.Ops {
		op, call := &b.Ops[i], &b.Calls[i]
		op.Start, op.End, op.Correlation = op.Start+q.length, op.End+q.length, op.Correlation+uint64(len(b.Ops))
		call.Start, call.End, call.Correlation = call.Start+q.length, call.End+q.length, call.Correlation+uint64(len(b.Ops))
	}
	for i := range b.Ranges {
		e := &b.Ranges[i]
		e.Time, e.ID = e.Time+q.length, e.ID+uint64(len(b.Ranges))
		if e.Scope != nil {
			q.requests++
			ids := trace.SpanContextConfig{SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled}
			binary.BigEndian.PutUint64(ids.TraceID[8:], q.requests)
			e.Scope.Parent = trace.NewSpanContext(ids)
		}
	}
	b.Now = b.Ranges[0].Time + q.length - int64(time.Millisecond)
	b.Watermark = b.Now
	q.mapper.Add(b)
}
