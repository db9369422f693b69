package otelgpu

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// settlingTime is how far past an operation's end the watermark must be for the
// mapper to be done with it.
const settlingTime = int64(10 * time.Millisecond)

var errNoWork = errors.New("scopes ran, but CUPTI reported no GPU work in this process. " +
	"If the work is done by another process, start that one with otelgpu run; otherwise see otelgpu doctor")

// A captureSource maps what CUPTI and NVTX report.
type captureSource struct {
	*cupti.Source

	published atomic.Pointer[spanmap.Stats]

	mu        sync.Mutex // never held while CUPTI is called
	mapper    *spanmap.Mapper
	finished  bool
	sawScope  bool
	now       int64
	watermark int64
	busyUntil int64 // the latest end of an operation
}

func (c *captureSource) poll() error  { return c.Read(c.deliver) }
func (c *captureSource) drain() error { return c.Drain(c.deliver) }
func (c *captureSource) close() error { return c.Close(c.deliver) }

func discard(source *cupti.Source) {
	if source != nil {
		_ = source.Close(func(*activity.Batch) {}) // The caller has a better error to tell.
	}
}

func (c *captureSource) deliver(b *activity.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return
	}
	c.now, c.watermark = max(c.now, b.Now), max(c.watermark, b.Watermark)
	for i := range b.Ops {
		c.busyUntil = max(c.busyUntil, b.Ops[i].End)
	}
	c.sawScope = c.sawScope || slices.ContainsFunc(b.Ranges, func(e activity.RangeEvent) bool { return e.Scope != nil })
	c.mapper.Add(b)
	c.publishStats()
}

// checkpoint waits for two watermarks: one past the launches so far, which brings
// in all their operations, and one past the end of those.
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
			endedBy = min(c.busyUntil, c.now) + settlingTime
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
	c.mapper.Close()
	c.publishStats()
	silent := c.sawScope && c.stats().Seen == 0
	c.mu.Unlock()
	if silent {
		warn(errNoWork)
	}
}

// publishStats must follow each call of the mapper, with mu held.
func (c *captureSource) publishStats() { c.published.Store(new(c.mapper.Stats())) }

// stats returns the account as of the last batch, so it never waits for mapping.
func (c *captureSource) stats() spanmap.Stats {
	stats := spanmap.Stats{Anomalies: map[string]uint64{}}
	if published := c.published.Load(); published != nil {
		stats = *published
		stats.Anomalies = maps.Clone(stats.Anomalies)
	}
	return stats
}
