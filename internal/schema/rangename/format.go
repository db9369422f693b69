package rangename

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
)

const usualMemberBytes = 128

// Format returns name followed by a word for each member. If no member has a valid
// context or a parameter, it returns name alone.
func Format(name string, members ...activity.Member) string {
	b := append(make([]byte, 0, len(name)+usualMemberBytes*len(members)), name...)
	saysSomething := false
	for i := range members {
		m := &members[i]
		saysSomething = saysSomething || m.SpanContext.IsValid() || m.Phase != "" || len(m.Labels) > 0
		b = appendMember(b, m)
	}
	if !saysSomething {
		return name
	}
	return string(b)
}

// FormatScope returns a name that opens the scope. A name has no room for both a parent
// and members, so a batch loses its parent.
func FormatScope(name string, scope *activity.Scope) string {
	return string(FormatScopeInto(nil, name, scope))
}

// FormatScopeInto is FormatScope that overwrites a buffer.
func FormatScopeInto(b []byte, name string, scope *activity.Scope) []byte {
	b = append(b[:0], name...)
	for _, label := range ClipLabels(scope.Labels) {
		b = appendLabel(beginWord(b), label)
	}
	if len(scope.Members) == 0 {
		return appendMember(b, &activity.Member{SpanContext: scope.Parent})
	}
	if scope.BatchID != "" || len(scope.Members) == 1 {
		b = appendEscaped(append(beginWord(b), batchPrefix...), Clip(scope.BatchID, MaxValueBytes))
	}
	for i := range scope.Members {
		b = appendMember(b, &scope.Members[i])
	}
	return b
}

func beginWord(b []byte) []byte {
	if len(b) == 0 {
		return b
	}
	return append(b, ' ')
}

func appendMember(b []byte, m *activity.Member) []byte {
	b = append(beginWord(b), contextPrefix...)
	sc := &m.SpanContext
	traceID, spanID := sc.TraceID(), sc.SpanID()
	valid := traceID != trace.TraceID{} && spanID != trace.SpanID{}
	if valid {
		b = append(b, "00-00000000000000000000000000000000-0000000000000000-00"...)
		text := b[len(b)-traceparentBytes:]
		putHex(text[3:], traceID[:])
		putHex(text[36:], spanID[:])
		hex.Encode(text[53:], []byte{byte(sc.TraceFlags())})
	} else {
		b = append(b, noContext...)
	}
	if m.Done {
		return append(b, ";done"...)
	}
	if m.Weight > 1 {
		b = strconv.AppendUint(append(b, ";weight="...), m.Weight, 10)
	}
	if m.Phase != "" {
		b = appendEscaped(append(b, ";phase="...), Clip(m.Phase, MaxKeyBytes))
	}
	for _, label := range ClipLabels(m.Labels) {
		b = appendLabel(append(b, ';'), label)
	}
	if valid && sc.TraceState().Len() > 0 && sc.IsSampled() {
		if state := TraceStateOf(*sc); state.Len() > 0 {
			b = appendEscaped(append(b, ";tracestate="...), state.String())
		}
	}
	return b
}

func appendLabel(b []byte, label activity.Label) []byte {
	b = appendEscaped(append(b, labelPrefix...), Clip(label.Key, MaxKeyBytes))
	return appendEscaped(append(b, '='), Clip(label.Value, MaxValueBytes))
}

// putHex writes four bytes at a time, where package hex writes one. A batch is named on the
// launching thread, with two ids for each member.
func putHex(to, id []byte) {
	for ; len(id) >= 4; to, id = to[8:], id[4:] {
		v := uint64(binary.BigEndian.Uint32(id))
		v = (v | v<<16) & 0x0000ffff0000ffff
		v = (v | v<<8) & 0x00ff00ff00ff00ff
		v = (v | v<<4) & 0x0f0f0f0f0f0f0f0f // Each byte now holds one digit's value.
		isLetter := (v + 0x0606060606060606) >> 4 & 0x0101010101010101
		binary.BigEndian.PutUint64(to, v+0x3030303030303030+isLetter*('a'-'0'-10))
	}
}

// isPlain holds the letters, the digits and a few harmless signs.
var isPlain = func() (plain [256]bool) {
	for c := range plain {
		plain[c] = 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.' || c == ':' || c == '/'
	}
	return plain
}()

// appendEscaped percent-encodes all that is not plain.
func appendEscaped(b []byte, text string) []byte {
	const digits = "0123456789ABCDEF"
	written := 0
	for i := range len(text) {
		if c := text[i]; !isPlain[c] {
			b = append(append(b, text[written:i]...), '%', digits[c>>4], digits[c&15])
			written = i + 1
		}
	}
	return append(b, text[written:]...)
}
