package otlp

import (
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// A codec is gRPC's protobuf codec with buffers of its own. gRPC's would be
// cleared before each use, and above 1 MiB made anew.
type codec struct{ buffers sync.Pool }

func (*codec) Name() string { return "proto" }

func (c *codec) Marshal(message any) (mem.BufferSlice, error) {
	buffer := c.Get(0)
	var err error
	*buffer, err = proto.MarshalOptions{}.MarshalAppend(*buffer, message.(proto.Message))
	return mem.BufferSlice{mem.NewBuffer(buffer, c)}, err
}

func (*codec) Unmarshal(data mem.BufferSlice, message any) error {
	return proto.Unmarshal(data.Materialize(), message.(proto.Message))
}

// Get and Put make the codec the pool to which gRPC returns a request that it has sent.
func (c *codec) Get(int) *[]byte {
	if buffer, ok := c.buffers.Get().(*[]byte); ok {
		return buffer
	}
	return new([]byte)
}

func (c *codec) Put(buffer *[]byte) {
	*buffer = (*buffer)[:0]
	c.buffers.Put(buffer)
}
