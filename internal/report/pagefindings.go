package report

import (
	"cmp"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// maxEvidence is for how many devices a finding leads to its evidence.
const maxEvidence = 8

type pageFinding struct {
	Kind     analysis.FindingKind `json:"kind"`
	Time     int64                `json:"time"`
	Title    string               `json:"title"`
	Text     string               `json:"text"`
	Remedy   string               `json:"remedy"`
	Evidence []pageEvidence       `json:"evidence,omitempty"`
}

// A pageEvidence is the worst instance of a finding, as a stretch of the timeline.
type pageEvidence struct {
	Button string `json:"button"`
	Label  string `json:"label"`
	From   int64  `json:"from"`
	To     int64  `json:"to"`

	// These are indexes of groups, or None. The page selects the event of SelectIn that best
	// matches the stretch, and that has the name if there is one.
	Device   int    `json:"device"`
	Threads  int    `json:"threads"`
	SelectIn int    `json:"selectIn"`
	Name     string `json:"name"`
}

var evidenceLabels = map[analysis.FindingKind]string{
	analysis.LaunchBound:       "where the launches lag most",
	analysis.HostGap:           "the longest gap",
	analysis.SyncStall:         "where the waits cost most",
	analysis.PageableCopy:      "the longest pageable copy",
	analysis.ExposedCollective: "the longest collective",
	analysis.Straggler:         "the longest wait",
	analysis.Contention:        "the most blocked request",
}

func (r *Report) pageFindings(timeline *pageTimeline) (table pageTable[pageFinding]) {
	for _, group := range r.FindingGroups() {
		text := r.describeFinding(group.Finding)
		row := pageFinding{
			Kind: group.Kind, Time: group.Time, Title: safetext.Clean(text.title),
			Text: safetext.Clean(text.evidence + " " + r.alsoOn(group)), Remedy: text.remedy,
		}
		for _, f := range append([]analysis.Finding{group.Finding}, group.Others...) {
			evidence, ok := evidenceOf(f, timeline)
			if len(group.Others) > 0 {
				evidence.Button = safetext.Clean(r.deviceName(f.Device))
			}
			if ok && len(row.Evidence) < maxEvidence {
				row.Evidence = append(row.Evidence, evidence)
			}
		}
		if len(row.Evidence) == 0 {
			row.Text += " The timeline does not have the worst instance."
		}
		table.add(row)
	}
	table.Note = strings.Join(r.idleNotes(), " ")
	return table
}

// evidenceOf reports false if the timeline was full before the worst instance.
func evidenceOf(f analysis.Finding, timeline *pageTimeline) (pageEvidence, bool) {
	device := timeline.deviceGroup(f.WorstDevice)
	if device == analysis.None || !f.Worst.Valid || f.Worst.Start > timeline.Groups[device].process.Times.End {
		return pageEvidence{}, false
	}
	origin := timeline.Groups[device].Origin.value
	e := pageEvidence{
		Button: "Show", Label: evidenceLabels[f.Kind], From: f.Worst.Start - origin, To: f.Worst.End - origin,
		Device: device, Threads: timeline.threadGroup(f.WorstDevice.Process), SelectIn: device,
	}
	if f.Kind == analysis.LaunchBound || f.Kind == analysis.HostGap || f.Kind == analysis.SyncStall {
		// The GPU ran nothing then, so the cause is on a thread.
		if e.SelectIn, e.Name = e.Threads, safetext.Clean(cmp.Or(f.Place.Call, f.Place.Range)); e.Name == "" {
			e.SelectIn = analysis.None
		}
	}
	return e, true
}
