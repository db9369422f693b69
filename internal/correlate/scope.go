package correlate

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

const (
	windowLength = int64(time.Second)

	// MaxRecentMembers caps the members that finished batches keep for their late work.
	MaxRecentMembers = rangename.MaxMembers + 64
)

// A scope that starts a trace needs a root span. These name it if the program did not.
var (
	windowName = NewName(KindRange, "gpu window")
	batchName  = NewName(KindRange, "gpu batch")
	scopeName  = NewName(KindRange, "gpu scope")
)

// A ScopeKind says what opened a scope.
type ScopeKind uint8

// The kinds of scope.
const (
	Request ScopeKind = iota
	Batch
	Step
	Window
)

// A Destination says to which service and trace some spans belong.
type Destination struct {
	Resource   *resource.Resource
	TraceID    trace.TraceID
	TraceState trace.TraceState
	TraceFlags trace.TraceFlags // those of the parent
	WallOffset int64            // what to add to a time to get Unix nanoseconds
}

// An Identity is the part of a scope that its late scopes share. It is decided when the
// scope begins, apart from the end of its Range.
type Identity struct {
	Destination
	Serial  uint32 // differs from that of every other scope begun in the last hours
	Began   int64
	Kind    ScopeKind
	Sampled bool

	// Standalone means that the scope is no part of a request: it has a trace of its own,
	// or only hangs under Config.Parent.
	Standalone bool

	// Account has the scope's own name and labels.
	Account *Account

	// Members are those that take part in a batch. Some time after it has finished they
	// become nil, and SampledMembers stays.
	Members        []*activity.Member
	SampledMembers int

	// ContinuesSeries means that a batch serves a request of an earlier batch. Batches of
	// one series never count as blocking each other.
	ContinuesSeries bool

	Parent trace.SpanID // the application's span under which the scope hangs, or zero
	Root   trace.SpanID // the parent of its content: Range.ID, or else Parent

	// Range is the scope's own. If its Name is nil it gets no span and has no ID. That of
	// a window has no times.
	Range Range

	tenant         tenant
	membersAccount *Account // of a batch whose members all have the same
	mainMember     *mainMember
}

// A Scope is a unit of attribution: a request's stretch on a thread, a batch, a step or
// a window. It finishes once nothing holds it, and gets no records after that. Work that
// is reported later goes to a late scope, which has the same Identity.
type Scope struct {
	Identity

	// Origin is the scope that a late scope continues. It is nil for any other.
	Origin *Scope

	// Summaries has one for each device that the scope used, and a late one for each
	// device with operations that came after their time was swept.
	Summaries []*Summary

	// Shares has one for each of a batch's Members.
	Shares []Share

	// CPUWait is the time that its calls spent waiting for a device.
	CPUWait int64

	// SinkState is for the first sink to use as it likes. Others keep a map by scope.
	SinkState any

	spec      scopeSpec
	holds     int // open ranges, and operations not yet swept
	released  bool
	finished  bool
	lateScope *Scope
	topKernel string // once it has finished
}

// A scopeSpec is a scope as the source gave it. Its members are a list of pointers, in place
// of Members, since the batches that range names open have nearly all of theirs in common.
type scopeSpec struct {
	activity.Scope
	members []*activity.Member
}

func specOf(given *activity.Scope) scopeSpec {
	spec := scopeSpec{*given, make([]*activity.Member, len(given.Members))}
	for i := range given.Members {
		spec.members[i] = &given.Members[i]
	}
	spec.Members = nil
	return spec
}

// IsLate reports whether s takes work that was reported after its origin had finished.
func (s *Scope) IsLate() bool { return s.Origin != nil }

// BatchID returns the id that the program gave to a batch, if any.
func (s *Scope) BatchID() string { return rangename.Clip(s.spec.BatchID, rangename.MaxValueBytes) }

// HasName reports whether the scope's range is more than a root that was made up for it.
func (s *Scope) HasName() bool {
	return s.Range.Name != nil && s.Range.Name != windowName && s.Range.Name != batchName
}

// Operations returns how many operations the scope's summaries count.
func (s *Scope) Operations() (count uint64) {
	for _, summary := range s.Summaries {
		count += uint64(summary.Ops)
	}
	return count
}

// TopKernel returns the name of the kernel that has taken most of the scope's time on any
// device so far, if there is one.
func (s *Scope) TopKernel() string {
	top := KernelTime{Name: s.topKernel}
	for _, summary := range s.Summaries {
		var buffer [1]KernelTime
		if found, _ := summary.TopKernels(buffer[:]); len(found) > 0 && found[0].Time >= top.Time {
			top = found[0]
		}
	}
	return top.Name
}

// LinkTarget returns the span that stands for s in other traces.
func (s *Scope) LinkTarget() trace.SpanContext {
	target := trace.SpanContextConfig{TraceID: s.TraceID, SpanID: s.Parent}
	if s.Standalone {
		target.SpanID = s.Root
	}
	target.TraceFlags = s.TraceFlags.WithSampled(s.Sampled)
	return trace.NewSpanContext(target)
}

// hasOwner reports whether the source named a request, a batch or a step, or gave labels
// to which the work can be charged.
func (s *Scope) hasOwner() bool {
	return s.spec.Step || s.spec.Parent.IsValid() || len(s.spec.members) > 0 || len(s.spec.Labels) > 0
}

// workArrived returns the time before which the host had nothing of this scope to launch.
// A server may have had no request until then, whereas a step could have begun sooner.
func (s *Scope) workArrived() int64 {
	if s.Kind == Request || s.Kind == Batch {
		return s.Began
	}
	return never
}

func (s *Scope) hold() { s.holds++ }

func (s *Scope) rootOwner(method Method) Owner { return Owner{Scope: s, Span: s.Root, Method: method} }

func (s *Scope) joinTrace(parent trace.SpanContext) {
	s.TraceID, s.TraceState, s.Parent = parent.TraceID(), rangename.TraceStateOf(parent), parent.SpanID()
	s.tenant, s.TraceFlags, s.Sampled = tenantOf(s.TraceID), parent.TraceFlags(), parent.IsSampled()
}

// IsSampled reports whether sc names a span that is sampled.
func IsSampled(sc trace.SpanContext) bool { return sc.IsValid() && sc.IsSampled() }

// A tenant says whose work something is when scopes compete for a device: only another
// tenant can block a scope. It is a hash of the trace id, except that each standalone
// scope is a tenant of its own, and so is each series of batches.
type tenant uint64

func tenantOf(id trace.TraceID) tenant {
	high := binary.BigEndian.Uint64(id[:])
	return tenant(splitMix(&high) ^ binary.BigEndian.Uint64(id[8:]))
}

// A scopeSet takes scopes through their life: it begins them, counts what holds them,
// and says when they have finished.
type scopeSet struct {
	config   *Config
	clock    *clock
	resource *resource.Resource // of the latest scope that named one

	participants *participantSet

	window    *Scope // nil until some work has no other owner
	windowEnd int64

	unused   []Scope
	released []*Scope // whose holds fell to zero since the last takeFinished

	recentBatches []*Scope // finished, and still with their members; oldest first
	recentMembers int
}

func newScopeSet(config *Config, clock *clock) *scopeSet {
	return &scopeSet{config: config, clock: clock, resource: config.Resource, participants: newParticipantSet(newAccounts(config.Anomalies))}
}

// create allocates scopes a few at a time, so that one costs no allocation of its own.
func (set *scopeSet) create(spec scopeSpec) *Scope {
	s := bounded.Carve(&set.unused, 16)
	s.spec = spec
	return s
}

// begin decides a scope's identity, and holds it. The name may be nil.
func (set *scopeSet) begin(s *Scope, name *Name) {
	if s.spec.Resource != nil {
		set.resource = s.spec.Resource
	}
	s.Resource, s.WallOffset, s.Began = set.resource, set.clock.wallOffset, set.clock.now
	s.Serial = lastSerial.Add(1)

	s.Account = set.participants.accounts.ofScope(name, s.spec.Labels)

	switch {
	case len(s.spec.members) > 0:
		set.beginBatch(s)
	case s.spec.Parent.IsValid():
		s.Kind = Request
		s.joinTrace(s.spec.Parent)
	case s.spec.Step:
		s.Kind = Step
		set.makeStandalone(s, set.config.Parent, scopeName)
	default:
		s.Kind = Window
		set.makeStandalone(s, set.config.Parent, windowName)
		s.Sampled = s.Sampled && !set.config.HideUnowned
	}

	if name != nil {
		s.Range.Name = name
	}
	if s.Standalone && s.SampledMembers == 0 && s.Sampled && set.config.Sample != nil {
		s.Sampled = set.config.Sample(s.TraceID, s.Range.Name.Text)
	}
	s.Root = s.Parent
	if s.Range.Name != nil {
		s.Root = set.config.IDs.NewSpan()
		s.Range.ID = s.Root
	}
	s.hold()
}

func (set *scopeSet) beginBatch(s *Scope) {
	s.Kind = Batch
	if IsSampled(s.spec.Parent) {
		s.joinTrace(s.spec.Parent)
		set.participants.begin(s)
		return
	}
	set.makeStandalone(s, trace.SpanContext{}, batchName)
	if s.spec.BatchID != "" {
		sum := sha256.Sum256([]byte(s.BatchID()))
		s.TraceID = trace.TraceID(sum[:])
	}
	set.participants.begin(s)
	// For a member with no trace, no sampler has yet decided against the batch.
	s.Sampled = s.SampledMembers > 0 || slices.ContainsFunc(s.Shares, func(share Share) bool { return share.Participant == nil })
}

// makeStandalone gives s a trace of its own, unless parent is valid.
func (set *scopeSet) makeStandalone(s *Scope, parent trace.SpanContext, defaultName *Name) {
	own := set.config.IDs.NewTrace()
	s.TraceID, s.Sampled = own, true
	if parent.IsValid() {
		s.joinTrace(parent)
	}
	s.tenant, s.Standalone, s.Range.Name = tenantOf(own), true, defaultName
}

func (set *scopeSet) release(s *Scope) {
	if s.holds--; s.holds == 0 && !s.released {
		s.released = true
		set.released = append(set.released, s)
	}
}

// takeFinished returns the scopes that nothing holds. The slice is valid until the next release.
func (set *scopeSet) takeFinished() []*Scope {
	finished := slices.DeleteFunc(set.released, func(s *Scope) bool {
		s.released = false
		return s.holds > 0
	})
	set.released = finished[:0]
	return finished
}

// retire leaves a finished scope with no more than its late work needs.
func (set *scopeSet) retire(s *Scope) {
	s.finished, s.Summaries = true, bounded.Emptied(s.Summaries)
	set.participants.recycle(s)
	if s.Kind != Batch {
		return
	}
	set.recentBatches = append(set.recentBatches, s)
	set.recentMembers += s.retainedMembers()
	for set.recentMembers > MaxRecentMembers {
		oldest := set.recentBatches[0]
		set.recentMembers -= oldest.retainedMembers()
		oldest.Members, oldest.spec.members = nil, nil
		set.recentBatches[0], set.recentBatches = nil, set.recentBatches[1:]
	}
}

// retainedMembers counts those that were done too. It is never zero, so that batches with none are let go as well.
func (s *Scope) retainedMembers() int { return max(len(s.Members), len(s.spec.members), 1) }

// redirectIfFinished moves an owner whose scope has finished to a late scope.
func (set *scopeSet) redirectIfFinished(o *Owner) {
	s := o.Scope
	if !s.finished {
		return
	}
	if s.lateScope == nil || s.lateScope.finished {
		// This does not use create. Scopes that are allocated together stay in memory
		// together, so each group would keep an earlier one alive, without end.
		s.lateScope = &Scope{Identity: s.Identity, Origin: s}
	}
	o.Scope, o.Stack = s.lateScope, nil
}

// unowned returns the owner of work that has no other: the current window.
func (set *scopeSet) unowned() Owner {
	if set.window == nil {
		set.window, set.windowEnd = set.create(scopeSpec{}), set.clock.now+windowLength
		set.begin(set.window, nil)
	}
	return set.window.rootOwner(NoMethod)
}

func (set *scopeSet) closeWindow() {
	if set.window != nil {
		set.release(set.window)
		set.window = nil
	}
}
