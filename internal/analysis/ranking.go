package analysis

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const maxRanked = 50

// A Ranking lists the slowest scopes. If there were none but windows, it lists the
// busiest of those, since all windows are alike in length.
type Ranking struct {
	Scopes    []Scope
	Rest      Rest[Split]
	OfWindows bool
	OfSteps   bool // every scope in the list is a step
}

// A SummaryID names the summary of one scope on one device, other than a late one.
type SummaryID struct{ scope, device uint32 }

// A Scope is one summary in a ranking.
type Scope struct {
	Split
	ID         SummaryID
	Kind       correlate.ScopeKind
	Name       string // empty if the program gave it none
	Step       int64  // its number, if HasStep
	HasStep    bool
	TraceID    trace.TraceID
	Device     DeviceID
	Start      int64
	Operations uint64
}

// Top returns the first n scopes, and the rest.
func (r Ranking) Top(n int) ([]Scope, Rest[Split]) {
	n = min(n, len(r.Scopes))
	for _, s := range r.Scopes[n:] {
		leaveOut(&r.Rest, s)
	}
	return r.Scopes[:n], r.Rest
}

func leaveOut(rest *Rest[Split], s Scope) {
	rest.Count++
	rest.Total.add(s.Split)
}

func (s *Scope) weight() int64 {
	if s.Kind == correlate.Window {
		return s.Busy
	}
	return s.Total()
}

type rankingBuilder struct{ scopes, windows Ranking }

func (b *rankingBuilder) add(s *correlate.Scope, summary *correlate.Summary) {
	added := Scope{
		Split: splitOf(&summary.Totals), ID: SummaryID{s.Serial, summary.Device.ID}, Kind: s.Kind, TraceID: s.TraceID,
		Start: summary.Times().Start + s.WallOffset, Operations: uint64(summary.Ops),
	}
	r := &b.scopes
	if s.Kind == correlate.Window {
		r = &b.windows
	}
	at, _ := slices.BinarySearchFunc(r.Scopes, added, func(a, b Scope) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.Start, b.Start))
	})
	if at == maxRanked {
		leaveOut(&r.Rest, added)
		return
	}
	added.Device = DeviceID{processOf(s.Resource), summary.Device.ID}
	if s.HasName() {
		added.Name = correlate.CleanText(s.Range.Name.Text, correlate.MaxShortNameBytes)
	}
	for _, a := range s.Range.Attributes {
		if a.Key == attr.Step {
			added.Step, added.HasStep = a.Value.AsInt64(), true
		}
	}
	r.Scopes = slices.Insert(r.Scopes, at, added)
	r.Scopes, r.Rest = r.Top(maxRanked)
}

func (b *rankingBuilder) build() Ranking {
	r := b.scopes
	if len(r.Scopes) == 0 {
		r = b.windows
		r.OfWindows = true
	} else {
		r.OfSteps = !slices.ContainsFunc(r.Scopes, func(s Scope) bool { return s.Kind != correlate.Step })
	}
	r.Scopes = slices.Clone(r.Scopes)
	return r
}
