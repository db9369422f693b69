package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
)

// WriteChrome writes the timeline as a Chrome trace, shaped like the PyTorch
// profiler's. Importing it gives the same operations.
func (r *Report) WriteChrome(w io.Writer) error {
	if r.Timeline == nil {
		return errNoTimeline
	}
	c := &chromeWriter{Timeline: r.Timeline, out: bufio.NewWriter(w), pids: map[int64]bool{}}
	c.writeHeader(r.Title, r.notices())
	for _, p := range c.Processes {
		c.writeProcess(p)
	}
	c.print("\n]}\n")
	if c.err != nil {
		return c.err
	}
	return c.out.Flush()
}

type chromeWriter struct {
	*analysis.Timeline
	out     *bufio.Writer
	err     error
	written bool

	base      int64 // Unix nanoseconds
	pids      map[int64]bool
	lastPID   int64
	lastFlow  int
	sortIndex int
}

type args = map[string]any

type chromeEvent struct {
	Phase    string  `json:"ph"`
	Category string  `json:"cat,omitempty"`
	Name     string  `json:"name"`
	ID       int     `json:"id,omitempty"`
	Binding  string  `json:"bp,omitempty"`
	Scope    string  `json:"s,omitempty"`
	Time     micros  `json:"ts"`
	Duration *micros `json:"dur,omitempty"`
	place
	Args args `json:"args,omitempty"`
}

// A place is one track of the viewer.
type place struct {
	PID int64 `json:"pid"`
	TID int64 `json:"tid"`
}

// micros holds nanoseconds, and writes them as microseconds with no rounding.
type micros int64

func (ns micros) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, "%d.%03d", ns/1000, ns%1000), nil
}

// print leaves an error for Flush to return.
func (c *chromeWriter) print(text string) { _, _ = c.out.WriteString(text) }

func (c *chromeWriter) encode(value any) {
	text, err := json.Marshal(value)
	if c.err == nil {
		c.err = err
	}
	c.print(string(text))
}

func (c *chromeWriter) write(e chromeEvent) {
	if c.written {
		c.print(",")
	}
	c.written = true
	c.print("\n")
	c.encode(e)
}

// writeHeader counts times from the first event, since viewers read them as floats.
func (c *chromeWriter) writeHeader(title string, notices []string) {
	c.base = c.Times.Start
	fmt.Fprintf(c.out, `{"schemaVersion":1,"displayTimeUnit":"ns","baseTimeNanoseconds":%d`, c.base)
	field := func(name string, value any) {
		fmt.Fprintf(c.out, ",\n%q:", name)
		c.encode(value)
	}
	field("traceName", title)
	if len(notices) > 0 {
		field("INFO", notices)
	}
	field("deviceProperties", c.deviceProperties())
	if len(c.Processes) == 1 && c.Processes[0].HasRank {
		field("distributedInfo", renamed(c.Processes[0].Resource.Attributes(), distributedArgs))
	}
	c.print(",\n\"traceEvents\":[")
}

func (c *chromeWriter) deviceProperties() []args {
	models := map[uint32]string{}
	for _, p := range c.Processes {
		for _, track := range p.Tracks {
			if track.Model != "" {
				models[track.Device] = track.Model
			}
		}
	}
	devices := []args{}
	for _, id := range slices.Sorted(maps.Keys(models)) {
		devices = append(devices, args{"id": id, "name": models[id]})
	}
	return devices
}

// newProcess names a group of tracks. It keeps the wanted pid unless another group has that.
func (c *chromeWriter) newProcess(wanted int64, name string) int64 {
	const aboveRealPIDs = 1 << 23
	pid := wanted
	for c.pids[pid] {
		c.lastPID++
		pid = aboveRealPIDs + c.lastPID
	}
	c.pids[pid] = true
	c.sortIndex++
	c.write(chromeEvent{Phase: "M", Name: "process_name", place: place{PID: pid}, Args: args{"name": name}})
	c.write(chromeEvent{Phase: "M", Name: "process_sort_index", place: place{PID: pid}, Args: args{"sort_index": c.sortIndex}})
	return pid
}

func (c *chromeWriter) writeProcess(p *analysis.ProcessTimeline) {
	pid := c.newProcess(max(p.PID, 1), processName(p.Process))
	devices := map[uint32]int64{}
	callPlaces := map[int]place{}
	const aboveRealThreads = 1 << 30
	spareTID := int64(aboveRealThreads)
	for _, track := range p.Tracks {
		at := place{pid, track.ID}
		if track.OnGPU() {
			if _, ok := devices[track.Device]; !ok {
				devices[track.Device] = c.newProcess(int64(track.Device), groupName(c.Timeline, p, track))
			}
			at.PID = devices[track.Device]
		}
		for n, events := range nestedRows(c.Timeline, track) {
			name := trackName(track.TrackID)
			// Perfetto takes an id that is not a uint32 for the main thread. The track's name keeps the real one.
			if n > 0 || track.Kind == analysis.SummaryTrack || track.ID != int64(uint32(track.ID)) {
				spareTID++
				at.TID = spareTID
			}
			if n > 0 {
				name += fmt.Sprintf(" (overlap %d)", n)
			}
			c.write(chromeEvent{Phase: "M", Name: "thread_name", place: at, Args: args{"name": name}})
			for _, i := range events {
				out := kinetoEvent(c.Timeline, i)
				if len(c.Processes) > 1 && track.OnGPU() {
					out.Args[processArg] = pid
				}
				c.writeEvent(out, c.Events[i], at)
				if c.TemplateOf(i).Kind == analysis.CallEvent {
					callPlaces[i] = at
				} else if from, ok := callPlaces[c.Parents[i]]; ok && track.Kind == analysis.StreamTrack {
					c.writeArrow(c.Parents[i], from, i, at)
				}
			}
		}
	}
}

func (c *chromeWriter) writeEvent(out chromeEvent, e analysis.Event, at place) {
	out.place, out.Time = at, micros(e.Start-c.base)
	if out.Phase == "X" {
		out.Duration = new(micros(e.End - e.Start))
	}
	c.write(out)
}

// writeArrow gives each arrow an id of its own: a graph's kernels share a correlation id, and so may processes.
func (c *chromeWriter) writeArrow(launch int, from place, operation int, to place) {
	c.lastFlow++
	arrow := chromeEvent{Phase: "s", Category: "ac2g", Name: "ac2g", ID: c.lastFlow, place: from, Time: micros(c.Events[launch].Start - c.base)}
	c.write(arrow)
	arrow.Phase, arrow.Binding, arrow.place, arrow.Time = "f", "e", to, micros(c.Events[operation].Start-c.base)
	c.write(arrow)
}
