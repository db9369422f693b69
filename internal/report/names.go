package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// processName describes a process, as in "train.py 4711" or "rank 3".
func processName(p analysis.Process) string {
	name := cmp.Or(p.Name, "process")
	switch {
	case p.HasRank:
		name = fmt.Sprintf("rank %d", p.Rank)
	case p.HasPID:
		name = fmt.Sprintf("%s %d", name, p.PID)
	}
	if p.Qualifier != "" {
		name += " (" + p.Qualifier + ")"
	}
	return name
}

// gpuName is "GPU 0", after the name of its process if that is asked for.
func gpuName(d analysis.DeviceID, withProcess bool) string {
	name := fmt.Sprintf("GPU %d", d.ID)
	if d.ID == correlate.UnknownDevice {
		name = "further GPUs"
	}
	if withProcess {
		return processName(d.Process) + " · " + name
	}
	return name
}

func (r *Report) deviceName(d analysis.DeviceID) string { return gpuName(d, r.ManyProcesses) }

var directionNames = map[activity.Direction]string{
	activity.HostToDevice:   "Host to device",
	activity.DeviceToHost:   "Device to host",
	activity.DeviceToDevice: "Device to device",
	activity.HostToHost:     "Host to host",
	activity.PeerToPeer:     "Peer to peer",
}

func transferName(t analysis.TransferKind) string {
	if t.Memset {
		return "Memset"
	}
	name := cmp.Or(directionNames[t.Direction], "Other copies")
	if t.Migration {
		return name + ", page migration"
	}
	if t.Pageable {
		return name + ", pageable"
	}
	return name
}

// scopeName puts a step's number first if its name lacks that, since many may share the name.
func scopeName(s analysis.Scope) string {
	name := cmp.Or(s.Name, spanattr.KindOf(s.Kind))
	if s.HasStep && !strings.HasPrefix(name, "ProfilerStep#") && !strings.HasSuffix(name, fmt.Sprint(" ", s.Step)) {
		return fmt.Sprintf("#%d %s", s.Step, name)
	}
	return name
}

// accountName is such as "step · decode · model=llama tenant=acme".
func accountName(a *correlate.Account) string {
	var labels []string
	for _, label := range a.Labels {
		labels = append(labels, label.Key+"="+label.Value)
	}
	parts := slices.DeleteFunc([]string{a.Name, a.Phase, strings.Join(labels, " ")}, func(part string) bool { return part == "" })
	return cmp.Or(strings.Join(parts, " · "), "(no name or labels)")
}

func rankingHeading(r analysis.Ranking) string {
	switch {
	case r.OfWindows:
		return "Busiest windows"
	case r.OfSteps:
		return "Slowest steps"
	}
	return "Slowest scopes"
}

// restName names the last row of a list that was cut, as in "12 more".
func restName[T any](rest analysis.Rest[T]) string {
	if rest.MoreThan {
		return "over " + formatCount(rest.Count) + " more"
	}
	return formatCount(rest.Count) + " more"
}

func trackName(t analysis.TrackID) string {
	switch t.Kind {
	case analysis.ThreadTrack:
		return fmt.Sprintf("Thread %d", t.ID)
	case analysis.StreamTrack:
		return fmt.Sprintf("Stream %d", t.ID)
	case analysis.SummaryTrack:
		return "Scopes"
	}
	return "No thread"
}

// groupName names the process of a thread, or the device of a stream.
func groupName(t *analysis.Timeline, p *analysis.ProcessTimeline, track analysis.Track) string {
	if !track.OnGPU() {
		return processName(p.Process)
	}
	name := gpuName(analysis.DeviceID{Process: p.Process, ID: track.Device}, len(t.Processes) > 1)
	if track.Model != "" {
		name += " · " + track.Model
	}
	return name
}
