package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// WriteChrome writes the timeline as a Chrome trace, shaped like the PyTorch
// profiler's. Importing it gives the same operations.
func (r *Report) WriteChrome(w io.Writer) error {
	if r.timeline == nil {
		return errNoTimeline
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &chromeWriter{layout: r.timeline.layout(), out: bufio.NewWriter(w), pids: map[int64]bool{}}
	c.writeHeader(r.title, r.notices())
	for _, p := range c.processes {
		c.writeProcess(p)
	}
	c.print("\n]}\n")
	if c.err != nil {
		return c.err
	}
	return c.out.Flush()
}

type chromeWriter struct {
	*layout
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
	whole := emptyInterval
	for _, p := range c.processes {
		whole.cover(p.start, p.end)
	}
	if whole != emptyInterval {
		c.base = whole.start
	}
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
	if len(c.processes) == 1 {
		if process := attributes(c.processes[0].resource.Attributes()); process.has(attr.Rank) {
			field("distributedInfo", renamed(process, distributedArgs))
		}
	}
	c.print(",\n\"traceEvents\":[")
}

func (c *chromeWriter) deviceProperties() []args {
	models := map[int64]string{}
	for _, p := range c.processes {
		for _, lane := range p.lanes {
			if model := c.modelOf(lane); model != "" {
				models[lane.device] = model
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

func (c *chromeWriter) writeProcess(p *process) {
	pid := c.newProcess(max(attributes(p.resource.Attributes()).number(attr.ProcessID), 1), processName(p.resource))
	devices := map[int64]int64{}
	places := map[int]place{}
	const aboveRealThreads = 1 << 30
	spareTID := int64(aboveRealThreads)
	for _, lane := range p.lanes {
		at := place{pid, lane.id}
		if lane.onGPU() {
			if _, ok := devices[lane.device]; !ok {
				devices[lane.device] = c.newProcess(lane.device, c.groupOf(lane))
			}
			at.PID = devices[lane.device]
		}
		for n, events := range c.untangle(lane) {
			name := lane.name()
			if n > 0 || lane.kind == summaries {
				spareTID++
				at.TID = spareTID
			}
			if n > 0 {
				name += fmt.Sprintf(" (overlap %d)", n)
			}
			c.write(chromeEvent{Phase: "M", Name: "thread_name", place: at, Args: args{"name": name}})
			for _, i := range events {
				places[i] = at
				c.writeEvent(i, at, pid)
				if launch := c.parents[i]; lane.kind == stream && launch != none && c.kindOf(launch) == kindCall {
					c.writeArrow(launch, places[launch], i, at)
				}
			}
		}
	}
}

func (c *chromeWriter) writeEvent(i int, at place, pid int64) {
	e := c.events[i]
	out := c.kinetoEvent(e)
	out.place, out.Time = at, micros(e.start-c.base)
	if out.Phase == "X" {
		out.Duration = new(micros(e.end - e.start))
	}
	if len(c.processes) > 1 && c.tracks.values[e.track].onGPU() {
		out.Args[processArg] = pid
	}
	c.write(out)
}

// writeArrow gives each arrow an id of its own: a graph's kernels share a correlation id, and so may processes.
func (c *chromeWriter) writeArrow(launch int, from place, operation int, to place) {
	c.lastFlow++
	arrow := chromeEvent{Phase: "s", Category: "ac2g", Name: "ac2g", ID: c.lastFlow, place: from, Time: micros(c.events[launch].start - c.base)}
	c.write(arrow)
	arrow.Phase, arrow.Binding, arrow.place, arrow.Time = "f", "e", to, micros(c.events[operation].start-c.base)
	c.write(arrow)
}

// untangle spreads a lane over tracks, since Perfetto drops a slice that overlaps
// another without nesting in it. A thread's first track keeps the calls and the
// ranges that own them.
func (l *layout) untangle(lane lane) [][]int {
	if lane.onGPU() {
		return l.rows(lane)
	}
	isParent := map[int]bool{}
	for _, i := range lane.events {
		isParent[l.parents[i]] = true
	}
	tracks := [][]int{nil}
	open := [][]int64{nil} // the ends of each track's open slices
	for at, i := range lane.events {
		e := l.events[i]
		// A range that covers others and is the parent of none was started, not pushed.
		n := 0
		if l.kindOf(i) == kindRange && !isParent[i] && at+1 < len(lane.events) && l.events[lane.events[at+1]].start < e.end {
			n = 1
		}
		for ; ; n++ {
			if n == len(tracks) {
				tracks, open = append(tracks, nil), append(open, nil)
			}
			for len(open[n]) > 0 && open[n][len(open[n])-1] <= e.start {
				open[n] = open[n][:len(open[n])-1]
			}
			if len(open[n]) == 0 || open[n][len(open[n])-1] >= e.end || n == maxRows-1 {
				break
			}
		}
		tracks[n], open[n] = append(tracks[n], i), append(open[n], e.end)
	}
	return tracks
}
