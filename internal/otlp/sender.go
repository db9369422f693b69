package otlp

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const (
	// linger is how long a partly filled request waits for more spans.
	linger = 200 * time.Millisecond

	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 2 * time.Second
	maxThrottle  = 5 * time.Minute // bounds the pause that a backend can ask for

	// maxRequestBytes is below the 4 MiB that gRPC servers take by default. Only
	// a request of one huge span comes near it.
	maxRequestBytes = 4<<20 - 1<<10
	// minRequestBytes ends the search for a size that the backend takes.
	minRequestBytes = 2 << 10
	// shrinkFor is how long a lowered request size lasts.
	shrinkFor = time.Minute
)

// A sender is the goroutine that empties an Exporter's queue, one request at a time.
type sender struct {
	*Exporter
	limit      int // of a request's size
	limitUntil time.Time
}

func (e *Exporter) run() {
	s := sender{Exporter: e}
	var taken batch
	for {
		if taken = s.next(taken[:0]); taken == nil {
			return
		}
		if time.Now().After(s.limitUntil) {
			s.limit = e.dest.traits().requestBytes
		}
		for rest := taken; len(rest) > 0 && e.sending.Err() == nil; {
			rest = s.deliver(rest)
		}
		clear(taken)
		kept := e.dest.traits().keptSpans
		reusable := kept == nil || !kept()
		e.mu.Lock()
		e.queue.release(reusable)
		e.progress.Broadcast()
		e.mu.Unlock()
	}
}

// next waits until spans are due to leave. It returns nil once the exporter stops.
func (s *sender) next(into batch) batch {
	// Nobody reads a file before it is finished, and without the clock the same
	// spans always give the same lines.
	lingers := s.dest.traits().discard == nil
	for {
		var timeout <-chan time.Time
		s.mu.Lock()
		if oldest := s.queue.oldest(); oldest != nil {
			left := linger - time.Since(oldest.born)
			if s.queue.fillsRequest() || oldest.number <= s.flushTo || lingers && left <= 0 {
				defer s.mu.Unlock()
				return s.queue.take(into)
			}
			if lingers {
				timeout = time.After(left)
			}
		}
		s.mu.Unlock()
		select {
		case <-s.wake:
		case <-timeout:
		case <-s.sending.Done():
			return nil
		}
	}
}

// deliver settles one request's worth of b, however many attempts that takes, and
// returns the rest.
func (s *sender) deliver(b batch) batch {
	began := time.Now()
	var granted time.Duration // in pauses that the backend asked for
	for backoff := firstBackoff; s.sending.Err() == nil; {
		head, rest := b.cut(s.limit)
		f := s.dest.send(s.sending, head)
		if f == nil {
			s.settle(head.spans(), 0, "")
			return rest
		}
		if f.kind == tooLarge && head.spans() > 1 && head.size() > minRequestBytes {
			s.shrink(head.size() / 2)
			continue
		}

		final := f.kind == broken || s.blocking && (f.kind == refused || f.kind == misconfigured)
		s.note(f, final)
		asked := min(max(f.retryAfter, 0), maxThrottle)
		switch {
		case final:
			s.giveUp(anomaly.ExportFailed, f)
		case f.kind == partial:
			s.settle(head.spans(), min(f.rejected, head.spans()), anomaly.BackendRejected)
		case f.kind == tooLarge:
			s.settle(head.spans(), head.spans(), anomaly.SpanTooLarge)
		case f.kind == refused:
			s.settle(head.spans(), head.spans(), anomaly.ExportFailed)
		case s.patience > 0 && (time.Since(began) >= s.patience+granted || granted+asked > maxThrottle):
			s.losePatience(time.Since(began))
		default:
			granted += asked
			if f.kind == timedOut && head.size() > 2*blockBytes {
				s.shrink(head.size() / 2) // the link may be too slow for this much
			}
			s.pause(backoff, asked)
			backoff = min(2*backoff, maxBackoff)
			continue
		}
		return rest
	}
	return nil
}

func (s *sender) shrink(limit int) {
	s.limit, s.limitUntil = limit, time.Now().Add(shrinkFor)
}

// pause waits before the next attempt. A Flush cuts our own back-off short, but
// not a pause that the backend asked for.
func (s *sender) pause(backoff, asked time.Duration) {
	wait, hurry := backoff/2+rand.N(backoff/2), s.hurry
	if asked > 0 {
		wait, hurry = max(wait, asked+rand.N(firstBackoff)), nil
	}
	select {
	case <-time.After(wait):
	case <-hurry:
	case <-s.sending.Done():
	}
}

// settle books spans that have left the queue, of which some were lost.
func (e *Exporter) settle(spans, lost uint64, reason anomaly.Reason) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return
	}
	e.stats.Queued -= spans
	e.stats.Delivered += spans - lost
	e.stats.Anomalies.Add(reason, lost)
	if reason == anomaly.BackendRejected {
		e.stats.Rejected += lost
	} else {
		e.stats.Dropped += lost
	}
}

// note records a failure. One that ends a blocking export is left to Err, so that
// a command does not print it twice.
func (e *Exporter) note(f *failure, final bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return
	}
	e.stats.LastError = f
	if final && e.blocking {
		return
	}
	if final || e.reporter.due() {
		e.reporter.report(f)
	}
}

func (e *Exporter) losePatience(after time.Duration) {
	e.mu.Lock()
	err := e.withLastError(fmt.Errorf("gave up after %v in which the backend accepted nothing", after.Round(time.Second)))
	e.mu.Unlock()
	e.giveUp(anomaly.ExportAbandoned, err)
}
