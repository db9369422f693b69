package correlate

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/idle"
)

// A Sink consumes a correlator's records, those of unsampled scopes too.
//
// Records and their Owner are reused, so a sink copies what it keeps and changes
// nothing. It may keep a *Name, *Stack, *OpSpec, *Device, *Scope, *Account or
// *Participant, and any Attributes or Blockers.
// Times are on the source's timeline; the scope's WallOffset makes them Unix time.
//
// Records come in host order: a launch when its call began, and
// a range when it ends. All the records of a scope come before that scope is finished.
type Sink interface {
	Launch(*Launch)
	Range(*Range)
	Mark(*Mark)
	Allocation(*Allocation)

	// Settled ends a step of the correlator, with the scopes that finished in it, if
	// any. Their Summaries and Shares are complete, and are valid until it returns.
	Settled(progress Progress, finished []*Scope)
}

// Progress says how far a correlator has got.
type Progress struct {
	Now     int64 // the time of the latest host event that was replayed, or later
	Settled int64 // all that was launched before this time has been given to the sinks
	Swept   int64 // all that started before this time too, unless it is late; math.MaxInt64 at the end
	Live    bool  // the source is a running process, not a recording
}

// A Method is how an owner was found. The methods run from most to least certain.
type Method uint8

// The methods.
const (
	ByID Method = iota
	ByThread
	ByProcess
	NoMethod
)

func (m Method) String() string { return [...]string{"id", "thread", "process", "none"}[m] }

// An Owner is the place in a scope to which a record belongs.
type Owner struct {
	Scope  *Scope
	Span   trace.SpanID // that of the innermost range, or else the scope's Root
	Stack  *Stack       // the ranges around it within the scope; nil if none, and in a late scope
	Method Method

	claim uint64 // the range id that the claims of work launched here carry
}

// A Launch is a call with the operations that it launched. Either may be missing. What is
// reported late, such as further nodes of a graph, comes in another Launch.
type Launch struct {
	Owner       *Owner
	Correlation uint64
	Call        *Call       // the outermost, or nil if it was not recorded
	NewCalls    []Call      // Call, unless an earlier Launch had it, and then the calls that it made
	Ops         []Operation // by start

	// Host says what led up to the launch, which tells why the device was idle before the
	// first operation. The host cannot have held up the others. It means nothing if there are no Ops.
	Host idle.Launch
}

// An Operation is a kernel, copy, memset or whole graph that ran on a device.
type Operation struct {
	*OpSpec
	Start, End int64
	Bytes      uint64
	attributes *[]attribute.KeyValue // Live operations have none, so they spend one word on it.
}

// Attributes returns those that the source gave.
func (o *Operation) Attributes() []attribute.KeyValue {
	if o.attributes == nil {
		return nil
	}
	return *o.attributes
}

// Duration returns the operation's device time.
func (o *Operation) Duration() int64 { return o.End - o.Start }

// IsSlowPageableCopy reports whether pinned memory would make the operation faster.
func (o *Operation) IsSlowPageableCopy() bool { return o.Pageable && o.Duration() >= idle.SlowCopy }

// A Call is one call of the runtime or driver API.
type Call struct {
	Name        *Name
	Owner       *Owner
	ID          trace.SpanID
	CallerID    trace.SpanID // of the call that made this one, or zero
	Start, End  int64
	Correlation uint64
	Thread      int64
	Status      uint32
}

// A Range is a range that has ended, or one segment of a range that stays open.
type Range struct {
	Name       *Name
	Owner      *Owner // what is around it; nil on the range of a scope
	Stack      *Stack // the stack of what is directly inside it
	ID         trace.SpanID
	Start, End int64
	Thread     int64
	Attributes []attribute.KeyValue
	Segment    int32 // counts from 1 if the range was cut, and is 0 otherwise
	Unclosed   bool  // the program never ended it
}

// A Mark is an instant that the program named.
type Mark struct {
	Name       *Name
	Owner      *Owner
	Time       int64
	Thread     int64
	Attributes []attribute.KeyValue
}

// An Allocation is device memory taken or given back.
type Allocation struct {
	Owner  *Owner
	Device *Device
	Time   int64
	Bytes  int64 // negative for a free
	Thread int64

	// Late means that it came after its call was placed, or after its scope finished.
	// Its range may then have been given to the sinks already.
	Late bool
}

// An Interval is the stretch of time that covers all that was added to it. The zero
// Interval covers nothing.
type Interval struct {
	Start, End int64
	Valid      bool
}

// Cover extends i to include a stretch of time.
func (i *Interval) Cover(start, end int64) {
	if !i.Valid {
		*i = Interval{start, end, true}
		return
	}
	i.Start, i.End = min(i.Start, start), max(i.End, end)
}

// Merge extends i to include other.
func (i *Interval) Merge(other Interval) {
	if other.Valid {
		i.Cover(other.Start, other.End)
	}
}

// Duration returns the length of i.
func (i Interval) Duration() int64 { return i.End - i.Start }
