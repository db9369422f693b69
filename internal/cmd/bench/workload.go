//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/nvtx"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// The model is shaped like recordings of real LLM inference: a hundred kernels with
// long names, mostly a few microseconds each, with a copy now and then.
const (
	kernelNames     = 100
	kernelsPerLayer = 50
	layers          = 20
	kernelsPerPass  = layers * kernelsPerLayer
)

// modelOps returns each layer's operations, timed to keep the GPU 80% busy at a rate.
func modelOps(kernelsPerSecond int) (model [layers][]cudasim.Op) {
	random := rand.New(rand.NewPCG(1, 2))
	names := make([]string, kernelNames)
	for i := range names {
		// Demangled, they have from about 100 to 700 bytes.
		names[i] = fmt.Sprintf("_ZN2at6native21elementwise_kernel_%02dI%sEEviT_", i, strings.Repeat("N3c1011BFloat16VecE", 3+random.IntN(32)))
	}
	mean := 0.8 * float64(time.Second) / float64(kernelsPerSecond)
	for layer := range model {
		for range kernelsPerLayer {
			i := random.IntN(kernelNames)
			model[layer] = append(model[layer], cudasim.Op{
				Name:     names[i],
				Duration: time.Duration(1 + mean*math.Exp(random.NormFloat64()-0.5)),
				Grid:     [3]uint32{uint32(1 + 7*i), 1, 1},
				Block:    [3]uint32{128, 1, 1},
			})
		}
		model[layer] = append(model[layer], cudasim.Op{Kind: cudasim.CopyDtoD, Bytes: 1 << 16, Duration: time.Duration(1 + mean)})
	}
	return model
}

// A service runs the model on the simulator at a steady rate.
type service struct {
	*otelgpu.Tracer
	gpu    *cudasim.GPU
	app    trace.Tracer
	meters *sdkmetric.MeterProvider
	layers [layers]func()
	names  [layers]string

	rate     int
	began    time.Time
	launched int
}

func newService(kernelsPerSecond int) *service {
	s := &service{gpu: must(cudasim.Open()), app: sdktrace.NewTracerProvider().Tracer("bench"), rate: kernelsPerSecond}
	for i, ops := range modelOps(kernelsPerSecond) {
		s.layers[i], s.names[i] = s.gpu.Sequence(ops...), fmt.Sprint("layer ", i)
	}
	return s
}

func (s *service) startTracing(options ...otelgpu.Option) *service {
	ctx := context.Background()
	reader := sdkmetric.NewPeriodicReader(must(otlpmetricgrpc.New(ctx)), sdkmetric.WithInterval(5*time.Second))
	s.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	s.Tracer = must(otelgpu.Start(ctx, append(options, otelgpu.WithMeterProvider(s.meters))...))
	s.flush()
	return s
}

// serve makes requests, each one scope of some kernels, with a range around each layer.
func (s *service) serve(requests, kernels int) {
	for range requests {
		s.request(func() {
			for i := range kernels / kernelsPerLayer {
				layer := nvtx.Push(s.names[i%layers])
				s.layers[i%layers]()
				layer.Pop()
				s.pace(kernelsPerLayer)
			}
		})
	}
}

func (s *service) request(work func()) {
	ctx, span := s.app.Start(context.Background(), "forward")
	defer span.End()
	check(otelgpu.Do(ctx, func() error { work(); return nil }))
}

// pace sleeps if the launches so far are well ahead of the rate. Each sleep costs
// CPU that adds noise, so they are few.
func (s *service) pace(kernels int) {
	s.launched += kernels
	due := s.began.Add(time.Duration(float64(s.launched) / float64(s.rate) * float64(time.Second)))
	if ahead := time.Until(due); ahead > 10*time.Millisecond {
		time.Sleep(ahead)
	}
}

// flush delivers all spans, and starts the pace afresh.
func (s *service) flush() {
	check(s.Flush(context.Background()))
	s.began, s.launched = time.Now(), 0
}

// stop returns how many things of any kind were dropped.
func (s *service) stop() (drops float64) {
	check(s.Shutdown(context.Background()))
	check(s.meters.Shutdown(context.Background()))
	for _, count := range s.Stats().Drops {
		drops += float64(count)
	}
	return drops
}
