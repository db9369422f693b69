package recent

import (
	"strings"
	"unsafe"

	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
)

const (
	// A shorter name is kept as it is.
	minSplitName = stream.LongName

	// A word is looked for this far ahead in the base, which skips some requests that have ended.
	searchBytes = 2 << 10
)

// A nameSplitter stores the names of batches. These are long, and each has much the same
// words as the one before, so it is kept as pieces of an earlier name and a few of its own.
type nameSplitter struct{ base string }

// split returns pieces that join up to name, and the bytes that they add to what is kept.
// They share no memory with name, which the agent only lends.
func (s *nameSplitter) split(name string) (pieces []string, size int) {
	for rest, base := name, s.base; rest != ""; {
		word := rest
		if end := strings.IndexByte(rest, ' '); end >= 0 {
			word = rest[:end+1]
		}
		var piece string
		if at := strings.Index(base[:min(len(base), searchBytes)], word); at >= 0 {
			piece = base[at : at+commonWords(rest, base[at:], len(word))]
			base = base[at+len(piece):]
		} else {
			piece, size = strings.Clone(word), size+len(word)
		}
		pieces, rest, size = append(pieces, piece), rest[len(piece):], size+int(unsafe.Sizeof(piece))
		if size > len(name)/8 {
			s.base = strings.Clone(name)
			return []string{s.base}, len(name)
		}
	}
	return pieces, size
}

// commonWords returns the length of the words with which a and b both begin. That is at least known.
func commonWords(a, b string, known int) int {
	n := known
	for _, step := range [...]int{256, 16, 1} {
		for n+step <= min(len(a), len(b)) && a[n:n+step] == b[n:n+step] {
			n += step
		}
	}
	return max(strings.LastIndexByte(a[:n], ' ')+1, known)
}
