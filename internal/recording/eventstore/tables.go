package eventstore

import (
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/otel/attribute"
)

// A Text refers to a string in Tables. The zero Text is empty.
type Text uint32

// An AttributeSet refers to a list in Tables. The zero AttributeSet is empty.
type AttributeSet uint32

// An OpInfoID refers to an OpInfo in Tables.
type OpInfoID uint32

// Tables stores the strings, attribute lists and OpInfos of a recording, so that events
// need only a small reference to each. A value that repeats is stored once, and one that
// does not costs a few dozen bytes more than its own size.
type Tables struct {
	texts   table[string]
	sets    table[[]attribute.KeyValue]
	opInfos table[OpInfo]
}

// A table finds its values by hash, so that it needs no second copy of them as keys.
// If two values share a hash, the later may be stored several times, which does no harm.
type table[V any] struct {
	values []V
	hashes []uint64          // of each value; unlike an index, it does not depend on the file's order
	index  map[uint64]uint32 // by hash; nil once the recording is read
}

// intern returns the index of a value, which it adds if need be.
func (t *table[V]) intern(value V, hash uint64, equal func(a, b V) bool) uint32 {
	id, ok := t.index[hash]
	if ok && equal(t.values[id], value) {
		return id
	}
	if t.index == nil {
		t.index = map[uint64]uint32{}
	}
	id = uint32(len(t.values))
	t.index[hash] = id
	t.values, t.hashes = append(t.values, value), append(t.hashes, hash)
	return id
}

func equal[V comparable](a, b V) bool { return a == b }

func newTables() *Tables {
	t := new(Tables)
	t.Text("")
	t.AttributeSet()
	return t
}

// dropIndexes frees what only adding needs.
func (t *Tables) dropIndexes() { t.texts.index, t.sets.index, t.opInfos.index = nil, nil, nil }

// Text returns the reference to s.
func (t *Tables) Text(s string) Text { return Text(t.texts.intern(s, xxhash.Sum64String(s), equal)) }

// Lookup returns the string that a Text refers to.
func (t *Tables) Lookup(text Text) string { return t.texts.values[text] }

// AttributeSet returns the reference to a list of attributes, which it keeps.
func (t *Tables) AttributeSet(list ...attribute.KeyValue) AttributeSet {
	return AttributeSet(t.sets.intern(slices.Clip(list), xxhash.Sum64(encodeAttributes(list)), slices.Equal))
}

func encodeAttributes(list []attribute.KeyValue) []byte {
	var text []byte
	for _, kv := range list {
		text = append(append(text, kv.Key...), byte(kv.Value.Type()))
		text = strconv.AppendQuote(text, kv.Value.String())
	}
	return text
}

// OpInfo returns the reference to info.
func (t *Tables) OpInfo(info OpInfo) OpInfoID {
	pair := func(a, b uint32) uint64 { return uint64(a)<<32 | uint64(b) }
	hash := mix(info.Bytes, pair(info.Grid[0], info.Block[0]), pair(info.Grid[1], info.Block[1]), pair(info.Grid[2], info.Block[2]),
		pair(info.Device, info.Stream), pair(info.GraphID, info.SharedMemory), pair(uint32(info.Attributes), uint32(info.Registers)),
		pair(uint32(info.Kind), uint32(info.Direction)))
	if info.Pageable {
		hash++
	}
	if info.Migration {
		hash += 2
	}
	return OpInfoID(t.opInfos.intern(info, hash, equal))
}
