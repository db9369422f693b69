// Package eventstore holds a recording in memory and replays it in time order.
//
// Recordings are not sorted, and may give their origin last, so a reader has to
// finish before anything can be mapped. The records here have no pointers, and
// whatever repeats is stored once, which keeps them small and cheap to collect.
package eventstore

import (
	"errors"
	"fmt"
	"math"
	"regexp"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	// MaxName is the longest name, in bytes, that a recording may hold. That of a batch lists its members.
	MaxName = 4 << 20

	// MaxTime bounds times and origins, so that their sum cannot overflow.
	MaxTime = 4e18

	// Unclosed is the End of a range that was still open when recording stopped.
	Unclosed = math.MaxInt64
)

// ErrLimit is matched by errors that refuse an input for its size or depth.
var ErrLimit = errors.New("over a limit")

// ErrDamaged is for a source to wrap when its data stops early, as a broken gzip
// stream does. A reader then imports what came before, with a warning.
var ErrDamaged = errors.New("damaged")

// ErrNameSize refuses a name longer than MaxName.
var ErrNameSize = fmt.Errorf("%w: a name is longer than %d MiB", ErrLimit, MaxName>>20)

// A ForeignError refuses a file that is sound, but is not a recording in a format that can
// be read. A search of a folder skips such a file, and does not fail.
type ForeignError string

func (e ForeignError) Error() string { return string(e) }

// A Format is a kind of recording, as gpu.recording.format names it.
type Format string

// The formats that can be read.
const (
	Kineto Format = "kineto"
	Nsys   Format = "nsys"
	XPlane Format = "xplane"
)

// A Recording is the content of one file.
type Recording struct {
	Format    Format
	Service   string     // the service.name of its spans, unless the user sets one
	Processes []*Process // those with any event, by process id
	Warnings  []string   // may hold text from the file
	Partial   bool       // some of the file is missing or could not be read

	// LacksOperations says that a warning tells of GPU work which is missing, or was not understood.
	LacksOperations bool
}

// Last returns the time at which the recording ends, or 0 if it has no events.
func (r *Recording) Last() int64 {
	var last int64
	for _, p := range r.Processes {
		last = max(last, p.Last)
	}
	return last
}

// A Process is the activity of one process, ready to replay. Its events are sorted and
// have Unix times, and at least one of them has a time.
type Process struct {
	// Attributes is the allow-listed metadata for the process's resource.
	Attributes []attribute.KeyValue

	// Fingerprint seeds the trace and span ids. It depends on the events and the
	// attributes, but not on how the file spells them.
	Fingerprint [32]byte

	// Content depends only on the names and times of the events. It stays the same when
	// a tool merges recordings and gives their processes and threads other ids.
	Content uint64

	// First and Last bound its events, in Unix nanoseconds.
	First, Last int64

	events *Events
	tables *Tables
	steps  []step // in the order of their ranges
	losses []activity.Loss
}

// Rank returns the process's rank, if the recording gives it.
func (p *Process) Rank() (rank int64, ok bool) { return p.number(attr.Rank) }

func (p *Process) number(key attribute.Key) (int64, bool) {
	for _, kv := range p.Attributes {
		if kv.Key == key {
			return kv.Value.AsInt64(), true
		}
	}
	return 0, false
}

func (p *Process) addLoss(reason anomaly.Reason, count int) {
	if count > 0 {
		p.losses = append(p.losses, activity.Loss{Reason: string(reason), Count: uint64(count)})
	}
}

// Operations returns how many GPU operations the process has.
func (p *Process) Operations() int { return len(p.events.Ops) }

// Events is what a reader found for one process, in any order. Times are
// nanoseconds from the recording's origin, within ±MaxTime.
type Events struct {
	Ranges      []Range
	Calls       []Call
	Ops         []Op
	Allocations []activity.Allocation
	Devices     []activity.Device
	Attributes  []attribute.KeyValue

	// Steps has the numbers of the ranges that the file itself declares to be steps.
	Steps map[RangeKey]int64
}

// Append is append for a list of events. It doubles a full list, where append would copy
// a long one for each further quarter, and so leave four times its size to the collector.
func Append[T any](list []T, event T) []T {
	if len(list) == cap(list) {
		list = append(make([]T, 0, max(2*len(list), 1)), list...)
	}
	return append(list, event)
}

// AddStep adds a range that the file declares to be a step.
func (e *Events) AddStep(r Range, number int64) {
	if e.Steps == nil {
		e.Steps = map[RangeKey]int64{}
	}
	e.Steps[RangeKey{r.Thread, r.Order}] = number
	e.Ranges = Append(e.Ranges, r)
}

// A Range is a push/pop range, a start/end range or a mark.
type Range struct {
	Start, End   int64
	Thread       int64
	Name, Domain Text
	Attributes   AttributeSet
	Order        uint32             // of two ranges with the same times, the lower is outside
	ExternalID   uint32             // by which calls and operations may name the range, or 0
	Kind         activity.RangeKind // Push, Start or Mark
}

// A Call is the stored form of an activity.Call.
type Call struct {
	Start, End  int64
	Thread      int64
	Correlation uint64
	Name        Text
	Status      uint32
	ExternalID  uint32 // of the range that the call was made in, or 0
}

// An Op is the stored form of an activity.Op.
type Op struct {
	Start, End  int64
	Correlation uint64
	Name        Text // of a kernel
	Info        OpInfoID

	launched int64 // when it was launched, or failing that when it started
}

// An OpInfo is the part of an activity.Op, apart from its name, that repeats from one launch to the next.
type OpInfo struct {
	Bytes        uint64
	Grid, Block  [3]uint32
	Device       uint32
	Stream       uint32
	GraphID      uint32
	SharedMemory uint32
	Attributes   AttributeSet
	Registers    uint16
	Kind         activity.OpKind
	Direction    activity.Direction
	Pageable     bool
	Migration    bool
}

var callSuffix = regexp.MustCompile(`(_v\d+|_ptsz|_ptds)+$`)

// CallName removes the version and default-stream suffixes of an API function.
func CallName(name string) string { return callSuffix.ReplaceAllString(name, "") }
