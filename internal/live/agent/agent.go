// Package agent receives what the injection library sends from traced processes,
// over a Unix socket. It trusts no client, and no client can hold up another.
package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const (
	// DefaultMaxClients is how many processes may be connected at once.
	DefaultMaxClients = 256

	// MaxSocketPath is the length in bytes of the longest path that a socket can have.
	MaxSocketPath = 107

	defaultGreetingTime = 10 * time.Second
	acceptPause         = 100 * time.Millisecond
	lastAcceptTime      = 20 * time.Millisecond
	maxClosing          = 4096 // sinks of processes that are gone
	maxWarnings         = 1024 // that are remembered, so as to give each once
)

// A Sink takes the activity of one connection, on one goroutine.
//
// Unlike other sources, the agent reuses the memory of a range's name that names a context,
// if it has stream.LongName bytes or more. A Sink copies what it keeps of those.
//
// A process that connects again gets a new Sink. It must: ranges were popped in
// the meantime, and a mapper that still held them open would give their requests
// other requests' work.
type Sink interface {
	Add(*activity.Batch)
	Close()
}

// Options configure a Server. Its functions are called concurrently.
type Options struct {
	Open func(Process) Sink
	Warn func(message string) // hears each message once

	// Control, if it is set, is called once for the handler of HTTP requests on the same socket.
	Control func(*Server) http.Handler

	MaxClients   int           // zero means DefaultMaxClients
	GreetingTime time.Duration // how long a new client may say nothing; zero means 10 s
}

// A Server serves the clients of one socket.
type Server struct {
	Options
	control   http.Handler
	listener  *net.UnixListener
	accepting chan struct{} // closed when no more clients will come
	serving   sync.WaitGroup

	mu      sync.Mutex
	clients map[*net.UnixConn]*Link // nil for one that is not a traced process, or not yet
	paused  bool
	closing int
	warned  map[string]bool
}

// Serve takes over a listener, and serves it until Close.
func Serve(listener *net.UnixListener, opts Options) *Server {
	if opts.MaxClients == 0 {
		opts.MaxClients = DefaultMaxClients
	}
	if opts.GreetingTime == 0 {
		opts.GreetingTime = defaultGreetingTime
	}
	s := &Server{
		Options: opts, listener: listener, accepting: make(chan struct{}),
		clients: map[*net.UnixConn]*Link{}, warned: map[string]bool{},
	}
	if opts.Control != nil {
		s.control = opts.Control(s)
	}
	go s.accept()
	return s
}

// Close takes no more clients, and gives those it has some time to end. It then
// reads what the rest have sent, closes every Sink, and returns how many were cut off.
func (s *Server) Close(grace time.Duration) (cutOff int) {
	// A process that has come and gone may still wait to be accepted.
	_ = s.listener.SetDeadline(time.Now().Add(lastAcceptTime))
	<-s.accepting
	_ = s.listener.Close() // This also removes the socket.
	served := make(chan struct{})
	go func() {
		s.serving.Wait()
		close(served)
	}()
	select {
	case <-served:
		return 0
	case <-time.After(grace):
	}
	s.mu.Lock()
	for conn, link := range s.clients {
		if link != nil && !hasHungUp(conn) {
			cutOff++
		}
		_ = conn.CloseRead() // What is in the socket can still be read.
	}
	s.mu.Unlock()
	<-served
	return cutOff
}

func (s *Server) accept() {
	defer close(s.accepting)
	for {
		conn, err := s.listener.AcceptUnix()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.warnf("cannot take another process: %v", err)
			time.Sleep(acceptPause)
		case s.admit(conn):
			s.serving.Go(func() {
				sink := s.serve(conn)
				s.dismiss(conn, sink)
			})
		default:
			s.refuse(conn, fmt.Errorf("the agent serves %d processes already; give the others an agent of their own", s.MaxClients))
			_ = conn.Close()
		}
	}
}

func (s *Server) admit(conn *net.UnixConn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.clients) >= s.MaxClients || s.closing >= maxClosing {
		return false
	}
	s.clients[conn] = nil
	return true
}

// dismiss frees a client's place before it closes the client's sink, if there is one. That
// can take seconds when a backend hangs, and the living must not be refused for the dead.
func (s *Server) dismiss(conn *net.UnixConn, sink Sink) {
	s.mu.Lock()
	delete(s.clients, conn)
	s.closing++
	s.mu.Unlock()
	_ = conn.Close()
	if sink != nil {
		sink.Close()
	}
	s.mu.Lock()
	s.closing--
	s.mu.Unlock()
}

// refuse cannot block, since one line fits any socket's buffer.
func (s *Server) refuse(conn io.Writer, reason error) {
	s.warnf("refused a process: %v", reason)
	_, _ = fmt.Fprintln(conn, reason)
}

// serve returns the client's sink, or nil if it never got one.
func (s *Server) serve(conn *net.UnixConn) Sink {
	_ = conn.SetReadDeadline(time.Now().Add(s.GreetingTime))
	reader := greetingReader{conn: conn}
	defer reader.status.close()
	start := make([]byte, methodLength)
	n, _ := io.ReadFull(&reader, start) // Reading the greeting meets any error again.
	if isHTTP(start) && s.control != nil {
		s.serveControl(conn, start)
		return nil
	}
	process, err := readGreeting(io.MultiReader(bytes.NewReader(start[:n]), &reader))
	switch {
	case errors.Is(err, io.EOF): // Somebody only looked whether we are here.
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.refuse(conn, fmt.Errorf("no greeting came within %v", s.GreetingTime))
		return nil
	case err != nil:
		s.refuse(conn, err)
		return nil
	}
	// From here on silence is no fault: the process may be stopped in a debugger.
	_ = conn.SetReadDeadline(time.Time{})
	_, _ = fmt.Fprintln(conn) // If the process is gone already, its status says whether it lost work.
	if process.failure != "" {
		s.warnf("%v is not traced: %s", process, process.failure)
		return nil
	}
	for _, warning := range process.warnings {
		s.warnf("%v: %s", process, warning)
	}
	process.Link = s.link(conn, process.version)
	sink := s.Open(process)
	s.receive(newStreamReader(conn), process, &reader.status, sink)
	return sink
}

func loss(reason anomaly.Reason, count uint64) activity.Loss {
	return activity.Loss{Reason: string(reason), Count: count}
}

// readBytes is the most that is read at once. The batch that it becomes is five times as
// large, and should still fit the processor's cache.
const readBytes = 48 << 10

// receive passes on a process's stream until it ends, and then says whether it was complete.
func (s *Server) receive(r io.Reader, process Process, status *statusPage, sink Sink) {
	var (
		decoder = stream.Decoder{LendsNames: true}
		batch   activity.Batch
		buffer  = make([]byte, 0, 2*readBytes)
		checked bool
	)
	if process.dropped > 0 {
		sink.Add(&activity.Batch{Losses: []activity.Loss{loss(anomaly.NoAgent, process.dropped)}})
	}
	for {
		buffer = slices.Grow(buffer, readBytes) // It has only the start of a frame, which the decoder holds to stream.MaxFrame.
		n, readErr := r.Read(buffer[len(buffer) : len(buffer)+readBytes])
		buffer = buffer[:len(buffer)+n]
		batch.Reset()
		used, err := decoder.Decode(buffer, &batch)
		if err != nil {
			s.warnf("disconnected %v: %v", process, err)
			batch.Losses = append(batch.Losses, loss(anomaly.BadStream, 1))
		} else if readErr != nil && !decoder.Ended() && !status.isComplete() {
			batch.Losses = append(batch.Losses, loss(anomaly.UncleanExit, 1))
		}
		for _, l := range batch.Losses {
			if l.Detail != "" {
				s.warnf("%v: %s", process, l.Detail)
			}
		}
		process.Link.paused.Store(decoder.Paused())
		if used > 0 || len(batch.Losses) > 0 {
			sink.Add(&batch)
		}
		if used > 0 {
			buffer = buffer[:copy(buffer, buffer[used:])]
		}
		if hello, ok := decoder.Hello(); ok && !checked {
			checked = true
			process.Link.cupti.Store(uint32(hello.CUPTI))
			for _, warning := range hello.CUPTI.Warnings() {
				s.warnf("%s", warning)
			}
		}
		if err != nil || readErr != nil {
			return
		}
	}
}

// warnf stays quiet about what it has said, since a refused library keeps trying.
func (s *Server) warnf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	s.mu.Lock()
	said := s.warned[message]
	if len(s.warned) == maxWarnings {
		clear(s.warned)
	}
	s.warned[message] = true
	s.mu.Unlock()
	if !said {
		s.Warn(message)
	}
}
