// Package model is the small neural network that the examples serve, on a GPU or
// else on the CPU. In your service this is ONNX Runtime, TensorRT or the like.
package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// The model's shape, and the most rows that one pass may take.
const (
	Features = 64
	hidden   = 256
	Classes  = 10
	MaxRows  = 256
)

// A Model is a stack of dense layers. ReLU follows each but the last, which softmax follows.
type Model []layer

type layer struct {
	name            string
	inputs, outputs int
	weights, bias   []float32 // weights has a row for each input
}

// New returns an untrained model that is the same in every process.
func New() Model {
	random := rand.New(rand.NewPCG(1, 2))
	newLayer := func(name string, inputs, outputs int) layer {
		scale := math.Sqrt(2 / float64(inputs))
		return layer{name, inputs, outputs, noise(random, inputs*outputs, scale), noise(random, outputs, scale)}
	}
	return Model{newLayer("embed", Features, hidden), newLayer("mix", hidden, hidden), newLayer("score", hidden, Classes)}
}

// RandomInputs returns rows of features.
func RandomInputs(seed uint64, rows int) []float32 {
	return noise(rand.New(rand.NewPCG(seed, 0)), rows*Features, 1)
}

func noise(random *rand.Rand, n int, scale float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64() * scale)
	}
	return values
}

// Forward computes on the CPU what the kernels of model.ptx do on the GPU.
func (m Model) Forward(inputs []float32) []float32 {
	var outputs []float32
	for row := range slices.Chunk(inputs, Features) {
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

// Compare allows for a GPU rounding differently from a CPU.
func Compare(got, want []float32) error {
	if len(got) != len(want) {
		return fmt.Errorf("%d probabilities, not %d", len(got), len(want))
	}
	for i := range got {
		if d := math.Abs(float64(got[i] - want[i])); d > 1e-4 || math.IsNaN(d) {
			return fmt.Errorf("probability %d is %g, not %g", i, got[i], want[i])
		}
	}
	return nil
}
