package otelgpu

import (
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func TestStatsDoNotWaitForMapping(t *testing.T) {
	var c captureSource
	var during []uint64
	// The mapper calls this in the middle of a delivery, so stats that waited would deadlock.
	c.mapper = spanmap.New(func(*spanmap.Span) { during = append(during, c.stats().Seen) })
	c.deliver(&activity.Batch{Ops: []activity.Op{{Start: 1, End: 2}}, Now: 2})
	c.deliver(&activity.Batch{Ops: []activity.Op{{Start: 3, End: 4}}, Watermark: 2e9})
	if after := c.stats(); len(during) == 0 || during[0] != 1 || after.Seen != 2 || after.Represented != 2 {
		t.Errorf("saw %v operations during the second delivery, and %+v after it", during, after)
	}
}
