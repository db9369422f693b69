package kineto

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// pairs joins the B and E events into which some tools split an interval.
type pairs struct {
	open map[[2]int64][]openEvent // by pid and tid, the latest last
}

// An openEvent is a B event. It is kept as text, and parsed again when it ends.
type openEvent struct {
	text     []byte
	name     string
	order    uint32
	repaired bool
	at       position
}

func (e *event) track() [2]int64 { return [2]int64{identifier(e.pid), identifier(e.tid)} }

func (c *converter) begin(e *event, text []byte, repaired bool) {
	track := e.track()
	c.open[track] = append(c.open[track], openEvent{bytes.Clone(text), string(e.name), c.seen, repaired, c.in.position(len(text))})
}

// end closes the latest open event, or if it gives a name, the latest of that name:
// Python frames and kernels need not nest.
func (c *converter) end(e *event) {
	const maxSearch = 1000
	track := e.track()
	stack := c.open[track]
	if len(stack) == 0 {
		c.note(&c.unpaired)
		return
	}
	match := len(stack) - 1
	for i := match; e.name != nil && i >= max(0, len(stack)-maxSearch); i-- {
		if stack[i].name == string(e.name) {
			match = i
			break
		}
	}
	b := stack[match]
	c.open[track] = slices.Delete(stack, match, match+1)
	if end, ok := micros(e.ts); ok {
		c.complete(b, e, end)
	} else {
		c.note(&c.untimed)
	}
}

// complete reads the B event over e, so that the args of both count.
func (c *converter) complete(b openEvent, e *event, end int64) {
	e.ts = nil
	e.parse(&scanner{data: b.text, repair: b.repaired})
	kind := e.category()
	switch start, ok := micros(e.ts); {
	case kind == unknown:
		c.addUnknown(e)
	case !kind.isInterval():
	case !ok:
		c.untimed.Add(b.at)
	case end == eventstore.Unclosed && kind != userRange:
		c.unpaired.Add(b.at)
	default:
		c.addInterval(e, kind, start, end, b.order, b.repaired)
	}
}

func (c *converter) closePairs() {
	var left []openEvent
	for _, stack := range c.open {
		left = append(left, stack...)
	}
	slices.SortFunc(left, func(a, b openEvent) int { return cmp.Compare(a.order, b.order) })
	for _, b := range left {
		c.complete(b, new(event), eventstore.Unclosed)
	}
}
