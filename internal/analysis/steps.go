package analysis

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// maxSteps caps the list of steps. Later ones still count in the profiles.
const maxSteps = 100_000

// A Step is one step of one process.
type Step struct {
	Name      string
	Number    int64 // as the recording has it, if HasNumber
	HasNumber bool
	TraceID   trace.TraceID
	Device    DeviceID  // the one that it kept busy longest; only its Process is set if it used none
	Summary   SummaryID // on that device

	Start, Duration int64 // of its range, on the host
	Operations      uint64

	// Time is how long the step took: from its start, or from the end of the step before if
	// that was later, until both its range and its GPU work had ended. Unlike Duration, it
	// does not depend on how far the host runs ahead of the GPU.
	Time int64
	Busy int64 // the part of Time in which its operations ran
	Wait int64 // the part of Busy in which it only waited for other ranks
}

// OwnTime returns the time that the step would have taken if no other rank had been late.
func (s *Step) OwnTime() int64 { return s.Time - s.Wait }

// busiest returns the summary with most busy time, or nil.
func busiest(s *correlate.Scope) *correlate.Summary {
	if len(s.Summaries) == 0 {
		return nil
	}
	return slices.MaxFunc(s.Summaries, func(a, b *correlate.Summary) int { return cmp.Compare(a.Busy, b.Busy) })
}

// A stepClock works out the Time of one process's steps.
type stepClock struct{ previous correlate.Interval }

// timeOf must see steps in the order in which they finish. A request or a batch does not
// follow another, so its time is that of its range and its work.
func (c *stepClock) timeOf(s *correlate.Scope) int64 {
	if s.Kind == correlate.Window || s.IsLate() {
		return 0
	}
	var times correlate.Interval
	times.Cover(s.Range.Start, s.Range.End)
	for _, summary := range s.Summaries {
		times.Merge(summary.OpTimes)
	}
	if s.Kind != correlate.Step {
		return times.Duration()
	}
	main := busiest(s)
	if main == nil || main.Ops == 0 {
		return times.Duration()
	}
	// The blocked time is a floor for the queue that the step found, whoever had filled it.
	queued := min(main.Blocked, times.Duration())
	if c.previous.Valid && c.previous.Start <= times.Start {
		queued = max(queued, c.previous.End-times.Start)
	}
	c.previous = times
	return max(times.Duration()-queued, main.Busy)
}

type stepList struct {
	steps   []*Step
	omitted uint64
}

// add returns nil if there is no room.
func (l *stepList) add(s *correlate.Scope, time int64) *Step {
	if len(l.steps) == maxSteps {
		l.omitted++
		return nil
	}
	step := &Step{
		Name: nameOf(s), TraceID: s.TraceID, Device: DeviceID{Process: processOf(s.Resource)},
		Start: s.Range.Start + s.WallOffset, Duration: s.Range.End - s.Range.Start, Operations: s.Operations(), Time: time,
	}
	if main := busiest(s); main != nil {
		step.Device.ID, step.Summary, step.Busy = main.Device.ID, SummaryID{s.Serial, main.Device.ID}, main.Busy
	}
	for _, a := range s.Range.Attributes {
		if a.Key == attr.Step {
			step.Number, step.HasNumber = a.Value.AsInt64(), true
		}
	}
	l.steps = append(l.steps, step)
	return step
}

func (l *stepList) build(waits *waitResult) []Step {
	steps := make([]Step, len(l.steps))
	for i, step := range l.steps {
		steps[i] = *step
		steps[i].Wait = min(step.Wait+waits.steps[step], step.Busy)
	}
	slices.SortStableFunc(steps, func(a, b Step) int {
		return cmp.Or(compareProcesses(a.Device.Process, b.Device.Process), cmp.Compare(a.Start, b.Start))
	})
	return steps
}

// nameOf returns the name that the program gave to a scope, if any.
func nameOf(s *correlate.Scope) string {
	if !s.HasName() {
		return ""
	}
	return correlate.CleanText(s.Range.Name.Text, correlate.MaxShortNameBytes)
}
