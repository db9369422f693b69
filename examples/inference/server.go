package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/examples/internal/model"
	"github.com/otelgpu/go-otelgpu/examples/internal/telemetry"
	"github.com/otelgpu/go-otelgpu/nvmlmetrics"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

var tracer = otel.Tracer("github.com/otelgpu/go-otelgpu/examples/inference")

func runServer(ctx context.Context, addr string) error {
	sdk, err := telemetry.Start(ctx, "inference")
	if err != nil {
		return err
	}
	defer telemetry.ShutDown("telemetry", sdk.Shutdown)

	// An error here is no reason to stop serving: gpuTracer then does nothing.
	gpuTracer, err := otelgpu.Start(ctx)
	if err != nil {
		slog.Warn("there will be no GPU spans", "reason", err)
	}
	engine := model.Load(ctx)
	defer engine.Close()
	// This runs first, so that the last records are collected while the GPU context exists.
	defer telemetry.ShutDown("GPU tracing", gpuTracer.Shutdown)

	// Optional: the GPUs' utilisation, memory, power, temperature and errors.
	devices, err := nvmlmetrics.Start()
	if err != nil {
		slog.Warn("there will be no device metrics", "reason", err)
	}
	defer telemetry.ShutDown("device metrics", devices.Shutdown)

	mux := http.NewServeMux()
	mux.Handle("POST /infer", inferHandler{engine})
	server := &http.Server{Handler: otelhttp.NewHandler(mux, "inference"), ReadTimeout: 30 * time.Second}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer telemetry.ShutDown("the server", server.Shutdown)
	fmt.Printf("listening on %s, computing on %s\n", listener.Addr(), engine.Device())

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil // the deferred calls finish the open requests, and then send their spans
	}
}

type inferRequest struct {
	Inputs [][]float32 `json:"inputs"`
}

type inferResponse struct {
	Device        string      `json:"device"`
	Probabilities [][]float32 `json:"probabilities"`
}

type inferHandler struct{ engine model.Engine }

func (h inferHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	inputs, err := readInputs(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	outputs, err := h.forward(r.Context(), inputs)
	if err != nil {
		slog.ErrorContext(r.Context(), "inference failed", "error", err)
		http.Error(w, "inference failed", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(inferResponse{h.engine.Device(), splitRows(outputs, model.Classes)}); err != nil {
		slog.WarnContext(r.Context(), "the answer was not sent", "error", err)
	}
}

func (h inferHandler) forward(ctx context.Context, inputs []float32) (outputs []float32, err error) {
	ctx, span := tracer.Start(ctx, "forward", trace.WithAttributes(attribute.Int("rows", len(inputs)/model.Features)))
	defer span.End()

	// What this goroutine launches on the GPU inside Do appears under the span in ctx.
	err = otelgpu.Do(ctx, func() error {
		outputs, err = h.engine.Forward(ctx, inputs)
		return err
	})
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return outputs, err
}

func readInputs(w http.ResponseWriter, r *http.Request) ([]float32, error) {
	// Larger features could overflow float32 on their way through the model.
	const maxBytes, maxFeature = 1 << 20, 1e6

	var request inferRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBytes)).Decode(&request); err != nil {
		return nil, fmt.Errorf("reading the request: %w", err)
	}
	if n := len(request.Inputs); n < 1 || n > model.MaxRows {
		return nil, fmt.Errorf("inputs has %d rows; it must have 1 to %d", n, model.MaxRows)
	}
	var inputs []float32
	for i, row := range request.Inputs {
		if len(row) != model.Features {
			return nil, fmt.Errorf("row %d has %d features; it must have %d", i, len(row), model.Features)
		}
		if max(slices.Max(row), -slices.Min(row)) > maxFeature {
			return nil, fmt.Errorf("row %d has a feature beyond ±%g", i, maxFeature)
		}
		inputs = append(inputs, row...)
	}
	return inputs, nil
}

func splitRows(values []float32, width int) [][]float32 {
	return slices.Collect(slices.Chunk(values, width))
}
