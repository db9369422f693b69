package main

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
)

// The model's shape, and the most rows that one request may hold.
const (
	features = 64
	hidden   = 256
	classes  = 10
	maxRows  = 256
)

// A model is a stack of dense layers. ReLU follows each but the last, which softmax follows.
type model []layer

type layer struct {
	name            string
	inputs, outputs int
	weights, bias   []float32 // weights has a row for each input
}

// newModel returns an untrained model that is the same in every process.
func newModel() model {
	random := rand.New(rand.NewPCG(1, 2))
	newLayer := func(name string, inputs, outputs int) layer {
		scale := math.Sqrt(2 / float64(inputs))
		return layer{name, inputs, outputs, noise(random, inputs*outputs, scale), noise(random, outputs, scale)}
	}
	return model{newLayer("embed", features, hidden), newLayer("mix", hidden, hidden), newLayer("score", hidden, classes)}
}

func noise(random *rand.Rand, n int, scale float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64() * scale)
	}
	return values
}

func splitRows(values []float32, width int) [][]float32 {
	return slices.Collect(slices.Chunk(values, width))
}

// forward computes on the CPU what the kernels of model.ptx do on the GPU.
func (m model) forward(inputs []float32) []float32 {
	var outputs []float32
	for row := range slices.Chunk(inputs, features) {
		for _, l := range m[:len(m)-1] {
			row = relu(l.linear(row))
		}
		outputs = append(outputs, softmax(m[len(m)-1].linear(row))...)
	}
	return outputs
}

func (l layer) linear(in []float32) []float32 {
	out := slices.Clone(l.bias)
	for i, x := range in {
		for j, w := range l.weights[i*l.outputs:][:l.outputs] {
			out[j] += x * w
		}
	}
	return out
}

func relu(values []float32) []float32 {
	for i, v := range values {
		values[i] = max(v, 0)
	}
	return values
}

func softmax(values []float32) []float32 {
	largest, sum := slices.Max(values), float32(0)
	for i, v := range values {
		values[i] = float32(math.Exp(float64(v - largest)))
		sum += values[i]
	}
	for i := range values {
		values[i] /= sum
	}
	return values
}

// cpuEngine serves when there is no GPU.
type cpuEngine struct{ model model }

func (cpuEngine) Device() string { return "the CPU" }
func (cpuEngine) Close() error   { return nil }

func (e cpuEngine) Forward(_ context.Context, inputs []float32) ([]float32, error) {
	return e.model.forward(inputs), nil
}
