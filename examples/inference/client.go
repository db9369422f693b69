package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/codes"

	"github.com/otelgpu/go-otelgpu/examples/internal/model"
	"github.com/otelgpu/go-otelgpu/examples/internal/telemetry"
)

// A workload is what the client sends.
type workload struct {
	requests, concurrency, rows int
	check                       bool
}

type client struct {
	http  *http.Client
	url   string
	load  workload
	model model.Model
}

// runClient stops at the first request that fails.
func runClient(ctx context.Context, addr string, load workload) error {
	sdk, err := telemetry.Start(ctx, "inference-client")
	if err != nil {
		return err
	}
	defer telemetry.ShutDown("telemetry", sdk.Shutdown)

	transport := &http.Transport{MaxIdleConnsPerHost: load.concurrency}
	c := client{
		// otelhttp passes the trace on to the service, in the traceparent header.
		http:  &http.Client{Transport: otelhttp.NewTransport(transport), Timeout: time.Minute},
		url:   "http://" + addr + "/infer",
		load:  load,
		model: model.New(),
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		senders sync.WaitGroup
		started atomic.Int64
	)
	for range min(load.concurrency, load.requests) {
		senders.Go(func() {
			for n := started.Add(1); n <= int64(load.requests) && ctx.Err() == nil; n = started.Add(1) {
				if err := c.classify(ctx, uint64(n)); err != nil {
					fail(err)
				}
			}
		})
	}
	senders.Wait()
	return context.Cause(ctx)
}

// classify starts a trace, and sends one request of random inputs within it.
func (c client) classify(ctx context.Context, seed uint64) error {
	inputs := model.RandomInputs(seed, c.load.rows)

	ctx, span := tracer.Start(ctx, "classify")
	began := time.Now()
	answer, err := c.post(ctx, inferRequest{splitRows(inputs, model.Features)})
	took := time.Since(began).Round(10 * time.Microsecond)
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
	if err != nil {
		return err
	}

	if c.load.check {
		if err := model.Compare(slices.Concat(answer.Probabilities...), c.model.Forward(inputs)); err != nil {
			return fmt.Errorf("%q gave a wrong answer: %w", answer.Device, err)
		}
	}
	fmt.Printf("trace %s: %d rows in %v on %q\n", span.SpanContext().TraceID(), c.load.rows, took, answer.Device)
	return nil
}

func (c client) post(ctx context.Context, request inferRequest) (*inferResponse, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 500))
		return nil, fmt.Errorf("the service answered %d: %q", resp.StatusCode, bytes.TrimSpace(reason))
	}
	var answer inferResponse
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return nil, fmt.Errorf("reading the answer: %w", err)
	}
	return &answer, nil
}
