package otlp

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

const reportEvery = time.Minute

// A reporter passes errors to a callback, rarely. Its owner does the locking.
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

func listReasons(counts anomaly.Counts) string {
	var items []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%s: %d", reason, counts[reason]))
	}
	return strings.Join(items, ", ")
}
