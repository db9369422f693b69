package analysis

import (
	"slices"
	"testing"

	"go.opentelemetry.io/otel/sdk/resource"
)

func TestRunsLeaveOutTheGapsBetweenProcesses(t *testing.T) {
	const hour = unrelatedAfter
	times := processTimes{}
	for _, process := range [][2]int64{{9 * hour, 9*hour + 5}, {10, 3 * hour}, {3*hour + 50, 3*hour + 60}} {
		res := new(resource.Resource)
		times.cover(res, process[0], process[0]) // A quiet process is still being traced.
		times.cover(res, process[1], process[1])
	}
	runs := times.runs()
	if len(runs) != 2 || runs.Duration() != 3*hour+55 {
		t.Errorf("the runs are %v", runs)
	}
	if got := []int64{runs.StartOf(10), runs.StartOf(3*hour + 60), runs.StartOf(9 * hour)}; !slices.Equal(got, []int64{10, 10, 9 * hour}) {
		t.Errorf("the runs start at %v", got)
	}

	for n := range int64(2 * maxTimedProcesses) {
		times.cover(new(resource.Resource), 9*hour, 9*hour+n)
	}
	if got := times.runs().Duration(); len(times) > maxTimedProcesses+1 || got != 3*hour+50+2*maxTimedProcesses-1 {
		t.Errorf("%d processes are kept, and their runs last %d", len(times), got)
	}
}
