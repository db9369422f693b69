package otlp

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

func TestCacheChangesNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	// Prefixes of one string share an address, and so a slot. Repair doubles the
	// length of the second.
	sources := []string{strings.Repeat("k", 3000), strings.Repeat("\xffa", 1500)}
	text := func(longest int) string { return sources[rng.IntN(2)][:rng.IntN(1+rng.IntN(longest))] }
	var cache fieldCache
	for range 5000 {
		key := attribute.Key(text(200))
		attrs := []attribute.KeyValue{
			key.Int64(int64(rng.Uint64() >> rng.IntN(64))), key.Int64(-1), key.String(""), key.String(text(3000)), key.Bool(true),
		}
		attrs = append(attrs, attrs...)
		rng.Shuffle(len(attrs), func(i, j int) { attrs[i], attrs[j] = attrs[j], attrs[i] })
		if !bytes.Equal(cache.appendAttributes(nil, attrs), appendAttributes(nil, tagSpanAttribute, attrs)) {
			t.Fatalf("the encodings of %v differ", attrs)
		}
		if name := text(3000); !bytes.Equal(cache.appendName(nil, name), appendText(nil, tagSpanName, name)) {
			t.Fatalf("the encodings of the name %q differ", name)
		}
	}
}

// Each span differs from an earlier one in as little as possible, and there are more
// strings of one length than the caches have slots. So a cache that ignored any part of
// its key, whether a kind, an address or a length, would give some span a wrong field.
func TestAnEncoderGivesWhatAnUncachedOneWould(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	words := make([]string, 4<<cacheBits)
	for i := range words {
		words[i] = fmt.Sprintf("w%05d", i)
	}
	commons := make([][]attribute.KeyValue, 2*maxCommons)
	for i := range commons {
		commons[i] = []attribute.KeyValue{attribute.Int("stream", i), attribute.String("grid", words[i])}
	}

	enc := encoder{limits: defaultLimits}
	word, common := "", commons[0]
	for range 30_000 {
		if rng.IntN(2) == 0 {
			word, common = words[rng.IntN(len(words))], commons[rng.IntN(len(commons))]
		}
		prefix := func() string { return word[:max(len(word)-rng.IntN(2), 0)] }
		s := &spanmap.Span{Name: prefix(), Common: common[:rng.IntN(3)]}
		s.Attributes = append(slices.Clone(s.Common),
			attribute.String("key", prefix()), attribute.String("", prefix()),
			attribute.String(prefix(), ""), attribute.Int64(prefix(), rng.Int64()>>rng.IntN(64)))
		own := s.Attributes[len(s.Common):]
		rng.Shuffle(len(own), func(i, j int) { own[i], own[j] = own[j], own[i] })

		var got tracepb.ScopeSpans
		noError(t, proto.Unmarshal(enc.encode(nil, s).data, &got))
		if name, attrs := got.Spans[0].Name, decodeAttributes(got.Spans[0].Attributes); name != s.Name || !slices.Equal(attrs, s.Attributes) {
			t.Fatalf("%q with %v came out as %q with %v", s.Name, s.Attributes, name, attrs)
		}
	}
	if len(enc.commons.all) > maxCommons {
		t.Errorf("the cache has %d entries", len(enc.commons.all))
	}
}

func TestTwoFieldsOfOnePairBothStay(t *testing.T) {
	var cache fieldCache
	key := strings.Repeat("k", 20) // Its prefixes have one address, and so one pair.
	attrs := []attribute.KeyValue{attribute.Int(key, 1), attribute.Int(key[:10], 2)}
	cache.appendAttributes(nil, attrs)
	filled := *cache.pair(key, "")
	cache.appendAttributes(nil, attrs[:1])
	if now := *cache.pair(key, ""); !now[0].holds(filled[0].kind, filled[0].key, "") || now[1].key != key {
		t.Errorf("a field that came again changed the pair from %+v to %+v", filled, now)
	}
}
