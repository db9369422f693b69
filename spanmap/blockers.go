package spanmap

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// A wait gets a bar if it is at least this long, and at least one part in so many of its span.
const (
	minBarLength = int64(time.Millisecond)
	minBarPart   = 5
)

// linkBlockers links the span that is being built to its longest blockers, and returns
// their time. Most links lead to a trace that was not sampled, so each describes its blocker.
func (w *writer) linkBlockers(all []correlate.Blocker) (linked int64) {
	var buffer [spanattr.ShownBlockers]correlate.Blocker
	top := buffer[:0]
	for i := range all {
		top = correlate.RankBlocker(top, all[i])
	}
	for i := range top {
		b := &top[i]
		target := b.Member
		if !target.IsValid() {
			target = linkTo(b.Scope)
		}
		// Exporters keep the attributes of links, so these cannot be reused.
		list := append(make([]attribute.KeyValue, 0, 3+len(b.Account.Labels)), attr.BlockerTime.Int64(b.Time))
		list = describeBlocker(list, b)
		w.textBytes += attributeBytes(list[1:])
		w.span.Links = append(w.span.Links, trace.Link{SpanContext: target.WithTraceState(trace.TraceState{}), Attributes: list})
		linked += b.Time
	}
	return linked
}

func describeBlocker(list spanattr.List, b *correlate.Blocker) spanattr.List {
	list = append(list, attr.BlockerName.String(blockerName(b)))
	if kernel := b.Scope.TopKernel(); kernel != "" {
		list = append(list, attr.BlockerTopKernel.String(kernel))
	}
	return spanattr.Labels(list, b.Account)
}

// writeWaitBar shows a long wait in the waterfall, under the summary or share that has it.
// The wait may have come in many pieces. The bar joins them, where its longest blocker began.
func (k *spanSink) writeWaitBar(detail Detail, ledger *traceLedger, to *correlate.Destination, parent trace.SpanID, within correlate.Interval, p *timeParts) {
	verb, length := p.wait()
	length = min(length, within.Duration())
	if length < max(minBarLength, p.duration/minBarPart) || detail == DetailSummary {
		return
	}
	if detail == DetailAuto && (k.budget.allowance(ledger) < spanCost || k.budget.spansLeft() <= 0) {
		return
	}
	c := findCause(p)
	if c.longest == nil {
		return
	}
	name := verb + " by " + c.name
	if !c.isAlone {
		name += " and others"
	}
	start := min(max(c.longest.Since, within.Start), within.End-length)
	w := k.writer
	w.build(to, trace.SpanID{}, parent, name, attr.TypeWait, correlate.Interval{Start: start, End: start + length})
	w.add(attr.BlockerName.String(blockerName(c.longest)), attr.Explanation.String(explainWait(p)))
	w.write()
	ledger.spent += spanCost
}
