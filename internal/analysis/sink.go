package analysis

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

// A sink takes the records of one process. Its collector's lock guards it.
type sink struct {
	*Collector
	live bool

	devices []*device // by the correlator's index
	scopes  map[*correlate.Scope]*openScope
	latest  *openScope // spares most records the lookup
	sorted  []*correlate.Scope

	host   hostWork
	clock  stepClock
	labels collectiveLabeler
}

// An openScope is what a sink knows of a scope that has not finished.
type openScope struct {
	*correlate.Scope
	kind        *stepKind // nil unless the scope is shown
	gaps        []*scopeGaps
	stretches   []*stretch // in host order
	collectives []*collective
}

// scopeGaps are the idle gaps of one device that a scope's operations ended.
type scopeGaps struct {
	idle.Tally
	device    *device
	times     correlate.Interval // covers the short gaps
	copying   int64              // when nothing ran but the scope's slow pageable copies
	stretches []*stretch         // the long gaps
}

func newSink(c *Collector) *sink {
	return &sink{Collector: c, scopes: map[*correlate.Scope]*openScope{}}
}

func (s *sink) shows(scope *correlate.Scope) bool { return scope.Sampled || s.unsampled }

// show notes the times of a record, and reports whether it belongs in the tables.
func (s *sink) show(scope *correlate.Scope, start, end int64) bool {
	if !s.shows(scope) {
		return false
	}
	s.totals.times.Cover(start+scope.WallOffset, end+scope.WallOffset)
	s.times.cover(scope.Resource, start+scope.WallOffset, end+scope.WallOffset)
	return true
}

func (s *sink) open(scope *correlate.Scope) *openScope {
	if s.latest == nil || s.latest.Scope != scope {
		if s.latest = s.scopes[scope]; s.latest == nil {
			s.latest = &openScope{Scope: scope}
			if s.shows(scope) {
				s.latest.kind = s.profiles.kindOf(scope)
			}
			s.scopes[scope] = s.latest
		}
	}
	return s.latest
}

func (o *openScope) gapsOn(d *device) *scopeGaps {
	for _, gaps := range o.gaps {
		if gaps.device == d {
			return gaps
		}
	}
	o.gaps = append(o.gaps, &scopeGaps{device: d})
	return o.gaps[len(o.gaps)-1]
}

func (s *sink) device(scope *correlate.Scope, of *correlate.Device) *device {
	for len(s.devices) <= of.Index {
		s.devices = append(s.devices, nil)
	}
	if s.devices[of.Index] == nil {
		s.devices[of.Index] = s.Collector.devices.open(processOf(scope.Resource), of)
	}
	d := s.devices[of.Index]
	d.wallOffset = scope.WallOffset
	return d
}

// An operation is one of a launch's.
type operation struct {
	*correlate.Operation
	*correlate.Launch
	host idle.Launch // zero for all but the first
}

// Launch implements [correlate.Sink].
func (s *sink) Launch(l *correlate.Launch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range l.NewCalls {
		s.addCall(&l.NewCalls[i])
	}
	op := operation{Launch: l, host: l.Host}
	for i := range l.Ops {
		op.Operation = &l.Ops[i]
		s.addOperation(&op)
		op.host = idle.Launch{}
	}
}

func (s *sink) addOperation(op *operation) {
	scope := s.open(op.Owner.Scope)
	d := s.device(scope.Scope, op.Device)
	r := run{start: op.Start, end: op.End, class: classOf(op), launched: op.Call != nil, host: op.host, gaps: scope.gapsOn(d)}
	r.stretch = s.host.launched(op, scope, d)
	if r.class == classCollective {
		r.collective = s.labels.newCollective(op, d)
		scope.collectives = append(scope.collectives, r.collective)
	}
	d.add(op, r)

	if !s.show(scope.Scope, op.Start, op.End) {
		d.Unsampled++
		return
	}
	s.totals.addOperation(op, scope.kind.rangeName)
	s.profiles.addOperation(scope.kind, op)
	if s.timeline != nil {
		s.timeline.addOperation(op)
	}
}

func (s *sink) addCall(call *correlate.Call) {
	isOutermost := !call.CallerID.IsValid()
	if isOutermost {
		s.host.called(call)
		if d := s.host.device; d != nil && call.Owner.Stack != nil && strings.HasSuffix(call.Name.Text, "Synchronize") {
			d.waitRanges.add(call.Owner.Stack, 1)
		}
	}
	if s.show(call.Owner.Scope, call.Start, call.End) {
		if isOutermost {
			s.totals.addCall(call)
		}
		if s.timeline != nil {
			s.timeline.addCall(call)
		}
	}
}

// Range implements [correlate.Sink].
func (s *sink) Range(r *correlate.Range) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host.rangeEnded(r, s.open(r.Owner.Scope))
	s.labels.rangeEnded(r)
	if s.show(r.Owner.Scope, r.Start, r.End) {
		s.totals.addRange(r)
		if s.timeline != nil {
			s.timeline.addRange(r)
		}
	}
}

// Mark implements [correlate.Sink].
func (s *sink) Mark(m *correlate.Mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.show(m.Owner.Scope, m.Time, m.Time) && s.timeline != nil {
		s.timeline.addMark(m)
	}
}

// Allocation implements [correlate.Sink].
func (s *sink) Allocation(a *correlate.Allocation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.show(a.Owner.Scope, a.Time, a.Time) && s.timeline != nil {
		s.timeline.addAllocation(a)
	}
}

// Settled implements [correlate.Sink].
func (s *sink) Settled(progress correlate.Progress, finished []*correlate.Scope) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live = progress.Live
	for _, d := range s.devices {
		if d != nil {
			d.sweep(progress.Swept)
		}
	}
	// A step's time begins where that of the step before it ended.
	s.sorted = append(s.sorted, finished...)
	slices.SortStableFunc(s.sorted, func(a, b *correlate.Scope) int { return cmp.Compare(a.Range.Start, b.Range.Start) })
	for _, scope := range s.sorted {
		s.finish(s.open(scope))
		delete(s.scopes, scope)
	}
	clear(s.sorted)
	s.sorted, s.latest = s.sorted[:0], nil

	if progress.Swept == math.MaxInt64 {
		for _, d := range s.devices {
			if d != nil {
				s.Collector.devices.close(d)
			}
		}
		s.devices = nil
	}
}

func (s *sink) finish(scope *openScope) {
	var lost [idle.NumCauses]int64
	for _, gaps := range scope.gaps {
		for cause, time := range gaps.device.addGaps(scope.Scope, gaps) {
			lost[cause] = max(lost[cause], time) // Its devices idle at the same time.
		}
	}
	s.addSummaries(scope.Scope)

	var step *Step
	if scope.kind != nil {
		time := s.clock.timeOf(scope.Scope)
		s.profiles.addScope(scope.kind, scope.Scope, time, lost)
		if scope.Kind == correlate.Step && !scope.IsLate() {
			step = s.steps.add(scope.Scope, time)
		}
	}
	limit := maxRecordedCollectives
	if s.live {
		limit = min(limit, maxCollectivesPerLiveDevice*max(len(s.Collector.devices.running), 1))
	}
	s.collectives.add(scope.collectives, s.labels.unitOf(scope.Scope, s.live), step, limit)
}

func (s *sink) addSummaries(scope *correlate.Scope) {
	// A window is no range of the program's, and an unnamed batch matters only if it did work.
	isRange := scope.HasName() || scope.Kind == correlate.Batch && scope.Range.Name != nil && len(scope.Summaries) > 0
	if isRange && !scope.IsLate() && s.show(scope, scope.Range.Start, scope.Range.End) && s.timeline != nil {
		s.timeline.addScopeRange(scope)
	}
	cpuWait := scope.CPUWait // It counts in the first summary alone.
	for _, summary := range scope.Summaries {
		s.usage.add(summary.Usage)
		split := s.device(scope, summary.Device).addSummary(scope, summary, cpuWait)
		if times := summary.Times(); s.show(scope, times.Start, times.End) {
			s.totals.ranking.add(scope, summary, split)
			if s.timeline != nil {
				s.timeline.addSummary(scope, summary, cpuWait)
			}
		}
		cpuWait = 0
	}
}
