package otlp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const reportEvery = time.Minute

// A reporter passes errors to a callback, at most one in each reportEvery. The
// Exporter's mutex guards it.
type reporter struct {
	callback func(error)
	last     time.Time
	busy     atomic.Bool
}

func (r *reporter) due() bool {
	return r.callback != nil && (r.last.IsZero() || time.Since(r.last) >= reportEvery) && !r.busy.Load()
}

// report does not wait for the callback, which may be stuck on a full log pipe.
func (r *reporter) report(err error) {
	if r.callback == nil {
		return
	}
	r.last = time.Now()
	r.busy.Store(true)
	go func() {
		defer r.busy.Store(false)
		r.callback(err)
	}()
}

// awaitCallbacks gives running callbacks a moment, so that a command which is about to
// exit still prints what they have to say.
func awaitCallbacks(ctx context.Context, reporters ...*reporter) {
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	for _, r := range reporters {
		for r.busy.Load() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}
}

func listReasons(counts anomaly.Counts) string {
	var items []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%s: %d", reason, counts[reason]))
	}
	return strings.Join(items, ", ")
}
