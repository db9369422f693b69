// Inference is an HTTP service that runs a small neural network on a GPU, and a
// client for it. Each request's trace runs from the client down to the kernels.
//
//	go run ./examples/inference
//	go run ./examples/inference -client -requests 20 -concurrency 4
//
// Both send telemetry where the standard OTEL_* variables say, or else to
// localhost:4317. With no GPU the service computes on the CPU.
//
// Tracing the GPU takes three things: otelgpu.Start in server.go, otelgpu.Do
// around the GPU work there, and, if you want its parts named, the NVTX ranges in
// ../internal/model/gpu.go. The rest is an ordinary service with OpenTelemetry.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "the service's `address`; port 0 picks a free one")
	isClient := flag.Bool("client", false, "call the service instead of being it")
	var load workload
	flag.IntVar(&load.requests, "requests", 1, "how many requests the client sends")
	flag.IntVar(&load.concurrency, "concurrency", 1, "how many of them it sends at once")
	flag.IntVar(&load.rows, "rows", 32, "how many inputs each request holds")
	flag.BoolVar(&load.check, "check", false, "have the client check each answer on its own CPU")
	flag.Parse()
	if flag.NArg() > 0 || min(load.requests, load.concurrency, load.rows) < 1 {
		fmt.Fprintln(os.Stderr, "inference takes only flags, and counts must be at least 1")
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	var err error
	if *isClient {
		err = runClient(ctx, *addr, load)
	} else {
		err = runServer(ctx, *addr)
	}
	if err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}
