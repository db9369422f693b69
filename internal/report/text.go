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

	shownDevices = 16
	shownKernels = 10
	shownScopes  = 5
	barWidth     = 12
)

// WriteText writes where the GPU time went, and each anomaly with its remedy.
func (r *Report) WriteText(w io.Writer, opts TextOptions) error {
	t := &terminal{width: min(max(cmp.Or(opts.Width, defaultWidth), minWidth), maxWidth), color: opts.Color}
	if r.Title != "" {
		t.line(piece{safetext.Cut(r.Title, t.width), bold})
	}
	t.paragraph(plain, "", r.overview())
	for _, notice := range r.notices() {
		t.paragraph(yellow, "", notice)
	}
	r.writeDevices(t)
	r.writeKernels(t)
	r.writeTransfers(t)
	r.writeScopes(t)
	writeAnomalies(t, anomalyRows(r.Anomalies))
	_, err := io.WriteString(w, t.String())
	return err
}

func (r *Report) writeDevices(t *terminal) {
	devices, rest := r.TopDevices(shownDevices)
	if len(devices) == 0 {
		return
	}
	var rows [][]cell
	for _, d := range devices {
		rows = append(rows, deviceRow(cell{{r.deviceName(d.DeviceID), plain}, {" " + d.Model, faint}}, d.Split))
	}
	if !rest.IsEmpty() {
		rows = append(rows, deviceRow(styled(faint, restName(rest)), rest.Total.Split))
	}
	t.table([]string{"Where the GPU time went", busyFill + " busy", blockedFill + " blocked", idleFill + " idle", ""}, rows)

	t.paragraph(faint, indent, "Summed over scopes, which may overlap. Blocked is time spent behind another trace's work.")
	if queued := r.AllDevices.IdleQueued; queued > 0 {
		t.paragraph(faint, indent, "For "+formatDuration(queued)+" of the idle time, work was queued with no visible blocker.")
	}
	if waited := r.AllDevices.CPUWait; waited > 0 {
		t.paragraph(faint, indent, "CPU threads waited "+formatDuration(waited)+" for the GPU.")
	}
}

func deviceRow(name cell, s analysis.Split) []cell {
	part := func(ns int64) cell {
		return cell{{formatDuration(ns), plain}, {fmt.Sprintf(" %3.0f%%", 100*fraction(ns, s.Total())), faint}}
	}
	return []cell{name, part(s.Busy), part(s.Blocked), part(s.Idle), splitBar(s, barWidth)}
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

func (r *Report) writeScopes(t *terminal) {
	scopes, rest := r.Ranking.Top(shownScopes)
	if len(scopes) == 0 {
		return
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
		rows = append(rows, scopeRow(name, s.Split))
	}
	if !rest.IsEmpty() {
		rows = append(rows, scopeRow(styled(faint, restName(rest)+", together"), rest.Total))
	}
	t.table([]string{rankingHeading(r.Ranking), "time", "busy", "blocked", "idle", ""}, rows)
}

func scopeRow(name cell, s analysis.Split) []cell {
	row := append([]cell{name}, cells(formatDuration(s.Total()), formatDuration(s.Busy), formatDuration(s.Blocked), formatDuration(s.Idle))...)
	return append(row, splitBar(s, barWidth))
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
