package spanmap

import (
	"encoding/binary"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// maxStepSpans is how many spans a step has, if it is one of the few that are kept.
const maxStepSpans = 100

// A stepPicker decides which batches keep a trace of their own, of those whose members are
// all rolled up. It keeps about five a second.
//
// The ranks of one server must pick the same steps without talking to each other. So a
// step's chance comes from its trace id, which they share, and it is only compared with the
// steps just before it, which needs no common clock.
type stepPicker struct {
	steady  recentScores // four a second
	wanted  recentScores // two a second, of those to which a roll-up would link
	slowest recentScores
}

func newStepPicker() stepPicker {
	return stepPicker{
		steady:  recentScores{period: int64(250 * time.Millisecond), winners: 1},
		wanted:  recentScores{period: int64(1500 * time.Millisecond), winners: 3},
		slowest: recentScores{period: int64(time.Second), winners: 1},
	}
}

func (p *stepPicker) pick(id trace.TraceID, at, duration int64, isWanted bool) bool {
	// Samplers go by the other half of the id.
	chance := int64(binary.BigEndian.Uint64(id[:]) >> 1)
	keep := p.steady.add(at, chance, 0)
	if isWanted {
		keep = p.wanted.add(at, chance, 0) || keep
	}
	// With no margin, each rank would find another step the slowest among equals.
	return p.slowest.add(at, duration, duration/16) || keep
}

// recentScores tells whether a score is among the highest of the last period.
type recentScores struct {
	period  int64
	winners int
	scores  []recentScore // oldest first; only those that may still beat a later one
}

type recentScore struct {
	at, score int64
	beaten    int // by so many later scores
}

// add reports whether a score wins, even with a margin taken off.
func (r *recentScores) add(at, score, margin int64) (wins bool) {
	const maxScores = 256
	better, kept := 0, r.scores[:0]
	for _, earlier := range r.scores[max(len(r.scores)-maxScores, 0):] {
		if at-earlier.at >= r.period {
			continue
		}
		if earlier.score >= score-margin {
			better++
		}
		if earlier.score <= score {
			earlier.beaten++
		}
		if earlier.beaten < r.winners {
			kept = append(kept, earlier)
		}
	}
	kept = append(kept, recentScore{at: at, score: score})
	r.scores = kept
	return better < r.winners
}

// mergeUnlessKept merges a batch into the totals of its second, if nothing needs its trace
// and it is not among the few that are kept. It reports whether it did.
func (k *spanSink) mergeUnlessKept(s *correlate.Scope) (merged bool) {
	state, origin := k.stateOf(s), k.originState(s)
	times, _ := s.Work()
	switch {
	case !s.Standalone || state.detail == DetailAll:
		return false
	case s.IsLate() && !origin.merged:
		return false
	case !s.IsLate() && k.keepsStep(s, times):
		return false
	}
	origin.merged = true
	if len(s.Summaries) > 0 {
		totals := k.rollups.totalsFor(s, state.content.End)
		k.rollups.addScope(totals, s, state.tree)
		origin.totals = trace.NewSpanContext(trace.SpanContextConfig{TraceID: totals.TraceID, SpanID: totals.id, TraceFlags: trace.FlagsSampled})
	}
	return true
}

func (k *spanSink) keepsStep(s *correlate.Scope, times correlate.Interval) bool {
	state := k.stateOf(s)
	if slices.ContainsFunc(s.Shares, func(part correlate.Share) bool { return part.Sampled && isSingle(&part) }) {
		return true
	}
	if !times.Valid && !state.failed {
		return false
	}
	duration := times.Duration()
	if main := s.MainSummary(); main != nil && s.ContinuesSeries {
		duration -= main.IdleQueued // Waiting for the step before does not make this one slow.
	}
	state.maxSpans = maxStepSpans
	picked := k.steps.pick(s.TraceID, state.content.End, duration, slices.ContainsFunc(s.Shares, lacksKeptStep))
	return (picked || state.failed) && (state.detail != DetailAuto || !k.budget.isOverdrawn())
}

// isStep reports whether a batch is sure to get at most maxStepSpans, before it has finished.
func isStep(s *correlate.Scope) bool {
	mayBeSingle := func(part correlate.Share) bool { return part.Sampled && part.Account.Phase == "" }
	return s.Kind == correlate.Batch && s.Standalone && !s.IsLate() && !slices.ContainsFunc(s.Shares, mayBeSingle)
}

func lacksKeptStep(part correlate.Share) bool {
	if !part.Sampled {
		return false
	}
	r := memberStateOf(part.Participant).rollupOf(part.Account.Phase)
	return r == nil || !r.linkKept
}

// linkTo returns the span that stands for a scope in other traces. For a batch that was
// not kept, that is the totals in which it counts.
func linkTo(s *correlate.Scope) trace.SpanContext {
	if s.IsLate() {
		s = s.Origin
	}
	if state, ok := s.SinkState.(*scopeState); ok && state.totals.IsValid() {
		return state.totals
	}
	return s.LinkTarget()
}
