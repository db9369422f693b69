package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// maxPlaceColumns keeps the name of a range from burying the sentence around it.
const maxPlaceColumns = 80

// A findingText is a finding in words. Each part is whole sentences.
type findingText struct{ title, evidence, remedy string }

func (t findingText) String() string { return t.title + " " + t.evidence + " Remedy: " + t.remedy }

// describeFinding puts a finding into words, for every output.
func (r *Report) describeFinding(f analysis.Finding) findingText {
	device, count := r.deviceName(f.Device), uint64(f.Count)
	lost := fmt.Sprintf("%s (%s of its time)", formatDuration(f.Time), formatPercent(f.Time, f.Of))
	each := formatDuration(f.Time / max(f.Count, 1))
	switch f.Kind {
	case analysis.LaunchBound:
		return findingText{
			"The host launches work more slowly than the GPU runs it.",
			fmt.Sprintf("%s was idle for %s, in %s of %s on average, between kernels of %s on average.",
				device, lost, plural(count, "gap"), each, formatDuration(f.Ops.Mean())),
			"Launch fewer and larger kernels: use CUDA graphs, fuse operators (torch.compile), or raise the batch size. " +
				"A profiler slows the host too, so check the gain without one.",
		}
	case analysis.HostGap:
		evidence := fmt.Sprintf("%s was idle for %s, in %s%s.", device, lost, plural(count, "long gap"), hostGapPlaces(f))
		if longest := f.Worst.Duration(); count > 1 && 2*longest > f.Time {
			evidence += " One gap alone took " + formatDuration(longest) + "."
		}
		return findingText{"The GPU idles during long work on the host.", evidence, hostGapRemedy(f.Place)}
	case analysis.SyncStall:
		often := ""
		if f.Scopes > 0 {
			often = fmt.Sprintf(", about %d times in a step", (f.Count+f.Scopes/2)/f.Scopes)
		}
		return findingText{
			"The host waits for the GPU again and again, and the GPU then waits for the host.",
			fmt.Sprintf("%s was idle for %s after %s%s%s.", device, lost, plural(count, "wait"), placePhrase(f.Place), often),
			"Keep values on the GPU, and read them back once in a step. Look for .item(), .cpu(), nonzero, printed tensors and calls to synchronize.",
		}
	case analysis.PageableCopy:
		size := ""
		if f.Ops.Bytes > 0 {
			size = fmt.Sprintf(", which moved %s at %s/s", formatBytes(float64(f.Ops.Bytes)), formatBytes(f.Ops.BytesPerSecond()))
		}
		return findingText{
			"Copies of pageable memory hold up the work.",
			fmt.Sprintf("%s ran no kernel for %s because of %s%s%s.", device, lost, countOf(count, "copy", "copies"), placePhrase(f.Place), size),
			"Pin the host memory (pin_memory=True, cudaMallocHost), and copy ahead of time on another stream (non_blocking=True).",
		}
	case analysis.ExposedCollective:
		waiting := "Some of that may be waiting for other ranks, which only their recordings can show."
		if f.HasWait {
			waiting = "Waiting for the other recorded ranks is not counted."
		}
		return findingText{
			"No computation hides the communication.",
			fmt.Sprintf("%s ran collectives and no other kernel for %s, in %s. %s", device, lost, plural(count, "collective"), waiting),
			"Overlap communication with computation, send less (lower precision, gradient accumulation), or spread over fewer GPUs or faster links.",
		}
	case analysis.Straggler:
		return r.describeStraggler(f)
	}
	blocker := ""
	if f.Place.Range != "" {
		blocker = fmt.Sprintf(" They spent %s of it behind %s.", formatDuration(f.PlaceTime), quoted(f.Place.Range))
	}
	return findingText{
		"Requests wait behind one another.",
		fmt.Sprintf("On %s, %s of %s were blocked for %s in all, which is %s of the time of all requests.%s",
			device, formatCount(count), plural(uint64(f.Scopes), "request"), formatDuration(f.Time), formatPercent(f.Time, f.Of), blocker),
		"Batch requests together, split long ones or give them a stream of lower priority, or add a GPU.",
	}
}

func (r *Report) describeStraggler(f analysis.Finding) findingText {
	name := r.deviceName(f.Device)
	if f.Device.Process.HasRank && r.ManyProcesses {
		name = processName(f.Device.Process)
	}
	text := findingText{
		title: "The other ranks wait for " + name + ".",
		evidence: fmt.Sprintf("It came last to %s of %s, in which each other rank waited %s on average (%s of its time).",
			formatCount(uint64(f.Count)), plural(f.Ops.Count, "collective"), formatDuration(f.Time), formatPercent(f.Time, f.Of)),
	}
	if 2*f.ExtraWork >= f.Time {
		text.evidence += " Its kernels ran " + formatDuration(f.ExtraWork) + " longer than theirs."
		text.remedy = "Balance the work between the ranks, and check that GPU's clocks, temperature and other users."
	} else {
		text.evidence += " Its kernels do not explain that, so its host is late."
		text.remedy = "Find what that rank does before the collective: its input, logging, checkpoints, garbage collection, or a CPU that it shares."
	}
	return text
}

func hostGapPlaces(f analysis.Finding) string {
	where := func(p analysis.Place) string { return cmp.Or(placePhrase(p), " outside any range") }
	if f.PlaceTime == f.Time {
		return "," + where(f.Place)
	}
	text := ": " + formatDuration(f.PlaceTime) + where(f.Place)
	for _, other := range f.OtherPlaces {
		text += ", " + formatDuration(other.Time) + where(other.Place)
	}
	return text
}

// idleNotes tell of much idle time that no finding can, so that it does not pass for health.
func (r *Report) idleNotes() []string {
	var notes []string
	use := r.AllDevices.Use
	for _, part := range []struct {
		time int64
		text string
	}{
		{use.Queued, "work had been launched and did not start. The host is not the cause: it is another process, " +
			"an event, work that was not recorded, or the pauses between very short kernels."},
		{use.Unexplained(), "nothing shows a cause. If the host was at work, put ranges around that work."},
		{use.WithoutWork, "no request was open."},
	} {
		if analysis.Matters(part.time, use.Window) {
			notes = append(notes, fmt.Sprintf("For %s of idle time (%s of all), %s", formatDuration(part.time), formatPercent(part.time, use.Window), part.text))
		}
	}
	return notes
}

func hostGapRemedy(p analysis.Place) string {
	switch call := p.Call; {
	case strings.Contains(strings.ToLower(call), "alloc") || strings.Contains(call, "Free") || strings.Contains(call, "Create"):
		return "Make memory, streams and events once and reuse them, or leave the warm-up out of the recording."
	case strings.Contains(call, "Module") || strings.Contains(call, "Library") || strings.Contains(call, "LaunchKernel"):
		return "Kernels are loaded when they are first used. Warm up before serving or recording."
	case strings.Contains(p.Range+p.Outer, "DataLoader"):
		return "Load the next batch while the GPU works: raise num_workers and prefetch_factor, or make each sample cheaper."
	case p.Range == "":
		return "Put ranges around the host's work to see what it is, and then do it while the GPU is busy."
	}
	return "Make that work faster, or do it ahead of time on another thread while the GPU is busy."
}

func quoted(name string) string { return `"` + safetext.Cut(name, maxPlaceColumns) + `"` }

// placePhrase is such as ` in "aten::item" within "loss"`, or empty.
func placePhrase(p analysis.Place) string {
	var parts []string
	if p.Call != "" {
		parts = append(parts, safetext.Cut(p.Call, maxPlaceColumns))
	}
	for _, name := range []string{p.Range, p.Outer} {
		if name != "" {
			parts = append(parts, quoted(name))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " in " + strings.Join(parts, " within ")
}

// alsoOn names the other devices of a group in a sentence, or is empty.
func (r *Report) alsoOn(group analysis.FindingGroup) string {
	const maxNamed = 3
	if len(group.Others) == 0 {
		return ""
	}
	var names []string
	for _, f := range group.Others[:min(len(group.Others), maxNamed)] {
		names = append(names, r.deviceName(f.Device)+" ("+formatDuration(f.Time)+")")
	}
	if more := len(group.Others) - maxNamed; more > 0 {
		names = append(names, "and "+formatCount(uint64(more))+" more")
	}
	return "The same holds for " + strings.Join(names, ", ") + "."
}

// rankNotices says why the waits of ranks are unknown or incomplete.
func (r *Report) rankNotices() []string {
	var notices []string
	m := r.Matching
	if m.Present < m.Expected {
		notices = append(notices, fmt.Sprintf("Only %d of %d ranks are here. Waits are measured against these alone, and the slowest rank may be one that is missing.", m.Present, m.Expected))
	}
	if m.AreOutOfStep() {
		notices = append(notices, "The ranks may not match: many of their collectives did not end together, whatever the offset between their clocks. Read the waits with care.")
	}
	for _, unmatched := range []struct {
		count uint64
		why   string
	}{
		{m.Mismatched, "the ranks do not match: they did not all record the same collectives in the same steps"},
		{m.Repeated, "two recordings have the same rank and step; import one run at a time"},
		{m.Ambiguous, "nothing says which process group, batch or communicator they belong to"},
	} {
		if unmatched.count > 0 && len(r.Devices) > 1 {
			notices = append(notices, fmt.Sprintf("No wait is known for %s, because %s.", plural(unmatched.count, "collective kernel"), unmatched.why))
		}
	}
	return notices
}
