package spanmap

import (
	"cmp"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// A member with no phase has a span for each of so many batches, and then a roll-up.
const singleShares = 4

// A share is one request's part of a batch, or of several batches in a roll-up.
type share struct {
	correlate.Destination
	parent  trace.SpanID
	account *correlate.Account
	detail  Detail

	times         correlate.Interval
	batches       int64 // zero if the span is not a roll-up
	time, weight  int64
	busy, stalled int64
	blocked       int64
	ownWait       int64 // the part of its idle time in which its own earlier work ran
	blockers      correlate.BlockerSet
	incomplete    bool

	// These are of the batch that gave it most time. The link prefers one that was kept.
	most     int64
	size     int
	link     trace.SpanContext
	linkTime int64
	linkKept bool
}

// A finishedBatch is what the shares of a batch have in common.
type finishedBatch struct {
	*correlate.Scope
	times correlate.Interval
	busy  int64
	link  trace.SpanContext
	kept  bool // it has spans of its own, and is not merged into totals
}

// A memberState is what the sink knows about a sampled participant.
type memberState struct {
	singles int            // its batches with no phase so far
	rollups []*shareRollup // one for each phase. One that is written stays if the next part may continue it
}

func memberStateOf(p *correlate.Participant) *memberState {
	state, ok := p.SinkState.(*memberState)
	if !ok {
		state = new(memberState)
		p.SinkState = state
	}
	return state
}

func isSingle(part *correlate.Share) bool {
	return part.Account.Phase == "" && memberStateOf(part.Participant).singles < singleShares
}

// addShares gives each sampled member of a batch its part.
func (k *spanSink) addShares(s *correlate.Scope) {
	b := finishedBatch{Scope: s, link: linkTo(s), kept: !k.originState(s).totals.IsValid()}
	if b.times, b.busy = s.Work(); !b.times.Valid {
		return
	}
	if len(s.Shares) == 0 { // The work may be so late that its members have been forgotten.
		k.anomalies.Add(anomaly.SharesDropped, uint64(s.SampledMembers))
	}
	for i := range s.Shares {
		switch part := &s.Shares[i]; {
		case !part.Sampled:
		case isSingle(part):
			k.addSingle(&b, part)
		default:
			k.shareRollups.add(&b, part, k.detailOf(s))
		}
	}
}

func (k *spanSink) addSingle(b *finishedBatch, part *correlate.Share) {
	memberStateOf(part.Participant).singles++
	detail, ledger := k.detailOf(b.Scope), k.budget.ledgerOf(part.Member.SpanContext.TraceID())
	if k.budget.decide(detail, ledger, spanCost) != show {
		k.shareRollups.add(b, part, detail)
		return
	}
	single := newShare(b, part, detail)
	single.times, single.time, single.weight, single.busy = b.times, part.Time, part.Weight, b.busy
	single.size, single.link = len(b.Shares), b.link
	if main := b.MainSummary(); main != nil {
		// The summary does not count an earlier batch of the series as blocking, though
		// that is what it does to a request that has only now joined.
		queued := main.Blocked
		if b.ContinuesSeries && part.Wait.IsFirst {
			queued += main.IdleQueued
		}
		single.blocked, single.ownWait = min(queued, part.Wait.Blocked), part.Wait.Start-b.times.Start
		single.blockers.Add(part.Wait.Blockers, single.TraceID)
	}
	k.writeShare(&single, ledger)
}

func newShare(b *finishedBatch, part *correlate.Share, detail Detail) share {
	sc := part.Member.SpanContext
	return share{
		Destination: correlate.Destination{
			Resource: b.Resource, TraceID: sc.TraceID(), TraceState: rangename.TraceStateOf(sc), TraceFlags: sc.TraceFlags(), WallOffset: b.WallOffset,
		},
		parent: sc.SpanID(), account: part.Account, detail: detail,
	}
}

// writeShare writes a share and, if it waited much, the bar that shows so.
func (k *spanSink) writeShare(s *share, ledger *traceLedger) {
	w := k.writer
	// On several devices, or with batches that overlap, busy time can exceed the duration.
	notBusy := max(s.times.Duration()-s.busy, 0)
	parts := timeParts{duration: s.times.Duration(), busy: s.busy, stalled: s.stalled, blocked: min(max(s.blocked, 0), notBusy)}
	idle := notBusy - parts.blocked
	parts.idle, parts.blockers = max(idle-s.ownWait, 0), s.blockers.Append(w.blockerBuffer[:0])

	name := "gpu share"
	if s.account.Phase != "" {
		name = "gpu " + s.account.Phase
	}
	w.build(&s.Destination, trace.SpanID{}, s.parent, name, attr.TypeShare, s.times)
	w.add(attr.BatchShare.Int64(s.time), attr.BatchBusy.Int64(s.busy), attr.BatchStalled.Int64(s.stalled),
		attr.BatchBlocked.Int64(parts.blocked), attr.BatchIdle.Int64(idle), attr.BatchSize.Int(s.size), attr.BatchWeight.Int64(s.weight))
	w.span.Attributes = spanattr.IntIfSet(w.span.Attributes, attr.ScopeCount, s.batches)
	if s.account.Phase != "" {
		w.add(attr.BatchPhase.String(s.account.Phase))
	}
	if s.incomplete {
		w.add(attr.BatchIncomplete.Bool(true))
	}
	w.addLabels(s.account)
	w.add(attr.Explanation.String(explainShare(&parts, cmp.Or(s.batches, 1), s.time, s.incomplete)))
	w.span.Links = append(w.span.Links, trace.Link{SpanContext: s.link})
	w.linkBlockers(parts.blockers)
	w.span.Essential = true
	id := w.span.SpanID
	w.write()
	ledger.spent += spanCost + w.takeTextBytes()
	k.writeWaitBar(s.detail, ledger, &s.Destination, id, s.times, &parts)
}
