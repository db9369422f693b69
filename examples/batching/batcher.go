package main

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/examples/internal/model"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

const (
	maxBatch = 4                        // requests
	maxRows  = model.MaxRows / maxBatch // in one request
)

// A batcher runs requests that arrive close together as one pass through the model.
type batcher struct {
	engine model.Engine
	wait   time.Duration // how long a request waits for company
	queue  chan *request
}

type request struct {
	span   trace.SpanContext
	inputs []float32

	done    chan struct{} // closed once outputs or err is set
	outputs []float32
	err     error
}

func (r *request) rows() int { return len(r.inputs) / model.Features }

// infer maps rows of features to rows of class probabilities. Any goroutine may call it.
func (b *batcher) infer(ctx context.Context, inputs []float32) ([]float32, error) {
	// The batch runs on another goroutine, so the request takes its span along.
	r := &request{span: trace.SpanContextFromContext(ctx), inputs: inputs, done: make(chan struct{})}
	if r.rows() < 1 || r.rows() > maxRows || len(inputs)%model.Features != 0 {
		return nil, fmt.Errorf("a request must hold 1 to %d rows of %d features", maxRows, model.Features)
	}
	select {
	case b.queue <- r:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case <-r.done:
		return r.outputs, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// serve runs batches until the queue is closed.
func (b *batcher) serve(ctx context.Context) {
	for first := range b.queue {
		b.run(ctx, b.gather(first))
	}
}

// gather returns when the batch is full, or its first request has waited long enough.
func (b *batcher) gather(first *request) []*request {
	batch := []*request{first}
	for timeout := time.After(b.wait); len(batch) < maxBatch; {
		select {
		case r, open := <-b.queue:
			if !open {
				return batch
			}
			batch = append(batch, r)
		case <-timeout:
			return batch
		}
	}
	return batch
}

func (b *batcher) run(ctx context.Context, batch []*request) {
	var (
		members         []otelgpu.Member
		inputs, outputs []float32
	)
	for _, r := range batch {
		// The GPU's time is shared out by weight. A language model would count tokens.
		members = append(members, otelgpu.Member{SpanContext: r.span, Weight: uint64(r.rows())})
		inputs = append(inputs, r.inputs...)
	}

	// ctx has no span, so the kernels go into a trace of their own. Each request's
	// trace gets a "gpu share" span that links to it.
	err := otelgpu.DoBatch(ctx, members, func() (err error) {
		outputs, err = b.engine.Forward(ctx, inputs)
		return err
	}, otelgpu.Named("batch"))

	for _, r := range batch {
		if r.err = err; err == nil {
			n := r.rows() * model.Classes
			r.outputs, outputs = outputs[:n:n], outputs[n:]
		}
		close(r.done)
	}
}
