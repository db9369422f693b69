package spanmap

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// An explanation stays short: it has so many labels, and so much of each text.
const explainedLabels, explainedBytes = 3, 64

// timeParts says where the time of a summary or a share went.
type timeParts struct {
	duration      int64
	busy, stalled int64 // stalled is a part of busy
	blocked, idle int64
	blockers      []correlate.Blocker // all that were tracked, in no order
}

// wait returns the longer of its two kinds of wait.
func (p *timeParts) wait() (verb string, time int64) {
	if p.stalled > p.blocked {
		return "stalled", p.stalled
	}
	return "blocked", p.blocked
}

func (p *timeParts) isMostlyIdle() bool { return p.idle > max(p.busy, p.blocked) }

func (p *timeParts) hasNotableWait() bool {
	_, time := p.wait()
	return time > 0 && time >= p.duration/10
}

// of returns a phrase such as "blocked 41 ms of 45 ms".
func (p *timeParts) of(verb string, time int64) string {
	return verb + " " + formatDuration(time) + " of " + formatDuration(max(p.duration, time))
}

// explainSummary returns the gpu.explanation of one scope's summary.
func explainSummary(p *timeParts, s *correlate.Scope, summary *correlate.Summary) string {
	if summary.Ops == 0 {
		return "no work ran; it only allocated or freed memory"
	}
	if s.ContinuesSeries && summary.IdleQueued > max(p.busy, p.blocked, p.idle/2) {
		return p.of("queued", summary.IdleQueued) + ", behind an earlier batch of the same requests"
	}
	return explainLargestPart(p, s, summary) + explainLesserIdle(p, s, summary)
}

func explainLargestPart(p *timeParts, s *correlate.Scope, summary *correlate.Summary) string {
	switch {
	case p.isMostlyIdle():
		return p.of("idle", p.idle) + ", " + idleCause(s, summary)
	case p.hasNotableWait():
		return explainWait(p)
	}
	var buffer [1]correlate.KernelTime
	text := p.of("busy", p.busy)
	switch top, _ := summary.TopKernels(buffer[:]); {
	case summary.CopyTime > summary.KernelTime+summary.CollectiveTime:
		return text + ", mostly with copies"
	case len(top) > 0:
		return text + ", longest in " + shortened(top[0].Name)
	}
	return text
}

// explainMerged returns the gpu.explanation of a summary of many scopes. Its idle time
// says nothing, since other scopes may have run between them.
func explainMerged(p *timeParts, scopes int64) string {
	text := "busy " + formatDuration(p.busy) + " in " + plural(scopes, "merged scope", "merged scopes")
	if p.hasNotableWait() {
		return text + "; " + explainWait(p)
	}
	return text
}

// explainShare returns the gpu.explanation of a share.
func explainShare(p *timeParts, batches, share int64, incomplete bool) string {
	var text string
	switch {
	case p.isMostlyIdle():
		text = p.of("idle", p.idle) + ", in and between its batches"
	case p.hasNotableWait():
		text = explainWait(p)
	default:
		text = p.of("busy", p.busy) + " with " + plural(batches, "batch", "batches") + ", of which " + formatDuration(share) + " was its own share"
	}
	if incomplete {
		text += "; some batches may be missing"
	}
	return text
}

func explainWait(p *timeParts) string {
	verb, time := p.wait()
	text := p.of(verb, time)
	switch c := findCause(p); {
	case c.longest == nil:
	case c.isMain && c.accountTime < time/2:
		text += ", mostly by " + c.name
	case c.isMain:
		text += ", mostly by " + c.name + formatLabels(c.longest.Account)
	default:
		text += ", longest by " + c.name + formatLabels(c.longest.Account)
	}
	if other := min(p.stalled, p.blocked); other > 0 && other >= p.duration/10 {
		text += "; " + map[string]string{"stalled": "blocked", "blocked": "stalled"}[verb] + " " + formatDuration(other)
	}
	return text
}

// A cause is the name that had most of a wait.
type cause struct {
	name        string
	longest     *correlate.Blocker // of those with that name
	accountTime int64              // of those with its labels too
	isMain      bool               // the name had at least half of the wait
	isAlone     bool               // no other name is known to have had any
}

func findCause(p *timeParts) cause {
	verb, waited := p.wait()
	timeOf := func(name string, account *correlate.Account) (time, all int64) {
		for i := range p.blockers {
			if b := &p.blockers[i]; b.Stalls == (verb == "stalled") {
				if all += b.Time; blockerName(b) == name && (account == nil || b.Account.Key == account.Key) {
					time += b.Time
				}
			}
		}
		return time, all
	}
	var c cause
	var most, tracked int64
	for i := range p.blockers {
		b := &p.blockers[i]
		switch name := blockerName(b); {
		case b.Stalls != (verb == "stalled"):
		case name == c.name:
			if b.Time > c.longest.Time {
				c.longest = b
			}
		default:
			if time, all := timeOf(name, nil); time > most {
				c.name, c.longest, most, tracked = name, b, time, all
			}
		}
	}
	if c.longest == nil {
		return c
	}
	c.accountTime, _ = timeOf(c.name, c.longest.Account)
	// Only the heaviest members of each batch are tracked, but a batch has few phases.
	c.isAlone = most == tracked
	c.isMain = most >= waited/2 || c.isAlone && verb == "stalled"
	c.name = shortened(c.name)
	return c
}

// blockerName returns the name of a blocker, or else says what it is.
func blockerName(b *correlate.Blocker) string {
	if b.IsOwnBatch {
		return "its own batch"
	}
	if name := b.Name(); name != "" {
		return name
	}
	return [...]string{
		correlate.Request: "another request", correlate.Batch: "another batch", correlate.Step: "another step", correlate.Window: "work with no owner",
	}[b.Scope.Kind]
}

func shortened(text string) string {
	if len(text) <= explainedBytes {
		return text
	}
	return correlate.CleanText(text, explainedBytes) + "…"
}

func formatLabels(a *correlate.Account) string {
	if len(a.Labels) == 0 {
		return ""
	}
	var pairs []string
	for _, label := range a.Labels[:min(len(a.Labels), explainedLabels)] {
		pairs = append(pairs, shortened(label.Key+"="+label.Value))
	}
	return " (" + strings.Join(pairs, ", ") + ")"
}

func plural(count int64, one, many string) string {
	if count == 1 {
		return "1 " + one
	}
	return fmt.Sprint(count, " ", many)
}

// formatDuration rounds to about three digits.
func formatDuration(ns int64) string {
	value, unit := float64(ns), "ns"
	for _, larger := range [...]string{"µs", "ms", "s"} {
		if value >= 999.5 {
			value, unit = value/1000, larger
		}
	}
	decimals := 1
	if value >= 99.95 {
		decimals = 0
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', decimals, 64), ".0") + " " + unit
}
