// Package anomaly is the one table of everything that otelgpu drops or finds
// amiss. Stats, metrics, warnings, the report and the docs all read it.
//
// Each stage of the pipeline defines its rows in a file of its own.
package anomaly

import (
	"fmt"
	"maps"
	"slices"
)

// A Reason names one row of the table. The names are a contract with users.
type Reason string

// A Unit is what a reason counts.
type Unit string

// Every unit but Events counts something that was dropped.
const (
	Operations Unit = "operations" // seen, but in no span
	Spans      Unit = "spans"      // made, but not delivered
	Records    Unit = "records"    // lost before they could be read or mapped
	Processes  Unit = "processes"  // that each lost an unknown amount
	Events     Unit = "times"      // worth knowing, though nothing was dropped
)

// A Row explains a reason. Cause and Remedy are whole sentences.
type Row struct {
	Reason Reason
	Unit   Unit
	Cause  string
	Remedy string
}

var table = map[Reason]Row{}

func define(reason Reason, unit Unit, cause, remedy string) Reason {
	table[reason] = Row{reason, unit, cause, remedy}
	return reason
}

// Rows returns the table, sorted by reason.
func Rows() []Row {
	var rows []Row
	for _, reason := range slices.Sorted(maps.Keys(table)) {
		rows = append(rows, table[reason])
	}
	return rows
}

// Row explains r. A reason from somebody else's source counts lost records.
func (r Reason) Row() Row {
	if row, ok := table[r]; ok {
		return row
	}
	return Row{r, Records, "The source of the activity reported a loss.", "See that source's documentation."}
}

// IsDrop reports whether r counts something that is missing from the output.
func (r Reason) IsDrop() bool { return r.Row().Unit != Events }

// Describe returns one line with the count, the cause and the remedy.
func (r Reason) Describe(count uint64) string {
	row := r.Row()
	return fmt.Sprintf("%s (%s: %d): %s %s", r, row.Unit, count, row.Cause, row.Remedy)
}

// Counts holds a count for each reason that occurred, keyed as Stats keys it.
type Counts map[string]uint64

// Add counts n more of r.
func (c Counts) Add(r Reason, n uint64) {
	if n > 0 {
		c[string(r)] += n
	}
}

// Merge adds all of other to c.
func (c Counts) Merge(other Counts) {
	for reason, n := range other {
		c[reason] += n
	}
}

// Total sums the reasons that count unit.
func (c Counts) Total(unit Unit) uint64 {
	var total uint64
	for reason, n := range c {
		if Reason(reason).Row().Unit == unit {
			total += n
		}
	}
	return total
}
