// Package kineto reads the Chrome-trace JSON that the PyTorch profiler writes,
// from 2021 on, for NVIDIA, AMD and Intel GPUs. It streams, and imports all that can be read
// of a damaged file.
package kineto

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

type reader struct {
	buffer
	*converter
	meta metadata

	hasEventList bool
	keys         []string    // the first few at the top level, for saying what else this is
	lost         flawCounter // events that could not be read
	falseEnds    flawCounter // broken text that seemed to end the list of events
	truncated    bool
	exhausted    bool // damage reaches to the end of the input
}

type flawCounter = eventstore.FlawCounter[position]

// Read reads a trace in UTF-8: an object with traceEvents, or a bare array of events.
func Read(source io.Reader) (*eventstore.Recording, error) {
	r := &reader{buffer: buffer{source: source}}
	r.converter = newConverter(&r.buffer)

	var err error
	first := r.next()
	if first != '{' && first != '[' {
		err = eventstore.ForeignError("this is not JSON")
	} else {
		r.pos++
		err = r.readTrace(first == '[')
	}
	if failure := r.failure(); failure != nil {
		err = failure
	}
	switch {
	case errors.Is(err, eventstore.ErrLimit):
		return nil, fmt.Errorf("%w, at %v", err, r.position(0))
	case err != nil:
		return nil, err
	case !r.isKineto():
		return nil, r.refusal()
	}
	return r.finish(), nil
}

// readTrace reads all that follows the opening bracket.
func (r *reader) readTrace(bare bool) error {
	for inList := bare; ; inList = true {
		if inList {
			if err := r.readEvents(); err != nil {
				return err
			}
		}
		if !bare {
			if err := r.readMembers(); err != nil {
				return err
			}
		}
		next := r.next()
		if next == 0 || !r.hasEventList {
			return nil
		}
		at := r.position(0)
		if next == '[' || !r.seek(nextPart) || r.next() != '{' {
			r.out.Warnf("ignored the text after the end of the trace, from %v; import each trace from a file of its own", at)
			return nil
		}
		r.falseEnds.Add(at)
	}
}

// nextPart finds a key that matters, or an event: brackets in a broken string can
// seem to end the list, or the whole trace, with most events still to come.
var nextPart = regexp.MustCompile(`[,{]\s*("(?:traceEvents|baseTimeNanoseconds|distributedInfo|deviceProperties)")\s*:|(\{\s*"ph"\s*:)`)

func (r *reader) readMembers() error {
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
			err = r.skipDamage(err)
		}
		if err != nil || r.exhausted {
			return err
		}
	}
}

// skipDamage goes on from the next thing that can be read, after a member that could not.
func (r *reader) skipDamage(cause error) error {
	at := r.position(0)
	found := r.seek(nextPart)
	for found && r.next() == '{' {
		if r.hasEventList {
			r.falseEnds.Add(at)
			return r.readEvents()
		}
		r.pos++
		found = r.seek(nextPart)
	}
	r.meta.broken.Add(at)
	if !found {
		r.exhausted, r.truncated = true, errors.Is(cause, errShort)
	}
	return nil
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
		r.pos++
		return r.readEvents()
	}
	_, _, err := r.scan(func(s *scanner) { r.meta.parse(key, s) })
	return err
}

// nextEvent finds where an event begins, or where the list ends.
var nextEvent = regexp.MustCompile(`\}[\s,]*(\{\s*"(?:ph|cat|name|pid|tid|ts|dur|args|id|s|bp)"\s*:|\]\s*(?:[,}]|$))`)

func (r *reader) readEvents() error {
	r.hasEventList = true
	var e event
	parse := func(s *scanner) {
		e = event{}
		e.parse(s)
		if s.err == nil && (s.pos == 0 || !s.repair && closedEarly(&e, s)) {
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
			r.lost.Add(r.position(0))
			r.seek(nextEvent)
			continue
		}
		if err != nil {
			return err
		}
	}
}

// closedEarly reports whether JSON in a name has closed the event, before the name's own quote.
func closedEarly(e *event, s *scanner) bool {
	if e.ts == nil && e.pid == nil && s.nameAt > 0 && s.endOfUserName() >= s.pos {
		return true
	}
	for _, c := range s.data[s.pos:] {
		if c > ' ' {
			return c != ',' && c != ']' && c != '{'
		}
	}
	return false
}

func (r *reader) isKineto() bool {
	if r.meta.fromKineto {
		return r.recognised || r.hasEventList && !r.truncated && r.lost.Count == 0
	}
	return r.certain || r.recognised && r.foreignCategory == ""
}

// refusal says why the input is not taken for a trace of the PyTorch profiler.
func (r *reader) refusal() error {
	switch {
	case errors.Is(r.err, eventstore.ErrDamaged):
		return fmt.Errorf("no event could be read: %w", r.err)
	case r.truncated && (r.hasEventList && r.seen == 0 || r.meta.fromKineto):
		return fmt.Errorf("the file is cut short at %v, before its first usable event", r.position(0))
	case r.lost.Count > 0 && r.seen == 0:
		return fmt.Errorf("no event could be read: the JSON is not valid at %v", r.lost.First)
	case r.recognised:
		return eventstore.ForeignError(fmt.Sprintf("this is a Chrome trace, but not from the PyTorch profiler: "+
			"it has the category %.40q, and no correlation ids", r.foreignCategory))
	case r.seen > 0:
		return eventstore.ForeignError("this is a Chrome trace, but not from the PyTorch profiler: it has no operators, CUDA calls or kernels")
	case r.hasEventList:
		return eventstore.ForeignError("this JSON has no trace events, so it is not a PyTorch profiler trace")
	case r.meta.broken.Count > 0:
		return eventstore.ForeignError("this is not a PyTorch profiler trace: it has no traceEvents, and is not valid JSON at " + r.meta.broken.First.String())
	case len(r.keys) == 0:
		return eventstore.ForeignError("this JSON is an empty object, not a PyTorch profiler trace")
	}
	return eventstore.ForeignError("this JSON is not a PyTorch profiler trace: it has no traceEvents list; its keys begin " + strings.Join(r.keys, ", "))
}

func (r *reader) finish() *eventstore.Recording {
	switch {
	case errors.Is(r.err, eventstore.ErrDamaged):
		r.out.Warnf("%v; read the %d events up to %v", r.err, r.seen, r.position(0))
	case r.truncated:
		r.out.Warnf("the file is cut short at %v, as when a job is killed; read the %d events before that", r.position(0), r.seen)
	default:
		r.meta.broken.Warn(r.out, "left out metadata that is not valid JSON")
	}
	r.out.CutShort = r.truncated || errors.Is(r.err, eventstore.ErrDamaged)
	r.lost.Warn(r.out, "left out events that could not be read")
	r.falseEnds.Warn(r.out, "read on past broken text that seemed to end the events")
	r.out.Unreadable += r.lost.Count
	r.converter.finish()
	r.describeProcesses(&r.meta)
	return r.out.Finish(eventstore.Kineto, r.meta.origin)
}
