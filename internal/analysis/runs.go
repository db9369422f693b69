package analysis

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

const (
	// unrelatedAfter is the gap past which processes belong to different runs.
	unrelatedAfter = int64(time.Hour)

	// Past this many processes, the times of further ones count as those of one.
	maxTimedProcesses = 4096
)

// Runs are the stretches of time in which processes were traced, in order. There is more
// than one when recordings were made hours apart.
type Runs []correlate.Interval

// Duration returns the time that was traced, without the gaps between runs.
func (r Runs) Duration() (total int64) {
	for _, run := range r {
		total += run.Duration()
	}
	return total
}

// StartOf returns when the run that includes a time began.
func (r Runs) StartOf(at int64) int64 {
	i, _ := slices.BinarySearchFunc(r, at, func(run correlate.Interval, at int64) int { return cmp.Compare(run.End, at) })
	return r[min(i, len(r)-1)].Start
}

// processTimes has the time that the records of each process cover.
type processTimes map[*resource.Resource]*correlate.Interval

func (p processTimes) cover(process *resource.Resource, start, end int64) {
	times := p[process]
	if times == nil {
		if len(p) >= maxTimedProcesses {
			process = nil
		}
		times = cmp.Or(p[process], new(correlate.Interval))
		p[process] = times
	}
	times.Cover(start, end)
}

func (p processTimes) runs() Runs {
	var all, runs Runs
	for _, times := range p {
		all = append(all, *times)
	}
	slices.SortFunc(all, func(a, b correlate.Interval) int { return cmp.Compare(a.Start, b.Start) })
	for _, times := range all {
		if last := len(runs) - 1; last >= 0 && times.Start-unrelatedAfter <= runs[last].End {
			runs[last].Merge(times)
		} else {
			runs = append(runs, times)
		}
	}
	return runs
}
