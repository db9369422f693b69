package kineto

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/otelgpu/go-otelgpu/internal/recording/timeline"
)

// MaxValue is the most bytes that one event, or one top-level value, may take.
const MaxValue = 64 << 20

// A window grows from the first size to the second, and further only if it must.
const (
	firstWindow = 256
	usualWindow = 256 << 10
)

var errValueSize = fmt.Errorf("%w: one event or metadata value is longer than %d MiB", timeline.ErrLimit, MaxValue>>20)

// ErrDamaged is for a source to wrap when its data stops early, as a broken gzip
// stream does. What came before is then imported, with a warning.
var ErrDamaged = errors.New("damaged")

// A window is the part of the input that is in memory.
type window struct {
	source io.Reader
	data   []byte
	pos    int   // where the unread text begins
	err    error // why source gives no more: io.EOF at best

	// For place: how many bytes came before data, and how many lines before counted.
	offset, lines int64
	counted       int

	scanner scanner
}

// fill reads more of the input, and reports whether there was any.
func (w *window) fill() bool {
	if w.err != nil {
		return false
	}
	w.countLines()
	unread := w.data[w.pos:]
	switch {
	case len(unread) >= MaxValue:
		w.err = errValueSize
		return false
	case cap(w.data) < usualWindow || 2*len(unread) >= cap(w.data):
		w.data = make([]byte, max(firstWindow, min(4*cap(w.data), MaxValue)))
	}
	w.data = w.data[:cap(w.data)]
	kept := copy(w.data, unread)
	w.offset += int64(w.pos)
	w.pos, w.counted = 0, 0

	size := kept
	for size < len(w.data) && w.err == nil {
		var n int
		n, w.err = w.source.Read(w.data[size:])
		size += n
	}
	w.data = w.data[:size]
	return size > kept
}

// failure returns the source's error, unless that only says where the data ends.
func (w *window) failure() error {
	if errors.Is(w.err, io.EOF) || errors.Is(w.err, ErrDamaged) {
		return nil
	}
	return w.err
}

// next skips white space and commas and returns the next byte, or 0 at the end.
func (w *window) next() byte {
	for {
		for ; w.pos < len(w.data); w.pos++ {
			if c := w.data[w.pos]; c > ' ' && c != ',' {
				return c
			}
		}
		if !w.fill() {
			return 0
		}
	}
}

// scan runs parse on the unread text: again with more text if it runs out, and
// again in repair mode if it fails. It returns the text that parse consumed, which
// is valid until the window is next used.
func (w *window) scan(parse func(*scanner)) (text []byte, repaired bool, err error) {
	s := &w.scanner
	for {
		*s = scanner{data: w.data[w.pos:], repair: repaired, partial: w.err == nil}
		parse(s)
		switch {
		case s.err == nil:
			w.pos += s.pos
			return s.data[:s.pos], repaired, nil
		case errors.Is(s.err, errShort) && (w.fill() || s.partial):
		case w.failure() != nil:
			return nil, false, w.failure()
		case repaired || errors.Is(s.err, timeline.ErrLimit):
			return nil, false, s.err
		default:
			repaired = true
		}
	}
}

// seek moves to the group that is part of the next match, and reports whether it found one.
// That may be where it stands already.
func (w *window) seek(pattern *regexp.Regexp) bool {
	const overlap = 256
	for {
		if match := pattern.FindSubmatchIndex(w.data[w.pos:]); match != nil {
			w.pos += max(match[2], match[len(match)-2]) // of two alternatives, the other is at -1
			return true
		}
		w.pos = max(w.pos, len(w.data)-overlap)
		if !w.fill() {
			w.pos = len(w.data)
			return false
		}
	}
}

func (w *window) countLines() {
	w.lines += int64(bytes.Count(w.data[w.counted:w.pos], []byte("\n")))
	w.counted = w.pos
}

// A place is a position in the unpacked text.
type place struct{ line, offset int64 }

func (p place) String() string { return fmt.Sprintf("line %d (byte %d)", p.line, p.offset) }

// place returns the position that is back bytes before the unread text.
func (w *window) place(back int) place {
	w.countLines()
	linesBack := bytes.Count(w.data[w.pos-back:w.pos], []byte("\n"))
	return place{line: 1 + w.lines - int64(linesBack), offset: w.offset + int64(w.pos-back)}
}
