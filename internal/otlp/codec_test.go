package otlp

import (
	"bytes"
	"testing"
)

func TestSpansThatGRPCStillHoldsAreNotOverwritten(t *testing.T) {
	var enc encoder
	q := newQueue(smallQueue, 1<<20)
	q.grow(detail, enc.origin(testResource), enc.span(bulky(1)))
	g := &grpcBackend{codec: new(lendingCodec)}
	taken := q.take(nil)

	must(g.codec.Marshal(taken)).Free()
	if g.keptSpans() {
		t.Error("spans that were given back count as kept")
	}

	held := must(g.codec.Marshal(taken))
	want := held.Materialize()
	q.release(!g.keptSpans())
	for range 8 {
		q.grow(detail, enc.origin(testResource), enc.span(bulky(2)))
	}
	if !bytes.Equal(held.Materialize(), want) {
		t.Error("a request changed while gRPC held it")
	}
	if g.keptSpans() {
		t.Error("an old request stops later blocks from being reused")
	}
}
