package otlp

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/opspec"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

const (
	cacheBits     = 11
	maxCacheBytes = 1 << 20
	maxCachedText = 2048 // the longest kernel name
	maxCachedKey  = 48   // keeps an integer attribute's length to one byte, even once the key is repaired

	spanName attribute.Type = -1 // the kind of an entry that is no attribute
)

// A fieldCache holds the encodings of recent span names and attributes. Keys,
// kernel names and device names repeat endlessly, and copying them is much quicker
// than checking their UTF-8 and framing them again.
//
// It compares strings by address and length, and so never reads one. An equal string
// at another address only costs a miss. An entry keeps its strings alive, so no other
// string can come to have their addresses.
type fieldCache struct {
	// A field may be in either entry of one pair. With one place for each, two fields that
	// every span has could evict each other for as long as the process runs.
	entries [1 << cacheBits][2]cachedField
	bytes   int // held by the entries
}

type cachedField struct {
	kind      attribute.Type
	key, text string
	encoded   []byte // of an integer, with the value 0
}

func (c *fieldCache) appendName(b []byte, name string) []byte {
	if len(name) > maxCachedText {
		return appendText(b, tagSpanName, name)
	}
	entry := &c.pair("", name)[0]
	if !entry.holds(spanName, "", name) {
		entry = c.findOrFill(spanName, "", name)
	}
	return append(b, entry.encoded...)
}

func (c *fieldCache) appendAttributes(b []byte, attrs []attribute.KeyValue) []byte {
	for i := range attrs {
		kv := &attrs[i]
		kind, key, text := kv.Value.Type(), string(kv.Key), kv.Value.AsString()
		if kind != attribute.INT64 && kind != attribute.STRING || len(key) > maxCachedKey || len(text) > maxCachedText {
			b = appendAttribute(b, tagSpanAttribute, kv)
			continue
		}
		entry := &c.pair(key, text)[0]
		if !entry.holds(kind, key, text) {
			entry = c.findOrFill(kind, key, text)
		}
		start := len(b)
		b = append(b, entry.encoded...)
		if kind == attribute.INT64 {
			// The encoding ends with the value's length, its tag and one byte.
			last := len(b) - 1
			b = binary.AppendUvarint(b[:last], uint64(kv.Value.AsInt64()))
			if extra := byte(len(b) - 1 - last); extra > 0 {
				b[start+1] = entry.encoded[1] + extra
				b[last-2] = 2 + extra
			}
		}
	}
	return b
}

func (c *fieldCache) pair(key, text string) *[2]cachedField {
	return &c.entries[(addressOf(key)*0x9e3779b97f4a7c15+addressOf(text)*0xc2b2ae3d27d4eb4f)>>(64-cacheBits)]
}

func (f *cachedField) holds(kind attribute.Type, key, text string) bool {
	return f.kind == kind && opspec.SameName(f.key, key) && opspec.SameName(f.text, text)
}

func addressOf(s string) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.StringData(s)))) }

// findOrFill returns the entry of a field that is not the first of its pair.
func (c *fieldCache) findOrFill(kind attribute.Type, key, text string) *cachedField {
	pair := c.pair(key, text)
	if pair[1].holds(kind, key, text) {
		return &pair[1]
	}
	if c.bytes > maxCacheBytes {
		*c = fieldCache{}
	}
	pair[0], pair[1] = pair[1], pair[0]
	entry := &pair[0]
	encoded := entry.encoded[:0]
	switch kind {
	case spanName:
		encoded = appendText(encoded, tagSpanName, text)
	case attribute.INT64:
		encoded = appendAttribute(encoded, tagSpanAttribute, new(attribute.Int64(key, 0)))
	default:
		encoded = appendAttribute(encoded, tagSpanAttribute, new(attribute.String(key, text)))
	}
	c.bytes += cap(encoded) - cap(entry.encoded)
	*entry = cachedField{kind, key, text, encoded}
	return entry
}

// maxCommons is the size at which a commonCache is emptied.
const maxCommons = 2048

const recentCommonBits = 10

// A commonCache holds the encodings of the attributes that many spans share, and of the name
// that comes with them. It relies on the promise of Span.Common, that they never change.
type commonCache struct {
	all    map[commonKey]encodedCommon
	recent [1 << recentCommonBits]encodedCommon // Most spans find their entry here, and need no look-up in the map.
}

// A commonKey identifies a slice of attributes, and keeps it alive.
type commonKey struct {
	first  *attribute.KeyValue
	length int
}

type encodedCommon struct {
	key       commonKey
	name      string
	encoded   []byte // the name, and then the attributes
	nameBytes int
}

// get returns the entry for a span that has Common attributes. It lasts until the next call.
func (c *commonCache) get(s *spanmap.Span) *encodedCommon {
	key := commonKey{&s.Common[0], len(s.Common)}
	slot := &c.recent[uint64(uintptr(unsafe.Pointer(key.first)))*0x9e3779b97f4a7c15>>(64-recentCommonBits)]
	if slot.key == key && opspec.SameName(slot.name, s.Name) {
		return slot
	}
	if *slot = c.all[key]; slot.key != key || slot.name != s.Name {
		if c.all == nil || len(c.all) >= maxCommons {
			*c = commonCache{all: map[commonKey]encodedCommon{}}
		}
		name := appendText(nil, tagSpanName, s.Name)
		*slot = encodedCommon{key, s.Name, slices.Clone(appendAttributes(name, tagSpanAttribute, s.Common)), len(name)}
		c.all[key] = *slot
	}
	return slot
}
