package analysis

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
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

// A Scope is one summary in a ranking. Only a request or a batch has blocked time. The
// Split of a step adds up to its own time, and leaves out its Wait for other ranks.
type Scope struct {
	Split
	Wait       int64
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

// Requests returns the requests and batches in the list.
func (r Ranking) Requests() []Scope {
	return slices.DeleteFunc(slices.Clone(r.Scopes), func(s Scope) bool { return s.Kind != correlate.Request && s.Kind != correlate.Batch })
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

// add ranks a summary, unless it is of a step. Those are ranked by build, when their waits are known.
func (b *rankingBuilder) add(s *correlate.Scope, summary *correlate.Summary, split Split) {
	if s.Kind == correlate.Step || s.IsLate() || summary.Late {
		return
	}
	r := &b.scopes
	if s.Kind == correlate.Window {
		r = &b.windows
	}
	added := r.insert(Scope{
		Split: split, ID: SummaryID{s.Serial, summary.Device.ID}, Kind: s.Kind, TraceID: s.TraceID,
		Start: summary.Times().Start + s.WallOffset, Operations: uint64(summary.Ops),
	})
	if added != nil {
		added.Device, added.Name = DeviceID{processOf(s.Resource), summary.Device.ID}, nameOf(s)
	}
}

// insert returns the scope's place in the list, or nil if it is among the rest.
func (r *Ranking) insert(s Scope) *Scope {
	at, _ := slices.BinarySearchFunc(r.Scopes, s, func(a, b Scope) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.Start, b.Start))
	})
	if at == maxRanked {
		leaveOut(&r.Rest, s)
		return nil
	}
	r.Scopes = slices.Insert(r.Scopes, at, s)
	r.Scopes, r.Rest = r.Top(maxRanked)
	return &r.Scopes[at]
}

func (b *rankingBuilder) build(steps []Step) Ranking {
	r := b.scopes
	r.Scopes = slices.Clone(r.Scopes)
	for _, s := range steps {
		if s.Operations > 0 {
			r.insert(Scope{
				Split: Split{Busy: s.Busy - s.Wait, Idle: s.Time - s.Busy}, Wait: s.Wait, ID: s.Summary, Kind: correlate.Step,
				Name: s.Name, Step: s.Number, HasStep: s.HasNumber, TraceID: s.TraceID, Device: s.Device, Start: s.Start, Operations: s.Operations,
			})
		}
	}
	if len(r.Scopes) == 0 {
		r = b.windows
		r.OfWindows = true
	} else {
		r.OfSteps = !slices.ContainsFunc(r.Scopes, func(s Scope) bool { return s.Kind != correlate.Step })
	}
	r.Scopes = slices.Clone(r.Scopes)
	return r
}
