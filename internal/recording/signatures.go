package recording

import (
	"bytes"
	"regexp"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
)

// headSize is how much of a file is enough to tell what it is.
const headSize = 16 << 10

func startsWith(magic string) func(head []byte) bool {
	return func(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }
}

// contains compiles its pattern on first use, since most runs never need it.
func contains(pattern string) func(head []byte) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(head []byte) bool { return compiled().Match(head) }
}

func trimSpace(head []byte) []byte { return bytes.TrimLeft(head, " \t\r\n") }

// isBlank reports whether a whole file is white space. A longer one may still be JSON.
func isBlank(head []byte) bool { return len(trimSpace(head)) == 0 && len(head) < headSize-len(utf8BOM) }

func isZeros(head []byte) bool { return len(bytes.Trim(head, "\x00")) == 0 }

func isUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
}

func mayBeJSON(head []byte) bool {
	if text := trimSpace(head); len(text) > 0 {
		return text[0] == '{' || text[0] == '[' || isUTF16(head)
	}
	return !isBlank(head)
}

func isTar(head []byte) bool {
	const magicAt = 257
	magic := head[min(magicAt, len(head)):]
	return bytes.HasPrefix(magic, []byte("ustar\x00")) || bytes.HasPrefix(magic, []byte("ustar  \x00"))
}

func isZip(head []byte) bool {
	return bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("PK\x05\x06")) // the second has no files
}

// isZstd also accepts a skippable frame, with which pzstd begins.
func isZstd(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) || len(head) >= 4 && head[0]>>4 == 5 && string(head[1:4]) == "\x2a\x4d\x18"
}

func isBzip2(head []byte) bool {
	return len(head) >= 10 && string(head[:3]) == "BZh" && string(head[4:10]) == "1AY&SY"
}

// isPerfetto looks for a protobuf whose first packet has a field that such traces begin with.
func isPerfetto(head []byte) bool {
	const clockSnapshot, sequenceID, traceConfig, syncMarker, trackDescriptor, traceUUID = 6, 10, 33, 36, 60, 89
	rest, ok := bytes.CutPrefix(head, []byte("\x0a")) // field 1, with a length
	packet, size := protowire.ConsumeBytes(rest)
	if !ok || size < 0 || size < len(rest) && rest[size] != '\x0a' {
		return false
	}
	found := false
	for len(packet) > 0 {
		number, _, size := protowire.ConsumeField(packet)
		if size < 0 {
			return false
		}
		switch packet = packet[size:]; number {
		case clockSnapshot, sequenceID, traceConfig, syncMarker, trackDescriptor, traceUUID:
			found = true
		}
	}
	return found
}
