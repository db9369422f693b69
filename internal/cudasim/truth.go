package cudasim

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unsafe"
)

// Counts is the ground truth so far.
type Counts struct {
	// What the GPU was given, traced or not.
	Kernels, Copies, Memsets int
	Busy                     time.Duration // the sum of their durations
	Calls                    int           // API calls

	// Records of operations. Once all are flushed, Recorded = Delivered + Stranded + Stolen.
	Recorded  int // written to a buffer
	Delivered int // given to the completion callback, where a reader can reach them
	Stranded  int // behind a record of an unknown kind
	Stolen    int // given to the Rival

	Dropped                 int // records of any kind that were never written
	Zeroed, Inverted, Early int // operations whose times a setting spoiled
	Unfinished              int // delivered with no times by a forced flush
	Misattributed           int // graph nodes with another launch's correlation id

	BuffersRequested, BuffersCompleted int
	Flushes, ForcedFlushes             int // Flushes counts both
	Pushes, Pops                       int // of external correlation ids
	Hung                               int // calls that Hang is blocking now
	CallsAfterFatal                    int // calls of CUPTI after FatalError
	Violations                         int // broken rules

	EnabledKinds     uint64 // bit n is activity kind n
	PerThreadBuffers bool

	// CPU is what the simulator spent in finished Bulk and Sequence calls and in delivering
	// buffers, apart from the buffer callbacks. A benchmark subtracts it.
	CPU time.Duration
}

// Ops returns the number of operations of all kinds.
func (c Counts) Ops() int { return c.Kernels + c.Copies + c.Memsets }

// Counts reads the counters, one after another.
func (g *GPU) Counts() Counts {
	n := func(name string) int { return int(g.get(name)) }
	return Counts{
		Kernels: n("kernels"), Copies: n("copies"), Memsets: n("memsets"),
		Busy: time.Duration(g.get("busy_ns")), Calls: n("calls"),
		Recorded: n("recorded"), Delivered: n("delivered"), Stranded: n("stranded"), Stolen: n("stolen"),
		Dropped: n("dropped"), Zeroed: n("zeroed"), Inverted: n("inverted"), Early: n("early"),
		Unfinished: n("unfinished"), Misattributed: n("misattributed"),
		BuffersRequested: n("buffers_requested"), BuffersCompleted: n("buffers_completed"),
		Flushes: n("flushes"), ForcedFlushes: n("forced_flushes"),
		Pushes: n("pushes"), Pops: n("pops"), Hung: n("hung"), Violations: n("violations"),
		CallsAfterFatal: n("calls_after_fatal"),
		EnabledKinds:    uint64(g.get("enabled_kinds")), PerThreadBuffers: n("per_thread_buffers") != 0,
		CPU: time.Duration(g.get("cpu_ns")),
	}
}

// Truth is what really happened to an operation, whatever CUPTI reported.
type Truth struct {
	Op                         // with the stream as CUPTI numbers it
	Launched, Start, End int64 // Unix nanoseconds
	CorrelationID        uint32
	ThreadID             uint32
	ExternalID           uint64 // the top of the thread's CUSTOM2 stack, or 0
}

// cTruth is cudasim_truth.
type cTruth struct {
	op                      cOp
	launched, start, end    int64
	externalID              uint64
	correlationID, threadID uint32
}

// Truth returns the operations launched while [KeepTruth] was on, in order of launch.
func (g *GPU) Truth() []Truth {
	log := make([]cTruth, g.readTruth(nil, 0))
	g.readTruth(log, len(log))
	out := make([]Truth, len(log))
	for i, t := range log {
		out[i] = Truth{t.op.toGo(), t.launched, t.start, t.end, t.correlationID, t.threadID, t.externalID}
	}
	return out
}

// ReadTruth returns the operations in a [Config.TruthFile], in order of launch. Each
// has its kind, name, times, correlation id and thread.
func ReadTruth(path string) ([]Truth, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var log []Truth
	for line := range strings.Lines(string(text)) {
		var t Truth
		numbers, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if _, err := fmt.Sscan(numbers, &t.Kind, &t.CorrelationID, &t.ThreadID, &t.Launched, &t.Start, &t.End); err != nil {
			return nil, fmt.Errorf("cudasim: %s has the line %q: %w", path, line, err)
		}
		t.Name, t.Duration = name, time.Duration(t.End-t.Start)
		log = append(log, t)
	}
	return log, nil
}

// goString views a C string that is never freed.
func goString(address uintptr) string {
	if address == 0 {
		return ""
	}
	p, n := *(**byte)(unsafe.Pointer(&address)), 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return unsafe.String(p, n)
}
