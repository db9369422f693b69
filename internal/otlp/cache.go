package otlp

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"go.opentelemetry.io/otel/attribute"
)

const (
	cacheBits     = 12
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
	entries [1 << cacheBits]cachedField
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
	entry := c.slot("", name)
	if !entry.holds(spanName, "", name) {
		c.fill(entry, spanName, "", name)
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
		entry := c.slot(key, text)
		if !entry.holds(kind, key, text) {
			c.fill(entry, kind, key, text)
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

func (c *fieldCache) slot(key, text string) *cachedField {
	return &c.entries[(addressOf(key)*0x9e3779b97f4a7c15+addressOf(text)*0xc2b2ae3d27d4eb4f)>>(64-cacheBits)]
}

func (f *cachedField) holds(kind attribute.Type, key, text string) bool {
	return f.kind == kind && addressOf(f.key) == addressOf(key) && len(f.key) == len(key) &&
		addressOf(f.text) == addressOf(text) && len(f.text) == len(text)
}

func addressOf(s string) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.StringData(s)))) }

func (c *fieldCache) fill(entry *cachedField, kind attribute.Type, key, text string) {
	if c.bytes > maxCacheBytes {
		*c = fieldCache{}
	}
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
}

// maxCommons is the size at which a commonCache is emptied.
const maxCommons = 2048

// A commonCache holds the encodings of the attributes that many spans share. It relies
// on the promise of Span.Common, that they never change.
type commonCache struct {
	all    map[commonKey][]byte
	recent [512]struct { // Most spans find their entry here, and need no look-up in the map.
		key     commonKey
		encoded []byte
	}
}

// A commonKey identifies a slice of attributes, and keeps it alive.
type commonKey struct {
	first  *attribute.KeyValue
	length int
}

func (c *commonCache) append(b []byte, common []attribute.KeyValue) []byte {
	if len(common) == 0 {
		return b
	}
	key := commonKey{&common[0], len(common)}
	slot := &c.recent[uint64(uintptr(unsafe.Pointer(key.first)))*0x9e3779b97f4a7c15>>55]
	if slot.key == key {
		return append(b, slot.encoded...)
	}
	encoded, ok := c.all[key]
	if !ok {
		if c.all == nil || len(c.all) >= maxCommons {
			c.all = map[commonKey][]byte{}
		}
		encoded = slices.Clone(appendAttributes(b, tagSpanAttribute, common)[len(b):])
		c.all[key] = encoded
	}
	slot.key, slot.encoded = key, encoded
	return append(b, encoded...)
}
