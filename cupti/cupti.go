// Package cupti captures the GPU activity of the running process, with the
// NVTX ranges around it, as batches for a spanmap.Mapper. Most programs use it
// through package otelgpu.
//
// It loads the NVIDIA driver and CUPTI 11.8 or later at run time, so building
// needs no CUDA toolkit. Capture works on linux/amd64 and linux/arm64 with cgo.
// Everywhere else [Open] returns [ErrUnavailable].
package cupti

import (
	"errors"
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
)

var (
	// ErrUnavailable matches the error of an Open that found no GPU or no CUPTI,
	// or found CUPTI taken. That error's text gives the cause and the remedy.
	ErrUnavailable = capture.ErrUnavailable

	// ErrAlreadyStarted means that the process already has an open Source.
	ErrAlreadyStarted = capture.ErrAlreadyStarted

	// ErrClosed matches the error of a method that is called after Close.
	ErrClosed = capture.ErrClosed
)

// An Option changes how [Open] starts.
type Option interface{ apply(*capture.Options) }

type option func(*capture.Options)

func (o option) apply(c *capture.Options) { o(c) }

// WithLibrary names the libcupti to load. The default is the one that
// OTELGPU_CUPTI_PATH names, or else the first that a search finds. A process
// keeps the library that it loaded first.
func WithLibrary(path string) Option {
	return option(func(c *capture.Options) { c.Library = path })
}

// WithWholeGraphs says whether each launch of a CUDA graph is timed as one operation,
// which costs the GPU far less than timing its nodes. CUPTI then reports nothing of a
// graph that was instantiated before Open or during a pause. The default is true if
// OTELGPU_GRAPHS is "whole".
func WithWholeGraphs(whole bool) Option {
	return option(func(c *capture.Options) { c.WholeGraphs = whole })
}

// A Source is the live capture of this process.
//
// Its methods may be called from any goroutine and run one at a time. They
// block for as long as CUPTI does, which never holds up a range or a scope. The
// function that takes the batches must not keep one, or call the Source.
type Source struct {
	session  *capture.Session
	warnings []string

	// The session runs one consumer at a time, which guards these.
	decoder stream.Decoder
	batch   activity.Batch
	unsent  int // how much of the stream is in batch
}

// Open starts capturing, and initializes the CUDA driver if nothing has yet.
// The caller must then Read about every 100 ms, and Close before the program
// ends, or the last records are lost.
func Open(options ...Option) (*Source, error) {
	wholeGraphs, badVariable := capture.WholeGraphs()
	c := capture.Options{WholeGraphs: wholeGraphs}
	for _, option := range options {
		option.apply(&c)
	}
	session, err := capture.Open(c)
	if err != nil {
		return nil, err
	}
	s := &Source{session: session, warnings: session.Info().CUPTI.Warnings(), decoder: stream.Decoder{Resource: capture.Resource}}
	if badVariable != nil {
		s.warnings = append(s.warnings, badVariable.Error())
	}
	return s, nil
}

// Warnings tells of known faults in the CUPTI that was loaded, that it is newer
// than any this package knows, or that a variable has a value that was ignored.
func (s *Source) Warnings() []string { return slices.Clone(s.warnings) }

// Read asks CUPTI for its finished records, and delivers all that has been
// captured in one or more batches. It does not wait for the GPU: work launched
// before a batch's Now is complete once a Watermark has reached that time.
func (s *Source) Read(deliver func(*activity.Batch)) error {
	return s.read(deliver, func(c capture.Consumer) error { return s.session.Read(true, c) })
}

// Backlog receives a value when records pile up between two Reads. Call Drain then.
func (s *Source) Backlog() <-chan struct{} { return s.session.Backlog() }

// Drain delivers what has piled up, without asking CUPTI for more.
func (s *Source) Drain(deliver func(*activity.Batch)) error {
	return s.read(deliver, func(c capture.Consumer) error { return s.session.Read(false, c) })
}

// Pause stops recording new work, ranges and scopes. What began earlier is
// still delivered, so keep reading.
func (s *Source) Pause() error { return s.session.Pause() }

// Resume undoes Pause. With a CUPTI older than that of CUDA 13.1 Update 1, the
// work of graphs has no owner from then on.
func (s *Source) Resume() error { return s.session.Resume() }

// Close stops capturing and delivers the rest. Work that the GPU has not
// finished counts as lost. A second Close does nothing, and Open works again.
func (s *Source) Close(deliver func(*activity.Batch)) error {
	return s.read(deliver, s.session.Close)
}

// A batch comes from about this much of the stream, so that it is still in the
// processor's cache when it is delivered.
const batchBytes = 32 << 10

func (s *Source) read(deliver func(*activity.Batch), round func(capture.Consumer) error) error {
	var decodeErr error
	err := round(func(chunk []byte) {
		if len(chunk) == 0 {
			_, _ = s.decoder.Decode(nil, &s.batch) // The batch may be empty, and needs its times.
			s.send(deliver)
		} else if err := s.decode(chunk, deliver); err != nil {
			decodeErr = err
		}
	})
	return errors.Join(err, decodeErr)
}

func (s *Source) decode(chunk []byte, deliver func(*activity.Batch)) error {
	for len(chunk) > 0 {
		used, err := s.decoder.Decode(chunk[:min(len(chunk), batchBytes)], &s.batch)
		if used == 0 && err == nil { // a long frame
			used, err = s.decoder.Decode(chunk, &s.batch)
		}
		if used == 0 || err != nil {
			return err
		}
		if chunk, s.unsent = chunk[used:], s.unsent+used; s.unsent > batchBytes/2 {
			s.send(deliver)
		}
	}
	return nil
}

func (s *Source) send(deliver func(*activity.Batch)) {
	defer s.batch.Reset()
	s.unsent = 0
	deliver(&s.batch)
}
