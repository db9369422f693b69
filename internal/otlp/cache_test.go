package otlp

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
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

func TestCommonAttributesEncodeAsAnyOthers(t *testing.T) {
	var plain, cached encoder
	for n := range maxCommons + 10 {
		s := kernel(n % 200)
		want := slices.Clone(plain.span(s))
		s.Common = slices.Clone(s.Attributes[:1+n%len(s.Attributes)])
		for range 2 {
			if got := cached.span(s); !slices.Equal(got, want) {
				t.Fatalf("with %d common attributes got\n%x, want\n%x", len(s.Common), got, want)
			}
		}
	}
	if len(cached.commons.all) > maxCommons {
		t.Errorf("the cache has %d entries", len(cached.commons.all))
	}
}
