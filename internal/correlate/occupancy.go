package correlate

import (
	"slices"
	"sort"
	"time"
)

// Between steps, a device keeps at most so many turns, for so long.
const (
	maxTurns = 1 << 12
	turnLife = int64(10 * time.Second)
)

// An occupancy follows which scopes have a device, as its sweep goes on.
//
// Its busy time serves as a clock that only runs while the device does. The difference of
// two readings is the busy time between them, so nothing needs to visit those who wait.
type occupancy struct {
	active int   // summaries that are running
	at     int64 // the time up to which busy and perScope have been counted
	busy   int64

	// perScope is what a scope would have used if it had been running all along. Time in
	// which several run is split equally.
	perScope int64

	holder *Summary // whose turn it is, while any is running
	turns  []turn
}

// A turn is when one scope had the device. It lasts until the next. While several scopes
// run, the turn stays with the one that came first.
type turn struct {
	scope *Scope
	at    int64
	busy  int64 // the reading at its start
}

// occupancyState is a summary's part of its device's occupancy.
type occupancyState struct {
	usage int64 // while it is running, less the perScope of when it began to

	busyAtLaunch int64 // the reading at its first launch; only a batch's is taken
	busyAtEnd    int64 // and that at the end of its latest operation
}

// advance counts the time up to now. What cannot be split equally goes to one summary
// that is running, so that usage adds up to the nanosecond.
func (o *occupancy) advance(now int64, running *Summary) {
	elapsed := now - o.at
	o.at = now
	switch o.active {
	case 0:
		return
	case 1:
		o.perScope += elapsed
	default:
		o.perScope += elapsed / int64(o.active)
		running.usage += elapsed % int64(o.active)
	}
	o.busy += elapsed
}

// begin notes that s has begun to run.
func (o *occupancy) begin(s *Summary, now int64) {
	o.advance(now, o.holder)
	s.usage -= o.perScope
	if o.active++; o.active == 1 {
		o.giveTurn(s)
	}
}

// end notes that s has stopped running, while some other operations may go on.
func (o *occupancy) end(s *Summary, now int64, others []run) {
	o.advance(now, s)
	s.usage += o.perScope
	s.busyAtEnd = o.busy
	if o.active--; o.active > 0 && o.holder == s {
		o.giveTurn(others[0].summary)
	}
}

func (o *occupancy) giveTurn(s *Summary) {
	o.holder = s
	if last := len(o.turns) - 1; last < 0 || o.turns[last].scope != s.scope {
		o.turns = append(o.turns, turn{s.scope, o.at, o.busy})
	}
}

// eachTurn visits the turns between two readings, latest first, with the busy time that
// each had there. It stops after a limit.
func (o *occupancy) eachTurn(from, to int64, limit int, visit func(t *turn, busy int64)) {
	end := sort.Search(len(o.turns), func(i int) bool { return o.turns[i].busy >= to })
	for i := end - 1; i >= max(end-limit, 0) && to > from; i-- {
		t := &o.turns[i]
		visit(t, to-max(t.busy, from))
		to = t.busy
	}
}

// forgetOldTurns keeps the turn that was current at the horizon, since it may last to this day.
func (o *occupancy) forgetOldTurns(now int64) {
	old := sort.Search(len(o.turns), func(i int) bool { return o.turns[i].at > now-turnLife }) - 1
	if old = max(old, len(o.turns)-maxTurns); old > len(o.turns)/4 {
		o.turns = slices.Clone(o.turns[old:])
	}
}
