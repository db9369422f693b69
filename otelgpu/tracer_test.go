//go:build cgo && linux && (amd64 || arm64)

package otelgpu_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"google.golang.org/grpc/codes"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func (s *service) everyMethod() error {
	ctx := s.t.Context()
	return errors.Join(s.Flush(ctx), s.Pause(ctx), s.Resume(ctx), s.Shutdown(ctx), s.Shutdown(ctx), s.Flush(ctx), s.Pause(ctx))
}

func TestUnavailableTracerDoesNothing(t *testing.T) {
	for cause, config := range map[string]cudasim.Config{
		"GPU":      {Settings: cudasim.Settings{cudasim.Devices: 0}},
		"stub":     {Settings: cudasim.Settings{cudasim.StubDriver: 1}},
		"profiler": {Settings: cudasim.Settings{cudasim.Taken: 1}},
	} {
		t.Run(cause, func(t *testing.T) {
			cudasim.Run(t, config, func(*cudasim.GPU) {
				for range 2 {
					s, err := tryStart(t)
					if !errors.Is(err, otelgpu.ErrUnavailable) || !strings.Contains(err.Error(), cause) {
						t.Errorf("Start gave %v", err)
					}
					ran := false
					s.request(func() { ran = true })
					if err := s.everyMethod(); err != nil || !ran || s.Stats().Spans.Made != 0 {
						t.Errorf("ran is %v, and the methods gave %v", ran, err)
					}
				}
			})
		})
	}
}

func TestDisabledByVariable(t *testing.T) {
	cudasim.Run(t, cudasim.Config{Env: []string{"OTEL_SDK_DISABLED=true"}}, func(gpu *cudasim.GPU) {
		s := start(t)
		s.request(func() { gpu.Kernel("k", microsecond) })
		if s.stop().want(t); gpu.Counts().EnabledKinds != 0 || gpu.Counts().Recorded != 0 {
			t.Errorf("CUPTI was used: %+v", gpu.Counts())
		}
	})
}

func TestLifeCycle(t *testing.T) {
	for _, version := range cudasim.Versions {
		t.Run(version, func(t *testing.T) {
			cudasim.Run(t, cudasim.Config{CUDA: version}, func(gpu *cudasim.GPU) {
				for range 2 {
					s := start(t)
					if second, err := otelgpu.Start(t.Context()); !errors.Is(err, otelgpu.ErrAlreadyStarted) || second.Shutdown(t.Context()) != nil {
						t.Errorf("a second Start gave %v", err)
					}
					must := func(method func(context.Context) error) {
						t.Helper()
						if err := method(patient(t)); err != nil {
							t.Fatal(err)
						}
					}
					must(s.Flush)
					s.request(func() { gpu.Kernel("outlasts its scope", 30*millisecond) })
					must(s.Flush)
					s.spans().want(t, "outlasts its scope", "gpu summary")

					must(s.Pause)
					s.request(func() { gpu.Kernel("paused", microsecond) })
					must(s.Resume)
					s.request(func() { gpu.Kernel("resumed", 30*millisecond) })
					s.stop().ofType("kernel").want(t, "outlasts its scope", "resumed")
					if err := s.everyMethod(); err != nil {
						t.Errorf("after Shutdown: %v", err)
					}
				}
			})
		})
	}
}

func TestMethodsRaceWithEachOther(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				s.request(func() { gpu.Kernel("k", microsecond) })
				if err := s.everyMethod(); err != nil {
					t.Error(err)
				}
				s.Stats()
			})
		}
		wg.Wait()
		s.checkBooks()
	})
}

func TestSpansLeaveUnasked(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		s.request(func() { gpu.Kernel("k", microsecond) })
		capturetest.WaitFor(t, "the spans", func() bool { return len(s.spans()) == 2 })
		s.stop()
	})
}

func TestShutdownForcesAFlushPastAKernelThatNeverEnds(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		request := s.request(func() {
			gpu.Kernel("finished", microsecond)
			gpu.Kernel("endless", time.Hour)
		})
		if err := s.Flush(within(t, 100*millisecond)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Flush gave %v", err)
		}
		if err := s.Shutdown(within(t, 3*time.Second)); err == nil || !strings.Contains(err.Error(), "the GPU") {
			t.Errorf("Shutdown gave %v", err)
		}
		s.checkBooks()
		s.spans().under(request).want(t, "finished", "gpu summary")
		if counts := gpu.Counts(); counts.ForcedFlushes != 1 || s.Stats().Operations.Dropped != 1 {
			t.Errorf("got %+v and %+v", counts, s.Stats())
		}
	})
}

func TestDeadlinesHoldWhenCUPTIHangs(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		gpu.Set(cudasim.Hang, 1)
		capturetest.WaitFor(t, "CUPTI to hang", func() bool { return gpu.Counts().Hung > 0 })
		s.request(func() { gpu.Kernel("k", microsecond) })
		for name, method := range map[string]func(context.Context) error{"Flush": s.Flush, "Pause": s.Pause, "Resume": s.Resume} {
			if err := method(within(t, 50*millisecond)); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s gave %v", name, err)
			}
		}
		if err := s.Shutdown(within(t, 200*millisecond)); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "CUPTI") {
			t.Errorf("Shutdown gave %v", err)
		}
		s.checkBooks()
		capturetest.WaitFor(t, "the loss to be counted", func() bool { return s.Stats().Drops["unclean_exit"] == 1 })

		gpu.Set(cudasim.Hang, 0)
		capturetest.WaitFor(t, "Start to work again", func() bool {
			again, err := tryStart(t)
			return err == nil && again.Shutdown(patient(t)) == nil
		})
	})
}

func TestDetailOfALossBecomesAWarning(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		gpu.Set(cudasim.FatalError, 1)
		capturetest.WaitFor(t, "the warning", func() bool { return s.warned("simulated fatal error") == 1 })
	})
}

func TestStartKeepsItsDeadlineWhenCUPTIHangs(t *testing.T) {
	cudasim.Run(t, cudasim.Config{Settings: cudasim.Settings{cudasim.Hang: 1}}, func(*cudasim.GPU) {
		_, err := otelgpu.Start(within(t, 100*millisecond))
		if !errors.Is(err, otelgpu.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Start gave %v", err)
		}
	})
}

func TestOTLPOutageLosesNothing(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		backend, err := otlptest.Start()
		if err != nil {
			t.Fatal(err)
		}
		defer backend.Close()
		backend.SetFaults(otlptest.Faults{Code: codes.Unavailable})
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.GRPCEndpoint())

		s := start(t, otelgpu.WithSpanExporter(nil))
		request := s.request(func() { gpu.Kernel("k", microsecond) })
		capturetest.WaitFor(t, "a warning", func() bool { return s.warned("otelgpu: ") > 0 })
		backend.SetFaults(otlptest.Faults{})
		s.stop()
		got := backend.Spans()
		if len(got) != 2 || got[0].ParentID != request.SpanID().String() || got[0].Resource.Text("service.name") != "ranker" {
			t.Errorf("the backend has %+v", got)
		}
	})
}

func TestShutdownKeepsItsDeadlineBehindAnotherAndAStuckErrorHandler(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		stuck := make(chan struct{}, 10)
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) { stuck <- struct{}{}; select {} }))
		gpu.Kernel("unowned", microsecond)
		<-stuck

		first := make(chan error)
		go func() { first <- s.Shutdown(within(t, time.Second)) }()
		capturetest.WaitFor(t, "the first Shutdown to stop the tracer", func() bool {
			return s.Flush(within(t, millisecond)) == nil
		})
		if err := s.Shutdown(within(t, millisecond)); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the second Shutdown gave %v", err)
		}
		if err := <-first; !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the first Shutdown gave %v", err)
		}
	})
}
