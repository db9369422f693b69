// Package streamtimer times a scope with a pair of CUDA events, for a process that
// has a driver but cannot use CUPTI. It sees no single operation, and the time
// between the events includes whatever the stream spent idle.
package streamtimer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// maxPending bounds the events that wait for a stream that is stuck.
const maxPending = 4096

var (
	errCapturing  = errors.New("the stream is being captured")
	errUnfinished = errors.New("the stream has not finished")
)

// A Timer times scopes. Begin and End never wait, and may be called from any
// goroutine. Collect and Close are for one goroutine.
type Timer struct {
	devices []cuda.Device
	ended   chan *Timing
	waiting []*Timing // for the GPU
	pending atomic.Int64
	skipped atomic.Uint64
}

// A Timing is one scope on one stream.
type Timing struct {
	Name     string
	Parent   trace.SpanContext
	Resource *resource.Resource
	Stream   cuda.Stream

	context    cuda.Context
	device     int
	start, end cuda.Event
	began      time.Time
	err        error
}

// New returns a timer, if the driver works.
func New() (*Timer, error) {
	if err := cuda.Init(); err != nil {
		return nil, err
	}
	devices, err := cuda.Devices()
	if err != nil {
		return nil, err
	}
	return &Timer{devices: devices, ended: make(chan *Timing, maxPending)}, nil
}

// Begin records the first event. It reports whether End must follow.
func (t *Timer) Begin(timing *Timing) bool {
	if t.pending.Add(1) > maxPending {
		t.pending.Add(-1)
		t.skipped.Add(1)
		return false
	}
	timing.began = time.Now()
	if timing.context, timing.err = timing.Stream.Context(); timing.err == nil {
		timing.record(&timing.start)
	}
	return true
}

// End records the second event.
func (t *Timer) End(timing *Timing) {
	if timing.err == nil {
		timing.record(&timing.end)
	}
	t.ended <- timing // Begin made sure of room.
}

func (timing *Timing) record(event *cuda.Event) {
	timing.err = timing.context.Do(func() error {
		// An event recorded during a capture would become part of the graph.
		capturing, err := timing.Stream.Capturing()
		if err != nil || capturing {
			return cmp.Or(err, errCapturing)
		}
		if timing.device, err = cuda.CurrentDevice(); err != nil {
			return err
		}
		if *event, err = cuda.NewEvent(); err != nil {
			return err
		}
		return timing.Stream.Record(*event)
	})
}

// Collect emits a span for each scope whose stream has got to its end, and returns
// how many began no later than since and are still to come.
func (t *Timer) Collect(emit func(*spanmap.Span), since time.Time) (pending int) {
	for len(t.ended) > 0 {
		t.waiting = append(t.waiting, <-t.ended)
	}
	still := t.waiting[:0]
	for _, timing := range t.waiting {
		if !t.finish(timing, emit) {
			still = append(still, timing)
			if !timing.began.After(since) {
				pending++
			}
		}
	}
	clear(t.waiting[len(still):])
	t.waiting = still
	return pending
}

// Close gives up on the scopes that have ended but whose streams have not.
func (t *Timer) Close(emit func(*spanmap.Span)) {
	t.Collect(emit, time.Time{})
	for _, timing := range t.waiting {
		timing.err = errUnfinished
		t.finish(timing, emit)
	}
	t.waiting = nil
}

// Skipped returns how many scopes could not be timed.
func (t *Timer) Skipped() uint64 { return t.skipped.Load() }

func (t *Timer) finish(timing *Timing, emit func(*spanmap.Span)) bool {
	var elapsed time.Duration
	done := true
	// In any stricter mode, asking about an event would spoil another thread's capture.
	err := cuda.WithCaptureMode(cuda.CaptureRelaxed, func() error {
		return timing.context.Do(func() (err error) {
			if timing.err == nil {
				if done, err = timing.end.Done(); err == nil && !done {
					return nil
				}
				if done = true; err == nil {
					elapsed, err = cuda.Elapsed(timing.start, timing.end)
				}
			}
			for _, event := range []cuda.Event{timing.start, timing.end} {
				if event != 0 {
					_ = event.Destroy() // Nothing more can be done for one that will not go.
				}
			}
			return err
		})
	})
	if !done {
		return false
	}
	t.pending.Add(-1)
	if err != nil || timing.err != nil {
		t.skipped.Add(1)
	} else {
		emit(t.span(timing, elapsed))
	}
	return true
}

// span starts when the scope did: events have no time of their own, only a distance.
func (t *Timer) span(timing *Timing, elapsed time.Duration) *spanmap.Span {
	s := &spanmap.Span{
		Resource:   timing.Resource,
		TraceID:    timing.Parent.TraceID(),
		TraceState: timing.Parent.TraceState(),
		ParentID:   timing.Parent.SpanID(),
		Name:       strings.ToValidUTF8(cmp.Or(timing.Name, "gpu stream elapsed"), "\uFFFD"),
		Start:      timing.began.UnixNano(),
		End:        timing.began.Add(elapsed).UnixNano(),
		Essential:  true,
		Attributes: []attribute.KeyValue{
			attr.Type.String(attr.TypeElapsed),
			attr.StreamElapsed.Int64(int64(elapsed)),
			attr.DeviceID.Int(timing.device),
		},
	}
	rand.Read(s.SpanID[:])
	if timing.device < len(t.devices) {
		d := t.devices[timing.device]
		s.Attributes = append(s.Attributes, attr.HardwareID.String(d.HardwareID()), attr.HardwareModel.String(d.Name))
	}
	return s
}
