package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

const (
	// maxCandidates caps the ranges and calls that are remembered between two launches.
	maxCandidates = 64

	// maxStepPause is the longest pause between steps that counts as host work though no
	// range covers it. After a longer one, a server has probably had no request.
	maxStepPause = int64(100 * time.Millisecond)
)

// A stretch is a long time in which the host launched nothing on an idle device.
type stretch struct {
	start, end int64
	threads    [2]int64         // that made the launches before and after it
	before     *correlate.Scope // of the launch before it
	inRange    cover
	inCall     cover
	gap        idle.Gap // once the sweep has passed it
}

// A cover is the range or call that best explains a stretch: the innermost that covers half
// of it, or else the one that covers most.
type cover struct {
	stack   *correlate.Stack // of a range
	call    *correlate.Name
	overlap int64
}

// A candidate is a range or call that may cover a stretch.
type candidate struct {
	cover
	start, end, thread int64
}

func (s *stretch) overlap(start, end int64) int64 { return max(min(end, s.end)-max(start, s.start), 0) }

func (s *stretch) isMostlyIn(overlap int64) bool { return 2*overlap >= s.end-s.start }

// offer must see an inner range before those around it.
func (s *stretch) offer(c candidate) {
	best := &s.inRange
	if c.call != nil {
		best = &s.inCall
	}
	if c.overlap = s.overlap(c.start, c.end); c.overlap > best.overlap && !s.isMostlyIn(best.overlap) && slices.Contains(s.threads[:], c.thread) {
		*best = c.cover
	}
}

// A Place says where in a program some time was spent. Any part may be unknown.
type Place struct {
	Range string // the innermost range, or else the scope
	Outer string // the outermost range around that
	Call  string // of the CUDA API
}

func placeOf(stack *correlate.Stack) Place {
	if stack == nil {
		return Place{}
	}
	outer := stack
	for outer.Parent != nil {
		outer = outer.Parent
	}
	if outer.Name.Text == stack.Name.Text {
		return Place{Range: stack.Name.Text}
	}
	return Place{Range: stack.Name.Text, Outer: outer.Name.Text}
}

// place says what covers a stretch that ended in a scope. It reports false if nothing shows
// that the host was at work, for a program that has nothing to do is not at fault.
func (s *stretch) place(after *correlate.Scope) (place Place, isWork bool) {
	// A range that covers less than a quarter would send the reader to the wrong code.
	if s.isMostlyIn(2 * s.inRange.overlap) {
		place = placeOf(s.inRange.stack)
	}
	if s.isMostlyIn(s.inCall.overlap) && s.inCall.call != nil {
		place.Call = s.inCall.call.Text
	}
	var inScopes, most int64
	var scopeName string
	for _, scope := range slices.Compact([]*correlate.Scope{after, s.before}) {
		if scope == nil || scope.Kind == correlate.Window {
			continue
		}
		overlap := s.overlap(scope.Range.Start, scope.Range.End)
		if inScopes += overlap; overlap > most && scope.HasName() {
			most, scopeName = overlap, scope.Range.Name.Text
		}
	}
	if s.isMostlyIn(inScopes) {
		place.Range = cmp.Or(place.Range, scopeName)
		return place, true
	}
	return place, place != Place{} || after.Kind == correlate.Step && s.gap.Time <= maxStepPause
}

// hostWork finds the stretches of one process, and what covers them. It goes by the order
// of launches, because the ranges are long gone when the sweep comes to a gap.
type hostWork struct {
	// These are of the latest launch.
	device *device
	thread int64
	scope  *correlate.Scope

	candidates []candidate // that have ended since, in that order
}

// launched returns the stretch that an operation's launch ended, or nil.
func (h *hostWork) launched(op *operation, scope *openScope, d *device) *stretch {
	if op.Call == nil {
		return nil
	}
	var s *stretch
	if d.Operations > 0 && op.host.GapBetween(d.lastEnd, op.Start).IsLong() {
		from, until := op.host.Late(d.lastEnd, op.Start)
		s = &stretch{start: from, end: until, threads: [2]int64{h.thread, op.Call.Thread}, before: h.scope}
		for _, c := range h.candidates {
			s.offer(c)
		}
		scope.stretches = append(scope.stretches, s)
	}
	h.device, h.thread, h.scope, h.candidates = d, op.Call.Thread, scope.Scope, h.candidates[:0]
	return s
}

func (h *hostWork) called(call *correlate.Call) {
	h.remember(candidate{cover{call: call.Name}, call.Start, call.End, call.Thread})
}

// rangeEnded offers a range to the next stretch, and to those whose launch it encloses.
func (h *hostWork) rangeEnded(r *correlate.Range, scope *openScope) {
	c := candidate{cover{stack: r.Stack}, r.Start, r.End, r.Thread}
	h.remember(c)
	for i := len(scope.stretches) - 1; i >= 0 && scope.stretches[i].end > r.Start; i-- {
		scope.stretches[i].offer(c)
	}
}

func (h *hostWork) remember(c candidate) {
	if h.device == nil {
		return
	}
	if c.overlap = c.end - max(c.start, h.device.lastEnd); c.overlap < idle.LongGapAfterWait/4 {
		return
	}
	if h.candidates = append(h.candidates, c); len(h.candidates) > maxCandidates {
		least := slices.MinFunc(h.candidates, func(a, b candidate) int { return cmp.Compare(a.overlap, b.overlap) })
		i := slices.Index(h.candidates, least)
		h.candidates = slices.Delete(h.candidates, i, i+1)
	}
}
