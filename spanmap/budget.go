package spanmap

import (
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// Budgets are kept in bytes, and no span costs less than spanCost. So one figure
// holds a trace to both its limits: 1,000 spans, and 2 MB.
const (
	spanCost    = 2000
	spanBytes   = 900 // an upper estimate of a span, less the text that the program chose
	eventBytes  = 120
	linkBytes   = 140
	summaryCost = spanBytes + spanattr.ShownKernels*correlate.MaxShortNameBytes + spanattr.ShownBlockers*linkBytes

	trackedTraces = 1 << 15
	ledgerLife    = int64(10 * time.Minute)

	// Summaries and totals may run this many seconds ahead of the rate limit, so that a
	// burst of requests loses detail and nothing else.
	maxDebtSeconds = 10
)

// costOf returns the cost of a span with a name, and the attributes that the source gave it.
func costOf(name *correlate.Name, attributes []attribute.KeyValue) int {
	return max(spanCost, spanBytes+len(name.Text)+len(name.Full)+len(name.Domain)+attributeBytes(attributes))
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

// A traceLedger records what this process has added to one trace.
type traceLedger struct {
	spent   int
	rollups int // of scopes, that wait to be added
}

// A budget holds DetailAuto to the trace limit and the rate limit.
type budget struct {
	traceLimit, rateLimit int
	progress              correlate.Progress

	ledgers bounded.Cache[trace.TraceID, traceLedger]

	// The rate limit is a token bucket that holds one second's worth.
	tokens   float64 // spans that may be written now; negative in debt
	refilled int64   // when tokens were last added
	emitted  *uint64 // the writer's count of spans
	charged  uint64  // how many of those have been taken from tokens
}

func newBudget(c *config, emitted *uint64) *budget {
	return &budget{
		traceLimit: c.traceLimit, rateLimit: c.rateLimit,
		ledgers: bounded.NewCache[trace.TraceID, traceLedger](trackedTraces),
		tokens:  float64(c.rateLimit), refilled: math.MinInt64, emitted: emitted,
	}
}

func (b *budget) ledgerOf(id trace.TraceID) *traceLedger {
	b.ledgers.Expire(b.progress.Now, ledgerLife)
	l := b.ledgers.Get(id)
	if l == nil {
		l = new(traceLedger)
		b.ledgers.Put(id, l)
	}
	return l
}

// allowance returns what the next scope may spend: half of what its trace has
// left, short of a reserve for roll-ups.
func (b *budget) allowance(l *traceLedger) int {
	reserve := max(b.traceLimit/20*spanCost, min((alwaysAllowedParents+1)*rollupCost, b.traceLimit/2*spanCost))
	left := b.traceLimit*spanCost - l.spent - max(l.rollups-alwaysAllowedParents, 0)*rollupCost
	return min(left/2, left-reserve)
}

// canAffordRollup reports whether a trace has room for the roll-up of one more span, and
// after that for one that has the rest.
func (b *budget) canAffordRollup(l *traceLedger) bool {
	return l.rollups < alwaysAllowedParents || l.spent+(l.rollups+2)*rollupCost <= b.traceLimit*spanCost
}

func (b *budget) isRateLimited() bool { return b.progress.Live && b.rateLimit > 0 }

// spansLeft returns how many spans the rate limit allows now.
func (b *budget) spansLeft() int {
	if !b.isRateLimited() {
		return math.MaxInt32
	}
	rate := float64(b.rateLimit)
	b.tokens -= float64(*b.emitted - b.charged)
	if b.refilled != math.MinInt64 {
		b.tokens = min(b.tokens+rate*time.Duration(b.progress.Now-b.refilled).Seconds(), rate)
	}
	b.charged, b.refilled = *b.emitted, b.progress.Now
	return int(b.tokens)
}

func (b *budget) isOverdrawn() bool {
	return b.isRateLimited() && b.spansLeft() <= -maxDebtSeconds*b.rateLimit
}

// A decision says what becomes of a scope or a share.
type decision uint8

const (
	show decision = iota
	rollUp
	drop
)

// decide says what to do with spans that cannot cost less than a minimum. A trace's
// first spans are shown if at all possible, since a roll-up comes seconds later.
func (b *budget) decide(detail Detail, l *traceLedger, minimum int) decision {
	switch {
	case detail != DetailAuto:
		b.charged = *b.emitted // These levels have no limits, and leave no debt for a later one.
		return show
	case l.spent > 0 && (minimum > b.allowance(l) || b.spansLeft() <= 0):
		return rollUp
	case b.isOverdrawn():
		return drop
	}
	return show
}
