package report

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

const shownChanges = 10

// WriteDiff writes what changed between two runs, for a terminal.
func WriteDiff(w io.Writer, before, after string, d *analysis.Diff, opts TextOptions) error {
	t := newTerminal(opts)
	t.line(piece{safetext.Cut(before+" → "+after, t.width), bold})
	if len(d.Steps) > 1 {
		t.paragraph(plain, "", fmt.Sprintf("Step time changed by %+.1f%%, for the same mix of steps.", 100*d.Growth))
	}
	for i, only := range [][]string{d.OnlyBefore, d.OnlyAfter} {
		if len(only) > 0 {
			t.paragraph(yellow, "", "Not compared, since only "+[]string{before, after}[i]+" has them: "+strings.Join(only, ", "))
		}
	}
	for _, step := range d.Steps {
		writeStepDiff(t, &step)
	}
	_, err := io.WriteString(w, t.String())
	return err
}

func writeStepDiff(t *terminal, d *analysis.StepDiff) {
	t.line()
	t.paragraph(changeStyle(d.Time), "", fmt.Sprintf("%s: %s → %s, %s (%s). %s", d.Time.Name,
		formatMean(d.Time.Before), formatMean(d.Time.After), formatDelta(d.Time.Delta()), formatGrowth(d.Time), verdict(d)))
	writeChanges(t, "Kernels and copies", d.Kernels)
	writeChanges(t, "Operators and ranges", d.Operators)
	writeChanges(t, "Idle time, by cause", d.Idle)
}

func verdict(d *analysis.StepDiff) string {
	if d.Time.Name == analysis.WholeRun {
		return "With no steps, noise cannot be told from change; --step names the range that is a step."
	}
	steps := fmt.Sprintf("%s before and %s after", plural(uint64(d.StepsBefore), "step"), formatCount(uint64(d.StepsAfter)))
	noise := "the noise of ±" + formatMean(d.Time.Noise) + ", with " + steps + "."
	switch {
	case !d.KnowsNoise():
		return "With " + steps + ", noise cannot be told from change."
	case !d.Time.IsReal():
		return "That is within " + noise
	case d.Time.Delta() > 0:
		return "That is slower, by more than " + noise
	}
	return "That is faster, by more than " + noise
}

func writeChanges(t *terminal, heading string, list analysis.ChangeList) {
	changes, more := list.Top(shownChanges)
	if len(changes) == 0 {
		if !list.Unchanged.IsEmpty() {
			t.paragraph(faint, indent, heading+": no change beyond noise.")
		}
		return
	}
	row := func(name cell, c analysis.Change, s style, noise string) []cell {
		return []cell{name, styled(plain, formatMean(c.Before)), styled(plain, formatMean(c.After)),
			styled(s, formatDelta(c.Delta())), styled(s, formatGrowth(c)), styled(faint, noise)}
	}
	var rows [][]cell
	for _, c := range changes {
		rows = append(rows, row(styled(plain, c.Name), c, changeStyle(c), "±"+formatMean(c.Noise)))
	}
	if !more.IsEmpty() {
		rows = append(rows, row(styled(faint, restName(more)), more.Total, faint, ""))
	}
	if rest := list.Unchanged; !rest.IsEmpty() {
		rows = append(rows, row(styled(faint, formatCount(rest.Count)+" small or within noise"), rest.Total, faint, ""))
	}
	t.table([]string{heading, "before", "after", "change", "", "noise"}, rows)
}

func changeStyle(c analysis.Change) style {
	switch {
	case !c.IsReal():
		return plain
	case c.Delta() > 0:
		return red
	}
	return green
}

func formatMean(ns float64) string { return formatDuration(int64(math.Round(ns))) }

func formatDelta(ns float64) string {
	switch size := formatMean(math.Abs(ns)); {
	case size == "0":
		return size
	case ns < 0:
		return "-" + size
	default:
		return "+" + size
	}
}

func formatGrowth(c analysis.Change) string {
	switch {
	case c.Before == 0 && c.After > 0:
		return "new"
	case c.Before == 0:
		return ""
	case c.After == 0:
		return "gone"
	}
	return fmt.Sprintf("%+.1f%%", 100*c.Delta()/c.Before)
}
