package eventstore

import (
	"crypto/sha256"
	"encoding/binary"
)

// fingerprint sums a hash of each event, so that their order plays no part.
func (p *Process) fingerprint() [32]byte {
	var ranges, calls, ops, allocations uint64
	texts := p.tables.texts.hashes
	for _, r := range p.events.Ranges {
		ranges += mix(uint64(r.Start), uint64(r.End), uint64(r.Thread), texts[r.Name], p.tables.sets.hashes[r.Attributes])
	}
	for _, c := range p.events.Calls {
		calls += mix(uint64(c.Start), uint64(c.End), uint64(c.Thread), c.Correlation, texts[c.Name])
	}
	for _, op := range p.events.Ops {
		info := &p.tables.opInfos.values[op.Info]
		what := mix(uint64(info.Kind), uint64(info.Device), uint64(info.Stream), info.Bytes, texts[op.Name])
		ops += mix(uint64(op.Start), uint64(op.End), op.Correlation, what)
	}
	for _, a := range p.events.Allocations {
		allocations += mix(uint64(a.Time), uint64(a.Bytes), uint64(a.Device))
	}
	digest := encodeAttributes(p.Attributes)
	for _, sum := range []uint64{ranges, calls, ops, allocations} {
		digest = binary.LittleEndian.AppendUint64(digest, sum)
	}
	return sha256.Sum256(digest)
}

// content is like fingerprint, but leaves out every id.
func (p *Process) content() (sum uint64) {
	texts := p.tables.texts.hashes
	for _, r := range p.events.Ranges {
		sum += mix(uint64(r.Start), uint64(r.End), texts[r.Name])
	}
	for _, c := range p.events.Calls {
		sum += mix(uint64(c.Start), uint64(c.End), texts[c.Name])
	}
	for _, op := range p.events.Ops {
		sum += mix(uint64(op.Start), uint64(op.End), texts[op.Name])
	}
	for _, a := range p.events.Allocations {
		sum += mix(uint64(a.Time), uint64(a.Bytes))
	}
	return sum
}

// mix hashes a few words. It must give the same result in every release, or
// importing a file again would give it other ids.
func mix(words ...uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	hash := uint64(odd)
	for _, word := range words {
		hash = (hash ^ word) * odd
		hash ^= hash >> 32
		hash *= odd
		hash ^= hash >> 29
	}
	return hash
}
