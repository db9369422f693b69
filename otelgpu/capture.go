package otelgpu

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// settlingTime is how far past an operation's arrival the watermark must be for the
// mapper to be done with it.
const settlingTime = int64(10 * time.Millisecond)

var errNoWork = errors.New("scopes ran, but CUPTI reported no GPU work in this process. " +
	"If the work is done by another process, start that one with otelgpu run; otherwise see otelgpu doctor")

// A captureSource maps what CUPTI and NVTX report.
type captureSource struct {
	*cupti.Source

	resource    *resource.Resource // of work that no scope gives one
	lastWarning string             // Only the tracer's goroutine uses it.

	// These are read and changed without waiting for the mapper.
	published atomic.Pointer[spanmap.Stats]
	recorder  atomic.Pointer[recent.Recorder]
	detail    atomic.Uint32 // It takes effect at the next batch.
	paused    atomic.Bool
	closed    atomic.Bool // CUPTI has made its last flush.

	mu        sync.Mutex // never held while CUPTI is called
	mapper    *spanmap.Mapper
	finished  bool
	sawScope  bool
	now       int64
	watermark int64
}

func (c *captureSource) poll() error  { return c.Read(c.deliver) }
func (c *captureSource) drain() error { return c.Drain(c.deliver) }

func (c *captureSource) close() error {
	defer c.closed.Store(true)
	return c.Close(c.deliver)
}

func (c *captureSource) Pause() error {
	c.paused.Store(true) // It fails only in the flush after pausing.
	return c.Source.Pause()
}

func (c *captureSource) Resume() error {
	err := c.Source.Resume()
	c.paused.Store(c.paused.Load() && err != nil)
	return err
}

func (c *captureSource) IsPaused() bool             { return c.paused.Load() }
func (c *captureSource) Detail() Detail             { return Detail(c.detail.Load()) }
func (c *captureSource) RecordTo(ring *recent.Ring) { c.recorder.Store(ring.Recorder(c.resource)) }

func (c *captureSource) LosesGraphOwners() bool {
	return capture.Loaded().CUPTI.ConfusesGraphsAfterRestart()
}

func discard(source *cupti.Source) {
	if source != nil {
		_ = source.Close(func(*activity.Batch) {}) // The caller has a better error to tell.
	}
}

func (c *captureSource) deliver(b *activity.Batch) {
	for _, loss := range b.Losses {
		if loss.Detail != "" && loss.Detail != c.lastWarning {
			c.lastWarning = loss.Detail
			warn(errors.New(safetext.Clean(loss.Detail)))
		}
	}
	if recorder := c.recorder.Load(); recorder != nil {
		recorder.Add(b)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return
	}
	movesTime := b.Now > c.now || b.Watermark > c.watermark
	c.now, c.watermark = max(c.now, b.Now), max(c.watermark, b.Watermark)
	c.sawScope = c.sawScope || slices.ContainsFunc(b.Ranges, func(e activity.RangeEvent) bool { return e.Scope != nil })
	c.mapper.SetDetail(c.Detail())
	c.mapper.Add(b)
	if movesTime { // A busy round has hundreds of batches, and publishing allocates.
		c.publishStats()
	}
}

// checkpoint waits for two watermarks: one past the launches so far, which brings
// in all their operations, and one past the arrival of those.
func (c *captureSource) checkpoint() func() (bool, error) {
	var launchedBy, endedBy int64
	return func() (bool, error) {
		if err := c.poll(); err != nil {
			return false, err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if launchedBy == 0 {
			launchedBy = c.now
		}
		if endedBy == 0 && c.watermark >= launchedBy {
			endedBy = c.now + settlingTime
		}
		if endedBy == 0 || c.watermark < endedBy {
			return false, nil
		}
		c.mapper.Flush()
		c.publishStats()
		return true, nil
	}
}

func (c *captureSource) finish() {
	c.mu.Lock()
	c.finished = true
	if !c.closed.Load() {
		c.mapper.Add(&activity.Batch{Losses: []activity.Loss{{Reason: string(anomaly.UncleanExit), Count: 1}}})
	}
	c.mapper.Close()
	c.publishStats()
	silent := c.sawScope && c.stats().Seen == 0
	c.mu.Unlock()
	if silent {
		warn(errNoWork)
	}
}

// publishStats needs mu to be held.
func (c *captureSource) publishStats() { c.published.Store(new(c.mapper.Stats())) }

// stats returns the account as of the latest round, so it never waits for mapping.
func (c *captureSource) stats() spanmap.Stats {
	stats := spanmap.Stats{Anomalies: map[string]uint64{}}
	if published := c.published.Load(); published != nil {
		stats = *published
		stats.Anomalies = maps.Clone(stats.Anomalies)
	}
	return stats
}
