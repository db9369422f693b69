package spanmap

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const windowLength = int64(time.Second)

// Scopes that start a trace need a root span, and these name it if the program did not.
var (
	windowLabel = newLabel(rangeKind, "gpu window")
	batchLabel  = newLabel(rangeKind, "gpu batch")
	scopeLabel  = newLabel(rangeKind, "gpu scope")
)

// A destination is where in the world of traces some spans go.
type destination struct {
	resource   *resource.Resource
	traceID    trace.TraceID
	traceState trace.TraceState
	wallOffset int64
}

// An identity is what a scope shares with its sequels.
type identity struct {
	activity.Scope
	destination
	kind    string // an attr.Scope… value
	sampled bool

	tenant tenant

	above trace.SpanID // somebody else's span that it hangs from, if any
	root  trace.SpanID // the parent of its content: head's id, or else above
	head  item         // its own span, if head.label is set

	ledger *ledger // nil if it shares that of a request's trace
}

// A scope is a unit of attribution: a request's stretch on a thread, a batch, a
// step or a window. It is emitted whole, once nothing holds it.
type scope struct {
	identity

	began     int64
	holds     int // open ranges, and operations not yet swept
	tree      *tree
	content   extent // of all that was kept
	summaries []*summary
	cpuWait   int64
	marks     map[trace.SpanID][]Event
	markCount int
	markBytes int
	exemplar  context.Context

	finishing, done bool
	headWritten     bool
	folded          bool // its ranges did not get spans under their own ids

	// A sequel takes what arrives after its origin is done.
	origin, sequel *scope
}

func (s *scope) hold() { s.holds++ }

// release lines the scope up to be finished, once nothing holds it.
func (m *Mapper) release(s *scope) {
	if s.holds--; s.holds == 0 && !s.finishing {
		s.finishing = true
		m.finishing = append(m.finishing, s)
	}
}

// newScope allocates scopes a few at a time, so that one costs no allocation of its own.
func (m *Mapper) newScope(spec activity.Scope) *scope {
	if len(m.spareScopes) == 0 {
		m.spareScopes = make([]scope, 16)
	}
	s := &m.spareScopes[0]
	m.spareScopes = m.spareScopes[1:]
	s.Scope = spec
	return s
}

// isAnybodys reports whether the scope names a request, a batch or a step.
func (s *scope) isAnybodys() bool { return s.Step || s.Parent.IsValid() || len(s.Members) > 0 }

// hasName reports whether the scope's own span is more than a root for its content.
func (s *scope) hasName() bool {
	return s.head.label != nil && s.head.label != windowLabel && s.head.label != batchLabel
}

func (s *scope) isWindow() bool { return s.kind == attr.ScopeWindow }

// begin settles where a scope's spans go, and returns the owner of its content.
// The name may be nil.
func (m *Mapper) begin(s *scope, name *label) owner {
	if s.Resource != nil {
		m.resource = s.Resource
	}
	s.resource, s.wallOffset, s.began = m.resource, m.wallOffset, m.now

	switch {
	case len(s.Members) > 0:
		s.kind = attr.ScopeBatch
		if isSampled(s.Parent) {
			s.joinTrace(s.Parent)
			break
		}
		m.startTrace(s, trace.SpanContext{})
		s.sampled = slices.ContainsFunc(s.Members, func(member activity.Member) bool { return isSampled(member.SpanContext) })
		s.head.label = batchLabel
	case s.Parent.IsValid():
		s.kind = attr.ScopeRequest
		s.joinTrace(s.Parent)
	case s.Step:
		s.kind, s.head.label = attr.ScopeStep, scopeLabel
		m.startTrace(s, m.parent)
	default:
		s.kind, s.head.label = attr.ScopeWindow, windowLabel
		m.startTrace(s, m.parent)
		s.sampled = s.sampled && !m.hideUnowned
	}

	if name != nil {
		s.head.label = name
	}
	s.root = s.above
	if s.head.label != nil {
		s.root = m.ids.newSpan()
		s.head.id, s.head.parent = s.root, s.above
	}
	return s.rootOwner(byThread)
}

func (s *scope) joinTrace(parent trace.SpanContext) {
	s.traceID, s.traceState, s.above = parent.TraceID(), traceStateOf(parent), parent.SpanID()
	s.tenant, s.sampled = tenantOf(s.traceID), parent.IsSampled()
}

// traceStateOf returns what spans under parent inherit. The caller of a service
// chooses how long that is, so of a long one only OpenTelemetry's own entry is kept.
func traceStateOf(parent trace.SpanContext) trace.TraceState {
	state, length := parent.TraceState(), 0
	state.Walk(func(key, value string) bool {
		length += len(key) + len(value) + 2
		return true
	})
	if length <= maxShortNameBytes {
		return state
	}
	own, _ := trace.TraceState{}.Insert("ot", state.Get("ot")) // With no such entry it stays empty.
	return own
}

// startTrace gives s a trace of its own, or at least a budget of its own under parent.
func (m *Mapper) startTrace(s *scope, parent trace.SpanContext) {
	own := m.ids.newTrace()
	s.traceID, s.sampled = own, true
	if parent.IsValid() {
		s.joinTrace(parent)
	}
	s.tenant, s.ledger = tenantOf(own), new(ledger)
}

func isSampled(sc trace.SpanContext) bool { return sc.IsValid() && sc.IsSampled() }

func (s *scope) rootOwner(how method) owner { return owner{scope: s, span: s.root, method: how} }

// linkTarget returns the span that stands for s in other traces. It is not valid
// if no backend can have heard of that trace.
func (s *scope) linkTarget() trace.SpanContext {
	target := trace.SpanContextConfig{TraceID: s.traceID, SpanID: s.above}
	if s.ledger != nil {
		if !s.sampled {
			return trace.SpanContext{}
		}
		target.SpanID = s.root
	}
	target.TraceFlags = target.TraceFlags.WithSampled(s.sampled)
	return trace.NewSpanContext(target)
}

// reopen returns o or, if its scope has been emitted, its place in a sequel.
func (m *Mapper) reopen(o owner) owner {
	s := o.scope
	if !s.done {
		return o
	}
	if s.sequel == nil || s.sequel.done {
		// Not from newScope: its neighbours would keep s's alive, and so on back for ever.
		s.sequel = &scope{identity: s.identity, origin: s}
	}
	if s.folded {
		o.span = s.root
	}
	o.scope, o.node = s.sequel, rootNode
	return o
}

// first returns the scope that s is a sequel of, or s.
func (s *scope) first() *scope {
	if s.origin != nil {
		return s.origin
	}
	return s
}

// unowned returns the owner of work that has none: the current window.
func (m *Mapper) unowned() owner {
	if m.window == nil {
		m.window, m.windowEnd = m.newScope(activity.Scope{}), m.now+windowLength
		m.begin(m.window, nil)
		m.window.hold()
	}
	return m.window.rootOwner(byNothing)
}

func (m *Mapper) closeWindow() {
	if m.window != nil {
		m.release(m.window)
		m.window = nil
	}
}
