package agent

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
)

// After its answer to the greeting, the agent may send a library single bytes. A library of
// format 1 never reads them, so it is sent none.
const (
	commandPause  = 'p'
	commandResume = 'r'
)

// A Link is the agent's side of one process's connection. It is safe for concurrent use.
type Link struct {
	conn     *net.UnixConn
	canPause bool
	paused   atomic.Bool
	cupti    atomic.Uint32
}

// CanPause reports whether the process's library takes commands.
func (l *Link) CanPause() bool { return l.canPause }

// Paused reports whether the process said that it was paused in its latest round.
func (l *Link) Paused() bool { return l.paused.Load() }

// LosesGraphOwners reports whether the process's graph work has no owner after a pause.
func (l *Link) LosesGraphOwners() bool {
	return stream.CUPTIVersion(l.cupti.Load()).ConfusesGraphsAfterRestart()
}

// send never waits for a process that has stopped reading: the command is then lost, and Paused shows it.
func (l *Link) send(paused bool) {
	command := []byte{commandResume}
	if paused {
		command[0] = commandPause
	}
	if l.canPause {
		writeIfRoom(l.conn, command)
	}
}

// SetPaused tells every process, and each that connects later, to pause or to resume.
func (s *Server) SetPaused(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = paused
	for _, link := range s.clients {
		if link != nil {
			link.send(paused)
		}
	}
}

// Paused returns what SetPaused was last given.
func (s *Server) Paused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.paused
}

func (s *Server) link(conn *net.UnixConn, version uint32) *Link {
	link := &Link{conn: conn, canPause: version >= 2}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[conn] = link
	if s.paused {
		link.send(true)
	}
	return link
}

const methodLength = 4

func isHTTP(start []byte) bool { return string(start) == "GET " || string(start) == "POST" }

// serveControl answers the one HTTP request of a connection, whose start has been read.
// Anyone who may send records can connect, but only our own user and root may control.
func (s *Server) serveControl(conn *net.UnixConn, start []byte) {
	handler := s.control
	if uid, err := peerUID(conn); err != nil || uid != 0 && uid != os.Geteuid() {
		handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "only the agent's own user and root may control it", http.StatusForbidden)
		})
	}
	done := make(chan struct{})
	server := &http.Server{
		Handler: handler, ReadTimeout: s.GreetingTime, WriteTimeout: time.Minute,
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(done)
			}
		},
	}
	server.SetKeepAlivesEnabled(false)
	_ = server.Serve(&singleListener{Listener: s.listener, conn: &rewoundConn{conn, io.MultiReader(bytes.NewReader(start), conn)}})
	<-done
}

// A rewoundConn reads again what was read to find out its kind.
type rewoundConn struct {
	net.Conn
	reader io.Reader
}

func (c *rewoundConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// A singleListener gives one connection that the agent's own listener has accepted.
type singleListener struct {
	net.Listener
	conn net.Conn
}

func (l *singleListener) Close() error { return nil }

func (l *singleListener) Accept() (net.Conn, error) {
	conn := l.conn
	if l.conn = nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}
