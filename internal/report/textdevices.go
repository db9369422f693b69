package report

import (
	"fmt"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
)

func timeAndShare(part, whole int64) cell {
	return cell{{formatDuration(part), plain}, {fmt.Sprintf(" %4s", formatPercent(part, whole)), faint}}
}

// writeDevices shows wall-clock use. A rank that waits in a collective looks busy to the
// GPU, so that time has a column of its own.
func (r *Report) writeDevices(t *terminal) {
	devices, rest := r.TopDevices(shownDevices)
	if len(devices) == 0 {
		return
	}
	hasWait := r.AllDevices.Use.HasWait
	row := func(name cell, use analysis.Use) []cell {
		row := []cell{name, styled(plain, formatDuration(use.Window)), timeAndShare(use.Working(), use.Window)}
		if hasWait {
			row = append(row, timeAndShare(use.ExposedWait, use.Window))
		}
		split := analysis.Split{Busy: use.Working(), Blocked: use.ExposedWait, Idle: use.Idle()}
		return append(row, timeAndShare(use.Idle(), use.Window), splitBar(split, barWidth))
	}
	var rows [][]cell
	for _, d := range devices {
		rows = append(rows, row(cell{{r.deviceName(d.DeviceID), plain}, {" " + d.Model, faint}}, d.Use))
	}
	if !rest.IsEmpty() {
		rows = append(rows, row(styled(faint, restName(rest)), rest.Total.Use))
	}
	if hasWait {
		t.table([]string{"Where the GPU time went", "of", busyFill + " working", blockedFill + " waiting", idleFill + " idle", ""}, rows)
	} else {
		t.table([]string{"Where the GPU time went", "of", busyFill + " busy", idleFill + " idle", ""}, rows)
	}
	t.paragraph(faint, indent, r.deviceNote())
}

// deviceNote says what the figures of a device mean.
func (r *Report) deviceNote() string {
	note := "Wall-clock time, from each GPU's first operation to its last."
	if r.AllDevices.Use.HasWait {
		note += " Waiting is in collectives, for a rank that is late."
	}
	if unsampled := r.AllDevices.Unsampled; unsampled > 0 {
		note += " It includes " + plural(unsampled, "unsampled operation") + ", which the other tables leave out."
	}
	return note
}

func (r *Report) writeFindings(t *terminal) {
	if r.AllDevices.Operations == 0 {
		return
	}
	t.line()
	groups := r.FindingGroups()
	if len(groups) == 0 {
		t.paragraph(plain, "", "No findings: no known cause takes a tenth of the time.")
	} else {
		t.line(piece{"Findings", bold})
	}
	for i, group := range groups[:min(len(groups), shownFindings)] {
		text := r.describeFinding(group.Finding)
		t.paragraph(yellow, fmt.Sprintf("%s%d. ", indent, i+1), fmt.Sprintf("%s, %s: %s", group.Kind, formatDuration(group.Time), text.title))
		t.paragraph(plain, indent+"   ", text.evidence+" "+r.alsoOn(group))
		t.paragraph(plain, indent+"   Remedy: ", text.remedy)
	}
	if more := len(groups) - shownFindings; more > 0 {
		t.paragraph(faint, indent, "And "+formatCount(uint64(more))+" more, which --json lists.")
	}
	for _, note := range r.idleNotes() {
		t.paragraph(faint, indent, note)
	}
}

func (r *Report) writeCollectives(t *terminal) {
	devices, rest := r.TopRanks(shownDevices)
	if len(devices) == 0 {
		return
	}
	header := []string{"Collectives", "time", "overlapped", "exposed"}
	hasWait := r.AllDevices.Use.HasWait
	if hasWait {
		header = append(header, "it waited", "others waited")
	}
	var rows [][]cell
	for _, d := range devices {
		use := d.Use
		row := cells(r.deviceName(d.DeviceID), formatDuration(use.Collective), fmt.Sprintf("%.2f%%", 100*fraction(use.Overlapped(), use.Collective)), formatDuration(use.Exposed))
		if use.HasWait {
			row = append(row, cells(formatDuration(use.Wait), formatDuration(d.Caused))...)
		} else if hasWait {
			row = append(row, cells("-", "-")...)
		}
		rows = append(rows, row)
	}
	t.table(header, rows)
	if rest > 0 {
		t.paragraph(faint, indent, "And "+formatCount(uint64(rest))+" more, for which the others waited less.")
	}
}

func (r *Report) writeUsage(t *terminal) {
	if !r.Usage.HasLabels() {
		return
	}
	row := func(name cell, time int64) []cell {
		row := append([]cell{name}, cells(formatDuration(time), formatShare(time, r.Usage.Total))...)
		return append(row, shareBar(fraction(time, r.Usage.Total), barWidth))
	}
	accounts, rest := r.Usage.Top(shownAccounts)
	var rows [][]cell
	for _, u := range accounts {
		rows = append(rows, row(styled(plain, accountName(u.Account)), u.Time))
	}
	if !rest.IsEmpty() {
		rows = append(rows, row(styled(faint, restName(rest)), rest.Total))
	}
	t.table([]string{"Usage", "busy time", "share", ""}, rows)
}
