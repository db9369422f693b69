//go:build linux

package agent

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode(values ...any) (b []byte) {
	for _, v := range values {
		b, _ = binary.Append(b, binary.LittleEndian, v)
	}
	return b
}

func greeting(version uint32, fields ...string) []byte {
	body := strings.Join(fields, "\x00") + "\x00"
	return encode([]byte(greetingMagic), version, uint32(len(body)), []byte(body))
}

func frame(kind, argument uint16, fields ...any) []byte {
	body := encode(fields...)
	return encode(uint32(8+len(body)), kind, argument, body)
}

// oneKernel is a capture stream with a range, a kernel and a watermark.
var oneKernel = func() []byte {
	const now = int64(1e18)
	kernel := make([]byte, 208)
	copy(kernel, encode(uint32(10), [12]byte{}, now-900, now-800))
	return slices.Concat(
		frame(1, 0, []byte("otelgpu\x00"), [6]uint32{stream.Version, 42, 12090, 28, 1}),
		frame(2, 0, [5]int64{1e9, now, now, now, 1e9}),
		frame(5, 0, [3]int64{now - 1000, 1e9, 1}, [2]uint32{7, 1}, [16]byte{}, [2]uint32{8, 0}, []byte("forward!")),
		frame(3, 0, [2]uint32{8}, []byte("a_kernel")),
		frame(4, 0, kernel),
		frame(6, 1, [3]int64{now - 500, 1e9, 1}, [2]uint32{7, 1}),
		frame(8, 0, int64(1e9)))
}()

// A witness maps what a server passes on.
type witness struct {
	mu       sync.Mutex
	warnings []string
	closed   chan spanmap.Stats
}

type mappingSink struct {
	*spanmap.Mapper
	closed chan<- spanmap.Stats
}

func (s mappingSink) Close() {
	s.Mapper.Close()
	s.closed <- s.Stats()
}

func newWitness(opts Options) (*witness, Options) {
	w := &witness{closed: make(chan spanmap.Stats, 100)}
	opts.Open = func(p Process) Sink {
		return mappingSink{spanmap.New(func(*spanmap.Span) {}, spanmap.WithParent(p.Parent)), w.closed}
	}
	opts.Warn = func(message string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.warnings = append(w.warnings, message)
	}
	return w, opts
}

type fixture struct {
	*witness
	t      *testing.T
	server *Server
	socket string
}

func socketPath(t *testing.T) string {
	folder, err := os.MkdirTemp("", "agent") //nolint:usetesting // a test's own folder may be too long for a socket
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder + "/socket"
}

func newFixture(t *testing.T, opts Options) *fixture {
	f := &fixture{t: t, socket: socketPath(t)}
	listener, err := Listen(f.socket, 0o600)
	check(t, err)
	f.witness, opts = newWitness(opts)
	f.server = Serve(listener, opts)
	t.Cleanup(func() { f.server.Close(0) })
	return f
}

// connect sends some bytes, and returns the agent's answer.
func (f *fixture) connect(data ...[]byte) (net.Conn, string) {
	f.t.Helper()
	conn, err := net.Dial("unix", f.socket)
	check(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	check(f.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, _ = conn.Write(slices.Concat(data...)) // The agent may have refused already.
	answer, err := bufio.NewReader(conn).ReadString('\n')
	check(f.t, err)
	return conn, strings.TrimSpace(answer)
}

func (f *fixture) wantAnotherServed() {
	f.t.Helper()
	conn, answer := f.connect(greeting(stream.Version, "dropped=5"), oneKernel)
	conn.Close()
	if answer != "" {
		f.t.Fatalf("a sound client was refused: %s", answer)
	}
	if stats := <-f.closed; stats.Represented != 1 || stats.Dropped != 5 || stats.Anomalies[string(anomaly.BadStream)] > 0 {
		f.t.Errorf("a sound client gave %+v", stats)
	}
}

func (f *fixture) wantWarning(text string) {
	f.t.Helper()
	f.server.Close(0)
	if len(f.warnings) != 1 || !strings.Contains(f.warnings[0], text) {
		f.t.Errorf("got the warnings %q, want one with %q", f.warnings, text)
	}
}

func TestBadGreetingsAreRefusedByName(t *testing.T) {
	for want, data := range map[string][]byte{
		"does not begin with a greeting":       []byte("GET / HTTP/1.1\r\nHost: agent\r\n\r\n"),
		"the library has format 7 and the age": greeting(7),
		"claims 4294967295 bytes":              encode([]byte(greetingMagic), uint32(stream.Version), ^uint32(0)),
	} {
		f := newFixture(t, Options{})
		for range 3 {
			if _, answer := f.connect(data); !strings.Contains(answer, want) {
				t.Errorf("the answer %q lacks %q", answer, want)
			}
		}
		f.wantAnotherServed()
		f.wantWarning(want)
	}
}

func TestBadStreamsEndTheirOwnConnection(t *testing.T) {
	for want, data := range map[string][]byte{
		"unknown type":            bytes.Repeat([]byte("garbage!"), 100),
		"claims 1073741824 bytes": encode(uint32(1<<30), uint16(4), uint16(0)),
		"another version":         frame(1, 0, []byte("otelgpu\x00"), [6]uint32{7}),
	} {
		f := newFixture(t, Options{})
		conn, _ := f.connect(greeting(stream.Version), oneKernel, data)
		if _, err := io.ReadAll(conn); os.IsTimeout(err) {
			t.Errorf("%s: the client was not disconnected", want)
		}
		if stats := <-f.closed; stats.Represented != 1 || stats.Anomalies[string(anomaly.BadStream)] != 1 {
			t.Errorf("%s: what came before the fault gave %+v", want, stats)
		}
		f.wantAnotherServed()
		f.wantWarning(want)
	}
}

func TestStalledClientHoldsNobodyUp(t *testing.T) {
	f := newFixture(t, Options{})
	f.connect(greeting(stream.Version), oneKernel, oneKernel[:20])
	f.wantAnotherServed()
	if cutOff := f.server.Close(0); cutOff != 1 {
		t.Errorf("%d clients were cut off", cutOff)
	}
	if stats := <-f.closed; stats.Represented != 1 {
		t.Errorf("what the stalled client had sent gave %+v", stats)
	}
}

func TestSilentClientLosesItsPlace(t *testing.T) {
	f := newFixture(t, Options{GreetingTime: time.Millisecond})
	if _, answer := f.connect(); !strings.Contains(answer, "no greeting") {
		t.Errorf("the answer is %q", answer)
	}
}

func TestClientsAreLimited(t *testing.T) {
	f := newFixture(t, Options{MaxClients: 2})
	first, _ := f.connect(greeting(stream.Version))
	f.connect(greeting(stream.Version))
	if _, answer := f.connect(greeting(stream.Version)); !strings.Contains(answer, "serves 2 processes already") {
		t.Errorf("the answer is %q", answer)
	}
	check(t, first.(*net.UnixConn).CloseWrite())
	_, err := io.ReadAll(first)
	check(t, err)
	<-f.closed
	f.wantAnotherServed()
}

type blockedSink struct{ closing, release chan struct{} }

func (blockedSink) Add(*activity.Batch) {}
func (s blockedSink) Close()            { s.closing <- struct{}{}; <-s.release }

func TestDeadClientsKeepNoPlaceWhileABackendHangs(t *testing.T) {
	f := &fixture{t: t, socket: socketPath(t)}
	listener, err := Listen(f.socket, 0o600)
	check(t, err)
	sink := blockedSink{make(chan struct{}, 10), make(chan struct{})}
	server := Serve(listener, Options{MaxClients: 1, Open: func(Process) Sink { return sink }, Warn: func(string) {}})
	defer server.Close(0)
	defer close(sink.release)
	for range 3 {
		conn, answer := f.connect(greeting(stream.Version))
		if answer != "" {
			t.Fatalf("refused: %s", answer)
		}
		check(t, conn.Close())
		<-sink.closing
	}
}

// A released library has format 1, and shares no status page.
func TestReleasedLibraryIsServed(t *testing.T) {
	released := slices.Clone(oneKernel)
	released[16] = 1
	withoutWatermark := released[:len(released)-16]
	for name, c := range map[string]struct {
		stream  []byte
		unclean uint64
	}{
		"it exits":                    {released, 0},
		"it is killed":                {slices.Concat(withoutWatermark, frame(8, 0, int64(1e9-20e6))), 1},
		"it is killed within a round": {withoutWatermark, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Options{})
			conn, answer := f.connect(greeting(1), c.stream)
			check(t, conn.Close())
			if stats := <-f.closed; answer != "" || stats.Represented != 1 || stats.Anomalies[string(anomaly.UncleanExit)] != c.unclean {
				t.Errorf("the answer is %q, and the stats are %+v", answer, stats)
			}
		})
	}
}

func TestGreetingDescribesTheProcess(t *testing.T) {
	p, err := readGreeting(bytes.NewReader(greeting(stream.Version,
		"pid=12", "executable=py\xffthon", "from_a_later_release=1", "OTEL_SERVICE_NAME= llm ",
		"OTEL_RESOURCE_ATTRIBUTES=service.name=other, a = b%2Cc=d ,broken,e=%zz,f=%ff,",
		"TRACEPARENT=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "TRACESTATE=k=v")))
	check(t, err)
	set := attribute.NewSet(p.Attributes...)
	got := map[attribute.Key]any{}
	for _, a := range set.ToSlice() {
		got[a.Key] = a.Value.AsInterface()
	}
	want := map[attribute.Key]any{
		"process.pid": int64(12), "process.executable.name": "py\uFFFDthon", "service.name": "llm", "a": "b,c=d", "e": "%zz", "f": "\uFFFD",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("attributes (-want +got):\n%s", diff)
	}
	if p.Parent.SpanID().String() != "b7ad6b7169203331" || p.Parent.TraceState().Get("k") != "v" || len(p.warnings) != 1 {
		t.Errorf("got the parent %v and the warnings %q", p.Parent, p.warnings)
	}
}

func TestListenReplacesOnlyAStaleSocket(t *testing.T) {
	path := socketPath(t)
	wantError := func(path, text string) {
		t.Helper()
		if _, err := Listen(path, 0o600); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	for range 2 {
		listener, err := Listen(path, 0o600)
		check(t, err)
		wantError(path, "is in use")
		listener.SetUnlinkOnClose(false)
		check(t, listener.Close())
	}
	check(t, os.WriteFile(path+".txt", nil, 0o600))
	wantError(path+".txt", "is not a socket")
	wantError(path+".missing/socket", "a folder that exists")
	wantError(path+strings.Repeat("x", 100), "choose a shorter one")
}

// Whatever a client sends, and however it is cut up, the books balance.
func FuzzClient(f *testing.F) {
	f.Add(slices.Concat(greeting(stream.Version, "pid=1", "dropped=3", "OTEL_RESOURCE_ATTRIBUTES=a=%20"), oneKernel), false)
	f.Add(slices.Concat(greeting(stream.Version, "TRACEPARENT=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"), oneKernel, oneKernel), true)
	f.Fuzz(func(t *testing.T, data []byte, trickle bool) {
		var r io.Reader = bytes.NewReader(data)
		if trickle {
			r = iotest.OneByteReader(r)
		}
		process, err := readGreeting(r)
		if err != nil {
			return
		}
		w, opts := newWitness(Options{})
		process.Link = new(Link)
		sink := opts.Open(process)
		(&Server{Options: opts, warned: map[string]bool{}}).receive(r, process, &statusPage{}, sink)
		sink.Close()
		if s := <-w.closed; s.Pending != 0 || s.Seen != s.Represented+s.Unsampled+s.Dropped {
			t.Errorf("the books are %+v", s)
		}
	})
}
