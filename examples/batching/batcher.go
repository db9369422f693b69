package main

import (
	"context"
	"slices"

	"github.com/otelgpu/go-otelgpu/examples/internal/model"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// A step runs at most so many tokens, each of which is one row for the model.
const stepTokens = model.MaxRows

// A request is a prompt, and the reply that grows by one token in each step.
type request struct {
	ctx    context.Context
	tenant string
	length int // of the reply

	prompt []int // the part that has not been read yet
	reply  []int
	err    error
	done   chan struct{} // closed once the reply is whole, or err is set
}

// next returns the tokens that r wants to run in a step with room for so many, and its phase.
func (r *request) next(room int) (tokens []int, phase string) {
	if len(r.prompt) > 0 {
		return r.prompt[:min(len(r.prompt), room)], "prefill"
	}
	return r.reply[len(r.reply)-1:], "decode"
}

// A batcher batches continuously, as servers of language models do: requests join and leave
// between steps. A long prompt is read in chunks, beside the replies that are being written.
type batcher struct {
	engine  model.Engine
	queue   chan *request
	running []*request // oldest first, so those that decode come before those that prefill
}

// serve runs steps until the queue is closed and every request has ended.
func (b *batcher) serve(ctx context.Context) {
	for first := range b.queue {
		for b.running = append(b.running, first); len(b.running) > 0; {
			for len(b.queue) > 0 && len(b.running) < stepTokens {
				b.running = append(b.running, <-b.queue)
			}
			b.step(ctx)
			b.running = slices.DeleteFunc(b.running, finish)
		}
	}
}

func (b *batcher) step(ctx context.Context) {
	var (
		members         []otelgpu.Member
		inputs, outputs []float32
	)
	for _, r := range b.running {
		room := stepTokens - len(inputs)/model.Features
		if room == 0 {
			break
		}
		tokens, phase := r.next(room)
		for _, token := range tokens {
			inputs = append(inputs, model.RandomInputs(uint64(token), 1)...) // This stands for an embedding.
		}
		// The step runs on another goroutine than the request, so each member names its own span.
		member := otelgpu.MemberOf(r.ctx)
		member.Weight, member.Phase = uint64(len(tokens)), phase
		member.Labels = append(member.Labels, otelgpu.Label{Key: "tenant", Value: r.tenant})
		members = append(members, member)
	}

	// ctx has no span, so the kernels go into a trace of the step's own, and only a few of
	// those are kept. Each request's trace gets one "gpu prefill" and one "gpu decode" span.
	err := otelgpu.DoBatch(ctx, members, func() (err error) {
		outputs, err = b.engine.Forward(ctx, inputs)
		return err
	}, otelgpu.Named("step"), otelgpu.Labeled("model", "tiny"))

	for i, member := range members {
		r, rows := b.running[i], int(member.Weight)
		if r.err = err; err != nil {
			continue
		}
		last := outputs[(rows-1)*model.Classes:][:model.Classes]
		outputs = outputs[rows*model.Classes:]
		if r.prompt = r.prompt[min(rows, len(r.prompt)):]; len(r.prompt) == 0 {
			r.reply = append(r.reply, slices.Index(last, slices.Max(last)))
		}
	}
}

// finish ends a request if it has failed, been cancelled or been answered, and reports whether it did.
func finish(r *request) bool {
	if r.err == nil && len(r.reply) < r.length {
		if r.err = r.ctx.Err(); r.err == nil {
			return false
		}
	}
	otelgpu.Done(r.ctx) // Its spans then need not wait for two quiet seconds.
	close(r.done)
	return true
}
