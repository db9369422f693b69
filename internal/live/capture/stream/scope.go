package stream

import (
	"encoding/binary"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
)

// The core carries a scope as bytes that it does not look at:
//
//	scope:   resource:4 members:4 context, then weight:8 context for each member
//	context: trace:16 span:8 flags:1 remote:1 length:2 tracestate
//
// No bytes at all make the zero Scope.
const (
	contextSize    = 28
	maxTraceStates = 256
)

// AppendScope appends the bytes by which the core carries a scope.
func AppendScope(b []byte, parent *trace.SpanContext, members []activity.Member, resource uint32) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(len(members))<<32|uint64(resource))
	b = appendContext(b, parent)
	for i := range members {
		b = binary.LittleEndian.AppendUint64(b, members[i].Weight)
		b = appendContext(b, &members[i].SpanContext)
	}
	return b
}

func appendContext(b []byte, sc *trace.SpanContext) []byte {
	b = slices.Grow(b, contextSize)[:len(b)+contextSize]
	fixed := (*[contextSize]byte)(b[len(b)-contextSize:])
	*(*trace.TraceID)(fixed[:]), *(*trace.SpanID)(fixed[16:]) = sc.TraceID(), sc.SpanID()
	binary.LittleEndian.PutUint32(fixed[24:], uint32(sc.TraceFlags())) // which clears remote and length
	if sc.IsRemote() {
		fixed[25] = 1
	}
	if sc.TraceState().Len() == 0 {
		return b
	}
	state := len(b)
	sc.TraceState().Walk(func(key, value string) bool { // unlike String, this does not allocate
		if len(b) > state {
			b = append(b, ',')
		}
		b = append(append(append(b, key...), '='), value...)
		return true
	})
	binary.LittleEndian.PutUint16(b[state-2:], uint16(len(b)-state))
	return b
}

// scope returns nil if data is cut short.
func (d *Decoder) scope(data []byte) *activity.Scope {
	d.scopes = append(d.scopes, activity.Scope{})
	scope := &d.scopes[len(d.scopes)-1]
	if len(data) == 0 {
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
	scope.Parent = d.context(&c)
	scope.Members = carve(&d.members, int(u32(head, 4)))
	for i := range scope.Members {
		if weight := c.take(8); !c.short {
			scope.Members[i] = activity.Member{Weight: u64(weight, 0), SpanContext: d.context(&c)}
		}
	}
	if c.short {
		return nil
	}
	return scope
}

func (d *Decoder) context(c *cursor) trace.SpanContext {
	fixed := c.take(contextSize)
	if c.short {
		return trace.SpanContext{}
	}
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID:    trace.TraceID(fixed),
		SpanID:     trace.SpanID(fixed[16:]),
		TraceFlags: trace.TraceFlags(fixed[24]),
		Remote:     fixed[25] != 0,
		TraceState: d.traceState(c.take(uint32(u16(fixed, 26)))),
	})
}

func (d *Decoder) traceState(text []byte) trace.TraceState {
	if len(text) == 0 {
		return trace.TraceState{}
	}
	state, ok := d.states[string(text)]
	if !ok {
		if d.states == nil || len(d.states) >= maxTraceStates {
			d.states = map[string]trace.TraceState{}
		}
		key := string(text)
		state, _ = trace.ParseTraceState(key) // W3C says to drop one that is not valid
		d.states[key] = state
	}
	return state
}
