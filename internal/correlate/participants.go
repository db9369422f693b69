package correlate

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

// A participant is remembered for at least this long after its last batch, unless so many others come.
const (
	participantLife = int64(30 * time.Second)
	maxParticipants = 2 * rangename.MaxMembers
)

// A Participant is a span that takes part in batches. Once it has been called done, further
// batches of the same span belong to a new Participant.
type Participant struct {
	// SinkState is for the first sink to use as it likes.
	SinkState any

	set      *participantSet
	key      participantKey
	next     *Participant // in its latest batch
	lookedUp uint64       // the cache's generation when it was last looked up, which keeps it there
	history  *traceHistory
	account  latestAccount
	open     int    // its shares in batches that have not finished
	phase    string // in the latest batch to begin
	losses   uint64 // the set's count when that began
	done     bool
	lacking  bool // something was lost between that batch and its being done
}

// HasEnded reports whether p was called done, and all its batches have finished.
func (p *Participant) HasEnded() bool { return p.done && p.open == 0 }

// IsIn reports whether p's latest batch is in a phase, and has not finished.
func (p *Participant) IsIn(phase string) bool { return p.open > 0 && p.phase == phase }

// MayLackBatches reports whether p's latest batch was in a phase, and the source has lost
// scopes since.
func (p *Participant) MayLackBatches(phase string) bool {
	if p.done {
		return p.phase == phase && p.lacking
	}
	return p.phase == phase && p.losses != p.set.losses
}

// A traceHistory is what the participants of one trace have had of the GPU so far.
type traceHistory struct {
	series tenant // that of its latest batch to begin

	device  *Device // of its latest work to finish, or nil
	end     int64
	busy    int64 // the device's reading at end
	blocked int64 // all the busy time, since its first work, in which it had no part

	blockers []Blocker // since its latest batch, up to end

	// These are set while a batch is being split, since a trace may be in it several times.
	batch *Scope
	wait  *Wait
}

type participantKey struct {
	trace trace.TraceID
	span  trace.SpanID
}

// A participantSet follows requests from batch to batch.
type participantSet struct {
	accounts     *accounts
	participants bounded.Cache[participantKey, Participant]
	histories    bounded.Cache[trace.TraceID, traceHistory]
	beforeFirst  Participant // stands before the first member of every batch
	inUse        bool        // there has been a batch

	// Members with no trace cannot be recognised. If they have phases they stay for many
	// batches, so the batches of one account are taken to continue each other.
	untraced        bounded.Cache[string, tenant]
	untracedAccount latestAccount

	losses      uint64 // counts the times that scopes or their work were lost
	lossesSeen  uint64 // by the latest batch
	lossesUntil int64  // batches that begin before this may lack records

	spareShares [][]Share
}

func newParticipantSet(accounts *accounts) *participantSet {
	return &participantSet{
		accounts:     accounts,
		participants: bounded.NewCache[participantKey, Participant](maxParticipants),
		histories:    bounded.NewCache[trace.TraceID, traceHistory](maxParticipants),
		untraced:     bounded.NewCache[string, tenant](64),
		lossesUntil:  never,
	}
}

// begin gives a batch its members and their shares, and decides whether it continues another.
func (set *participantSet) begin(s *Scope) {
	set.inUse = true
	if s.Began <= set.lossesUntil {
		set.losses++
	}
	var done []*activity.Member
	s.Members, done = splitOffDone(s.spec.members)
	set.join(s)
	set.describe(s)
	set.continueSeries(s)
	for _, m := range done {
		set.markDone(m.SpanContext)
	}
	set.lossesSeen = set.losses
}

func splitOffDone(all []*activity.Member) (members, done []*activity.Member) {
	first := slices.IndexFunc(all, func(m *activity.Member) bool { return m.Done })
	if first < 0 {
		return all, nil
	}
	members = slices.Clip(all[:first]) // Those that are done mostly come last, and then nothing is copied.
	for _, m := range all[first:] {
		if m.Done {
			done = append(done, m)
		} else {
			members = append(members, m)
		}
	}
	return members, done
}

// join gives each of a batch's members a share, whose times are not known yet.
func (set *participantSet) join(s *Scope) {
	s.Shares, s.SampledMembers = set.newShares(len(s.Members)), 0
	previous := &set.beforeFirst
	for i, m := range s.Members {
		share := &s.Shares[i]
		share.Member, share.Weight = m, int64(rangename.WeightOf(m))
		if !m.SpanContext.IsValid() {
			share.Account = set.untracedAccount.get(set.accounts, s.Account, m)
			continue
		}
		p := set.participantAfter(previous, participantKey{m.SpanContext.TraceID(), m.SpanContext.SpanID()})
		previous = p
		share.Account = p.account.get(set.accounts, s.Account, m)
		share.Participant, share.Sampled, share.AfterLoss = p, m.SpanContext.IsSampled(), p.losses != set.losses
		p.open, p.phase, p.losses = p.open+1, share.Account.Phase, set.losses
		if share.Sampled {
			s.SampledMembers++
		}
	}
	previous.next = nil
}

// participantAfter finds a participant. A server lists its requests in much the same order
// in every batch, so this first tries the one that followed previous last time.
func (set *participantSet) participantAfter(previous *Participant, key participantKey) *Participant {
	if p := previous.next; p == nil || p.key != key || p.done || p.lookedUp != set.participants.Generation() {
		previous.next = set.participantOf(key)
		previous.next.lookedUp = set.participants.Generation()
	}
	return previous.next
}

func (set *participantSet) participantOf(key participantKey) *Participant {
	p := set.participants.Get(key)
	if p != nil && !p.done {
		return p
	}
	p = &Participant{set: set, key: key, losses: set.lossesSeen, history: set.histories.Get(key.trace)}
	if p.history == nil {
		p.history = new(traceHistory)
		set.histories.Put(key.trace, p.history)
	}
	set.participants.Put(key, p)
	return p
}

func (set *participantSet) markDone(sc trace.SpanContext) {
	if p := set.participants.Get(participantKey{sc.TraceID(), sc.SpanID()}); p != nil && !p.done {
		p.lacking, p.done, p.next = p.losses != set.losses, true, nil
	}
}

// describe notes what others say of a batch when it is in their way.
func (set *participantSet) describe(s *Scope) {
	if len(s.Shares) == 0 {
		return
	}
	heaviest, weights, alike := &s.Shares[0], int64(0), true
	for i := range s.Shares {
		share := &s.Shares[i]
		weights += share.Weight
		alike = alike && share.Account == s.Shares[0].Account
		if share.Weight > heaviest.Weight {
			heaviest = share
		}
	}
	if alike {
		s.membersAccount = heaviest.Account
	}
	if heaviest.Account.Phase != "" && heaviest.Weight > weights/2 {
		s.mainMember = &mainMember{heaviest.Member.SpanContext, heaviest.Account, float64(heaviest.Weight) / float64(weights)}
	}
}

// continueSeries makes a batch the same tenant as an earlier one with which it shares a
// request. A server launches the next step while the last still runs, and that is no contention.
func (set *participantSet) continueSeries(s *Scope) {
	hasUntraced := false
	for i := range s.Shares {
		share := &s.Shares[i]
		hasUntraced = hasUntraced || share.Participant == nil && share.Account.Phase != ""
		if p := share.Participant; p != nil && p.history.series != 0 && !s.ContinuesSeries {
			s.tenant, s.ContinuesSeries = p.history.series, true
		}
	}
	if hasUntraced {
		series := set.untraced.Get(s.Account.Key)
		if series == nil {
			series = new(tenant)
			set.untraced.Put(s.Account.Key, series)
		} else if !s.ContinuesSeries {
			s.tenant, s.ContinuesSeries = *series, true
		}
		*series = s.tenant
	}
	for i := range s.Shares {
		if p := s.Shares[i].Participant; p != nil {
			p.history.series = s.tenant
		}
	}
}

func (set *participantSet) newShares(n int) []Share {
	last := len(set.spareShares) - 1
	if last < 0 {
		return make([]Share, n)
	}
	spare := set.spareShares[last]
	set.spareShares[last], set.spareShares = nil, set.spareShares[:last]
	return slices.Grow(spare, n)[:n]
}

func (set *participantSet) recycle(s *Scope) {
	const maxSpare = 64
	if cap(s.Shares) > 0 && len(set.spareShares) < maxSpare {
		set.spareShares = append(set.spareShares, bounded.Emptied(s.Shares))
	}
	s.Shares = nil
}

// trim forgets the requests that have had no batch for a long time.
func (set *participantSet) trim(now int64) {
	set.spareShares = nil
	set.participants.Expire(now, participantLife)
	set.histories.Expire(now, participantLife)
}
