package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelgpu/go-otelgpu/examples/internal/model"
)

// countingEngine computes on the CPU, unless it is to fail.
type countingEngine struct {
	model.CPU
	passes int
	err    error
}

func (e *countingEngine) Forward(ctx context.Context, inputs []float32) ([]float32, error) {
	if e.passes++; e.err != nil {
		return nil, e.err
	}
	return e.CPU.Forward(ctx, inputs)
}

func TestEachRequestGetsItsOwnAnswer(t *testing.T) {
	for _, failure := range []error{nil, errors.New("out of memory")} {
		synctest.Test(t, func(t *testing.T) {
			m := model.New()
			engine := &countingEngine{CPU: model.CPU{Model: m}, err: failure}
			b := &batcher{engine: engine, wait: time.Millisecond, queue: make(chan *request)}
			go b.serve(t.Context())
			defer close(b.queue)

			var callers sync.WaitGroup
			for i := range 2*maxBatch + 1 {
				callers.Go(func() {
					inputs := model.RandomInputs(uint64(i), 1+i%3)
					got, err := b.infer(t.Context(), inputs)
					if !errors.Is(err, failure) || err == nil && !slices.Equal(got, m.Forward(inputs)) {
						t.Errorf("request %d got %v, %v", i, got, err)
					}
				})
			}
			if callers.Wait(); engine.passes != 3 {
				t.Errorf("two full batches and one request took %d passes", engine.passes)
			}
			for _, n := range []int{0, model.Features + 1, (maxRows + 1) * model.Features} {
				if _, err := b.infer(t.Context(), make([]float32, n)); err == nil || engine.passes != 3 {
					t.Errorf("a request of %d values reached the model", n)
				}
			}
		})
	}
}
