package main

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The model is softmax(features × weights + bias), with made-up numbers. Your
// service would read an .onnx file instead.
const (
	features, classes     = 4, 3
	inputName, outputName = "features", "probabilities"
)

var (
	weights = [features * classes]float32{
		0.5, 0.25, -0.75,
		1.5, -0.5, -1,
		-2, 0.25, 1.75,
		-1, -0.75, 2,
	}
	bias = [classes]float32{0.25, 1, -1.25}
)

// tinyModel returns the model as an ONNX file. The field numbers are those of onnx.proto.
func tinyModel() []byte {
	graph := message(7,
		text(2, "tiny"),
		node("Gemm", "logits", inputName, "weights", "bias"),
		node("Softmax", outputName, "logits"),
		initializer("weights", weights[:], features, classes),
		initializer("bias", bias[:], classes),
		matrix(11, inputName, features),
		matrix(12, outputName, classes))
	irVersion, opset := number(1, 8), message(8, number(2, 13))
	return slices.Concat(irVersion, opset, graph)
}

const floatType = 1

func node(operator, output string, inputs ...string) []byte {
	fields := [][]byte{text(2, output), text(4, operator)}
	for _, input := range inputs {
		fields = append(fields, text(1, input))
	}
	return message(1, fields...)
}

func initializer(name string, values []float32, shape ...uint64) []byte {
	var raw []byte
	for _, v := range values {
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(v))
	}
	fields := [][]byte{number(2, floatType), text(8, name), message(9, raw)}
	for _, size := range shape {
		fields = append(fields, number(1, size))
	}
	return message(5, fields...)
}

// matrix declares an input or output with any number of rows.
func matrix(field protowire.Number, name string, columns uint64) []byte {
	shape := message(2, message(1, text(2, "rows")), message(1, number(1, columns)))
	tensorType := message(1, number(1, floatType), shape)
	return message(field, text(1, name), message(2, tensorType))
}

func message(field protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), slices.Concat(parts...))
}

func text(field protowire.Number, s string) []byte { return message(field, []byte(s)) }

func number(field protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), n)
}
