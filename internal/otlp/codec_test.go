package otlp

import (
	"bytes"
	"testing"
)

func TestSpansThatGRPCStillHoldsAreNotOverwritten(t *testing.T) {
	enc := encoder{limits: defaultLimits}
	q := newQueue(smallQueue, 1<<20)
	q.grow(detail, enc.encode(nil, bulky(1)))
	taken := q.take()
	var codec zeroCopyCodec

	must(codec.Marshal(taken[0].parts.pieces())).Free()
	if codec.inUse() {
		t.Error("spans that were given back count as in use")
	}

	held := must(codec.Marshal(taken[0].parts.pieces()))
	want := held.Materialize()
	q.release(taken, !codec.inUse())
	for range 8 {
		q.grow(detail, enc.encode(nil, bulky(2)))
	}
	if !bytes.Equal(held.Materialize(), want) {
		t.Error("a request changed while gRPC held it")
	}
}
