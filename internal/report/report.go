// Package report shows GPU activity with no backend: as text for a terminal, as one
// self-contained HTML page, as JSON, as a Chrome trace for Perfetto and as a pprof profile.
//
// It names, lays out and writes what package analysis has computed, and adds no figures
// of its own.
package report

import (
	"errors"
	"fmt"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

var errNoTimeline = errors.New("the report was made without a timeline")

// A Report is all that the outputs show. WriteHTML and WriteChrome need a timeline.
type Report struct {
	Title string // what was traced, such as a file name or a command
	*analysis.Result
	Anomalies anomaly.Counts

	// Warnings are those that the command has printed. The outputs that are read apart
	// from its terminal repeat them.
	Warnings []string
}

// notices returns what a reader must know before trusting any output.
func (r *Report) notices() []string {
	var notices []string
	if r.Simulated {
		notices = append(notices, "Simulated GPU: these times come from the CUDA simulator, not from hardware.")
	}
	if r.Timeline != nil && r.Timeline.Omitted > 0 {
		notices = append(notices, fmt.Sprintf(
			"The timeline was full after %s and leaves out %s more. The totals count them all. Trace a shorter run to see everything.",
			plural(uint64(len(r.Timeline.Events)), "event"), formatCount(r.Timeline.Omitted)))
	}
	if r.OmittedSteps > 0 {
		notices = append(notices, fmt.Sprintf("The list of steps was full after %s, and leaves out %s more.",
			formatCount(uint64(len(r.Steps))), formatCount(r.OmittedSteps)))
	}
	return append(notices, r.rankNotices()...)
}

// overview is the run in one line.
func (r *Report) overview() string {
	if r.Operations.Count == 0 && r.AllDevices.Unsampled > 0 {
		return "No GPU work was sampled."
	}
	if r.Operations.Count == 0 {
		return "No GPU work was recorded."
	}
	overview := plural(r.Operations.Count, "operation") + " took " + formatDuration(r.Operations.Time) +
		" of device time, in " + formatDuration(r.Runs.Duration()) + " traced"
	if len(r.Runs) > 1 {
		overview += fmt.Sprintf(" in %d runs that were over an hour apart", len(r.Runs))
	}
	return overview + "."
}
