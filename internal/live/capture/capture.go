// Package capture collects CUPTI's activity records and NVTX ranges in the
// running process, as the byte stream that package stream decodes.
//
// The work is done by a C core that needs no Go runtime: capture.h is its
// interface, and every C file here but host.c also builds into a library for
// foreign processes. Without cgo, or outside linux/amd64 and linux/arm64, the
// package compiles and captures nothing.
package capture

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
)

// LibraryVariable names the libcupti to load, in place of any search.
const LibraryVariable = "OTELGPU_CUPTI_PATH"

// GraphsVariable says how graphs are traced: GraphsByNode or GraphsWhole.
const GraphsVariable = "OTELGPU_GRAPHS"

// The values of GraphsVariable.
const (
	GraphsByNode = "nodes"
	GraphsWhole  = "whole"
)

// WholeGraphs reads GraphsVariable. A value that it does not know gives false, and an error to warn of.
func WholeGraphs() (bool, error) {
	switch value := os.Getenv(GraphsVariable); strings.ToLower(value) {
	case "", GraphsByNode:
		return false, nil
	case GraphsWhole:
		return true, nil
	default:
		return false, fmt.Errorf("%s is %q, which is neither %s nor %s, so graphs are traced node by node", GraphsVariable, value, GraphsByNode, GraphsWhole)
	}
}

// Errors of Open and of a Session.
var (
	ErrUnavailable    = errors.New("GPU tracing is unavailable")
	ErrAlreadyStarted = errors.New("GPU tracing is already started in this process")
	ErrClosed         = errors.New("GPU tracing has been stopped")
)

// A Candidate is a libcupti that Open would try.
type Candidate struct {
	Path   string // a bare file name is left to the dynamic loader, and may not exist
	Origin string // such as "already loaded", "loader path", "toolkit", "conda" or "pip wheel"
	Major  int    // the CUDA major version in its name, or zero
}

// Info describes the driver and the CUPTI in use. What is not known is zero.
type Info struct {
	Driver  int // as cuDriverGetVersion gives it: 12090 is 12.9
	CUPTI   stream.CUPTIVersion
	Library Candidate
}

// Load finds and loads the driver and CUPTI as Open does, but leaves CUPTI free
// for other clients. On failure it still tells how far it got.
func Load(library string) (Info, error) {
	loading.Lock()
	defer loading.Unlock()
	info, err := load(library)
	loaded.Store(&info)
	if err != nil {
		return info, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return info, nil
}

// Loaded describes the libraries that Load or Open has found so far. It never waits.
func Loaded() Info {
	if info := loaded.Load(); info != nil {
		return *info
	}
	return Info{}
}

var (
	loading sync.Mutex
	loaded  atomic.Pointer[Info]
	current atomic.Pointer[Session] // from the start of Open to the end of Close
	on      atomic.Bool
)

// On reports whether a Session is open, paused or not.
func On() bool { return on.Load() }

// OtherTool reports whether NVTX calls go to another tool, such as Nsight
// Systems or otelgpu run.
func OtherTool() bool { return otherTool }

// A Session is the process's one capture. Its methods may be called from any
// goroutine, and wait for each other and for CUPTI.
type Session struct {
	info    Info
	backlog chan struct{}
	signal  *os.File
	closing atomic.Bool

	mu     sync.Mutex
	closed bool
}

// Options say how to capture. The zero value gives the defaults.
type Options struct {
	Library     string // empty means LibraryVariable's, else a search
	WholeGraphs bool   // time each launch of a graph as one operation
}

// Open starts capturing.
func Open(opts Options) (*Session, error) {
	if tool := os.Getenv("CUDA_INJECTION64_PATH"); tool != "" {
		return nil, fmt.Errorf("%w: another tool is tracing this process (CUDA_INJECTION64_PATH is %q), and CUPTI serves only one; "+
			"scopes reach that tool as NVTX ranges, so use its output or run without it", ErrUnavailable, tool)
	}
	s := &Session{backlog: make(chan struct{}, 1)}
	for !current.CompareAndSwap(nil, s) {
		if other := current.Load(); other != nil && other.closing.Load() {
			return nil, fmt.Errorf("%w: the previous capture is still waiting for CUPTI to stop; try again later, or restart the process", ErrUnavailable)
		} else if other != nil {
			return nil, ErrAlreadyStarted
		}
	}
	if err := s.start(opts); err != nil {
		current.Store(nil)
		return nil, err
	}
	return s, nil
}

func (s *Session) start(opts Options) (err error) {
	if s.info, err = Load(opts.Library); err != nil {
		return err
	}
	// Scopes are tracked from before the first record, so that none can be missed
	// inside one that was seen.
	on.Store(true)
	if err := start(opts.WholeGraphs); err != nil {
		on.Store(false)
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if s.signal = backlogSignal(); s.signal != nil {
		go s.watchBacklog()
	}
	return nil
}

func (s *Session) watchBacklog() {
	var count [8]byte
	for {
		if _, err := s.signal.Read(count[:]); err != nil {
			return
		}
		select {
		case s.backlog <- struct{}{}:
		default:
		}
	}
}

// Info describes the libraries in use.
func (s *Session) Info() Info { return s.info }

// Backlog receives a value when so much is waiting that it should be read now.
func (s *Session) Backlog() <-chan struct{} { return s.backlog }

// A Consumer takes one round of the stream, in chunks of whole frames that are
// valid during the call. An empty chunk ends the round.
type Consumer func(chunk []byte)

// Read passes on what has been captured, after an ordinary flush if flush is
// set. Only a flush moves the watermark.
func (s *Session) Read(flush bool, consume Consumer) error {
	return s.do(func() error {
		err := collect(flush)
		pass(consume)
		return err
	})
}

// Pause stops recording new work and ranges.
func (s *Session) Pause() error { return s.do(pause) }

// Resume undoes Pause.
func (s *Session) Resume() error { return s.do(resume) }

// Close stops capturing, forces a flush and passes on the rest.
func (s *Session) Close(consume Consumer) error {
	s.closing.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	defer current.Store(nil)
	if s.signal != nil {
		defer s.signal.Close()
	}
	err := stop()
	on.Store(false)
	pass(consume)
	return err
}

func (s *Session) do(f func() error) error {
	if s.closing.Load() { // without waiting for a Close that hangs
		return ErrClosed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	return f()
}

func pass(consume Consumer) {
	for chunk := next(); len(chunk) > 0; chunk = next() {
		consume(chunk)
	}
	consume(nil)
}
