//go:build cgo && linux && (amd64 || arm64)

package otelgpu_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/nvtx"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

const microsecond, millisecond = time.Microsecond, time.Millisecond

func TestEveryKernelLandsUnderItsOwnRequest(t *testing.T) {
	const goroutines, scopes = 64, 10_000
	for _, version := range cudasim.Versions {
		t.Run(version, func(t *testing.T) {
			cudasim.Run(t, cudasim.Config{CUDA: version, Settings: cudasim.Settings{cudasim.Shuffle: 4}}, func(gpu *cudasim.GPU) {
				s := start(t, otelgpu.WithRateLimit(0))
				requests := make([]trace.SpanContext, scopes)
				var wg sync.WaitGroup
				for g := range goroutines {
					wg.Go(func() {
						for n := g; n < scopes; n += goroutines {
							// A kernel's duration says whose it is.
							kernel := cudasim.Op{Name: "k", Duration: time.Duration(n + 1), Stream: uint32(g + 1)}
							requests[n] = s.request(func() {
								gpu.Launch(kernel)
								time.Sleep(50 * microsecond)
								gpu.Launch(kernel)
							})
						}
					})
				}
				wg.Wait()

				found := make([]int, scopes)
				for _, k := range s.stop().ofType("kernel") {
					n := k.EndTime.Sub(k.StartTime) - 1
					found[n]++
					if k.SpanContext.TraceID() != requests[n].TraceID() || k.Parent.SpanID() != requests[n].SpanID() {
						t.Fatalf("a kernel of request %d is under %v", n, k.Parent)
					}
				}
				for n, count := range found {
					if count != 2 {
						t.Fatalf("request %d has %d kernels, want 2: %+v", n, count, s.Stats())
					}
				}
			})
		})
	}
}

func TestScopesNestAndSurviveErrorsAndPanics(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		var inner, panicked trace.SpanContext
		outer := s.request(func() {
			gpu.Kernel("before", microsecond)
			inner = s.request(func() {
				defer nvtx.Push("attention").Pop()
				nvtx.Mark("cache hit")
				gpu.Kernel("flash", microsecond)
			}, otelgpu.Named("decode"))

			ctx, span := s.app.Start(t.Context(), "doomed")
			panicked = span.SpanContext()
			if err := otelgpu.Do(ctx, func() error { return context.Canceled }); !errors.Is(err, context.Canceled) {
				t.Errorf("Do returned %v", err)
			}
			func() {
				defer func() { _ = recover() }()
				_ = otelgpu.Do(ctx, func() error { gpu.Kernel("last words", microsecond); panic("oops") })
			}()
			gpu.Kernel("after", microsecond)
		})

		all := s.stop()
		all.under(outer).want(t, "before", "after", "gpu summary")
		all.under(panicked).want(t, "last words", "gpu summary")
		decode := all.under(inner).only(t)
		all.under(decode.SpanContext).want(t, "attention", "gpu summary")
		attention := all.under(decode.SpanContext).ofType("range").only(t)
		flash := all.under(attention.SpanContext).only(t)
		if len(attention.Events) != 1 || value(flash, attr.CorrelationMethod).AsString() != "id" ||
			value(flash, attr.HardwareModel).AsString() != cudasim.DeviceName || !flash.Resource.Equal(s.resource) {
			t.Errorf("got %+v under %+v", flash, attention)
		}
	})
}

func TestQueuedRequestIsBlockedAndSleepingOneIsIdle(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t, otelgpu.WithDetail(otelgpu.DetailAll))
		hog := s.request(func() {
			gpu.Kernel("lead-in", 300*millisecond) // So that a slow machine still queues in time.
			gpu.Kernel("hog", 40*millisecond)
		})
		small := s.request(func() { gpu.Kernel("small", 10*microsecond) })
		gpu.Synchronize()
		sleepy := s.request(func() {
			gpu.Kernel("first", 10*microsecond)
			gpu.Synchronize()
			time.Sleep(20 * millisecond)
			gpu.Kernel("second", 10*microsecond)
		})

		all := s.stop()
		returned := all.under(small).ofType("call").only(t).EndTime
		hogEnded := all.under(hog).ofType("summary").only(t).EndTime
		blocked := all.under(small).ofType("summary").only(t)
		if got := nanos(blocked, attr.SummaryBlocked); got < 40*millisecond || got > hogEnded.Sub(returned) ||
			nanos(blocked, attr.SummaryBusy) != 10*microsecond ||
			len(blocked.Links) != 1 || blocked.Links[0].SpanContext.TraceID() != hog.TraceID() {
			t.Errorf("the small request has %v and links %v", blocked.Attributes, blocked.Links)
		}
		idle := all.under(sleepy).ofType("summary").only(t)
		if nanos(idle, attr.SummaryIdle) < 20*millisecond || nanos(idle, attr.SummaryBlocked) != 0 || len(idle.Links) != 0 {
			t.Errorf("the sleeping request has %v and links %v", idle.Attributes, idle.Links)
		}
	})
}

func TestBatchOf512(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		members := make([]otelgpu.Member, 512)
		for i := range members {
			members[i] = otelgpu.Member{SpanContext: capturetest.Request(i + 1), Weight: uint64(i)}
		}
		ctx, batch := s.app.Start(t.Context(), "batch")
		const busy = 1_000_003
		if err := otelgpu.DoBatch(ctx, members, func() error { gpu.Kernel("gemm", busy); return nil }); err != nil {
			t.Fatal(err)
		}

		all := s.stop()
		all.under(batch.SpanContext()).want(t, "gemm", "gpu summary")
		var total time.Duration
		for _, member := range members {
			share := all.under(member.SpanContext).only(t)
			total += nanos(share, attr.BatchShare)
			if share.Links[0].SpanContext.SpanID() != batch.SpanContext().SpanID() {
				t.Fatalf("a share links to %v", share.Links)
			}
		}
		if total != busy {
			t.Errorf("the shares add up to %d ns", total)
		}
	})
}

func TestUnsampledAndUnownedWorkShowsInMetrics(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		reader := sdkmetric.NewManualReader()
		s := start(t, otelgpu.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		unsampled := trace.ContextWithSpanContext(t.Context(), capturetest.Request(1).WithTraceFlags(0))
		_ = otelgpu.Do(unsampled, func() error { gpu.Kernel("unsampled", microsecond); return nil })
		for range 2 {
			s.request(func() { gpu.LaunchFromThread(cudasim.Op{Name: "library's", Duration: microsecond}) })
			if err := s.Flush(patient(t)); err != nil {
				t.Fatal(err)
			}
		}
		s.stop().want(t)

		stats := s.Stats()
		if stats.Operations.Unsampled != 1 || stats.Drops["unowned"] != 2 || s.warned("WithImplicitScopes") != 1 {
			t.Errorf("got %+v, and warnings %q", stats, s.warnings)
		}
		var data metricdata.ResourceMetrics
		if err := reader.Collect(t.Context(), &data); err != nil {
			t.Fatal(err)
		}
		sums := map[string]int64{}
		for _, m := range data.ScopeMetrics[0].Metrics {
			if sum, ok := m.Data.(metricdata.Sum[int64]); ok {
				for _, point := range sum.DataPoints {
					sums[m.Name] += point.Value
				}
			}
		}
		if sums[attr.MetricOpCount] != 3 || sums[attr.MetricOpTime] != 3000 || sums[attr.MetricDrops] != 2 {
			t.Errorf("the counters are %v", sums)
		}
	})
}

func TestOptionsForWorkOutsideScopes(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		named := resource.NewSchemaless(attribute.String("service.name", "named"))
		s := start(t, otelgpu.WithImplicitScopes(), otelgpu.WithProcessAttribution(), otelgpu.WithResource(named))
		request := s.request(func() { gpu.LaunchFromThread(cudasim.Op{Name: "guessed", Duration: microsecond}) })
		gpu.Kernel("warm-up", microsecond)

		all := s.stop()
		all.want(t, "guessed", "gpu summary", "gpu window", "warm-up", "gpu summary")
		if how := value(all.under(request).ofType("kernel").only(t), attr.CorrelationMethod).AsString(); how != "process" {
			t.Errorf("the guess is marked %q", how)
		}
		for _, span := range all {
			if !span.Resource.Equal(named) {
				t.Errorf("%s belongs to %v", span.Name, span.Resource)
			}
		}
	})
}

func TestVariablesSetTheLimitsAndOptionsOverrideThem(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		count := func(options ...otelgpu.Option) int {
			s := start(t, options...)
			s.request(func() {
				for k := range 100 {
					gpu.Kernel(fmt.Sprint("k", k), microsecond)
				}
			})
			return len(s.stop().ofType("kernel"))
		}
		t.Setenv("OTELGPU_TRACE_LIMIT", "40")
		if limited, raised := count(), count(otelgpu.WithTraceLimit(500)); limited > 20 || raised != 100 {
			t.Errorf("got %d and %d kernel spans", limited, raised)
		}
		t.Setenv("OTELGPU_DETAIL", "summary")
		if none, all := count(), count(otelgpu.WithDetail(otelgpu.DetailAll)); none != 0 || all != 100 {
			t.Errorf("got %d and %d kernel spans", none, all)
		}
		for variable, text := range map[string]string{"OTELGPU_DETAIL": "most", "OTELGPU_TRACE_LIMIT": "5", "OTELGPU_RATE_LIMIT": "fast"} {
			t.Setenv(variable, text)
			s := start(t)
			if s.stop(); s.warned(variable+` is ignored, as it is "`+text) != 1 {
				t.Errorf("%s=%s gave the warnings %q", variable, text, s.warnings)
			}
			t.Setenv(variable, "")
		}
	})
}

func TestDoDoesNotAllocate(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(*cudasim.GPU) {
		check := func(ctx context.Context, what string) {
			// The count includes what the tracer's own goroutine allocates meanwhile, so the least of several counts.
			calls, allocs := 0, math.Inf(1)
			for range 20 {
				allocs = min(allocs, testing.AllocsPerRun(50, func() { _ = otelgpu.Do(ctx, func() error { calls++; return nil }) }))
			}
			if allocs != 0 || calls == 0 {
				t.Errorf("%s: %v allocations", what, allocs)
			}
		}
		sampled := trace.ContextWithSpanContext(t.Context(), capturetest.Request(1))
		check(sampled, "with no tracer")
		s := start(t)
		check(trace.ContextWithSpanContext(t.Context(), capturetest.Request(2).WithTraceFlags(0)), "unsampled")
		check(sampled, "sampled")
		if s.stop(); s.warned("no GPU work") != 1 {
			t.Errorf("scopes with no work gave warnings %q", s.warnings)
		}
	})
}
