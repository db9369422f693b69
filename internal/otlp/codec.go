package otlp

import (
	"bytes"
	"sync/atomic"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// A zeroCopyCodec serves one call. It hands gRPC the pieces of a request where they lie
// in the queue, which saves a copy of every span. It is also the pool to which gRPC
// returns each piece, so it knows whether gRPC may still read any.
type zeroCopyCodec struct{ outstanding atomic.Int64 }

// inUse is true after a call that ended before all of its request had been written.
func (c *zeroCopyCodec) inUse() bool { return c.outstanding.Load() > 0 }

func (*zeroCopyCodec) Name() string { return "proto" }

func (c *zeroCopyCodec) Marshal(request any) (mem.BufferSlice, error) {
	pieces := request.([][]byte)
	buffers := make(mem.BufferSlice, len(pieces))
	for i := range pieces {
		if mem.IsBelowBufferPoolingThreshold(cap(pieces[i])) { // gRPC would not return it.
			buffers[i] = mem.SliceBuffer(bytes.Clone(pieces[i]))
			continue
		}
		c.outstanding.Add(1)
		buffers[i] = mem.NewBuffer(&pieces[i], c)
	}
	return buffers, nil
}

func (*zeroCopyCodec) Unmarshal(data mem.BufferSlice, reply any) error {
	return proto.Unmarshal(data.Materialize(), reply.(proto.Message))
}

func (*zeroCopyCodec) Get(length int) *[]byte { return new(make([]byte, length)) }

func (c *zeroCopyCodec) Put(*[]byte) { c.outstanding.Add(-1) }
