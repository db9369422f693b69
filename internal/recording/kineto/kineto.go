// Package kineto reads the Chrome-trace JSON that the PyTorch profiler writes,
// from 2021 on, for NVIDIA and ROCm. It streams, and imports all that can be read
// of a damaged file.
package kineto

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/recording/timeline"
)

type reader struct {
	window
	*converter
	meta metadata

	hasEventList bool
	keys         []string // the first few at the top level, for saying what else this is
	lost         tally
	truncated    bool
}

// A tally counts a kind of flaw and remembers where it first showed.
type tally struct {
	count int
	first place
}

func (t *tally) add(at place) {
	if t.count++; t.count == 1 {
		t.first = at
	}
}

// Read reads a trace in UTF-8: an object with traceEvents, or a bare array of events.
func Read(source io.Reader) (*timeline.Recording, error) {
	r := &reader{window: window{source: source}}
	r.converter = newConverter(&r.window)

	var err error
	switch r.next() {
	case '{':
		err = r.readDocument()
	case '[':
		err = r.readEvents()
		// The format lets a writer leave a bare array open.
		r.truncated = r.truncated && r.lost.count > 0
	default:
		err = timeline.ForeignError("this is not JSON")
	}
	if err == nil && r.next() != 0 && r.isKineto() {
		r.out.Warnf("ignored the text after the end of the trace, from %v; import each trace from a file of its own", r.place(0))
	}
	if failure := r.failure(); failure != nil {
		err = failure
	}
	switch {
	case errors.Is(err, timeline.ErrLimit):
		return nil, fmt.Errorf("%w, at %v", err, r.place(0))
	case err != nil:
		return nil, err
	case !r.isKineto():
		return nil, r.whyNot()
	}
	return r.finish(), nil
}

var nextKey = regexp.MustCompile(`,\s*("(?:traceEvents|baseTimeNanoseconds|distributedInfo|deviceProperties)")\s*:`)

func (r *reader) readDocument() error {
	r.pos++
	for {
		switch r.next() {
		case '}':
			r.pos++
			return nil
		case 0:
			r.truncated = true
			return nil
		}
		err := r.readMember()
		if errors.Is(err, errSyntax) || errors.Is(err, errShort) {
			r.meta.broken.add(r.place(0))
			if !r.seek(nextKey) {
				r.truncated = errors.Is(err, errShort)
				return nil
			}
		} else if err != nil {
			return err
		}
	}
}

func (r *reader) readMember() error {
	var key string
	if _, _, err := r.scan(func(s *scanner) { key = string(s.key()) }); err != nil {
		return err
	}
	if len(r.keys) < 3 {
		r.keys = append(r.keys, fmt.Sprintf("%.40q", key))
	}
	if key == "traceEvents" && r.next() == '[' {
		return r.readEvents()
	}
	_, _, err := r.scan(func(s *scanner) { r.meta.parse(key, s) })
	return err
}

// nextEvent finds where an event begins, or where the list ends.
var nextEvent = regexp.MustCompile(`\}[\s,]*(\{\s*"|\]\s*[,}])`)

func (r *reader) readEvents() error {
	r.hasEventList = true
	r.pos++
	var e event
	parse := func(s *scanner) {
		e = event{}
		e.parse(s)
		// A name with JSON in it can close the event early, before its own quote.
		closedEarly := !s.repair && !mayFollowEvent(s.data[s.pos:])
		if closedEarly || s.pos == 0 {
			s.fail(errSyntax)
		}
	}
	for {
		switch r.next() {
		case ']':
			r.pos++
			return nil
		case 0:
			r.truncated = true
			return nil
		}
		text, repaired, err := r.scan(parse)
		switch {
		case err == nil:
			err = r.add(&e, text, repaired)
		case errors.Is(err, errSyntax) || errors.Is(err, errShort):
			r.lost.add(r.place(0))
			r.seek(nextEvent)
			continue
		}
		if err != nil {
			return err
		}
	}
}

func mayFollowEvent(rest []byte) bool {
	for _, c := range rest {
		if c > ' ' {
			return c == ',' || c == ']' || c == '{'
		}
	}
	return true
}

func (r *reader) isKineto() bool {
	return r.recognised > 0 || r.hasEventList && r.meta.fromKineto && !r.truncated && r.lost.count == 0
}

func (r *reader) whyNot() error {
	switch {
	case errors.Is(r.err, ErrDamaged):
		return fmt.Errorf("no event could be read: %w", r.err)
	case r.truncated && (r.hasEventList && r.seen == 0 || r.meta.fromKineto):
		return fmt.Errorf("the file is cut short at %v, before its first usable event", r.place(0))
	case r.lost.count > 0 && r.seen == 0:
		return fmt.Errorf("no event could be read: the JSON is not valid at %v", r.lost.first)
	case r.seen > 0:
		return timeline.ForeignError("this is a Chrome trace, but not from the PyTorch profiler: it has no operators, CUDA calls or kernels")
	case r.hasEventList:
		return timeline.ForeignError("this JSON has no trace events, so it is not a PyTorch profiler trace")
	case r.meta.broken.count > 0:
		return timeline.ForeignError("this is not a PyTorch profiler trace: it has no traceEvents, and is not valid JSON at " + r.meta.broken.first.String())
	case len(r.keys) == 0:
		return timeline.ForeignError("this JSON is an empty object, not a PyTorch profiler trace")
	}
	return timeline.ForeignError("this JSON is not a PyTorch profiler trace: it has no traceEvents list; its keys begin " + strings.Join(r.keys, ", "))
}

func (r *reader) finish() *timeline.Recording {
	switch {
	case errors.Is(r.err, ErrDamaged):
		r.out.Warnf("%v; read the %d events up to %v", r.err, r.seen, r.place(0))
	case r.truncated:
		r.out.Warnf("the file is cut short at %v, as when a job is killed; read the %d events before that", r.place(0), r.seen)
	default:
		r.warn(r.meta.broken, "left out metadata that is not valid JSON")
	}
	r.out.CutShort = r.truncated || errors.Is(r.err, ErrDamaged)
	r.warn(r.lost, "left out events that could not be read")
	r.out.Unreadable += uint64(r.lost.count)
	r.converter.finish()
	for pid, events := range r.out.Processes {
		events.Devices = r.meta.devices
		events.Attributes = r.meta.attributes(pid)
	}
	return r.out.Finish(timeline.Kineto, r.meta.origin)
}
