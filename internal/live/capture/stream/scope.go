package stream

import (
	"encoding/binary"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

// The core carries a scope as bytes that it does not look at:
//
//	scope:   resource:4 members:4 context [extras left-out:4], then weight:8 context [extras] for each member
//	context: trace:16 span:8 flags:1 bits:1 length:2 tracestate
//	extras:  length:2, then a text with the batch's id or the member's phase, and two for each label
//	text:    length:1 bytes
//
// No bytes at all stand for a scope that was lost. Version 1 has no bit but isRemote.
const (
	contextSize = 28
	bitsAt      = 25

	// Members are left out once a scope is this large, which leaves room for those that stand for them.
	fullScope = maxScope - 16<<10

	// A decoder remembers so many tracestates, and so many extras.
	maxRemembered = 1 << 12
)

// The bits of a context.
const (
	isRemote = 1 << iota
	hasExtras
	isDone
)

// AppendScope appends the bytes by which the core carries a scope. In place of its
// Resource they have a number.
func AppendScope(b []byte, scope *activity.Scope, resource uint32) []byte {
	if len(scope.Members) == 0 && len(scope.Labels) == 0 {
		return AppendPlainScope(b, &scope.Parent, resource)
	}
	start := len(b)
	b = binary.LittleEndian.AppendUint64(b, uint64(resource))
	b = appendExtras(appendContext(b, &scope.Parent, hasExtras), rangename.Clip(scope.BatchID, rangename.MaxValueBytes), scope.Labels)
	leftOutAt := len(b)
	b = append(b, 0, 0, 0, 0)

	var leftOut rangename.LeftOut
	count := 0
	for i := range scope.Members {
		if m := &scope.Members[i]; count < rangename.MaxMembers && len(b)-start < fullScope {
			b, count = appendMember(b, m), count+1
		} else {
			leftOut.Add(m)
		}
	}
	for i := range leftOut.Members {
		b, count = appendMember(b, &leftOut.Members[i]), count+1
	}
	binary.LittleEndian.PutUint32(b[start+4:], uint32(count))
	binary.LittleEndian.PutUint32(b[leftOutAt:], uint32(leftOut.Count))
	return b
}

// AppendPlainScope is AppendScope for a scope that has nothing but a parent.
func AppendPlainScope(b []byte, parent *trace.SpanContext, resource uint32) []byte {
	return appendContext(binary.LittleEndian.AppendUint64(b, uint64(resource)), parent, 0)
}

func appendMember(b []byte, m *activity.Member) []byte {
	b = binary.LittleEndian.AppendUint64(b, m.Weight)
	switch {
	case m.Done:
		return appendContext(b, &m.SpanContext, isDone)
	case m.Phase == "" && len(m.Labels) == 0:
		return appendContext(b, &m.SpanContext, 0)
	}
	return appendExtras(appendContext(b, &m.SpanContext, hasExtras), rangename.Clip(m.Phase, rangename.MaxKeyBytes), m.Labels)
}

func appendContext(b []byte, sc *trace.SpanContext, bits byte) []byte {
	b = slices.Grow(b, contextSize)[:len(b)+contextSize]
	fixed := (*[contextSize]byte)(b[len(b)-contextSize:])
	*(*trace.TraceID)(fixed[:]), *(*trace.SpanID)(fixed[16:]) = sc.TraceID(), sc.SpanID()
	if sc.IsRemote() {
		bits |= isRemote
	}
	binary.LittleEndian.PutUint32(fixed[24:], uint32(sc.TraceFlags())|uint32(bits)<<8) // which clears the length
	if sc.TraceState().Len() == 0 {
		return b
	}
	state := len(b)
	rangename.TraceStateOf(*sc).Walk(func(key, value string) bool { // unlike String, this does not allocate
		if len(b) > state {
			b = append(b, ',')
		}
		b = append(append(append(b, key...), '='), value...)
		return true
	})
	binary.LittleEndian.PutUint16(b[state-2:], uint16(len(b)-state))
	return b
}

func appendExtras(b []byte, text string, labels []activity.Label) []byte {
	start := len(b) + 2
	b = appendText(append(b, 0, 0), text)
	for _, label := range rangename.ClipLabels(labels) {
		b = appendText(b, rangename.Clip(label.Key, rangename.MaxKeyBytes))
		b = appendText(b, rangename.Clip(label.Value, rangename.MaxValueBytes))
	}
	binary.LittleEndian.PutUint16(b[start-2:], uint16(len(b)-start))
	return b
}

func appendText(b []byte, text string) []byte { return append(append(b, byte(len(text))), text...) }

// scope returns nil if data is cut short.
func (d *Decoder) scope(data []byte) *activity.Scope {
	d.scopes = append(d.scopes, activity.Scope{Lost: len(data) == 0})
	scope := &d.scopes[len(d.scopes)-1]
	if scope.Lost {
		return scope
	}
	c := cursor{data: data}
	head := c.take(8)
	if c.short || uint64(u32(head, 4)) > uint64(len(data)/(8+contextSize)) {
		return nil
	}
	if d.Resource != nil {
		scope.Resource = d.Resource(u32(head, 0))
	}
	var bits byte
	if scope.Parent, bits = d.context(&c); bits&hasExtras != 0 {
		found := d.extras(&c)
		scope.BatchID, scope.Labels = found.text, found.labels
		if leftOut := c.take(4); !c.short {
			d.losses[membersLeftOut] += uint64(u32(leftOut, 0))
		}
	}
	scope.Members = carve(&d.members, int(u32(head, 4)))
	for i := range scope.Members {
		d.member(&c, &scope.Members[i])
	}
	if c.short {
		return nil
	}
	return scope
}

func (d *Decoder) member(c *cursor, m *activity.Member) {
	weight := c.take(8)
	if c.short {
		return
	}
	var bits byte
	m.SpanContext, bits = d.context(c)
	m.Weight, m.Done = u64(weight, 0), bits&isDone != 0
	if bits&hasExtras != 0 {
		found := d.extras(c)
		m.Phase, m.Labels = found.text, found.labels
	}
}

func (d *Decoder) context(c *cursor) (sc trace.SpanContext, bits byte) {
	fixed := c.take(contextSize)
	if c.short {
		return trace.SpanContext{}, 0
	}
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID:    trace.TraceID(fixed),
		SpanID:     trace.SpanID(fixed[16:]),
		TraceFlags: trace.TraceFlags(fixed[24]),
		Remote:     fixed[bitsAt]&isRemote != 0,
		TraceState: d.traceState(c.take(uint32(u16(fixed, 26)))),
	}), fixed[bitsAt]
}

func (d *Decoder) traceState(text []byte) trace.TraceState {
	if len(text) == 0 {
		return trace.TraceState{}
	}
	return remember(&d.states, text, func(text string) trace.TraceState {
		state, _ := trace.ParseTraceState(text) // W3C says to drop one that is not valid
		return state
	})
}

type extras struct {
	text   string
	labels []activity.Label
}

func (d *Decoder) extras(c *cursor) extras {
	length := c.take(2)
	if c.short {
		return extras{}
	}
	return remember(&d.extrasSeen, c.take(uint32(u16(length, 0))), parseExtras)
}

// parseExtras takes a text that is cut short as it stands.
func parseExtras(rest string) (found extras) {
	next := func() (text string) {
		if rest != "" {
			end := min(1+int(rest[0]), len(rest))
			text, rest = rest[1:end], rest[end:]
		}
		return text
	}
	for found.text = next(); rest != "" && len(found.labels) < 2*rangename.MaxLabels; {
		found.labels = append(found.labels, activity.Label{Key: next(), Value: next()})
	}
	return found
}

// remember parses a text unless it did so lately, since a request repeats it in every batch.
func remember[T any](seen *map[string]T, text []byte, parse func(string) T) T {
	const maxBytes = 1 << 10
	value, ok := (*seen)[string(text)]
	if !ok {
		if *seen == nil || len(*seen) >= maxRemembered {
			*seen = map[string]T{}
		}
		key := string(text)
		if value = parse(key); len(key) <= maxBytes {
			(*seen)[key] = value
		}
	}
	return value
}
