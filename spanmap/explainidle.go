package spanmap

import (
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

// idleCauses follow "idle 30 ms of 45 ms, ". Each ends in the name of its finding in a report.
var idleCauses = [idle.NumCauses]string{
	idle.LaunchBound:  "as the host launched kernels more slowly than they ran (launch_bound)",
	idle.HostGap:      "during long work on the host (host_gap)",
	idle.SyncStall:    "after the host had waited for the GPU many times (sync_stall)",
	idle.PageableCopy: "while the host copied pageable memory (pageable_copy)",
}

// mainIdleCause returns the cause of most of a summary's idle time. Some of the gaps between
// its operations may have been blocked time, so their time is cut to fit.
func mainIdleCause(s *correlate.Scope, summary *correlate.Summary) (cause idle.Cause, time int64) {
	totals := summary.Gaps.Totals(s.Kind != correlate.Window)
	if s.Kind == correlate.Window {
		totals[idle.HostGap] = idle.Total{} // The program may have had nothing to do.
	}
	for c, total := range totals {
		if total.Time > time {
			cause, time = idle.Cause(c), total.Time
		}
	}
	return cause, min(time, summary.Idle()-summary.IdleQueued)
}

// idleCause says why a summary was idle, in words that follow "idle 30 ms of 45 ms, ".
func idleCause(s *correlate.Scope, summary *correlate.Summary) string {
	switch cause, time := mainIdleCause(s, summary); {
	case summary.IdleQueued > summary.Idle()/2:
		return "with work queued behind its own earlier work, an event or another process"
	case time > summary.Idle()/2:
		return "mostly " + idleCauses[cause]
	case time > summary.Idle()/4:
		return "partly " + idleCauses[cause]
	}
	return "waiting for the host to launch work"
}

// explainLesserIdle returns the clauses for idle time that matters, though it is not the
// largest part of a summary. They may be none.
func explainLesserIdle(p *timeParts, s *correlate.Scope, summary *correlate.Summary) (text string) {
	if cause, time := mainIdleCause(s, summary); !p.isMostlyIdle() && time > 0 && time >= p.duration/10 {
		text = "; idle " + formatDuration(time) + " " + idleCauses[cause]
	}
	if before := summary.IdleBefore; before > 0 && before >= p.duration/10 {
		text += "; before its first launch, idle " + formatDuration(before) + " " + idleCauses[idle.HostGap]
	}
	return text
}
