package otlp

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A part is consecutive spans of one resource, each encoded as the field "spans"
// of a ScopeSpans message.
type part struct {
	from       *origin
	data       []byte
	spans      uint64
	attributes int // at least as many as the spans have, with their events and links
}

// A batch is the spans of one request, or of several.
type batch []part

func (b batch) spans() (n uint64) {
	for _, p := range b {
		n += p.spans
	}
	return n
}

// size returns an upper bound on the size of b as a protobuf request.
func (b batch) size() (n int) {
	for _, p := range b {
		n += p.from.overhead + len(p.data)
	}
	return n
}

// cut splits b after as many spans as fit in limit bytes, and at least one.
func (b batch) cut(limit int) (head, rest batch) {
	for i, p := range b {
		limit -= p.from.overhead
		if len(p.data) <= limit {
			limit -= len(p.data)
			continue
		}
		front := part{from: p.from, attributes: p.attributes}
		for len(p.data) > 0 {
			_, _, n := protowire.ConsumeField(p.data)
			if len(front.data)+n > limit && (i > 0 || front.spans > 0) {
				break
			}
			front.data, front.spans = b[i].data[:len(front.data)+n], front.spans+1
			p.data, p.spans = p.data[n:], p.spans-1
		}
		head, rest = slices.Clone(b[:i]), b[i+1:]
		if front.spans > 0 {
			head = append(head, front)
		}
		if p.spans > 0 {
			rest = append(batch{p}, rest...)
		}
		return head, rest
	}
	return b, nil
}

// maxGroupAttributes is what Google Cloud allows in one ResourceSpans message.
const maxGroupAttributes = 8192

// groups sorts the parts of b into ResourceSpans messages, in order of first appearance.
// A resource gets a further message whenever one would reach maxGroupAttributes. No part
// needs to be split for that, since a block is too small to hold so many attributes.
func (b batch) groups() []batch {
	type open struct{ index, attributes int }
	var groups []batch
	latest := map[*origin]open{}
	for i, p := range b {
		g, ok := latest[p.from]
		if !ok || g.attributes+p.attributes >= maxGroupAttributes {
			g, groups = open{len(groups), p.from.resource.Len()}, append(groups, make(batch, 0, min(len(b)-i, 16)))
		}
		groups[g.index] = append(groups[g.index], p)
		latest[p.from] = open{g.index, g.attributes + p.attributes}
	}
	return groups
}

// pieces returns b as a protobuf request, in slices that make it when joined. The
// spans are not copied.
func (b batch) pieces() [][]byte {
	groups := b.groups()
	pieces := make([][]byte, 0, len(groups)+len(b))
	for _, group := range groups {
		head, spanBytes := len(pieces), 0
		pieces = append(pieces, nil)
		for _, p := range group {
			pieces, spanBytes = append(pieces, p.data), spanBytes+len(p.data)
		}
		pieces[head] = group[0].from.envelope(spanBytes)
	}
	return pieces
}
