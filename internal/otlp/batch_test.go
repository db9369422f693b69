package otlp

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/sdk/resource"
	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

func TestCutKeepsEverySpanAndTheLimit(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	resources := []*resource.Resource{testResource, resource.Empty(), resource.NewWithAttributes("schema", padding...)}
	for range 100 {
		enc := encoder{limits: defaultLimits}
		b := block{data: make([]byte, 0, 1<<17)}
		for n := range 1 + rng.IntN(40) {
			s := bulky(n)
			s.Name, s.Attributes = strings.Repeat("x", rng.IntN(2000)), nil
			s.Resource = resources[max(0, rng.IntN(9)-6)]
			b.add(enc.encode(nil, s))
		}
		limit := rng.IntN(10_000)
		var joined []byte
		for rest := b.parts; len(rest) > 0; {
			var head batch
			head, rest = rest.cut(limit)
			request := bytes.Join(head.pieces(), nil)
			if n, size := countSpans(t, request), len(request); n == 0 || uint64(n) != head.spans() || size > head.size() || n > 1 && size > limit {
				t.Fatalf("%d spans, counted as %d, in %d bytes, reckoned as %d, under a limit of %d", n, head.spans(), size, head.size(), limit)
			}
			for _, p := range head {
				joined = append(joined, p.data...)
			}
		}
		if !bytes.Equal(joined, b.data) {
			t.Fatal("the pieces do not make the whole")
		}
	}
}

func countSpans(t *testing.T, encoded []byte) (n int) {
	var request coltracepb.ExportTraceServiceRequest
	if err := proto.Unmarshal(encoded, &request); err != nil {
		t.Fatal(err)
	}
	for _, from := range request.ResourceSpans {
		n += len(from.ScopeSpans[0].Spans)
	}
	return n
}
