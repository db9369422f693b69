package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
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
func (r *Report) WriteText(w io.Writer, anomalies anomaly.Counts, opts TextOptions) error {
	t := &terminal{width: min(max(cmp.Or(opts.Width, defaultWidth), minWidth), maxWidth), color: opts.Color}
	r.describe(t)
	writeFindings(t, findings(anomalies))
	_, err := io.WriteString(w, t.String())
	return err
}

func (r *Report) describe(t *terminal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.title != "" {
		t.line(piece{safetext.Cut(r.title, t.width), bold})
	}
	t.paragraph(plain, "", r.totals.overview())
	for _, notice := range r.notices() {
		t.paragraph(yellow, "", notice)
	}
	writeDevices(t, r.totals)
	writeKernels(t, r.totals)
	writeTransfers(t, r.totals)
	writeScopes(t, r.totals)
}

func writeDevices(t *terminal, totals *totals) {
	devices := totals.sortedDevices()
	if len(devices) == 0 {
		return
	}
	if len(devices) > shownDevices {
		slices.SortStableFunc(devices, func(a, b *device) int { return cmp.Compare(b.busy, a.busy) })
	}
	var rows [][]cell
	var rest split
	for i, d := range devices {
		if i >= shownDevices {
			rest.add(d.split)
			continue
		}
		name := cell{{totals.deviceName(d.deviceKey), plain}, {" " + d.model, faint}}
		rows = append(rows, deviceRow(name, d.split))
	}
	if more := len(devices) - shownDevices; more > 0 {
		rows = append(rows, deviceRow(styled(faint, formatCount(uint64(more))+" more"), rest))
	}
	t.table([]string{"Where the GPU time went", busyFill + " busy", blockedFill + " blocked", idleFill + " idle", ""}, rows)

	all := totals.all()
	t.paragraph(faint, indent, "Summed over scopes, which may overlap. Blocked is time spent behind another trace's work.")
	if all.queued > 0 {
		t.paragraph(faint, indent, "For "+formatDuration(all.queued)+" of the idle time, work was queued with no visible blocker.")
	}
	if all.cpuWait > 0 {
		t.paragraph(faint, indent, "CPU threads waited "+formatDuration(all.cpuWait)+" for the GPU.")
	}
}

func deviceRow(name cell, s split) []cell {
	part := func(ns int64) cell {
		return cell{{formatDuration(ns), plain}, {fmt.Sprintf(" %3.0f%%", 100*fraction(ns, s.total())), faint}}
	}
	return []cell{name, part(s.busy), part(s.blocked), part(s.idle), splitBar(s, barWidth)}
}

func writeKernels(t *terminal, totals *totals) {
	families := totals.kernelFamilies()
	if len(families) == 0 {
		return
	}
	kernelRow := func(name cell, k tally) []cell {
		row := append([]cell{name}, cells(formatDuration(k.time), formatShare(k.time, totals.operations.time),
			formatCount(k.count), formatDuration(k.mean()))...)
		return append(row, shareBar(fraction(k.time, totals.operations.time), barWidth))
	}
	var rows [][]cell
	var rest tally
	for i, family := range families {
		if i < shownKernels {
			rows = append(rows, kernelRow(styled(plain, family.key), family.tally))
		} else {
			rest.add(family.tally)
		}
	}
	if more := len(families) - shownKernels; more > 0 {
		rows = append(rows, kernelRow(styled(faint, formatCount(uint64(more))+" more"), rest))
	}
	t.table([]string{"Top kernels", "time", "share", "count", "mean", ""}, rows)
}

func writeTransfers(t *terminal, totals *totals) {
	var rows [][]cell
	for _, transfer := range byTime(totals.transfers, itself) {
		size, rate := "-", "-" // some recordings have no sizes
		if transfer.bytes > 0 {
			size = formatBytes(float64(transfer.bytes))
			rate = formatBytes(1e9*fraction(transfer.bytes, transfer.time)) + "/s"
		}
		rows = append(rows, cells(transfer.key, formatDuration(transfer.time),
			formatShare(transfer.time, totals.operations.time), formatCount(transfer.count), size, fmt.Sprintf("%*s", barWidth, rate)))
	}
	if len(rows) > 0 {
		t.table([]string{"Copies and fills", "time", "share", "count", "size", "rate"}, rows)
	}
}

func writeScopes(t *terminal, totals *totals) {
	heading, scopes := totals.scopes.top()
	var rows [][]cell
	for _, s := range scopes[:min(len(scopes), shownScopes)] {
		name := cell{{s.name, plain}}
		if len(totals.devices) > 1 {
			name = append(name, piece{" " + totals.deviceName(s.device), faint})
		}
		if s.kind == attr.ScopeWindow {
			name = append(name, piece{" at " + formatDuration(s.start-totals.start), faint})
		} else if s.kind != attr.ScopeStep {
			name = append(name, piece{" " + s.trace.String(), faint})
		}
		row := append([]cell{name}, cells(formatDuration(s.total()),
			formatDuration(s.busy), formatDuration(s.blocked), formatDuration(s.idle))...)
		rows = append(rows, append(row, splitBar(s.split, barWidth)))
	}
	if len(rows) > 0 {
		t.table([]string{heading, "time", "busy", "blocked", "idle", ""}, rows)
	}
}

func writeFindings(t *terminal, list []finding) {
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
