package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// Defaults of Options.
const (
	DefaultQueueBytes = 32 << 20
	DefaultRetryTime  = 30 * time.Second

	// A blocking exporter only needs to keep one request ready.
	blockingQueueBytes = 4 << 20
)

// Options adjusts an Exporter. The zero value is fine.
type Options struct {
	// QueueBytes bounds the memory of the spans that wait or are being sent. The
	// default is 32 MiB when live, and 4 MiB when blocking; the least is 256 KiB.
	QueueBytes int

	// RetryTime is how long a blocking exporter retries a request, not counting up to
	// five minutes of pauses that the backend asks for. The default is 30 s.
	RetryTime time.Duration

	// Limits bounds each span. The default is what ReadLimits gives with no variable set.
	Limits *Limits

	// OnError hears of the first problem at once, and then of at most one a minute. The
	// same goes for the backend's warnings. It runs on a goroutine of its own, and may
	// call the Exporter.
	OnError func(error)
}

// Stats counts an Exporter's spans. At every moment,
// Made = Delivered + Rejected + Dropped + Queued.
type Stats struct {
	Made, Delivered, Rejected, Dropped, Queued uint64

	Anomalies   anomaly.Counts // by reason; they add up to Rejected + Dropped
	QueuedBytes int            // the memory that Queued takes
	LastError   error          // the latest failure, with a remedy; it may have passed
}

// An Exporter queues spans and sends them to a Destination, which it owns. It is
// safe for concurrent use, and never holds its mutex while it sends or calls back.
type Exporter struct {
	dest          Destination
	traits        traits
	blocking      bool
	maxDeliveries int
	retryTime     time.Duration   // zero means for ever
	interrupt     context.Context // its end makes the exporter give up

	sending     context.Context // ends when the exporter stops
	stopSending context.CancelFunc
	wake        chan struct{} // tells the dispatcher to look at the queue
	closeDest   sync.Once
	closed      chan struct{} // closed once the destination is

	mu       sync.Mutex
	progress *sync.Cond // spans left the queue, or a waiter's context ended
	encoder  encoder
	queue    queue
	stats    Stats

	deliveries  int           // how many are running
	retrying    int           // how many of those have had to retry
	burstGoesOn bool          // a full request was waiting when the latest delivery ended
	flushTo     uint64        // blocks up to this number leave without waiting for more
	flushed     chan struct{} // closed and replaced by each Flush, to cut back-offs short
	shrunkBytes int           // limits requests until shrunkUntil
	shrunkUntil time.Time

	problems, warnings reporter
	lastWarning        string
	reportedLost       uint64 // how many lost spans a Flush has reported

	closing bool  // Shutdown has begun
	stopped bool  // nothing is queued, and nothing will be
	err     error // why it stopped early
}

// NewLive returns an exporter whose Add never waits. It retries for as long as an
// outage lasts. When its queue is full it gives up detail, then the roots of large
// batches, and then other Essential spans.
func NewLive(dest Destination, opts Options) *Exporter {
	e := newExporter(dest, cmp.Or(opts.QueueBytes, DefaultQueueBytes), opts)
	if e.traits.concurrent { // One request at a time cannot keep up with a distant backend.
		e.maxDeliveries = e.queue.maxInFlightBytes() / e.queue.takeBytes
	}
	go e.dispatch()
	return e
}

// NewBlocking returns an exporter whose Add waits for room, and which keeps spans
// in order. It gives up, as Err then tells, when ctx ends, when the destination
// fails for good, or when an attempt fails and opts.RetryTime has run out.
func NewBlocking(ctx context.Context, dest Destination, opts Options) *Exporter {
	e := newExporter(dest, cmp.Or(opts.QueueBytes, blockingQueueBytes), opts)
	e.blocking, e.interrupt = true, ctx
	if !e.traits.local {
		e.retryTime = cmp.Or(opts.RetryTime, DefaultRetryTime)
	}
	forget := context.AfterFunc(ctx, e.stopIfInterrupted)
	context.AfterFunc(e.sending, func() { forget() })
	go e.dispatch()
	return e
}

func newExporter(dest Destination, queueBytes int, opts Options) *Exporter {
	e := &Exporter{
		dest:          dest,
		traits:        dest.traits(),
		maxDeliveries: 1,
		interrupt:     context.Background(),
		wake:          make(chan struct{}, 1),
		flushed:       make(chan struct{}),
		closed:        make(chan struct{}),
		queue:         newQueue(queueBytes, dest.traits().requestBytes),
		stats:         Stats{Anomalies: anomaly.Counts{}},
		problems:      reporter{callback: opts.OnError},
		warnings:      reporter{callback: opts.OnError},
	}
	e.encoder.limits = *cmp.Or(opts.Limits, &defaultLimits)
	e.progress = sync.NewCond(&e.mu)
	e.sending, e.stopSending = context.WithCancel(context.Background())
	return e
}

// Add queues a copy of s, or counts why it cannot.
func (e *Exporter) Add(s *spanmap.Span) {
	e.mu.Lock()
	defer e.mu.Unlock()
	reason := e.enqueue(s)
	e.stats.Made++
	if reason == "" {
		e.stats.Queued++
	} else {
		e.drop(reason, 1)
	}
}

// enqueue returns the reason if s must be dropped.
func (e *Exporter) enqueue(s *spanmap.Span) anomaly.Reason {
	p := detail
	if !e.blocking {
		p = priorityOf(s)
	}
	for !e.closing && !e.stopped {
		// The encoder's buffer is shared, so a span that had to wait is encoded again.
		span := e.encoder.encode(e.queue.spare(p), s)
		size := len(span.data)
		if size+span.from.overhead > maxRequestBytes || size > e.queue.capacity/2 {
			return anomaly.SpanTooLarge
		}
		if e.queue.extend(p, span) {
			return ""
		}
		for !e.queue.hasRoom(size) {
			evicted := e.queue.evictBelow(p)
			if evicted == 0 {
				break
			}
			e.stats.Queued -= evicted
			e.drop(anomaly.QueueFull, evicted)
		}
		switch {
		case e.queue.hasRoom(size):
			if isFirst := e.queue.grow(p, span); isFirst || e.mayStartDelivery() && e.isWorthSending() {
				signal(e.wake)
			}
			return ""
		case e.blocking:
			e.progress.Wait()
		case p == essential:
			return anomaly.QueueFullEssential
		default:
			return anomaly.QueueFull
		}
	}
	return anomaly.ExportAbandoned
}

func (e *Exporter) drop(reason anomaly.Reason, spans uint64) {
	e.stats.Dropped += spans
	e.stats.Anomalies.Add(reason, spans)
	if !e.stopped && !e.closing && e.problems.due() {
		e.problems.report(errors.New(reason.Describe(e.stats.Anomalies[string(reason)])))
	}
}

// Stats returns the counts so far.
func (e *Exporter) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	stats := e.stats
	stats.Anomalies = maps.Clone(stats.Anomalies)
	stats.QueuedBytes = e.queue.bytes
	return stats
}

// Err returns why the exporter gave up, or nil. From then on Add only counts, so
// an import should stop, and call Shutdown to learn how much was delivered.
func (e *Exporter) Err() error {
	e.stopIfInterrupted()
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.err
}

// Flush waits until the spans added so far have left the queue. It returns an
// error if ctx ends first, which loses nothing, or if spans were lost since the
// last Flush.
func (e *Exporter) Flush(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.drain(ctx); err != nil {
		return fmt.Errorf("%d spans are still queued: %w", e.stats.Queued, err)
	}
	return e.lossError()
}

// Shutdown sends what is queued, and closes the destination: a file takes its
// name now. What is left when ctx ends is dropped. It returns an error, which
// says how much was delivered, if the exporter gave up or if spans were lost
// since the last Flush. It may be called again.
func (e *Exporter) Shutdown(ctx context.Context) error {
	e.stopIfInterrupted()
	e.mu.Lock()
	e.closing = true
	e.progress.Broadcast()
	if err := e.drain(ctx); err != nil {
		e.stop(anomaly.ExportAbandoned, err)
	}
	e.stop(anomaly.ExportAbandoned, nil)
	e.mu.Unlock()

	err := e.close(ctx)
	awaitCallbacks(ctx, &e.problems, &e.warnings)
	e.mu.Lock()
	defer e.mu.Unlock()
	return cmp.Or(e.lossError(), err)
}

// Abort drops what is queued and discards an unfinished file, for a run that has
// failed. After Shutdown it does nothing, so it can be deferred.
func (e *Exporter) Abort() {
	e.giveUp(anomaly.ExportAbandoned, errors.New("the export was aborted"))
}

// drain waits, with e.mu held, for the blocks that exist now.
func (e *Exporter) drain(ctx context.Context) error {
	last := e.queue.newest
	e.flushTo = last
	signal(e.wake)
	close(e.flushed)
	e.flushed = make(chan struct{})
	defer context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.progress.Broadcast()
	})()
	for !e.stopped && e.queue.holds(last) {
		if ctx.Err() != nil {
			return e.withLastError(ctx.Err())
		}
		e.progress.Wait()
	}
	return nil
}

func (e *Exporter) withLastError(err error) error {
	if e.stats.LastError == nil {
		return err
	}
	return fmt.Errorf("%w; the last failure: %w", err, e.stats.LastError)
}

// lossError returns the error of Flush and Shutdown.
func (e *Exporter) lossError() error {
	lost, cause := e.stats.Rejected+e.stats.Dropped, e.err
	if cause == nil && lost > e.reportedLost {
		cause = e.withLastError(fmt.Errorf("the rest were lost (%s)", listReasons(e.stats.Anomalies)))
	}
	e.reportedLost = lost
	if cause == nil {
		return nil
	}
	return fmt.Errorf("delivered %d of %d spans: %w", e.stats.Delivered, e.stats.Made, cause)
}

// stopIfInterrupted runs on a goroutine of its own when the context of a blocking exporter
// ends. Shutdown calls it too, or it could commit a file before that goroutine has run.
func (e *Exporter) stopIfInterrupted() {
	if e.interrupt.Err() != nil {
		e.giveUp(anomaly.ExportAbandoned, context.Cause(e.interrupt))
	}
}

func (e *Exporter) giveUp(reason anomaly.Reason, cause error) {
	e.mu.Lock()
	e.stop(reason, cause)
	e.mu.Unlock()
	// The context has ended, so this starts the closing without waiting for it.
	_ = e.close(e.sending)
}

// stop drops what is queued, and so makes the counts final. It does not wait for
// deliveries, which may be stuck in somebody else's code; what they achieve is ignored.
func (e *Exporter) stop(reason anomaly.Reason, cause error) {
	if e.stopped {
		return
	}
	e.stopped = true
	e.stopSending()
	e.drop(reason, e.stats.Queued)
	e.stats.Queued = 0
	e.queue.clear()
	if cause != nil {
		e.fail(reason, cause)
	}
	e.progress.Broadcast()
}

// fail records why the export is incomplete. An unfinished file is discarded
// before anybody can learn of it and exit, and its spans go with it.
func (e *Exporter) fail(reason anomaly.Reason, cause error) {
	e.err = cause
	if discard := e.traits.discard; discard != nil {
		discard()
		e.drop(reason, e.stats.Delivered)
		e.stats.Delivered = 0
	}
}

// close closes the destination once, and waits for that no longer than ctx lasts.
func (e *Exporter) close(ctx context.Context) error {
	e.closeDest.Do(func() {
		go func() {
			defer close(e.closed)
			err := e.dest.close(ctx)
			e.mu.Lock()
			defer e.mu.Unlock()
			if err != nil && e.err == nil {
				e.stats.LastError = err
				e.fail(anomaly.ExportFailed, err)
			}
		}()
	})
	select {
	case <-e.closed:
	case <-ctx.Done():
	}
	select {
	case <-e.closed:
		return nil
	default:
		return fmt.Errorf("the destination is still closing: %w", ctx.Err())
	}
}

// signal leaves a token in c, unless one is there.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
