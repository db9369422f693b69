package spanmap

import (
	"slices"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

const (
	// A roll-up of shares is written when its request is done, when no batch has come for
	// a while, or when it is long.
	shareQuiet     = int64(2 * time.Second)
	shareMaxLength = int64(30 * time.Second)

	maxShareRollups = 2 * rangename.MaxMembers
)

// A shareRollup adds up a participant's batches of one phase.
type shareRollup struct {
	share
	participant *correlate.Participant

	lastBatch     *correlate.Scope
	shares        uint64 // how many were added
	blockedBefore int64  // the trace's Wait.Total when the span began
	opsBefore     uint64 // the set's batchOps then
	written       bool

	// These are about the time since its last batch, which it covers only if another comes.
	laterBlockers correlate.BlockerSet
	movedOn       bool // the request went on in another phase
}

// A shareRollupSet holds the roll-ups of shares that wait to be written.
type shareRollupSet struct {
	write func(s *share, shares uint64)
	open  []*shareRollup // oldest first, with some that have been written

	pendingShares uint64
	pendingTime   int64
	batchOps      uint64 // the operations of all batches that have had their spans
}

func (m *memberState) rollupOf(phase string) *shareRollup {
	for _, r := range slices.Backward(m.rollups) { // The latest is most likely.
		if r.account.Phase == phase {
			return r
		}
	}
	return nil
}

// add adds a member's part of a batch to its roll-up for that phase.
func (set *shareRollupSet) add(b *finishedBatch, part *correlate.Share, detail Detail) {
	member := memberStateOf(part.Participant)
	r := member.rollupOf(part.Account.Phase)
	if r == nil || r.lastBatch != b.Scope { // A request with several sequences is in a batch several times.
		r = set.extend(r, b, part, detail)
		for _, other := range member.rollups {
			if other.lastBatch != b.Scope {
				other.laterBlockers.Add(part.Wait.EarlierBlockers, r.TraceID)
				other.laterBlockers.Add(part.Wait.Blockers, r.TraceID)
				other.movedOn = other.movedOn || part.Wait.Start-other.times.End < shareQuiet
			}
		}
	}
	r.shares++
	r.time += part.Time
	if !b.IsLate() {
		r.weight += part.Weight
	}
	if part.Time >= r.most {
		r.most, r.size = part.Time, len(b.Shares)
	}
	set.pendingShares++
	set.pendingTime += part.Time
}

// extend returns the roll-up in which a batch counts, with that batch's own figures added.
func (set *shareRollupSet) extend(r *shareRollup, b *finishedBatch, part *correlate.Share, detail Detail) *shareRollup {
	wait := part.Wait
	previous := r
	switch {
	case r == nil:
	case wait.Start-r.times.End >= shareQuiet:
		r.incomplete = r.incomplete || part.AfterLoss && !r.movedOn
		// A request that was preempted for long should still show that wait.
		if blocked := wait.Total - wait.Blocked - r.blockedAtEnd(); r.movedOn || blocked < (wait.Start-r.times.End)/2 {
			previous = nil
		}
		set.forget(r)
		r = nil
	case r.written || r.times.Duration() >= shareMaxLength:
		set.forget(r)
		r = nil
	}
	switch {
	case previous == nil:
		r = set.begin(b, part, detail, wait.Start, wait.Total-wait.Blocked)
	case r == nil:
		// The next part begins where the last one ended, so that no wait falls between them.
		r = set.begin(b, part, detail, previous.times.End, previous.blockedAtEnd())
		fallthrough
	default:
		r.blockers.Take(&previous.laterBlockers)
		r.blockers.Add(wait.EarlierBlockers, r.TraceID)
	}
	r.movedOn = false
	r.lastBatch, r.times.End = b.Scope, max(r.times.End, b.times.End)
	if !b.IsLate() {
		r.batches++
	}
	r.busy += b.busy
	r.stalled += part.Stalled
	r.blocked = wait.Total - r.blockedBefore
	r.blockers.Add(part.Stallers, r.TraceID)
	r.blockers.Add(wait.Blockers, r.TraceID)
	r.incomplete = r.incomplete || part.AfterLoss
	if b.kept && !r.linkKept || b.kept == r.linkKept && b.busy >= r.linkTime {
		r.link, r.linkTime, r.linkKept = b.link, b.busy, b.kept
	}
	return r
}

func (set *shareRollupSet) begin(b *finishedBatch, part *correlate.Share, detail Detail, start, blockedBefore int64) *shareRollup {
	r := &shareRollup{share: newShare(b, part, detail), participant: part.Participant, blockedBefore: blockedBefore, opsBefore: set.batchOps}
	r.times.Cover(start, start)
	member := memberStateOf(part.Participant)
	member.rollups, set.open = append(member.rollups, r), append(set.open, r)
	return r
}

func (r *shareRollup) blockedAtEnd() int64 { return r.blockedBefore + r.blocked }

// forget takes a roll-up from its member, and writes it if that is still to be done.
func (set *shareRollupSet) forget(r *shareRollup) {
	member := memberStateOf(r.participant)
	member.rollups = slices.DeleteFunc(member.rollups, func(other *shareRollup) bool { return other == r })
	if !r.written {
		set.close(r)
	}
}

func (set *shareRollupSet) close(r *shareRollup) {
	set.pendingShares -= r.shares
	set.pendingTime -= r.time
	r.written = true
	set.write(&r.share, r.shares)
	r.lastBatch, r.blockers, r.linkKept = nil, correlate.BlockerSet{}, false
}

func (r *shareRollup) isDue(now int64) bool {
	switch {
	case r.participant.HasEnded():
		return true
	case r.participant.IsIn(r.account.Phase): // One long batch is not quiet, unless it hangs.
		return now-shareMaxLength >= r.times.End
	}
	return now-shareQuiet >= r.times.End
}

// writeDue writes the roll-ups that have waited long enough, and the oldest if there are too many.
func (set *shareRollupSet) writeDue(now int64) {
	set.open = slices.DeleteFunc(set.open, func(r *shareRollup) bool { return r.written })
	surplus := len(set.open) - maxShareRollups
	set.writeWhere(func(r *shareRollup) bool {
		surplus--
		return surplus >= 0 || r.isDue(now)
	})
}

func (set *shareRollupSet) flush() { set.writeWhere(func(*shareRollup) bool { return true }) }

func (set *shareRollupSet) writeWhere(isDue func(*shareRollup) bool) {
	set.open = slices.DeleteFunc(set.open, func(r *shareRollup) bool {
		if !isDue(r) {
			return false
		}
		// An earlier phase is not affected by what was lost after the request had moved on.
		r.incomplete = r.incomplete || r.participant.MayLackBatches(r.account.Phase)
		if set.close(r); r.movedOn || r.participant.HasEnded() {
			set.forget(r)
		}
		return true
	})
}

// heldOps returns how many operations of batches may have time in a roll-up that waits.
func (set *shareRollupSet) heldOps() uint64 {
	if len(set.open) == 0 {
		return 0
	}
	return set.batchOps - set.open[0].opsBefore
}
