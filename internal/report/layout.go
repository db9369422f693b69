package report

import "github.com/otelgpu/go-otelgpu/internal/analysis"

// maxRows bounds the height of a track. Events overlap only in this last row.
const maxRows = 64

// stackRows stacks a track like a flame graph: each event takes the first free row below its parent.
func stackRows(t *analysis.Timeline, track analysis.Track) [][]int {
	var rows [][]int
	rowOf := map[int]int{}
	for _, i := range track.Events {
		row := 0
		if above, ok := rowOf[t.Parents[i]]; ok {
			row = min(above+1, maxRows-1)
		}
		for row < min(len(rows), maxRows-1) && t.Events[rows[row][len(rows[row])-1]].End > t.Events[i].Start {
			row++
		}
		if row == len(rows) {
			rows = append(rows, nil)
		}
		rows[row] = append(rows[row], i)
		if !track.OnGPU() { // Nothing on a device is a parent.
			rowOf[i] = row
		}
	}
	return rows
}

// nestedRows spreads a track over rows in which events nest, since Perfetto drops a slice
// that overlaps another without nesting in it. A thread's first row keeps the calls and
// the ranges that own them.
func nestedRows(t *analysis.Timeline, track analysis.Track) [][]int {
	if track.OnGPU() {
		return stackRows(t, track)
	}
	isParent := map[int]bool{}
	for _, i := range track.Events {
		isParent[t.Parents[i]] = true
	}
	rows := [][]int{nil}
	open := [][]int64{nil} // the ends of each row's open slices
	for at, i := range track.Events {
		e := t.Events[i]
		// A range that covers others and is the parent of none was started, not pushed.
		n, coversNext := 0, at+1 < len(track.Events) && t.Events[track.Events[at+1]].Start < e.End
		if t.TemplateOf(i).Kind == analysis.RangeEvent && !isParent[i] && coversNext {
			n = 1
		}
		for ; ; n++ {
			if n == len(rows) {
				rows, open = append(rows, nil), append(open, nil)
			}
			for len(open[n]) > 0 && open[n][len(open[n])-1] <= e.Start {
				open[n] = open[n][:len(open[n])-1]
			}
			if len(open[n]) == 0 || open[n][len(open[n])-1] >= e.End || n == maxRows-1 {
				break
			}
		}
		rows[n], open[n] = append(rows[n], i), append(open[n], e.End)
	}
	return rows
}
