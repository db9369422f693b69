package otlp

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// Wire types.
const (
	varint    = 0
	fixed64   = 1
	delimited = 2
	fixed32   = 5
)

// The tags of the OTLP fields that we write: a field's number and its wire type.
// All take one byte but tagSpanFlags.
const (
	tagResourceSpans = 1<<3 | delimited // in a request

	tagResource   = 1<<3 | delimited // in ResourceSpans
	tagScopeSpans = 2<<3 | delimited
	tagSchemaURL  = 3<<3 | delimited

	tagScope = 1<<3 | delimited // in ScopeSpans
	tagSpan  = 2<<3 | delimited

	tagScopeName = 1<<3 | delimited

	tagTraceID    = 1<<3 | delimited // in Span and Link
	tagSpanID     = 2<<3 | delimited
	tagTraceState = 3<<3 | delimited

	tagSpanParent    = 4<<3 | delimited
	tagSpanName      = 5<<3 | delimited
	tagSpanKind      = 6<<3 | varint
	tagSpanStart     = 7<<3 | fixed64
	tagSpanEnd       = 8<<3 | fixed64
	tagSpanAttribute = 9<<3 | delimited
	tagSpanEvent     = 11<<3 | delimited
	tagSpanLink      = 13<<3 | delimited
	tagSpanStatus    = 15<<3 | delimited
	tagSpanFlags     = 16<<3 | fixed32

	tagSpanDroppedAttributes = 10<<3 | varint
	tagSpanDroppedEvents     = 12<<3 | varint
	tagSpanDroppedLinks      = 14<<3 | varint

	tagStatusMessage = 2<<3 | delimited
	tagStatusCode    = 3<<3 | varint

	tagEventTime      = 1<<3 | fixed64
	tagEventName      = 2<<3 | delimited
	tagEventAttribute = 3<<3 | delimited
	tagEventDropped   = 4<<3 | varint

	tagLinkAttribute = 4<<3 | delimited
	tagLinkDropped   = 5<<3 | varint
	tagLinkFlags     = 6<<3 | fixed32

	tagElement = 1<<3 | delimited // in Resource, ArrayValue and KeyValueList

	tagKey   = 1<<3 | delimited // in KeyValue
	tagValue = 2<<3 | delimited

	tagString = 1<<3 | delimited // in AnyValue
	tagBool   = 2<<3 | varint
	tagInt    = 3<<3 | varint
	tagDouble = 4<<3 | fixed64
	tagArray  = 5<<3 | delimited
	tagMap    = 6<<3 | delimited
	tagBytes  = 7<<3 | delimited
)

const (
	kindInternal = 1
	statusError  = 2

	flagSampled     = 0x001
	flagRemoteKnown = 0x100
	flagRemote      = 0x200
)

// begin starts a nested message, and returns what end needs.
func begin(b []byte, tag byte) ([]byte, int) { return append(b, tag, 0), len(b) + 2 }

// end fills in the length of a nested message. Most need only the one byte that
// begin left.
func end(b []byte, start int) []byte {
	if len(b)-start >= 0x80 {
		return endLong(b, start)
	}
	b[start-1] = byte(len(b) - start)
	return b
}

func endLong(b []byte, start int) []byte {
	size := uint64(len(b) - start)
	extra := protowire.SizeVarint(size) - 1
	b = append(b, make([]byte, extra)...)
	copy(b[start+extra:], b[start:])
	binary.PutUvarint(b[start-1:], size)
	return b
}

// appendText repairs invalid UTF-8, for which a backend may refuse a whole request.
func appendText(b []byte, tag byte, s string) []byte {
	s = validText(s)
	return append(binary.AppendUvarint(append(b, tag), uint64(len(s))), s...)
}

func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// appendCount leaves out a count of zero.
func appendCount(b []byte, tag byte, n int) []byte {
	if n == 0 {
		return b
	}
	return binary.AppendUvarint(append(b, tag), uint64(n))
}

// appendTime clamps a time before 1970, which OTLP cannot hold.
func appendTime(b []byte, tag byte, unixNano int64) []byte {
	return binary.LittleEndian.AppendUint64(append(b, tag), uint64(max(unixNano, 0)))
}

// nextField splits off the first field of a message that we encoded ourselves. A
// number comes back in n, and anything with a length in data.
func nextField(b []byte) (tag, n uint64, data, rest []byte) {
	tag, b = nextVarint(b)
	switch tag & 7 {
	case fixed64:
		return tag, binary.LittleEndian.Uint64(b), nil, b[8:]
	case fixed32:
		return tag, uint64(binary.LittleEndian.Uint32(b)), nil, b[4:]
	case varint:
		n, b = nextVarint(b)
		return tag, n, nil, b
	}
	n, b = nextVarint(b)
	return tag, 0, b[:n], b[n:]
}

func nextVarint(b []byte) (n uint64, rest []byte) {
	for i, c := range b {
		if n |= uint64(c&0x7f) << (7 * i & 63); c < 0x80 {
			return n, b[i+1:]
		}
	}
	return n, nil
}
