// Package analysis computes what the reports show, from a correlator's records. It never
// formats: package report does that.
//
// A [Collector] gathers the records of any number of processes in bounded memory, and a
// [Result] is what it has found so far. All times in a Result are Unix nanoseconds.
//
// Each process has a sink of its own (sink.go), which replays its devices' operations in
// the order in which they ran (sweep.go). That gives their wall-clock use and their idle
// gaps, and from those and the collectives of all ranks (ranks.go) come the findings.
package analysis

import (
	"cmp"
	"slices"
	"sync"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// DefaultMaxEvents is how many ranges, calls, operations, summaries and marks a timeline keeps.
const DefaultMaxEvents = 1_000_000

// Options configure a [Collector].
type Options struct {
	// Timeline keeps single events. Without it a collector holds running totals alone.
	Timeline bool

	// MaxEvents caps the timeline. Zero means DefaultMaxEvents. The totals count later
	// events all the same.
	MaxEvents int

	// Unsampled puts unsampled scopes into the timeline and the tables. The use of devices,
	// the ranks, the usage and the findings always count them, or their work would pass for idle time.
	Unsampled bool
}

// A Collector gathers the records of several correlators. It is safe for concurrent use.
type Collector struct {
	unsampled bool

	mu          sync.Mutex
	totals      *totalsBuilder
	devices     *deviceSet
	steps       stepList
	usage       usageBuilder
	profiles    *profileBuilder
	collectives collectiveMatcher
	timeline    *timelineBuilder // nil unless asked for
	sources     []source
	times       processTimes
}

// A Result is a snapshot of a collector. Later records do not change it.
type Result struct {
	Totals
	DeviceList
	Runs Runs

	Findings []Finding // most time first
	Matching Matching

	Steps        []Step // by process, and then in order
	OmittedSteps uint64 // for which there was no room
	Ranking      Ranking
	Usage        Usage
	Profiles     []Profile // most time first

	Timeline *Timeline // nil unless asked for
}

// NewCollector returns a collector with no records.
func NewCollector(opts Options) *Collector {
	c := &Collector{
		unsampled: opts.Unsampled, times: processTimes{},
		totals: newTotalsBuilder(), devices: newDeviceSet(), profiles: newProfileBuilder(),
	}
	if opts.Timeline {
		c.timeline = newTimelineBuilder(cmp.Or(opts.MaxEvents, DefaultMaxEvents))
	}
	return c
}

// NewSink returns the sink for the correlator of one more process.
func (c *Collector) NewSink() correlate.Sink { return newSink(c) }

// Result returns what has been found so far.
func (c *Collector) Result() *Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	waits := c.collectives.result()
	devices := c.devices.sorted()
	r := &Result{
		Totals: c.totals.build(), DeviceList: c.devices.build(devices, waits), Matching: waits.matching,
		Steps: c.steps.build(waits), OmittedSteps: c.steps.omitted, Runs: c.times.runs(),
	}
	r.Findings = findAll(devices, r.Devices, waits)
	r.Ranking = c.totals.ranking.build(r.Steps)
	r.Usage = c.usage.build()
	r.Profiles = c.profiles.build(r.Devices)
	r.Simulated = slices.ContainsFunc(r.Devices, Device.isSimulated)
	if c.timeline != nil {
		r.Timeline = c.timeline.build()
	}
	r.qualify(c.sources)
	return r
}
