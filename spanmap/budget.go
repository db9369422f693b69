package spanmap

import (
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// Budgets are kept in bytes, and no span costs less than spanCost. So one figure
// holds a trace to both its limits: 1,000 spans, and 2 MB.
const (
	spanCost    = 2000
	spanBytes   = 900 // an upper estimate of a span, less the text that the program chose
	eventBytes  = 120
	linkBytes   = 140
	summaryCost = spanBytes + shownKernels*maxShortNameBytes + shownBlockers*linkBytes

	trackedTraces = 1 << 15
	ledgerLife    = int64(10 * time.Minute)

	// Bare totals may run this many seconds ahead of the rate limit, so that a
	// burst of requests loses detail and nothing else.
	maxDebtSeconds = 10
)

func (it *item) cost() int {
	return max(spanCost, spanBytes+len(it.label.name)+len(it.label.detail)+attributeBytes(it.Attributes))
}

func attributeBytes(attributes []attribute.KeyValue) (bytes int) {
	for i := range attributes {
		a := &attributes[i]
		bytes += len(a.Key) + 48
		if a.Value.Type() == attribute.STRING {
			bytes += len(a.Value.AsString())
		}
	}
	return bytes
}

// A ledger records what one trace has had from this process.
type ledger struct {
	spent   int
	rolling *rolling
}

// budgeter holds DetailAuto to its limits.
type budgeter struct {
	ledgers     cache[trace.TraceID, ledger]
	ledgersAged int64
	rolling     []*rolling

	tokens   float64 // spans that may be written now; negative in debt
	refilled int64
	charged  uint64 // spans that tokens has paid for

	pastBatches pastBatches
	treePool    pool[tree]
	choices     []choice
	ranking     []ranked
}

func newBudgeter(rateLimit int) budgeter {
	return budgeter{ledgers: newCache[trace.TraceID, ledger](trackedTraces), tokens: float64(rateLimit), refilled: never}
}

func (m *Mapper) ledgerOf(id trace.TraceID) *ledger {
	if m.now-m.ledgersAged > ledgerLife {
		m.ledgersAged = m.now
		m.ledgers.age()
	}
	l := m.ledgers.get(id)
	if l == nil {
		l = new(ledger)
		m.ledgers.put(id, l)
	}
	return l
}

// allowance returns what the next scope may spend: half of what its trace has
// left, short of a reserve for rolling summaries.
func (m *Mapper) allowance(l *ledger) int {
	reserve := max(m.traceLimit/20, 2+int(opKinds)+1) * spanCost
	left := m.traceLimit*spanCost - l.spent
	return min(left/2, left-reserve)
}

func (m *Mapper) isRateLimited() bool { return m.live && m.rateLimit > 0 && m.detail == DetailAuto }

// spansLeft returns how many spans the rate limit allows now.
func (m *Mapper) spansLeft() int {
	if !m.isRateLimited() {
		return math.MaxInt32
	}
	rate := float64(m.rateLimit)
	m.tokens -= float64(m.spansEmitted - m.charged)
	if m.refilled != never {
		m.tokens = min(m.tokens+rate*time.Duration(m.now-m.refilled).Seconds(), rate)
	}
	m.charged, m.refilled = m.spansEmitted, m.now
	return int(m.tokens)
}

func (m *Mapper) isOverdrawn() bool {
	return m.isRateLimited() && m.spansLeft() <= -maxDebtSeconds*m.rateLimit
}

// A verdict says what becomes of a scope or a share.
type verdict uint8

const (
	show verdict = iota
	roll
	drop
)

// judge decides on spans that cannot cost less than floor. A trace's first are
// shown if at all possible, since the rolling ones come seconds later.
func (m *Mapper) judge(l *ledger, floor int) verdict {
	switch {
	case m.detail != DetailAuto:
		return show
	case l.spent > 0 && (floor > m.allowance(l) || m.spansLeft() <= 0):
		if l.rolling == nil && m.isOverdrawn() {
			return drop
		}
		return roll
	case m.isOverdrawn():
		return drop
	}
	return show
}
