//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/ebitengine/purego"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// This file is the part to copy into a program that is built without cgo.

type injected struct {
	push  func(name string) int32
	pop   func() int32
	flush func(timeoutMillis int32) int32
}

// library returns nil unless the program runs under otelgpu run, or with otelgpu agent.
var library = sync.OnceValue(func() *injected {
	path := os.Getenv("CUDA_INJECTION64_PATH")
	if path == "" || os.Getenv("OTELGPU_SOCKET") == "" {
		return nil
	}
	handle, err := purego.Dlopen(path, purego.RTLD_NOW)
	if err != nil {
		return nil
	}
	if _, err := purego.Dlsym(handle, "otelgpu_push"); err != nil {
		return nil // It is another tool's.
	}
	var l injected
	purego.RegisterLibFunc(&l.push, handle, "otelgpu_push")
	purego.RegisterLibFunc(&l.pop, handle, "otelgpu_pop")
	purego.RegisterLibFunc(&l.flush, handle, "otelgpu_flush")
	return &l
})

// gpuScope gives the GPU work that fn launches to the span in ctx.
func gpuScope(ctx context.Context, name string, fn func() error) error {
	// A range belongs to a thread, so the goroutine must not move.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if l := library(); l != nil {
		l.push(otelgpu.RangeName(name, otelgpu.Member{SpanContext: trace.SpanContextFromContext(ctx)}))
		defer l.pop()
	}
	return fn()
}

// flushGPU must come before the program ends, since Go runs no C exit handlers.
func flushGPU(timeout time.Duration) error {
	if l := library(); l != nil && l.flush(int32(timeout.Milliseconds())) != 0 {
		return errors.New("the last GPU work did not reach the otelgpu agent")
	}
	return nil
}
