// Package report shows GPU activity with no backend: as text for a terminal, as
// one self-contained HTML page, and as a Chrome trace for Perfetto.
//
// A [Report] takes the spans of mappers that run at [spanmap.DetailAll].
package report

import (
	"errors"
	"io"
	"sync"

	"github.com/otelgpu/go-otelgpu/internal/anomaly"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// DefaultMaxEvents is how many ranges, calls, operations and marks a timeline keeps.
const DefaultMaxEvents = 1_000_000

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

// TextOptions describe the terminal.
type TextOptions struct {
	Width int  // columns; zero means 100
	Color bool // use ANSI colours
}

// A Report gathers the spans of any number of processes, which it tells apart by
// their resource. It is safe for concurrent use.
type Report struct {
	mu sync.Mutex
}

// New returns an empty report.
func New(Options) *Report { return &Report{} }

// Add takes a span, and keeps no reference to it. It suits [spanmap.New].
func (r *Report) Add(*spanmap.Span) {
	r.mu.Lock()
	defer r.mu.Unlock()
}

// Omitted returns how many events the timeline had no room for.
func (r *Report) Omitted() uint64 { return 0 }

// WriteText writes where the GPU time went, and each anomaly with its remedy.
func (r *Report) WriteText(io.Writer, anomaly.Counts, TextOptions) error {
	return errors.ErrUnsupported
}

// WriteHTML writes the timeline and the totals as one page that needs no network.
func (r *Report) WriteHTML(io.Writer, anomaly.Counts) error { return errors.ErrUnsupported }

// WriteChrome writes the timeline as a Chrome trace, shaped like the PyTorch profiler's.
func (r *Report) WriteChrome(io.Writer) error { return errors.ErrUnsupported }
