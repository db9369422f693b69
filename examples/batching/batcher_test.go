package main

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/otelgpu/go-otelgpu/examples/internal/model"
)

// countingEngine computes on the CPU, unless it is to fail.
type countingEngine struct {
	model.CPU
	rows []int // of each pass
	err  error
}

func (e *countingEngine) Forward(ctx context.Context, inputs []float32) ([]float32, error) {
	if e.rows = append(e.rows, len(inputs)/model.Features); e.err != nil {
		return nil, e.err
	}
	return e.CPU.Forward(ctx, inputs)
}

func serveAll(t *testing.T, failure error, requests ...*request) (rows []int) {
	engine := &countingEngine{CPU: model.CPU{Model: model.New()}, err: failure}
	b := &batcher{engine: engine, queue: make(chan *request, len(requests))}
	for _, r := range requests {
		b.queue <- r
	}
	close(b.queue)
	b.serve(t.Context())
	return engine.rows
}

func TestEachRequestGetsTheReplyThatItWouldGetAlone(t *testing.T) {
	requests := func() []*request {
		return []*request{newRequest(t.Context(), "a", 3, 5), newRequest(t.Context(), "a", 4, 2), newRequest(t.Context(), "b", 600, 2)}
	}
	together, alone := requests(), requests()
	if rows := serveAll(t, nil, together...); !slices.Equal(rows, []int{256, 256, 98, 2, 1}) {
		t.Errorf("the steps had %v tokens", rows)
	}
	for i, r := range alone {
		if serveAll(t, nil, r); len(r.reply) != r.length || !slices.Equal(r.reply, together[i].reply) {
			t.Errorf("request %d got %v alone, and %v in company", i, r.reply, together[i].reply)
		}
	}
}

func TestRequestsEndEarly(t *testing.T) {
	failure, failed := errors.New("out of memory"), newRequest(t.Context(), "a", 3, 5)
	if serveAll(t, failure, failed); !errors.Is(failed.err, failure) {
		t.Errorf("a failed step gave %v", failed.err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if cancelled := newRequest(ctx, "a", 3, 5); len(serveAll(t, nil, cancelled)) != 1 || !errors.Is(cancelled.err, context.Canceled) {
		t.Errorf("a cancelled request got %v and %v", cancelled.reply, cancelled.err)
	}
}
