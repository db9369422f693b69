package stream

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/kernelname"
)

// Errors of Decode. Nothing more can be read from the stream after either.
var (
	ErrMalformed = errors.New("not a valid otelgpu capture stream")
	ErrVersion   = errors.New("the capture stream comes from another version of otelgpu")
)

// LongName is the length from which a Decoder may lend a name.
const LongName = 1 << 10

// A Hello says whose stream it is.
type Hello struct {
	PID    uint32
	Driver int // as cuDriverGetVersion gives it
	CUPTI  CUPTIVersion
}

// A Decoder reads one process's stream, in bounded memory. The zero Decoder is
// ready to use. It may go on with a new connection from the same process, which
// keeps its times continuous.
type Decoder struct {
	// Resource finds the resource of a scope that Go code in this process
	// opened. It may be nil.
	Resource func(index uint32) *resource.Resource

	// LendsNames spares the garbage collector the names of batches. A range's name of
	// LongName bytes or more that names a context then lies in the data that Decode was given.
	LendsNames bool

	hello            Hello
	greeted          bool
	version, session uint32
	roundFlags       uint16
	clock            clock
	ended            bool
	losses           [len(lossReasons)]uint64
	details          [len(lossReasons)]string

	kernels     [maxRepeatDistance]activity.Op // the latest that came whole, without their times
	kernelCount uint64

	names      [nameSlots]string
	strings    interner
	states     map[string]trace.TraceState
	extrasSeen map[string]extras
	scopes     []activity.Scope     // reused from batch to batch
	members    []activity.Member    // handed out in pieces, never reused
	attributes []attribute.KeyValue // likewise
}

// Hello returns the stream's greeting, if it has come.
func (d *Decoder) Hello() (Hello, bool) { return d.hello, d.greeted }

// Ended reports whether the latest round is the last, which the core sends when capture
// stops. That round alone has a watermark with no margin.
func (d *Decoder) Ended() bool { return d.ended }

// Paused reports whether capture was paused at the latest round.
func (d *Decoder) Paused() bool { return d.roundFlags&paused != 0 }

// Decode appends the events of the whole frames in data to b, sets b's times,
// and returns how many bytes it used. The rest is the start of a frame, to be
// passed again with what follows. The Scopes in b last until Decode is given an
// empty batch.
func (d *Decoder) Decode(data []byte, b *activity.Batch) (used int, err error) {
	if len(b.Ranges) == 0 {
		d.scopes = d.scopes[:0]
	}
	for len(data)-used >= headerSize {
		frame := data[used:]
		size, kind := u32(frame, 0), u16(frame, 4)
		if !d.accepts(size, kind) {
			err = d.headerError(size, kind)
			break
		}
		if int(size) > len(frame) {
			break
		}
		switch argument, body := u16(frame, 6), frame[headerSize:size]; kind {
		case frameRecord:
			d.record(body, d.name(argument), b)
		case frameRepeat:
			err = d.repeat(uint64(argument), body, b)
		default:
			err = d.frame(kind, argument, body, b)
		}
		if err != nil {
			break
		}
		used += int(size)
	}
	for i, count := range d.losses {
		if count > 0 {
			b.Losses = append(b.Losses, activity.Loss{Reason: string(lossReasons[i]), Count: count, Detail: d.details[i]})
			d.losses[i], d.details[i] = 0, ""
		}
	}
	b.Now, b.Watermark, b.WallOffset = d.clock.now, d.clock.watermark, d.clock.wallOffset()
	return used, err
}

// accepts is small enough to be inlined.
func (d *Decoder) accepts(size uint32, kind uint16) bool {
	return kind >= frameHello && kind <= d.lastKind() && size <= MaxFrame && int(size) >= headerSize+fixedSize[kind]
}

// lastKind returns the last of the types of frame that may come yet.
func (d *Decoder) lastKind() uint16 {
	switch {
	case d.clock.started():
		return frameRepeat
	case d.greeted:
		return frameClock
	}
	return frameHello
}

func (d *Decoder) headerError(size uint32, kind uint16) error {
	switch {
	case !d.greeted && kind != frameHello:
		return fmt.Errorf("%w: it does not begin with a hello", ErrMalformed)
	case kind < frameHello || kind > frameRepeat:
		return fmt.Errorf("%w: a frame has the unknown type %d", ErrMalformed, kind)
	case kind > d.lastKind():
		return fmt.Errorf("%w: events come before the first clock sample", ErrMalformed)
	}
	return fmt.Errorf("%w: a frame of type %d claims %d bytes", ErrMalformed, kind, size)
}

func (d *Decoder) name(slot uint16) string {
	if slot < nameSlots {
		return d.names[slot]
	}
	return ""
}

func (d *Decoder) frame(kind, argument uint16, body []byte, b *activity.Batch) error {
	switch kind {
	case frameName:
		length := u32(body, 0)
		if argument >= nameSlots || uint64(length) > uint64(len(body)-8) || length > maxRecordName {
			return fmt.Errorf("%w: a name of %d bytes does not fit slot %d", ErrMalformed, length, argument)
		}
		if name := body[8 : 8+length]; d.names[argument] != string(name) { // Most get their slot again.
			d.names[argument] = d.strings.get(name)
		}
	case frameOpen, frameClose:
		return d.rangeEvent(kind == frameOpen, activity.RangeKind(argument), body, b)
	case frameHello:
		return d.greet(body)
	case frameClock:
		s := sample{i64(body, 0), i64(body, 8), i64(body, 16), i64(body, 24), i64(body, 32)}
		if !s.valid() {
			return fmt.Errorf("%w: no clock reads %+v", ErrMalformed, s)
		}
		d.roundFlags, d.ended = argument, false
		if d.clock.add(s) {
			d.losses[clockStep]++
		}
	case frameLoss:
		if loss(argument) >= badTimestamps {
			return fmt.Errorf("%w: a loss has the unknown reason %d", ErrMalformed, argument)
		}
		d.losses[argument] += u64(body, 0)
		d.details[argument] = describe(loss(argument), body[8:])
	case frameWatermark:
		d.clock.settle(i64(body, 0))
		d.ended = i64(body, 0) > d.clock.last.steadyBefore-watermarkMargin
	}
	return nil
}

// describe makes a sentence of the text that comes with a loss.
func describe(reason loss, padded []byte) string {
	text := string(bytes.TrimRight(padded[:min(len(padded), maxDetail)], "\x00"))
	switch {
	case text == "":
		return ""
	case reason == stuckKernel:
		name, _ := kernelname.Parse(text)
		return name + " has not finished for over 3 s, and holds up the GPU work behind it"
	case reason == fatalError:
		return "CUPTI failed and has stopped tracing: " + text
	}
	return text
}

func (d *Decoder) greet(body []byte) error {
	if string(body[:8]) != magic {
		return fmt.Errorf("%w: its hello is not otelgpu's", ErrMalformed)
	}
	if version := u32(body, 8); !IsReadable(version) {
		return fmt.Errorf("%w: it has format %d and this program reads formats up to %d; use one release at both ends", ErrVersion, version, Version)
	}
	if len(body) < helloSize {
		return fmt.Errorf("%w: its hello is cut short", ErrMalformed)
	}
	d.hello = Hello{PID: u32(body, 12), Driver: int(u32(body, 16)), CUPTI: CUPTIVersion(u32(body, 20))}
	d.greeted, d.version, d.session = true, u32(body, 8), u32(body, 24)
	return nil
}

const (
	watermarkMargin  = int64(20 * time.Millisecond)
	maxDetail        = 8 << 10
	maxRecordName    = 32 << 10
	maxInterned      = 16384
	maxInternedBytes = 4 << 20
)

// An interner saves allocating a string that it has seen lately.
type interner struct {
	known map[string]string
	bytes int
}

func (in *interner) get(text []byte) string {
	if len(text) == 0 {
		return ""
	}
	if s, ok := in.known[string(text)]; ok {
		return s
	}
	if in.known == nil || len(in.known) >= maxInterned || in.bytes+len(text) > maxInternedBytes {
		*in = interner{known: map[string]string{}}
	}
	s := string(text)
	in.known[s] = s
	in.bytes += len(s)
	return s
}
