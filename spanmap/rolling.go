package spanmap

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	rollingQuiet  = int64(5 * time.Second)
	rollingPeriod = int64(time.Minute)
	maxRolling    = 1 << 13
)

// A rolling gathers the scopes and shares of a trace that can afford no more spans.
type rolling struct {
	destination
	ledger        *ledger
	began, latest int64

	parent    trace.SpanID // that of the first scope
	kind      string
	scopes    int64
	summaries []*summary
	cpuWait   int64
	totals    [opKinds]group

	shares share
}

func (m *Mapper) rollingOf(l *ledger, to *destination) *rolling {
	if l.rolling == nil {
		l.rolling = &rolling{destination: *to, ledger: l, began: m.now}
		m.rolling = append(m.rolling, l.rolling)
	}
	l.rolling.latest = m.now
	return l.rolling
}

func (m *Mapper) rollScope(s *scope, l *ledger) {
	s.folded = true
	m.dropMarks(s)
	if len(s.summaries) == 0 {
		return
	}
	r := m.rollingOf(l, &s.destination)
	if r.scopes == 0 {
		r.parent, r.kind = s.above, s.kind
		if s.first().headWritten {
			r.parent = s.root
		}
	}
	r.scopes++
	r.cpuWait += s.cpuWait
	for _, sum := range s.summaries {
		i := slices.IndexFunc(r.summaries, func(merged *summary) bool { return merged.device == sum.device })
		if i < 0 {
			i, r.summaries = len(r.summaries), append(r.summaries, m.newSummary(sum.device))
		}
		r.summaries[i].merge(sum)
	}
	if s.tree != nil {
		for k := range r.totals {
			r.totals[k].merge(&s.tree.totals[k])
		}
	}
}

// sendRolling writes the rolling spans that have waited long enough, or all.
func (m *Mapper) sendRolling(all bool) {
	surplus := len(m.rolling) - maxRolling
	m.rolling = slices.DeleteFunc(m.rolling, func(r *rolling) bool {
		surplus--
		if !all && surplus < 0 && m.now-r.latest < rollingQuiet && m.now-r.began < rollingPeriod {
			return false
		}
		m.writeRolling(r)
		return true
	})
}

func (m *Mapper) writeRolling(r *rolling) {
	before := m.spansEmitted
	for _, sum := range r.summaries {
		m.buildSummary(&r.destination, m.ids.newSpan(), r.parent, r.kind, sum, r.cpuWait)
		m.add(attr.ScopeCount.Int64(r.scopes))
		m.write()
		r.cpuWait = 0
	}
	m.writeTotals(&r.destination, r.parent, &r.totals, &m.labels.others)
	if r.shares.batches > 0 {
		m.writeShare(&r.destination, &r.shares)
	}
	m.recycleSummaries(r.summaries...)
	r.ledger.spent += int(m.spansEmitted-before) * spanCost
	r.ledger.rolling = nil
}
