package correlate

import (
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
)

// A BlockerSet tracks so many blockers.
const trackedPerSet = 16

// A Blocker is another tenant whose work ran while a scope or a member was waiting.
type Blocker struct {
	Scope   *Scope // the tenant's that was in the way longest
	Account *Account

	// IsMember means that it is one member of Scope, and not the whole. Member is then its
	// span, if it has one. Stalls means that it was in the same batch, in another phase.
	IsMember, Stalls bool
	Member           trace.SpanContext

	// IsOwnBatch means that Scope is a batch of which the waiting request was a member.
	// The request most likely needed its result, and so did not compete with it. Only
	// AppendBlockers sets it, and not for a roll-up, whose summary has no scope.
	IsOwnBatch bool

	Time  int64 // never too high, and exact unless many tenants took turns
	Since int64
}

// Name returns the phase of a member, and otherwise the name of the scope. It may be empty.
func (b *Blocker) Name() string {
	if b.IsMember || !b.Scope.HasName() {
		return b.Account.Phase
	}
	return CleanText(b.Scope.Range.Name.Text, MaxShortNameBytes)
}

// IsLinkable reports whether a link to b says anything. Hidden work with no owner has
// neither a trace nor a description.
func (b *Blocker) IsLinkable() bool {
	return b.Scope.Kind != Window || b.Scope.Sampled || len(b.Account.Labels) > 0
}

func (b *Blocker) traceID() trace.TraceID {
	if b.IsMember {
		return b.Member.TraceID()
	}
	return b.Scope.TraceID
}

type blockerKey struct {
	who    tenant
	stalls bool
}

func (b *Blocker) key() blockerKey {
	switch {
	case !b.IsMember:
		return blockerKey{b.Scope.tenant, false}
	case b.Member.IsValid():
		return blockerKey{tenantOf(b.Member.TraceID()), b.Stalls}
	}
	return blockerKey{tenant(b.Account.serial), b.Stalls} // Members with no trace differ in nothing else.
}

func (b *Blocker) outranks(other *Blocker) bool {
	return b.Time > other.Time || b.Time == other.Time && b.Since < other.Since
}

// A mainMember is the member that has most of a batch's weight.
type mainMember struct {
	context  trace.SpanContext
	account  *Account
	fraction float64
}

func (s *Scope) asBlocker(time, since int64) Blocker {
	b := Blocker{Scope: s, Account: s.Account, Time: time, Since: since}
	if s.membersAccount != nil {
		b.Account = s.membersAccount
	}
	return b
}

// A tenantRun stands for some of a tenant's work that is being added up.
type tenantRun struct {
	at       int64  // when the first of it ran
	scope    *Scope // the one that ran longest without a break
	scopeRan int64
}

func (r *tenantRun) merge(other *tenantRun) {
	if r.scope == nil {
		*r = *other
	}
	r.at = min(r.at, other.at)
	if other.scopeRan > r.scopeRan {
		r.scope, r.scopeRan = other.scope, other.scopeRan
	}
}

// AppendBlockers appends all the blockers that s has tracked, in no order.
func (s *Summary) AppendBlockers(to []Blocker) []Blocker {
	for _, e := range s.blockers.Entries() {
		b := e.Value.scope.asBlocker(e.Weight, e.Value.at)
		b.IsOwnBatch = s.scope != nil && s.scope.Kind == Request && b.Scope.serves(s.scope.TraceID)
		to = append(to, b)
	}
	return to
}

// serves reports whether s is a batch with a member in a trace.
func (s *Scope) serves(id trace.TraceID) bool {
	return slices.ContainsFunc(s.Members, func(m *activity.Member) bool { return m.SpanContext.TraceID() == id })
}

// TopBlockers fills buffer, up to its capacity, with the blockers that were in the way
// longest and can be linked to, longest first. It also returns the blocked time that
// is left when theirs is taken away.
func (s *Summary) TopBlockers(buffer []Blocker) (top []Blocker, rest int64) {
	top = buffer[:0]
	for _, e := range s.blockers.Entries() {
		top = RankBlocker(top, e.Value.scope.asBlocker(e.Weight, e.Value.at))
	}
	rest = s.Blocked
	for i := range top {
		rest -= top[i].Time
	}
	return top, max(rest, 0) // Blockers may run at the same time.
}

// RankBlocker inserts b, if it can be linked to, into a list that has the longest first
// and never outgrows its capacity.
func RankBlocker(top []Blocker, b Blocker) []Blocker {
	if !b.IsLinkable() {
		return top
	}
	return insertRanked(top, b, func(a, b Blocker) bool { return a.outranks(&b) })
}

// A BlockerSet adds up the blockers of many batches, and keeps the heavy ones. The zero
// BlockerSet is empty.
type BlockerSet struct {
	// Each value is the occasion on which that blocker cost most.
	all bounded.Top[blockerKey, *Blocker]

	turns []Blocker // the memory behind the values that addTurn makes
}

// Add adds blockers, except any of a trace's own. It keeps pointers into the list.
func (set *BlockerSet) Add(blockers []Blocker, own trace.TraceID) {
	for i := range blockers {
		if b := &blockers[i]; b.traceID() != own {
			set.add(b)
		}
	}
}

// Take moves all of other into set.
func (set *BlockerSet) Take(other *BlockerSet) {
	if other.all.Total() == 0 {
		return
	}
	set.all.Limit = trackedPerSet
	set.all.Merge(&other.all, func(into, from **Blocker) { keepLongest(into, *from) })
	other.all.Reset()
}

func keepLongest(longest **Blocker, b *Blocker) {
	if *longest == nil || b.outranks(*longest) {
		*longest = b
	}
}

func (set *BlockerSet) add(b *Blocker) {
	if b.Time == 0 {
		return
	}
	set.all.Limit = trackedPerSet
	keepLongest(set.all.Add(b.key(), b.Time), b)
}

// addTurn adds a scope's turn. A batch that is mostly one member's counts as that member.
func (set *BlockerSet) addTurn(t *turn, busy int64) {
	b := t.scope.asBlocker(busy, t.at)
	if m := t.scope.mainMember; m != nil {
		b.IsMember, b.Member, b.Account, b.Time = true, m.context, m.account, int64(float64(busy)*m.fraction)
	}
	set.turns = append(set.turns, b)
	set.add(&set.turns[len(set.turns)-1])
}

// Append appends all the blockers that set has tracked, in no order.
func (set *BlockerSet) Append(to []Blocker) []Blocker {
	for _, e := range set.all.Entries() {
		to = append(to, *e.Value)
		to[len(to)-1].Time = e.Weight
	}
	return to
}

// top fills buffer, up to its capacity, with the longest blockers.
func (set *BlockerSet) top(buffer []Blocker) []Blocker {
	top := buffer[:0]
	for _, e := range set.all.Entries() {
		b := *e.Value
		b.Time = e.Weight
		top = insertRanked(top, b, func(a, b Blocker) bool { return a.outranks(&b) })
	}
	return top
}

func (set *BlockerSet) reset() {
	set.all.Reset()
	set.turns = bounded.Emptied(set.turns)
}
