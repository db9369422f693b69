package kineto

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// MaxValue is the most bytes that one event, or one top-level value, may take.
const MaxValue = 64 << 20

// A buffer grows from the first size to the second, and further only if it must.
const (
	firstBufferSize = 256
	usualBufferSize = 256 << 10
)

var errValueSize = fmt.Errorf("%w: one event or metadata value is longer than %d MiB", eventstore.ErrLimit, MaxValue>>20)

// A buffer is the part of the input that is in memory. It holds at least the whole of the
// value being scanned, and counted <= pos <= len(data).
type buffer struct {
	source io.Reader
	data   []byte
	pos    int   // where the unread text begins
	err    error // why source gives no more: io.EOF at best

	// For position: how many bytes came before data, and how many lines before counted.
	offset, lines int64
	counted       int

	scanner scanner
}

// fill reads more of the input, and reports whether there was any.
func (b *buffer) fill() bool {
	if b.err != nil {
		return false
	}
	b.countLines()
	unread := b.data[b.pos:]
	switch {
	case len(unread) >= MaxValue:
		b.err = errValueSize
		return false
	case cap(b.data) < usualBufferSize || 2*len(unread) >= cap(b.data):
		b.data = make([]byte, max(firstBufferSize, min(4*cap(b.data), MaxValue)))
	}
	b.data = b.data[:cap(b.data)]
	kept := copy(b.data, unread)
	b.offset += int64(b.pos)
	b.pos, b.counted = 0, 0

	size := kept
	for size < len(b.data) && b.err == nil {
		var n int
		n, b.err = b.source.Read(b.data[size:])
		size += n
	}
	b.data = b.data[:size]
	return size > kept
}

// failure returns the source's error, unless that only says where the data ends.
func (b *buffer) failure() error {
	if errors.Is(b.err, io.EOF) || errors.Is(b.err, eventstore.ErrDamaged) {
		return nil
	}
	return b.err
}

// next skips white space and commas and returns the next byte, or 0 at the end.
func (b *buffer) next() byte {
	for {
		for ; b.pos < len(b.data); b.pos++ {
			if c := b.data[b.pos]; c > ' ' && c != ',' {
				return c
			}
		}
		if !b.fill() {
			return 0
		}
	}
}

// scan runs parse on the unread text: again with more text if it runs out, and
// again in repair mode if it fails. It returns the text that parse consumed, which
// is valid until the buffer is next used.
func (b *buffer) scan(parse func(*scanner)) (text []byte, repaired bool, err error) {
	s := &b.scanner
	for {
		*s = scanner{data: b.data[b.pos:], repair: repaired, partial: b.err == nil}
		parse(s)
		switch {
		case s.err == nil:
			b.pos += s.pos
			return s.data[:s.pos], repaired, nil
		case errors.Is(s.err, errShort) && (b.fill() || s.partial):
		case b.failure() != nil:
			return nil, false, b.failure()
		case repaired || errors.Is(s.err, eventstore.ErrLimit):
			return nil, false, s.err
		default:
			repaired = true
		}
	}
}

// seek moves to the group that is part of the next match, and reports whether it found one.
// That may be where it stands already.
func (b *buffer) seek(pattern *regexp.Regexp) bool {
	const overlap = 256
	for {
		if match := pattern.FindSubmatchIndex(b.data[b.pos:]); match != nil {
			b.pos += max(match[2], match[len(match)-2]) // of two alternatives, the other is at -1
			return true
		}
		b.pos = max(b.pos, len(b.data)-overlap)
		if !b.fill() {
			b.pos = len(b.data)
			return false
		}
	}
}

func (b *buffer) countLines() {
	b.lines += int64(bytes.Count(b.data[b.counted:b.pos], []byte("\n")))
	b.counted = b.pos
}

// A position is a line and a byte of the unpacked text.
type position struct{ line, offset int64 }

func (p position) String() string { return fmt.Sprintf("line %d (byte %d)", p.line, p.offset) }

// position returns the position that is back bytes before the unread text.
func (b *buffer) position(back int) position {
	b.countLines()
	linesBack := bytes.Count(b.data[b.pos-back:b.pos], []byte("\n"))
	return position{line: 1 + b.lines - int64(linesBack), offset: b.offset + int64(b.pos-back)}
}
