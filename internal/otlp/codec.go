package otlp

import (
	"bytes"
	"sync/atomic"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// A lendingCodec gives gRPC a batch where it lies in the queue, which saves a copy of
// every span. It is also the pool to which gRPC returns each piece that it has sent.
type lendingCodec struct{ lent atomic.Int64 }

func (*lendingCodec) Name() string { return "proto" }

func (c *lendingCodec) Marshal(request any) (mem.BufferSlice, error) {
	pieces := request.(batch).pieces()
	buffers := make(mem.BufferSlice, len(pieces))
	for i := range pieces {
		if mem.IsBelowBufferPoolingThreshold(cap(pieces[i])) { // gRPC would not return it
			buffers[i] = mem.SliceBuffer(bytes.Clone(pieces[i]))
			continue
		}
		c.lent.Add(1)
		buffers[i] = mem.NewBuffer(&pieces[i], c)
	}
	return buffers, nil
}

func (*lendingCodec) Unmarshal(data mem.BufferSlice, reply any) error {
	return proto.Unmarshal(data.Materialize(), reply.(proto.Message))
}

func (*lendingCodec) Get(length int) *[]byte { return new(make([]byte, length)) }

func (c *lendingCodec) Put(*[]byte) { c.lent.Add(-1) }
