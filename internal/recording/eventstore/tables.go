package eventstore

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
)

// A Text refers to a string in Tables. The zero Text is empty.
type Text uint32

// An AttributeSet refers to a list in Tables. The zero AttributeSet is empty.
type AttributeSet uint32

// An OpInfoID refers to an OpInfo in Tables.
type OpInfoID uint32

// Tables stores each distinct string, attribute list and shape once.
type Tables struct {
	texts   table[string, string]
	sets    table[string, []attribute.KeyValue]
	opInfos table[OpInfo, activity.Op]
}

// A table keeps a hash of each value beside it, since a value's index depends on
// the order of the file and so must stay out of fingerprints.
type table[K comparable, V any] struct {
	index  map[K]uint32
	values []V
	hashes []uint64
}

func (t *table[K, V]) add(key K, value V, hash uint64) uint32 {
	if t.index == nil {
		t.index = map[K]uint32{}
	}
	id := uint32(len(t.values))
	t.index[key] = id
	t.values = append(t.values, value)
	t.hashes = append(t.hashes, hash)
	return id
}

func newTables() *Tables {
	t := new(Tables)
	t.Text("")
	t.AttributeSet()
	return t
}

// Text returns the reference to s.
func (t *Tables) Text(s string) Text {
	id, ok := t.texts.index[s]
	if !ok {
		id = t.texts.add(s, s, xxhash.Sum64String(s))
	}
	return Text(id)
}

// AttributeSet returns the reference to a list of attributes, which it keeps.
func (t *Tables) AttributeSet(list ...attribute.KeyValue) AttributeSet {
	key := encodeAttributes(list)
	id, ok := t.sets.index[key]
	if !ok {
		id = t.sets.add(key, list[:len(list):len(list)], xxhash.Sum64String(key))
	}
	return AttributeSet(id)
}

func encodeAttributes(list []attribute.KeyValue) string {
	var text []byte
	for _, kv := range list {
		text = append(append(text, kv.Key...), byte(kv.Value.Type()))
		text = strconv.AppendQuote(text, kv.Value.String())
	}
	return string(text)
}

// OpInfo returns the reference to s.
func (t *Tables) OpInfo(s OpInfo) OpInfoID {
	if id, ok := t.opInfos.index[s]; ok {
		return OpInfoID(id)
	}
	op := activity.Op{
		Kind: s.Kind, Direction: s.Direction, Pageable: s.Pageable, Registers: s.Registers,
		Device: s.Device, Stream: s.Stream, GraphID: s.GraphID,
		Name: t.texts.values[s.Name], Grid: s.Grid, Block: s.Block, SharedMemory: s.SharedMemory,
		Bytes: s.Bytes, Attributes: t.sets.values[s.Attributes],
	}
	hash := mix(uint64(s.Kind), uint64(s.Device), uint64(s.Stream), s.Bytes, t.texts.hashes[s.Name])
	return OpInfoID(t.opInfos.add(s, op, hash))
}
