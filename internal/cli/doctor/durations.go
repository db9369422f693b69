package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

const checkDurations = "durations"

// Events enclose the kernel and the gaps around it, so they may differ by this much.
const (
	toleranceFixed   = 50 * time.Microsecond
	tolerancePercent = 2
)

// tries of each length are made, since another process may take the GPU in between.
const tries = 3

var kernelLengths = []time.Duration{500 * time.Microsecond, 4 * time.Millisecond, 20 * time.Millisecond}

// A timing is one kernel, measured twice.
type timing struct {
	trace        trace.TraceID
	events, span time.Duration
}

func (t timing) difference() time.Duration { return (t.span - t.events).Abs() }

func (b *bench) durations() (spanCheck, error) {
	timings := map[time.Duration][]timing{}
	err := b.Run(func() error {
		start, err1 := cuda.NewEvent()
		end, err2 := cuda.NewEvent()
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		// Unless the stream is still busy when all is queued, the events also time the launch.
		lead := 5 * time.Millisecond
		for _, length := range kernelLengths {
			for len(timings[length]) < tries {
				q := b.request(fmt.Sprintf("request %d", len(b.requests)))
				q.expect(1, launchCall, "spin")
				elapsed, queuedInTime, err := b.timeKernel(q.ctx, start, end, lead, length)
				if err != nil {
					return err
				}
				if !queuedInTime && lead < 200*time.Millisecond {
					lead *= 2
					continue
				}
				timings[length] = append(timings[length], timing{trace: trace.SpanContextFromContext(q.ctx).TraceID(), events: elapsed})
			}
		}
		return nil
	})
	return func(spans []sdktrace.ReadOnlySpan) Finding {
		for _, s := range spans {
			for _, list := range timings {
				for i := range list {
					if list[i].trace == s.SpanContext().TraceID() && value(s, attr.OpCount).AsInt64() > 0 {
						list[i].span = s.EndTime().Sub(s.StartTime())
					}
				}
			}
		}
		return assessTimings(timings)
	}, err
}

func (b *bench) timeKernel(ctx context.Context, start, end cuda.Event, lead, length time.Duration) (elapsed time.Duration, queuedInTime bool, err error) {
	b.unowned++
	err = errors.Join(
		b.Spin(b.Stream, lead),
		b.Stream.Record(start),
		otelgpu.Do(ctx, func() error { return b.Spin(b.Stream, length) }),
		b.Stream.Record(end))
	if err != nil {
		return 0, false, err
	}
	started, err := start.Done()
	if err = errors.Join(err, end.Synchronize()); err != nil {
		return 0, false, err
	}
	elapsed, err = cuda.Elapsed(start, end)
	return elapsed, !started, err
}

// assessTimings goes by the closest try of each length.
func assessTimings(timings map[time.Duration][]timing) Finding {
	tolerance := fmt.Sprintf("within %v plus %d%%", toleranceFixed, tolerancePercent)
	f := passed(checkDurations, "spans and CUDA events agree "+tolerance)
	for _, length := range kernelLengths {
		best := timings[length][0]
		for _, t := range timings[length] {
			if t.difference() < best.difference() {
				best = t
			}
		}
		line := fmt.Sprintf("a kernel of %v: span %v, events %v", length, best.span.Round(time.Microsecond), best.events.Round(time.Microsecond))
		f.Details = append(f.Details, line)
		if best.difference() > toleranceFixed+best.events*tolerancePercent/100 {
			f.Status, f.Cause = Failed, "spans and CUDA events disagree on how long a kernel ran"
			f.Expected, f.Observed = "agreement "+tolerance, line
			f.Remedy = "try again while no other process uses the GPU; otherwise " + remedySelfTest
		}
	}
	return f
}
