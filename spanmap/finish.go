package spanmap

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// maxMemberLinks bounds the root span of a batch. Members past it still link to the batch.
const maxMemberLinks = 1024

// finishScopes emits the scopes that nothing holds any more. The slowest go first,
// so that they keep their detail when a limit is near.
func (m *Mapper) finishScopes() {
	owed := 0 // spans that the scopes still to come need for their bare totals
	ready := slices.DeleteFunc(m.finishing, func(s *scope) bool {
		s.finishing = false
		return s.holds > 0
	})
	for _, s := range ready {
		m.mergeLateSummaries(s)
		for _, sum := range s.summaries {
			s.content.merge(sum.times())
		}
		owed += m.bareSpans(s)
	}
	slices.SortStableFunc(ready, func(a, b *scope) int { return cmp.Compare(b.content.duration(), a.content.duration()) })
	for _, s := range ready {
		owed -= m.bareSpans(s)
		m.finish(s, owed)
	}
	m.finishing = emptied(ready)
}

func (m *Mapper) finish(s *scope, owed int) {
	var ops uint64
	for _, sum := range s.summaries {
		ops += uint64(sum.ops)
	}
	m.metrics.countScope(s)
	m.stats.Pending -= ops
	switch {
	case s.isWindow() && m.hideUnowned:
		m.anomalies.Add(anomaly.Unowned, ops)
	case !s.sampled:
		m.stats.Unsampled += ops
	case m.spend(s, owed) == drop:
		m.anomalies.Add(anomaly.RateLimited, ops)
	default:
		m.stats.Represented += ops
		if s.kind == attr.ScopeBatch {
			m.shareOut(s)
		}
	}
	if len(s.Members) > 0 {
		m.pastBatches.add(s)
	}

	m.recycleSummaries(s.summaries...)
	if s.tree != nil {
		m.recycleTree(s.tree)
	}
	s.done, s.summaries, s.tree, s.marks = true, nil, nil, nil
}

// needsHead reports whether a scope has a span of its own still to write. One that
// the program did not name is only worth writing for the sake of its content.
func (m *Mapper) needsHead(s *scope) bool {
	if s.head.label == nil || s.first().headWritten || m.detail == DetailSummary {
		return false
	}
	return s.content.valid || s.hasName()
}

// bareSpans returns the fewest spans in which a scope adds up.
func (m *Mapper) bareSpans(s *scope) int {
	if !s.sampled {
		return 0
	}
	count := len(s.summaries)
	if m.needsHead(s) || count == 0 && s.markCount > 0 {
		count++
	}
	if s.tree != nil {
		count += s.tree.opKindCount()
	}
	return count
}

// spend writes a sampled scope in as much detail as its trace and the rate limit allow.
func (m *Mapper) spend(s *scope, owed int) verdict {
	bare := m.bareSpans(s)
	if bare == 0 && !s.content.valid {
		return show
	}
	l := s.ledger
	if l == nil {
		l = m.ledgerOf(s.traceID)
	}
	fixed := bare*spanCost + len(s.summaries)*(summaryCost-spanCost) // all but the tree
	if m.needsHead(s) {
		fixed += s.head.cost() - spanCost + min(len(s.Members), maxMemberLinks)*linkBytes
	}
	treeFloor := 0
	if s.tree != nil {
		treeFloor = s.tree.opKindCount() * spanCost
		fixed -= treeFloor
	}

	v := m.judge(l, fixed+treeFloor)
	switch v {
	case roll:
		m.rollScope(s, l)
	case drop:
		s.folded = true
	case show:
		budget := m.allowance(l) - fixed
		if m.detail == DetailAuto && s.markBytes > budget-treeFloor {
			m.dropMarks(s)
		}
		l.spent += fixed + s.markBytes
		if s.tree != nil {
			byRate := min(max(m.spansLeft()-owed-bare, 0), m.traceLimit)*spanCost + treeFloor
			l.spent += m.writeTree(s, max(min(budget-s.markBytes, byRate), treeFloor))
		}
		m.writeOutline(s)
	}
	return v
}

// writeOutline writes a scope's own span and its summaries. The first of these
// takes the marks that have found no other place.
func (m *Mapper) writeOutline(s *scope) {
	marks := s.takeOtherMarks()
	switch {
	case m.needsHead(s):
		m.buildHead(s)
		m.span.Events, marks = marks, nil
		m.write()
	case len(s.summaries) == 0 && len(marks) > 0:
		m.build(&s.destination, m.ids.newSpan(), s.root, scopeLabel.name, attr.TypeRange, s.content)
		m.span.Events = marks
		m.write()
	}

	for _, sum := range s.summaries {
		id, parent := m.ids.newSpan(), s.root
		if m.detail == DetailSummary {
			// The first summary stands in for the scope's own span.
			if first := s.first(); s.head.label != nil && !first.headWritten {
				id, parent, first.headWritten = s.root, s.above, true
			} else if s.above.IsValid() {
				parent = s.above
			}
		}
		m.buildSummary(&s.destination, id, parent, s.kind, sum, s.cpuWait)
		m.addScopeAttributes(s)
		if s.origin != nil || sum.behindSweep {
			m.add(attr.SummaryLate.Bool(true))
		}
		m.span.Events, marks, s.cpuWait = marks, nil, 0
		m.write()
	}
}

func (m *Mapper) buildHead(s *scope) {
	head := s.head
	if !head.ended { // A window is as long as its content.
		head.Start, head.End = s.content.start, s.content.end
	}
	m.buildItem(&s.destination, &head)
	m.add(attr.ScopeKind.String(s.kind))
	if len(s.Members) > 0 {
		m.add(attr.BatchSize.Int(len(s.Members)))
	}
	for _, member := range s.Members {
		if sc := member.SpanContext; isSampled(sc) && len(m.span.Links) < maxMemberLinks {
			m.span.Links = append(m.span.Links, trace.Link{SpanContext: sc})
		}
	}
	m.span.Essential = true
	s.first().headWritten = true
}

// addScopeAttributes lets a summary be queried with no look at its parent.
func (m *Mapper) addScopeAttributes(s *scope) {
	if s.hasName() {
		m.add(attr.ScopeName.String(cleanText(s.head.label.name, maxShortNameBytes)))
	}
	if len(s.Members) > 0 {
		m.add(attr.BatchSize.Int(len(s.Members)))
	}
	for _, a := range s.head.Attributes {
		if a.Key == attr.Step {
			m.add(a)
		}
	}
}
