package report

import (
	"cmp"
	"fmt"
	"io"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// TextOptions describe the terminal.
type TextOptions struct {
	Width int  // columns; zero means 100
	Color bool // use ANSI colours
}

const (
	minWidth, defaultWidth, maxWidth = 60, 100, 120

	shownDevices   = 16
	shownKernels   = 10
	shownScopes    = 5
	shownFindings  = 7
	shownOperators = 8
	shownAccounts  = 10
	shownCalls     = 5
	barWidth       = 12
)

func newTerminal(opts TextOptions) *terminal {
	return &terminal{width: min(max(cmp.Or(opts.Width, defaultWidth), minWidth), maxWidth), color: opts.Color}
}

// WriteText writes where the GPU time went, the findings, and each anomaly with its remedy.
func (r *Report) WriteText(w io.Writer, opts TextOptions) error {
	t := newTerminal(opts)
	if r.Title != "" {
		t.line(piece{safetext.Cut(r.Title, t.width), bold})
	}
	t.paragraph(plain, "", r.overview())
	for _, notice := range r.notices() {
		t.paragraph(yellow, "", notice)
	}
	r.writeDevices(t)
	r.writeFindings(t)
	r.writeCollectives(t)
	r.writeScopes(t)
	r.writeUsage(t)
	r.writeKernels(t)
	r.writeTransfers(t)
	r.writeOperators(t)
	r.writeCalls(t)
	writeAnomalies(t, anomalyRows(r.Anomalies))
	_, err := io.WriteString(w, t.String())
	return err
}

func (r *Report) writeKernels(t *terminal) {
	families, rest := r.TopFamilies(shownKernels)
	if len(families) == 0 {
		return
	}
	kernelRow := func(name cell, k analysis.OpTotal) []cell {
		row := append([]cell{name}, cells(formatDuration(k.Time), formatShare(k.Time, r.Operations.Time),
			formatCount(k.Count), formatDuration(k.Mean()))...)
		return append(row, shareBar(fraction(k.Time, r.Operations.Time), barWidth))
	}
	var rows [][]cell
	for _, family := range families {
		rows = append(rows, kernelRow(styled(plain, family.Name), family.OpTotal))
	}
	if !rest.IsEmpty() {
		rows = append(rows, kernelRow(styled(faint, restName(rest)), rest.Total))
	}
	t.table([]string{"Top kernels", "time", "share", "count", "mean", ""}, rows)
}

func (r *Report) writeTransfers(t *terminal) {
	var rows [][]cell
	for _, transfer := range r.Transfers {
		size, rate := "-", "-" // some recordings have no sizes
		if transfer.Bytes > 0 {
			size, rate = formatBytes(float64(transfer.Bytes)), formatBytes(transfer.BytesPerSecond())+"/s"
		}
		rows = append(rows, cells(transferName(transfer.TransferKind), formatDuration(transfer.Time),
			formatShare(transfer.Time, r.Operations.Time), formatCount(transfer.Count), size, fmt.Sprintf("%*s", barWidth, rate)))
	}
	if len(rows) > 0 {
		t.table([]string{"Copies and fills", "time", "share", "count", "size", "rate"}, rows)
	}
}

func (r *Report) writeOperators(t *terminal) {
	operators, rest := r.TopOperators(shownOperators)
	if len(operators) == 0 {
		return
	}
	var rows [][]cell
	if r.Operations.Count == 0 {
		for _, o := range operators {
			rows = append(rows, cells(o.Name, formatDuration(o.Host.Time), formatCount(o.Host.Count), formatDuration(o.Host.Mean())))
		}
		if !rest.IsEmpty() {
			rows = append(rows, append([]cell{styled(faint, restName(rest))}, cells("", "", "")...))
		}
		t.table([]string{"Top operators and ranges", "host time", "count", "mean"}, rows)
		return
	}
	for _, o := range operators {
		count, host := "-", "-"
		if o.Host.Count > 0 {
			count, host = formatCount(o.Host.Count), formatDuration(o.Host.Time)
		}
		rows = append(rows, cells(o.Name, formatDuration(o.Own.Time), formatShare(o.Own.Time, r.Operations.Time), formatDuration(o.Nested), count, host))
	}
	if time := rest.Total.Time; !rest.IsEmpty() {
		rows = append(rows, append([]cell{styled(faint, restName(rest))}, cells(formatDuration(time), formatShare(time, r.Operations.Time), "", "", "")...))
	}
	t.table([]string{"Top operators and ranges", "GPU time", "share", "with nested", "count", "host time"}, rows)
}

func (r *Report) writeCalls(t *terminal) {
	calls, rest := r.TopCalls(shownCalls)
	if len(calls) == 0 {
		return
	}
	row := func(name cell, c analysis.OpTotal) []cell {
		return append([]cell{name}, cells(formatDuration(c.Time), formatCount(c.Count), formatDuration(c.Mean()), formatDuration(c.Longest))...)
	}
	var rows [][]cell
	for _, c := range calls {
		rows = append(rows, row(styled(plain, c.Name), c.OpTotal))
	}
	if !rest.IsEmpty() {
		rows = append(rows, row(styled(faint, restName(rest)), rest.Total))
	}
	t.table([]string{"Top CUDA calls", "host time", "count", "mean", "longest"}, rows)
	if waited := r.AllDevices.CPUWait; waited > 0 {
		t.paragraph(faint, indent, "CPU threads waited "+formatDuration(waited)+" for the GPU.")
	}
}

func (r *Report) writeScopes(t *terminal) {
	scopes, rest := r.Ranking.Top(shownScopes)
	if len(scopes) == 0 {
		return
	}
	hasRequests := r.AllDevices.Scopes > 0 && !r.Ranking.OfSteps && !r.Ranking.OfWindows
	row := func(name cell, s analysis.Split) []cell {
		row := append([]cell{name}, cells(formatDuration(s.Total()), formatDuration(s.Busy))...)
		if hasRequests {
			row = append(row, styled(plain, formatDuration(s.Blocked)))
		}
		return append(row, styled(plain, formatDuration(s.Idle)), splitBar(s, barWidth))
	}
	var rows [][]cell
	for _, s := range scopes {
		name := cell{{scopeName(s), plain}}
		if len(r.Devices) > 1 {
			name = append(name, piece{" " + r.deviceName(s.Device), faint})
		}
		if s.Kind == correlate.Window {
			name = append(name, piece{" at " + formatDuration(s.Start-r.Times.Start), faint})
		} else if s.Kind != correlate.Step {
			name = append(name, piece{" " + s.TraceID.String(), faint})
		}
		rows = append(rows, row(name, s.Split))
	}
	if !rest.IsEmpty() {
		rows = append(rows, row(styled(faint, restName(rest)+", together"), rest.Total))
	}
	if hasRequests {
		t.table([]string{rankingHeading(r.Ranking), "time", busyFill + " busy", blockedFill + " blocked", idleFill + " idle", ""}, rows)
		t.paragraph(faint, indent, "Blocked is time spent behind another trace's work.")
		if queued := r.AllDevices.IdleQueued; queued > 0 {
			t.paragraph(faint, indent, "For "+formatDuration(queued)+" of the idle time, work was queued with no visible blocker.")
		}
		return
	}
	t.table([]string{rankingHeading(r.Ranking), "time", "busy", "idle", ""}, rows)
	if r.Ranking.OfSteps {
		t.paragraph(faint, indent, r.stepTimeNote())
	}
}

// stepTimeNote explains why a step's time differs from the length of its range.
func (r *Report) stepTimeNote() string {
	note := "A step's time lasts until its GPU work ends, and leaves out the time that it queued behind earlier steps"
	if r.AllDevices.Use.HasWait {
		note += " or waited for other ranks"
	}
	return note + "."
}

func writeAnomalies(t *terminal, list []anomalyRow) {
	t.line()
	if len(list) == 0 {
		t.line(piece{"No anomalies: nothing was dropped or found amiss.", faint})
		return
	}
	t.line(piece{"Anomalies", bold})
	for _, f := range list {
		severity := yellow
		if f.Reason.IsDrop() {
			severity = red
		}
		extent := ": " + f.extent()
		t.line(piece{indent + safetext.Cut(string(f.Reason), t.width-len(indent+extent)), severity}, piece{extent, plain})
		t.paragraph(plain, indent+indent, f.Cause)
		t.paragraph(plain, indent+indent+"Remedy: ", f.Remedy)
	}
}
