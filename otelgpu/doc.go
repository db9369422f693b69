// Package otelgpu shows, inside a request's own trace, what the GPU did for it and
// what it was waiting for.
//
// Start one [Tracer] for the process, and wrap the code that launches GPU work in [Do]:
//
//	gpu, err := otelgpu.Start(ctx) // exports OTLP, by the standard OTEL_* variables
//	if err != nil {
//		log.Print(err) // says why and what to do; gpu is still usable and does nothing
//	}
//	defer gpu.Shutdown(context.Background())
//
//	ctx, span := tracer.Start(ctx, "forward")
//	defer span.End()
//	err = otelgpu.Do(ctx, func() error { return session.Run(in, out) })
//
// Under "forward" there then appear a summary of busy, blocked and idle time, and
// the kernels, copies and NVTX ranges that explain it, folded to fit a budget.
//
// Building needs no CUDA toolkit: the driver and CUPTI are loaded at run time.
// Without them, without cgo, or on anything but linux/amd64 and linux/arm64, Start
// says so and Do only calls its function.
//
// Problems in the background go to [go.opentelemetry.io/otel.Handle], each kind once,
// and are counted in [Tracer.Stats] and in metrics.
package otelgpu
