package stream

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"unsafe"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// Offsets in struct og_stamp, with which both kinds of range frame begin, and
// in the rest of struct og_open_frame.
const (
	rangeCUPTI       = 0
	rangeSteady      = 8
	rangeID          = 16
	rangeThread      = 24
	rangeSession     = 28
	rangePayload     = 32
	rangeCategory    = 40
	rangePayloadType = 44
	rangeDomainLen   = 45
	rangeCategoryLen = 46
	rangeIsScope     = 47
	rangeNameLen     = 48
	rangeScopeLen    = 52
)

// NVTX's payload types.
const (
	payloadUint64 = 1 + iota
	payloadInt64
	payloadDouble
	payloadUint32
	payloadInt32
	payloadFloat
)

// collectivePayload is a payload type of our own: OG_PAYLOAD_COLLECTIVE.
const collectivePayload = 0x80

var contextWord = []byte("traceparent=")

func (d *Decoder) rangeEvent(opens bool, kind activity.RangeKind, body []byte, b *activity.Batch) error {
	switch {
	case u32(body, rangeSession) != d.session:
		return nil
	case opens:
		return d.openRange(kind, body, b)
	}
	return d.closeRange(kind, body, b)
}

func (d *Decoder) stamp(kind activity.RangeKind, body []byte) activity.RangeEvent {
	at := d.clock.placeStamped(i64(body, rangeCUPTI), i64(body, rangeSteady))
	return activity.RangeEvent{Kind: kind, Time: at, ID: u64(body, rangeID), Thread: int64(u32(body, rangeThread))}
}

func (d *Decoder) closeRange(kind activity.RangeKind, body []byte, b *activity.Batch) error {
	if kind != activity.Pop && kind != activity.End {
		return fmt.Errorf("%w: a range is closed by the kind %d", ErrMalformed, kind)
	}
	b.Ranges = append(b.Ranges, d.stamp(kind, body))
	return nil
}

func (d *Decoder) openRange(kind activity.RangeKind, body []byte, b *activity.Batch) error {
	if kind != activity.Push && kind != activity.Start && kind != activity.Mark {
		return fmt.Errorf("%w: a range is opened by the kind %d", ErrMalformed, kind)
	}
	rest := cursor{data: body[fixedSize[frameOpen]:]}
	name := rest.take(u32(body, rangeNameLen))
	domain := rest.take(uint32(body[rangeDomainLen]))
	category := rest.take(uint32(body[rangeCategoryLen]))
	scope := rest.take(u32(body, rangeScopeLen))
	var communicator []byte
	if body[rangePayloadType] == collectivePayload {
		communicator = rest.take(8)
	}
	if rest.short {
		return fmt.Errorf("%w: a range's texts overrun its frame", ErrMalformed)
	}

	event := d.stamp(kind, body)
	if bytes.Contains(name, contextWord) {
		if d.version == 1 && len(name) == maxRangeName && kind == activity.Push {
			// That version cuts a batch's name here, and does not say what the rest weighed.
			name, event.Scope = name[:bytes.LastIndexByte(name, ' ')+1], d.scope(nil)
		}
		if d.LendsNames && len(name) >= LongName && event.Scope == nil { // What is left of a cut name may have no context.
			event.Name = unsafe.String(&name[0], len(name))
		} else {
			event.Name = string(name) // it will not come again
		}
	} else {
		event.Name = d.strings.get(name)
	}
	event.Domain = d.strings.get(domain)
	event.Attributes = d.rangeAttributes(body, category, communicator)
	if body[rangeIsScope] != 0 && kind == activity.Push {
		if event.Scope = d.scope(scope); event.Scope == nil {
			return fmt.Errorf("%w: a scope overruns its frame", ErrMalformed)
		}
	}
	b.Ranges = append(b.Ranges, event)
	return nil
}

func (d *Decoder) rangeAttributes(body, category, communicator []byte) []attribute.KeyValue {
	id, payloadType := u32(body, rangeCategory), body[rangePayloadType]
	if id == 0 && payloadType == 0 {
		return nil
	}
	var list [3]attribute.KeyValue
	found := list[:0]
	if id != 0 {
		var digits [10]byte
		if len(category) == 0 {
			category = strconv.AppendUint(digits[:0], uint64(id), 10)
		}
		found = append(found, attr.RangeCategory.String(d.strings.get(category)))
	}
	if value, ok := payload(payloadType, u64(body, rangePayload)); ok {
		found = append(found, attribute.KeyValue{Key: attr.RangePayload, Value: value})
	}
	if payloadType == collectivePayload {
		found = d.appendCollective(found, communicator, u64(body, rangePayload))
	}
	kept := carve(&d.attributes, len(found))
	copy(kept, found)
	return kept
}

// appendCollective appends what is known of one of NCCL's collectives. The hash is written as NCCL's logs write it.
func (d *Decoder) appendCollective(to []attribute.KeyValue, communicator []byte, bytes uint64) []attribute.KeyValue {
	if hash := u64(communicator, 0); hash != math.MaxUint64 {
		var text [18]byte
		to = append(to, attr.CollectiveCommunicator.String(d.strings.get(strconv.AppendUint(append(text[:0], "0x"...), hash, 16))))
	}
	if bytes <= math.MaxInt64 {
		to = append(to, attr.CollectiveBytes.Int64(int64(bytes)))
	}
	return to
}

func payload(payloadType byte, bits uint64) (attribute.Value, bool) {
	switch payloadType {
	case payloadUint64:
		if bits > math.MaxInt64 { // OpenTelemetry has no unsigned type
			return attribute.StringValue(strconv.FormatUint(bits, 10)), true
		}
		return attribute.Int64Value(int64(bits)), true
	case payloadInt64:
		return attribute.Int64Value(int64(bits)), true
	case payloadDouble:
		return attribute.Float64Value(math.Float64frombits(bits)), true
	case payloadUint32:
		return attribute.Int64Value(int64(uint32(bits))), true
	case payloadInt32:
		return attribute.Int64Value(int64(int32(bits))), true
	case payloadFloat:
		return attribute.Float64Value(float64(math.Float32frombits(uint32(bits)))), true
	}
	return attribute.Value{}, false
}

// carve takes n elements that a consumer may keep from a slab, which spreads
// one allocation over many events.
func carve[T any](slab *[]T, n int) []T {
	if n == 0 {
		return nil
	}
	if len(*slab) < n {
		*slab = make([]T, max(n, 128))
	}
	piece := (*slab)[:n:n]
	*slab = (*slab)[n:]
	return piece
}

// A cursor reads on through data, and notes when it is asked for too much.
type cursor struct {
	data  []byte
	short bool
}

func (c *cursor) take(n uint32) []byte {
	if uint64(n) > uint64(len(c.data)) {
		c.data, c.short = nil, true
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}
