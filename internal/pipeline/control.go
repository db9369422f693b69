package pipeline

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/control"
	"github.com/otelgpu/go-otelgpu/internal/live/agent"
	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// confirmationTime is how long a pause or resume waits for the processes to say that they have complied.
const confirmationTime = 3 * time.Second

// sessionControl is a Session as a [control.Target].
type sessionControl struct {
	*Session
	agent *agent.Server
}

func (s sessionControl) Recent() *recent.Ring { return s.ring }

// SetDetail takes effect with each process's next batch.
func (s sessionControl) SetDetail(detail spanmap.Detail) error {
	s.detail.Store(uint32(detail))
	return nil
}

// SetPaused does not fail for a process that is slow to comply, or cannot: the status shows each.
func (s sessionControl) SetPaused(ctx context.Context, paused bool) error {
	s.agent.SetPaused(paused)
	ctx, cancel := context.WithTimeout(ctx, confirmationTime)
	defer cancel()
	isBehind := func(p *tracedProcess) bool { return p.Link.CanPause() && p.Link.Paused() != paused }
	for ticks := time.Tick(10 * time.Millisecond); ctx.Err() == nil && slices.ContainsFunc(s.connected(), isBehind); {
		<-ticks
	}
	return nil
}

func (s sessionControl) Status() control.Status {
	status := control.Status{Paused: s.agent.Paused(), Detail: spanmap.Detail(s.detail.Load()), Warnings: s.console.Warnings()}
	s.mu.Lock()
	status.Operations, status.Anomalies = s.operations, maps.Clone(s.anomalies)
	s.mu.Unlock()
	for _, p := range s.connected() {
		stats := p.published.Load()
		status.Operations += stats.Seen
		status.Anomalies.Merge(stats.Anomalies)
		process := control.Process{
			PID: p.PID, Executable: p.Executable, Operations: stats.Seen,
			Paused: p.Link.Paused(), CanPause: p.Link.CanPause(), PauseLosesGraphOwners: p.Link.LosesGraphOwners(),
		}
		if rank, ok := p.resource.Set().Value(attr.Rank); ok && rank.Type() == attribute.INT64 {
			process.Rank = new(rank.AsInt64())
		}
		status.Processes = append(status.Processes, process)
	}
	slices.SortFunc(status.Processes, func(a, b control.Process) int { return cmp.Compare(a.PID, b.PID) })
	if len(s.exports) > 0 {
		spans := s.exports[0].Stats()
		status.Spans = control.Spans{Delivered: spans.Delivered, Queued: spans.Queued, Lost: spans.Dropped + spans.Rejected}
		status.Anomalies.Merge(spans.Anomalies)
	}
	return status
}
