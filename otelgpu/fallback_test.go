//go:build cgo && linux && (amd64 || arm64)

package otelgpu_test

import (
	"errors"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func startFallback(t *testing.T) *service {
	t.Helper()
	s, err := tryStart(t, otelgpu.WithEventFallback())
	if !errors.Is(err, otelgpu.ErrUnavailable) {
		t.Fatalf("Start gave %v", err)
	}
	return s
}

func TestFallbackTimesTheStream(t *testing.T) {
	for name, config := range map[string]cudasim.Config{
		"missing": {NoCUPTI: true},
		"taken":   {Settings: cudasim.Settings{cudasim.Taken: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			cudasim.Run(t, config, func(gpu *cudasim.GPU) {
				s := startFallback(t)
				onStream := otelgpu.OnStream(gpu.Stream(0, 3))
				launch := func() { gpu.Launch(cudasim.Op{Name: "k", Duration: 30 * millisecond, Stream: 3}) }
				began := time.Now()
				request := s.request(launch, onStream)
				s.request(launch)
				if err := s.Pause(t.Context()); err != nil {
					t.Fatal(err)
				}
				s.request(launch, onStream)

				span := s.stop().only(t)
				elapsed := nanos(span, attr.StreamElapsed)
				if span.Parent.SpanID() != request.SpanID() || value(span, attr.Type).AsString() != "elapsed" ||
					elapsed < 30*millisecond-microsecond || elapsed > time.Since(began) || span.EndTime.Sub(span.StartTime) != elapsed {
					t.Errorf("got %+v", span)
				}
			})
		})
	}
}

func TestFallbackNeverWaitsForTheGPU(t *testing.T) {
	cudasim.Run(t, cudasim.Config{NoCUPTI: true}, func(gpu *cudasim.GPU) {
		s := startFallback(t)
		onStream := otelgpu.OnStream(gpu.Stream(0, 3))
		gpu.Launch(cudasim.Op{Name: "endless", Duration: time.Hour, Stream: 3})
		const scopes = 5000 // more than may wait
		for range scopes {
			s.request(func() {}, onStream)
		}
		if err := s.Shutdown(within(t, 4*time.Second)); err == nil || s.Stats().Drops["not_timed"] != scopes {
			t.Errorf("Shutdown gave %v, and %+v", err, s.Stats())
		}
	})
}

// The simulator fails this test if a capture is spoilt.
func TestFallbackLeavesCapturesAlone(t *testing.T) {
	cudasim.Run(t, cudasim.Config{NoCUPTI: true}, func(gpu *cudasim.GPU) {
		s := startFallback(t)
		captured, other := otelgpu.OnStream(gpu.Stream(0, 3)), otelgpu.OnStream(gpu.Stream(0, 4))
		s.request(func() { gpu.Launch(cudasim.Op{Name: "k", Duration: 20 * millisecond, Stream: 4}) }, other)
		graph := gpu.Capture(0, 3, func() {
			s.request(func() { gpu.Launch(cudasim.Op{Name: "node", Duration: microsecond, Stream: 3}) }, captured)
			if err := s.Flush(patient(t)); err != nil { // Its events are queried during the capture.
				t.Error(err)
			}
		})
		s.request(func() { graph.Launch(0, 3) }, captured, otelgpu.Named("replay"))
		if s.stop().want(t, "gpu stream elapsed", "replay"); s.Stats().Drops["not_timed"] != 1 {
			t.Errorf("got %+v", s.Stats())
		}
	})
}
