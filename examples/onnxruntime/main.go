// Onnxruntime is an HTTP service that classifies with ONNX Runtime, and shows the
// GPU's work in each request's trace. README.md says how to run it.
//
// Tracing the GPU takes two calls: otelgpu.Start here, and otelgpu.Do in model.go.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	ort "github.com/yalue/onnxruntime_go"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "the service's `address`; port 0 picks a free one")
	library := flag.String("library", "libonnxruntime.so", "the `path` of ONNX Runtime 1.24 or later")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, *addr, *library); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, addr, library string) error {
	traces, err := startTelemetry(ctx)
	if err != nil {
		return err
	}
	defer shutDown("telemetry", traces.Shutdown)

	ort.SetSharedLibraryPath(library)
	if err := ort.InitializeEnvironment(); err != nil {
		return fmt.Errorf("loading ONNX Runtime (give its path with -library): %w", err)
	}
	defer func() { _ = ort.DestroyEnvironment() }()

	m, err := loadModel(tinyModel())
	if err != nil {
		return err
	}
	defer m.close()

	// Starting after the warm-up keeps its trial kernels out of the metrics. An
	// error here is no reason to stop serving: gpu then does nothing.
	gpu, err := otelgpu.Start(ctx)
	if err != nil {
		slog.Warn("there will be no GPU spans", "reason", err)
	}
	// This runs before m.close, so the last records are collected while the session exists.
	defer shutDown("GPU tracing", gpu.Shutdown)

	mux := http.NewServeMux()
	mux.Handle("POST /infer", inferHandler{m})
	server := &http.Server{Handler: otelhttp.NewHandler(mux, "infer"), ReadTimeout: 30 * time.Second}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer shutDown("the server", server.Shutdown)
	fmt.Printf("listening on %s, computing on the %s provider\n", listener.Addr(), m.provider)

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// shutDown gives one part of the program a few seconds to finish.
func shutDown(what string, stop func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := stop(ctx); err != nil {
		slog.Warn("shutting down "+what, "error", err)
	}
}
