package otlp

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const (
	// batchDelay is how long a partly filled request waits for more spans.
	batchDelay = 200 * time.Millisecond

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

// dispatch takes blocks from the queue when they are due, and starts a delivery for
// each request's worth. It returns once the exporter stops.
func (e *Exporter) dispatch() {
	for {
		var timeout <-chan time.Time
		e.mu.Lock()
		for e.mayStartDelivery() {
			if wait := e.untilDue(); wait > 0 {
				timeout = time.After(wait)
				break
			}
			e.deliveries++
			go (&delivery{Exporter: e, blocks: e.queue.take()}).run()
		}
		e.mu.Unlock()
		select {
		case <-e.wake:
		case <-timeout:
		case <-e.sending.Done():
			return
		}
	}
}

// mayStartDelivery is false while any request waits to be retried, so that a backend
// which is down or asks for a pause gets no further ones.
func (e *Exporter) mayStartDelivery() bool {
	return e.queue.oldest() != nil && e.deliveries < e.maxDeliveries && e.retrying == 0
}

// isWorthSending reports whether enough spans wait. Full requests leave in bursts, since each
// time that sending begins wakes several threads, which costs more than a request does.
func (e *Exporter) isWorthSending() bool {
	inBurst := e.deliveries > 0 || e.burstGoesOn
	return e.queue.waitingBytes > e.queue.takeBytes && (inBurst || e.queue.waitingBytes > e.maxDeliveries*e.queue.takeBytes)
}

// untilDue returns how long the spans that wait may yet wait for more.
func (e *Exporter) untilDue() time.Duration {
	oldest := e.queue.oldest()
	switch {
	case e.isWorthSending() || oldest.number <= e.flushTo:
		return 0
	case e.traits.discard != nil:
		// Nobody reads a file before it is finished, and if the clock has no say, the
		// same spans always give the same lines.
		return time.Hour
	}
	return batchDelay - time.Since(oldest.created)
}

// A delivery is the goroutine that sends some blocks, in one request unless the backend
// wants smaller ones. When it ends, each of their spans is counted as delivered or lost.
type delivery struct {
	*Exporter
	blocks []*block
	inUse  bool // the destination may still read the blocks, so they cannot be reused
	failed bool // it counts in retrying
}

func (d *delivery) run() {
	rest := make(batch, 0, len(d.blocks))
	for _, b := range d.blocks {
		rest = append(rest, b.parts...)
	}
	for len(rest) > 0 {
		rest = d.sendFirst(rest)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue.release(d.blocks, !d.inUse)
	d.deliveries--
	d.burstGoesOn = d.queue.waitingBytes > d.queue.takeBytes
	if d.failed {
		d.retrying--
	}
	d.progress.Broadcast()
	signal(d.wake)
}

// sendFirst sends one request's worth of b, however many attempts that takes, and
// returns the rest.
func (d *delivery) sendFirst(b batch) batch {
	began := time.Now()
	var throttled time.Duration // the sum of the pauses that the backend asked for
	var retry retryTimer
	for d.sending.Err() == nil {
		limit, flushed := d.beginAttempt()
		head, rest := b.cut(limit)
		inUse, f := d.dest.send(d.sending, head)
		d.inUse = d.inUse || inUse
		if f == nil {
			d.count(head.spans(), 0, "")
			return rest
		}
		if f.kind == tooLarge && head.spans() > 1 && head.size() > minRequestBytes {
			d.shrink(head.size() / 2)
			continue
		}

		final := f.kind == broken || d.blocking && (f.kind == refused || f.kind == misconfigured)
		switch {
		case final:
			d.note(f, true)
			d.giveUp(anomaly.ExportFailed, f)
		case f.kind == warning:
			d.noteWarning(f)
			d.count(head.spans(), 0, "")
		case f.kind == partial:
			d.note(f, false)
			d.count(head.spans(), min(f.rejected, head.spans()), anomaly.BackendRejected)
		case f.kind == tooLarge:
			d.note(f, false)
			d.count(head.spans(), head.spans(), anomaly.SpanTooLarge)
		case f.kind == refused:
			d.note(f, false)
			d.count(head.spans(), head.spans(), anomaly.ExportFailed)
		default:
			d.markFailed()
			d.note(f, false)
			if d.retryTime > 0 && (time.Since(began) >= d.retryTime+throttled || throttled+f.pause() > maxThrottle) {
				d.giveUp(anomaly.ExportAbandoned, fmt.Errorf(
					"gave up after %v in which the backend accepted nothing; the last failure: %w", time.Since(began).Round(time.Second), f))
				return nil
			}
			throttled += f.pause()
			if f.kind == timedOut && head.size() > 2*blockBytes {
				d.shrink(head.size() / 2) // The link may be too slow for this much.
			}
			retry.wait(d.sending, f, flushed)
			continue
		}
		return rest
	}
	return nil
}

// beginAttempt returns the limit of a request's size, and a channel that the next Flush closes.
func (d *delivery) beginAttempt() (limit int, flushed <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Now().Before(d.shrunkUntil) {
		return d.shrunkBytes, d.flushed
	}
	return d.traits.requestBytes, d.flushed
}

func (d *delivery) shrink(limit int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shrunkBytes, d.shrunkUntil = limit, time.Now().Add(shrinkFor)
}

func (d *delivery) markFailed() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.failed {
		d.failed = true
		d.retrying++
	}
}

// count records the fate of spans that have left the queue, of which some were lost.
func (e *Exporter) count(spans, lost uint64, reason anomaly.Reason) {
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
	if final || e.problems.due() {
		e.problems.report(f)
	}
}

// noteWarning passes on a warning of the backend's, unless it repeats the last one.
func (e *Exporter) noteWarning(f *failure) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if f.Error() != e.lastWarning && e.warnings.due() {
		e.lastWarning = f.Error()
		e.warnings.report(f)
	}
}

// A retryTimer spaces out the attempts at one request. The zero value is ready.
type retryTimer struct{ last time.Duration }

// wait sleeps before the attempt that follows f. Closing hurry cuts our own back-off
// short, but not a pause that the backend asked for.
func (r *retryTimer) wait(ctx context.Context, f *failure, hurry <-chan struct{}) {
	r.last = min(max(2*r.last, firstBackoff), maxBackoff)
	wait := r.last/2 + rand.N(r.last/2)
	if asked := f.pause(); asked > 0 {
		wait, hurry = max(wait, asked+rand.N(firstBackoff)), nil
	}
	select {
	case <-time.After(wait):
	case <-hurry:
	case <-ctx.Done():
	}
}
