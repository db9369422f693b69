package correlate

import (
	"crypto/sha256"
	"encoding/binary"

	"go.opentelemetry.io/otel/trace"
)

// IDs makes span and trace ids by scrambling counters, so they never repeat.
type IDs struct {
	span, traceHigh, traceLow uint64
}

// NewIDs returns a generator whose ids depend on the seed alone.
func NewIDs(seed []byte) *IDs {
	sum, word := sha256.Sum256(seed), binary.BigEndian.Uint64
	return &IDs{word(sum[0:]), word(sum[8:]), word(sum[16:])}
}

// NewSpan returns the next span id.
func (g *IDs) NewSpan() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], splitMix(&g.span))
	return id
}

// NewTrace returns the next trace id.
func (g *IDs) NewTrace() (id trace.TraceID) {
	binary.BigEndian.PutUint64(id[:], splitMix(&g.traceHigh))
	binary.BigEndian.PutUint64(id[8:], splitMix(&g.traceLow))
	return id
}

// splitMix is the SplitMix64 generator, except that it skips zero, which is no valid id.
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
