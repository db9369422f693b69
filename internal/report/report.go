// Package report shows GPU activity with no backend: as text for a terminal, as
// one self-contained HTML page, and as a Chrome trace for Perfetto.
//
// A [Report] takes the spans of mappers that run at [spanmap.DetailAll].
package report

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

// DefaultMaxEvents is how many ranges, calls, operations, summaries and marks a timeline keeps.
const DefaultMaxEvents = 1_000_000

var errNoTimeline = errors.New("the report was made without a timeline")

// Options configure a [Report].
type Options struct {
	// Title says what was traced, such as a file name or a command.
	Title string

	// Timeline keeps events, which WriteHTML and WriteChrome need. Without it a
	// report holds running totals alone, in bounded memory.
	Timeline bool

	// MaxEvents caps the timeline. Zero means DefaultMaxEvents. The totals count
	// later events all the same, and every output says how many were left out.
	MaxEvents int
}

// A Report gathers the spans of any number of processes, which it tells apart by
// their resource pointer. It is safe for concurrent use.
type Report struct {
	title string

	mu       sync.Mutex
	totals   *totals
	timeline *timeline // nil unless asked for
}

// New returns an empty report.
func New(opts Options) *Report {
	r := &Report{title: opts.Title, totals: newTotals()}
	if opts.Timeline {
		r.timeline = newTimeline(cmp.Or(opts.MaxEvents, DefaultMaxEvents))
	}
	return r
}

// Add takes a span, and keeps no reference to it. It suits [spanmap.New].
func (r *Report) Add(s *spanmap.Span) {
	span, ok := readSpan(s)
	if !ok {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.add(&span)
	if r.timeline != nil {
		r.timeline.add(&span)
	}
}

// Omitted returns how many events the timeline had no room for.
func (r *Report) Omitted() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timeline == nil {
		return 0
	}
	return r.timeline.omitted
}

// notices returns what a reader must know before trusting any output.
func (r *Report) notices() []string {
	var notices []string
	if r.totals.simulated {
		notices = append(notices, "Simulated GPU: these times come from the CUDA simulator, not from hardware.")
	}
	if r.timeline != nil && r.timeline.omitted > 0 {
		notices = append(notices, fmt.Sprintf(
			"The timeline was full after %s and leaves out %s more. The totals count them all. Trace a shorter run to see everything.",
			plural(uint64(len(r.timeline.events)), "event"), formatCount(r.timeline.omitted)))
	}
	return notices
}
