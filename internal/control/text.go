package control

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// WriteText writes the status for a person.
func (s *Status) WriteText(w io.Writer, now time.Time) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	tracing := "on"
	if s.Paused {
		tracing = "paused"
	}
	fmt.Fprintf(table, "tracing\t%s%s\n", tracing, remaining(s.PausedUntil, now))
	fmt.Fprintf(table, "detail\t%s%s\n", s.Detail, remaining(s.DetailUntil, now))
	fmt.Fprintf(table, "operations\t%d\n", s.Operations)
	fmt.Fprintf(table, "spans\t%d delivered, %d queued, %d lost\n", s.Spans.Delivered, s.Spans.Queued, s.Spans.Lost)
	if s.SnapshotCapacity == 0 {
		fmt.Fprint(table, "snapshots\toff\n\n")
	} else {
		fmt.Fprintf(table, "snapshots\t%.1f of %.0f MiB in use\n\n", float64(s.SnapshotBytes)/(1<<20), float64(s.SnapshotCapacity)/(1<<20))
	}

	if len(s.Processes) == 0 {
		fmt.Fprintln(table, "No process is connected. One connects when it starts CUDA.")
	} else {
		fmt.Fprint(table, "PID\tPROGRAM\tRANK\tOPERATIONS\tSTATE\n")
	}
	for _, p := range s.Processes {
		rank := "-"
		if p.Rank != nil {
			rank = fmt.Sprint(*p.Rank)
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%d\t%s\n", p.PID, safetext.Clean(p.Executable), rank, p.Operations, p.state(s.Paused))
	}
	if slices.ContainsFunc(s.Processes, func(p Process) bool { return p.PauseLosesGraphOwners && p.CanPause }) {
		fmt.Fprint(table, "\nAfter a pause, the work of CUDA graphs has no owner until the program restarts, because this CUPTI\n"+
			"is older than 13.1 Update 1. The detail summary sends less without that loss.\n")
	}
	for i, reason := range slices.Sorted(maps.Keys(s.Anomalies)) {
		if i == 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintln(table, safetext.Clean(anomaly.Reason(reason).Describe(s.Anomalies[reason])))
	}
	return table.Flush()
}

func remaining(until, now time.Time) string {
	if until.IsZero() {
		return ""
	}
	return fmt.Sprintf(", for another %v", max(until.Sub(now), 0).Round(time.Second))
}

func (p *Process) state(allPaused bool) string {
	switch {
	case !p.CanPause:
		return "tracing; it cannot be paused, since its libotelgpu.so is from an earlier release"
	case p.Paused && allPaused:
		return "paused"
	case p.Paused:
		return "paused by the program itself, or unable to resume"
	case allPaused:
		return "tracing; it has not answered the pause yet"
	}
	return "tracing"
}
