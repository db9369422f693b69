package spanmap

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"go.opentelemetry.io/otel/trace"
)

// ids makes span and trace ids by scrambling a counter, so they never repeat.
type ids struct {
	span, traceHigh, traceLow uint64
}

func newIDs(c *config) ids {
	seed := c.seed
	if seed == nil {
		seed = []byte(rand.Text())
	}
	// Other options give other spans, which must not collide with these in a backend.
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %d %d %s %s",
		seed, c.detail, c.traceLimit, c.parent.TraceID(), c.parent.SpanID()))
	word := binary.BigEndian.Uint64
	return ids{word(sum[0:]), word(sum[8:]), word(sum[16:])}
}

func (g *ids) newSpan() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], splitMix(&g.span))
	return id
}

func (g *ids) newTrace() (id trace.TraceID) {
	binary.BigEndian.PutUint64(id[:], splitMix(&g.traceHigh))
	binary.BigEndian.PutUint64(id[8:], splitMix(&g.traceLow))
	return id
}

// splitMix is the SplitMix64 generator, less the zero that is no valid id.
func splitMix(state *uint64) uint64 {
	for {
		*state += 0x9e3779b97f4a7c15
		z := *state
		z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		if z ^= z >> 31; z != 0 {
			return z
		}
	}
}
