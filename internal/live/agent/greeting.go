package agent

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// A connection opens with the library's greeting:
//
//	magic:8 version:4 length:4, then that many bytes of name=value, each ending in a zero
//
// From version 2, a descriptor of the process's status page may come with it (see status.go).
// The agent answers with one line, which is empty or says why it refuses. The
// capture stream follows. The first 16 bytes and the answer are the same in every
// version, so that both ends can name a mismatch.
const (
	greetingMagic = "otelgpu>"
	maxGreeting   = 64 << 10
)

// A Process is what a traced process says of itself.
type Process struct {
	PID        int64 // in its own namespace
	Executable string

	// Attributes is its resource: the above and its rank, then its OTEL_RESOURCE_ATTRIBUTES, then
	// its OTEL_SERVICE_NAME. Of two with one key, the later counts.
	Attributes []attribute.KeyValue

	// Parent is its TRACEPARENT, if that is valid.
	Parent trace.SpanContext

	// Link is its connection, for as long as its Sink is open.
	Link *Link

	version  uint32 // of its format
	failure  string // why it cannot capture
	dropped  uint64 // operations, since an agent last heard from it
	warnings []string
}

func (p Process) String() string { return fmt.Sprintf("%s (pid %d)", p.Executable, p.PID) }

func readGreeting(r io.Reader) (Process, error) {
	var head [16]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Process{}, err
	}
	version, length := binary.LittleEndian.Uint32(head[8:]), binary.LittleEndian.Uint32(head[12:])
	switch {
	case string(head[:8]) != greetingMagic:
		return Process{}, fmt.Errorf("%w: it does not begin with a greeting", stream.ErrMalformed)
	case !stream.IsReadable(version):
		return Process{}, fmt.Errorf("%w: the library has format %d and the agent format %d; use one release at both ends",
			stream.ErrVersion, version, stream.Version)
	case length > maxGreeting:
		return Process{}, fmt.Errorf("%w: its greeting claims %d bytes", stream.ErrMalformed, length)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return Process{}, err
	}
	fields := map[string]string{}
	for field := range strings.SplitSeq(validText(string(body)), "\x00") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = strings.TrimSpace(value)
	}
	process := newProcess(fields)
	process.version = version
	return process, nil
}

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func newProcess(fields map[string]string) Process {
	p := Process{Executable: cmp.Or(fields["executable"], "unknown"), failure: fields["failure"]}
	p.PID, _ = strconv.ParseInt(fields["pid"], 10, 64) // Zero will do for both.
	p.dropped, _ = strconv.ParseUint(fields["dropped"], 10, 63)
	p.Attributes = []attribute.KeyValue{attr.ProcessID.Int64(p.PID), attr.ExecutableName.String(p.Executable)}
	rank, rankErr := strconv.ParseUint(fields["rank"], 10, 31)
	if size, err := strconv.ParseUint(fields["world_size"], 10, 31); err == nil && rankErr == nil && rank < size {
		p.Attributes = append(p.Attributes, attr.Rank.Int64(int64(rank)), attr.WorldSize.Int64(int64(size)))
	}
	p.addAttributes(fields["OTEL_RESOURCE_ATTRIBUTES"])
	if name := fields["OTEL_SERVICE_NAME"]; name != "" {
		p.Attributes = append(p.Attributes, attribute.String("service.name", name))
	}
	p.setParent(fields["TRACEPARENT"], fields["TRACESTATE"])
	return p
}

// addAttributes reads a list as the SDK does, which offers that only for its own environment.
func (p *Process) addAttributes(list string) {
	malformed := false
	for pair := range strings.SplitSeq(list, ",") {
		key, value, ok := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if !ok || key == "" {
			malformed = malformed || key+value != ""
			continue
		}
		if decoded, err := url.PathUnescape(value); err == nil {
			value = validText(decoded)
		}
		p.Attributes = append(p.Attributes, attribute.String(key, value))
	}
	if malformed {
		p.warnings = append(p.warnings, "part of its OTEL_RESOURCE_ATTRIBUTES is not key=value, and is left out")
	}
}

func (p *Process) setParent(traceparent, tracestate string) {
	carrier := propagation.MapCarrier{"traceparent": traceparent, "tracestate": tracestate}
	p.Parent = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
	switch {
	case traceparent == "":
	case !p.Parent.IsValid():
		p.warnings = append(p.warnings, "its TRACEPARENT is not of the form 00-<32 hex digits>-<16 hex digits>-01, and is ignored")
	case !p.Parent.IsSampled():
		p.warnings = append(p.warnings, "its TRACEPARENT is not sampled, so work that names no other context makes no spans; end it in -01, or unset it")
	}
}
