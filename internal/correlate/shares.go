package correlate

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
)

const (
	// For each batch, a share names so many of those who stalled it, and of those who blocked it.
	namedPerBatch = 3

	// Those who stalled a member are named for so many of a batch's phases.
	maxNamedPhases = 8

	// Those who blocked a member are looked for among so many of the device's last turns.
	maxTurnsSearched = 1 << 10
)

// A Share is one member's part of a batch.
type Share struct {
	Member      *activity.Member
	Account     *Account
	Participant *Participant // nil for a member with no trace
	Sampled     bool
	AfterLoss   bool // the source has lost scopes since the member's previous batch

	Weight int64
	Time   int64 // its part of the batch's busy time. The parts add up to the nanosecond

	// Stalled is the busy time that went to members in other phases, and Stallers are the
	// heaviest of those. A member with no phase neither stalls nor is stalled.
	Stalled  int64
	Stallers []Blocker

	// Wait is set for a sampled member.
	Wait *Wait
}

// A Wait says for how long the GPU ran only work in which a trace had no part, up to the
// end of one of its batches.
type Wait struct {
	// Start is the batch's first launch or, if the trace's earlier work was still running
	// then, the end of that.
	Start   int64
	IsFirst bool // the trace has had no earlier work

	Blocked  int64 // since Start
	Blockers []Blocker

	Total           int64     // since the trace's first work. It includes Blocked
	EarlierBlockers []Blocker // between the trace's previous batch and Start
}

// Work returns when a scope's operations were launched and ran, and their busy time, summed over devices.
func (s *Scope) Work() (times Interval, busy int64) {
	for _, summary := range s.Summaries {
		times.Merge(summary.OpTimes)
		busy += summary.Busy
	}
	return times, busy
}

// MainSummary returns the summary by which a batch's waits are measured: that of its
// device with the lowest ID. It is nil if all its operations were late.
func (s *Scope) MainSummary() *Summary {
	var main *Summary
	for _, summary := range s.Summaries {
		if summary.Ops > 0 && !summary.Late && (main == nil || summary.Device.ID < main.Device.ID) {
			main = summary
		}
	}
	return main
}

// accountSplit is a splitter's working memory for one account.
type accountSplit struct {
	listed       bool
	weight, time int64
	phase        *phaseSplit
}

type phaseSplit struct {
	time     int64
	stallers []Blocker
}

type readings struct{ from, to int64 }

// A splitter divides the time of finished scopes among accounts and members.
type splitter struct {
	participants *participantSet
	sweeper      *sweeper

	// This is working memory for one batch.
	accounts []*Account
	weights  int64
	phases   map[string]*phaseSplit
	blockers map[readings][]Blocker
	waits    bounded.Pool[Wait]
	lent     []*Wait
	ranking  BlockerSet
}

func newSplitter(participants *participantSet, sweeper *sweeper) *splitter {
	return &splitter{participants: participants, sweeper: sweeper, phases: map[string]*phaseSplit{}, blockers: map[readings][]Blocker{}}
}

// split completes the usage and the shares of some scopes. Once there are batches, it
// also sorts the scopes by the end of their work, since each wait begins where the last ended.
func (p *splitter) split(finished []*Scope) {
	for _, wait := range p.lent {
		*wait = Wait{}
		p.waits.Put(wait)
	}
	p.lent = p.lent[:0]
	if p.participants.inUse {
		slices.SortStableFunc(finished, func(a, b *Scope) int {
			first, _ := a.Work()
			second, _ := b.Work()
			return cmp.Compare(first.End, second.End)
		})
	}
	for _, s := range finished {
		if s.IsLate() && len(s.Members) > 0 {
			p.participants.join(s)
		}
		if len(s.Shares) > 0 {
			p.splitBatch(s)
			continue
		}
		for _, summary := range s.Summaries {
			summary.addUsage(s.Account, summary.usage)
		}
		if s.Kind == Request && p.participants.inUse {
			p.noteOwnWork(s)
		}
	}
}

func (s *Summary) addUsage(account *Account, time int64) {
	if time > 0 {
		s.Usage = append(s.Usage, Usage{account, time})
	}
}

// A divider splits a whole by weights. It rounds the running total, and not each part,
// so the parts add up.
type divider struct{ whole, weights, weightsSoFar, given int64 }

func (d *divider) next(weight int64) int64 {
	d.weightsSoFar += weight
	high, low := bits.Mul64(uint64(d.whole), uint64(d.weightsSoFar))
	due, _ := bits.Div64(high, low, uint64(d.weights))
	part := int64(due) - d.given
	d.given = int64(due)
	return part
}

func (p *splitter) splitBatch(s *Scope) {
	p.weights = 0
	for i := range s.Shares {
		share := &s.Shares[i]
		if a := share.Account; !a.split.listed {
			a.split.listed, p.accounts = true, append(p.accounts, a)
		}
		share.Account.split.weight += share.Weight
		p.weights += share.Weight
		if share.Participant != nil {
			share.Participant.open--
		}
	}
	for _, summary := range s.Summaries {
		usage := divider{whole: summary.usage, weights: p.weights}
		for _, a := range p.accounts {
			summary.addUsage(a, usage.next(a.split.weight))
		}
	}
	if times, busy := s.Work(); times.Valid {
		p.splitBusyTime(s, busy)
		if s.SampledMembers > 0 {
			p.findStalls(s, times.Start)
			p.findWaits(s, times)
		}
	}
	for _, a := range p.accounts {
		a.split = accountSplit{}
	}
	p.accounts = bounded.Emptied(p.accounts)
}

func (p *splitter) splitBusyTime(s *Scope, busy int64) {
	parts := divider{whole: busy, weights: p.weights}
	for i := range s.Shares {
		share := &s.Shares[i]
		share.Time = parts.next(share.Weight)
		share.Account.split.time += share.Time
	}
}

func (p *splitter) findStalls(s *Scope, start int64) {
	first := slices.IndexFunc(p.accounts, func(a *Account) bool { return a.Phase != "" })
	if first < 0 || !slices.ContainsFunc(p.accounts, func(a *Account) bool { return a.Phase != "" && a.Phase != p.accounts[first].Phase }) {
		return
	}
	var phasesTime int64
	for _, a := range p.accounts {
		if a.Phase == "" {
			continue
		}
		if p.phases[a.Phase] == nil {
			p.phases[a.Phase] = new(phaseSplit)
			if len(p.phases) <= maxNamedPhases {
				p.phases[a.Phase].stallers = heaviestOutside(s, a.Phase, start)
			}
		}
		a.split.phase = p.phases[a.Phase]
		a.split.phase.time += a.split.time
		phasesTime += a.split.time
	}
	for i := range s.Shares {
		share := &s.Shares[i]
		if own := share.Account.split.phase; own != nil {
			share.Stalled, share.Stallers = phasesTime-own.time, own.stallers
		}
	}
	clear(p.phases)
}

// heaviestOutside returns the members that had most time among those in other phases.
func heaviestOutside(s *Scope, phase string, start int64) []Blocker {
	heaviest := make([]*Share, 0, namedPerBatch)
	for i := range s.Shares {
		if share := &s.Shares[i]; share.Account.Phase != phase && share.Account.Phase != "" {
			heaviest = insertRanked(heaviest, share, func(a, b *Share) bool { return a.Weight > b.Weight })
		}
	}
	stallers := make([]Blocker, len(heaviest))
	for i, share := range heaviest {
		stallers[i] = Blocker{
			Scope: s, Account: share.Account, IsMember: true, Member: share.Member.SpanContext, Stalls: true, Time: share.Time, Since: start,
		}
	}
	return stallers
}

// findWaits works out the wait of each trace that has a sampled member in a batch.
func (p *splitter) findWaits(s *Scope, times Interval) {
	main := s.MainSummary()
	for i := range s.Shares {
		share := &s.Shares[i]
		if !share.Sampled {
			continue
		}
		h := share.Participant.history
		if h.batch != s {
			h.batch, h.wait = s, p.waits.Get()
			p.lent = append(p.lent, h.wait)
			*h.wait = Wait{Start: times.Start, IsFirst: h.device == nil, Total: h.blocked}
			if main != nil && !s.IsLate() {
				p.measureWait(s, main, h)
			}
		}
		share.Wait = h.wait
	}
	for i := range s.Shares {
		if share := &s.Shares[i]; share.Sampled {
			share.Participant.history.batch, share.Participant.history.wait = nil, nil
		}
	}
	clear(p.blockers)
}

func (p *splitter) measureWait(s *Scope, main *Summary, h *traceHistory) {
	w, from := h.wait, main.busyAtLaunch
	switch {
	case h.device != main.Device:
	case h.busy < from:
		h.blocked += from - h.busy
		w.EarlierBlockers = p.blockersBetween(s, main, readings{h.busy, from}, from-h.busy)
	default:
		from = h.busy
		w.Start = max(w.Start, min(h.end, main.OpTimes.End-main.Busy))
	}
	if h.blockers != nil {
		w.EarlierBlockers, h.blockers = append(h.blockers, w.EarlierBlockers...), nil
	}
	if w.Blocked = max(main.busyAtEnd-from-main.Busy, 0); w.Blocked > 0 {
		w.Blockers = p.blockersBetween(s, main, readings{from, main.busyAtEnd}, w.Blocked)
	}
	h.blocked += w.Blocked
	w.Total = h.blocked
	h.moveTo(main)
}

// noteOwnWork keeps what a request launches by itself from counting as blocking it.
func (p *splitter) noteOwnWork(s *Scope) {
	h, main := p.participants.histories.Get(s.TraceID), s.MainSummary()
	if h == nil || main == nil || h.device != main.Device || s.IsLate() {
		return
	}
	if blocked := main.busyAtEnd - h.busy - main.Busy; blocked > 0 {
		h.blocked += blocked
		if len(h.blockers) < trackedPerSet {
			h.blockers = append(h.blockers, p.blockersBetween(s, main, readings{h.busy, main.busyAtEnd}, blocked)...)
			clear(p.blockers)
		}
	}
	h.moveTo(main)
}

func (h *traceHistory) moveTo(s *Summary) {
	if h.device != s.Device || s.OpTimes.End > h.end {
		h.device, h.end, h.busy = s.Device, s.OpTimes.End, s.busyAtEnd
	}
}

// blockersBetween returns who, other than s, had the device longest between two
// readings. Most members of a batch ask for the same readings, and share the answer.
func (p *splitter) blockersBetween(s *Scope, main *Summary, between readings, blocked int64) []Blocker {
	found, ok := p.blockers[between]
	if ok {
		return found
	}
	p.sweeper.occupancyOf(main.Device).eachTurn(between.from, between.to, maxTurnsSearched, func(t *turn, busy int64) {
		if t.scope != s {
			p.ranking.addTurn(t, busy)
		}
	})
	found = p.ranking.top(make([]Blocker, 0, namedPerBatch))
	for i := range found {
		// A turn may have gone on while the batch ran beside it, which blocked nobody.
		found[i].Time = min(found[i].Time, blocked)
		blocked -= found[i].Time
	}
	p.ranking.reset()
	p.blockers[between] = found
	return found
}
