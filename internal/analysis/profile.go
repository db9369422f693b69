package analysis

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

const (
	maxStepKinds    = 32
	maxParts        = 8192 // kernels and operators, of all kinds of step together
	maxSampledTimes = 1024 // for each kind of step
	minTrimmedSteps = 5
)

// These name the profiles of what has no name.
const (
	WholeRun     = "whole run"
	unnamedScope = "unnamed"
	otherScopes  = "other"
)

// NoRange is the operator of work that was launched in no range.
const NoRange = "(no range)"

// A Profile says where the time of an average step goes, for the steps, requests or batches
// whose names differ only in numbers. A run that has none has one profile, of the [WholeRun].
type Profile struct {
	Name  string
	Steps int64

	// Time leaves out the slowest and the fastest tenth of the steps, so that a step
	// which warms up, or one hiccup, does not move it.
	Time Estimate

	Kernels, Operators []Part // by device time, most first; copies count as kernels
	Idle               []Part // by cause
}

// An Estimate is a mean, in nanoseconds. Its standard error is zero if there was one step.
type Estimate struct{ Mean, Error float64 }

// A Part is the time that one thing takes in a step.
type Part struct {
	Name string
	Estimate
}

// withoutNumbers replaces each number in a name with N. It keeps "(0)", which is how vLLM
// says that a step has no prefill, or no decode.
func withoutNumbers(name string) string {
	if !strings.ContainsAny(name, "0123456789") {
		return name
	}
	isDigit := func(i int) bool { return i >= 0 && '0' <= name[i] && name[i] <= '9' }
	var b strings.Builder
	for i := range len(name) {
		switch {
		case !isDigit(i) || i > 0 && strings.HasPrefix(name[i-1:], "(0)"):
			b.WriteByte(name[i])
		case !isDigit(i - 1):
			b.WriteByte('N')
		}
	}
	return b.String()
}

// A stepKind gathers a Profile.
type stepKind struct {
	name      string
	rangeName string // the name, if it is that of a range
	steps     int64
	times     []int64 // a uniform sample
	idle      [idle.NumCauses]spread
}

// A spread adds up a time for each step, so that its mean and variance can be found. It
// relies on the steps coming one after the other; where they mix, the variance is too low.
type spread struct {
	sum, squares, largest float64 // of the steps before the current one
	current               float64
	step                  uint32
}

func (s *spread) add(step uint32, time int64) {
	if step != s.step {
		s.endStep()
		s.step = step
	}
	s.current += float64(time)
}

func (s *spread) endStep() {
	s.sum, s.squares, s.largest, s.current = s.sum+s.current, s.squares+s.current*s.current, max(s.largest, s.current), 0
}

// estimate leaves out the largest time if it can spare one. A step that warms up would
// otherwise make every change look like noise.
func (s spread) estimate(steps int64) Estimate {
	s.endStep()
	if steps >= minTrimmedSteps {
		s.sum, s.squares, steps = s.sum-s.largest, s.squares-s.largest*s.largest, steps-1
	}
	n := float64(steps)
	return Estimate{s.sum / n, math.Sqrt(max(s.squares-s.sum*s.sum/n, 0) / max(n-1, 1) / n)}
}

// trimmedMean returns the mean of some times without their highest and lowest tenth, and of
// five or more at least without one of each. Its error is that of Yuen's test (1974).
func trimmedMean(times []int64) Estimate {
	sorted, n := slices.Sorted(slices.Values(times)), len(times)
	cut := n / 10
	if n >= minTrimmedSteps {
		cut = max(cut, 1)
	}
	kept := sorted[cut : n-cut]
	var sum, clampedSum, squares float64
	for _, time := range kept {
		sum += float64(time)
	}
	clamped := func(time int64) float64 { return float64(min(max(time, kept[0]), kept[len(kept)-1])) }
	for _, time := range sorted {
		clampedSum += clamped(time)
	}
	for _, time := range sorted {
		deviation := clamped(time) - clampedSum/float64(n)
		squares += deviation * deviation
	}
	count := float64(len(kept))
	return Estimate{sum / max(count, 1), math.Sqrt(squares / max(count*(count-1), 1))}
}

type partKey struct {
	kind       *stepKind
	name       string
	isOperator bool
}

type profileBuilder struct {
	kinds   []*stepKind
	outside stepKind // for the windows
	parts   bounded.Top[partKey, spread]
	random  *rand.Rand
}

func newProfileBuilder() *profileBuilder {
	b := &profileBuilder{outside: stepKind{name: WholeRun}, random: rand.New(rand.NewPCG(1, 1))}
	b.parts.Limit = maxParts
	return b
}

func (b *profileBuilder) kindOf(s *correlate.Scope) *stepKind {
	if s.Kind == correlate.Window {
		return &b.outside
	}
	rangeName := withoutNumbers(nameOf(s))
	named := func(name string) int {
		return slices.IndexFunc(b.kinds, func(k *stepKind) bool { return k.name == name })
	}
	name := cmp.Or(rangeName, unnamedScope)
	if len(b.kinds) >= maxStepKinds && named(name) < 0 {
		name, rangeName = otherScopes, ""
	}
	if named(name) < 0 {
		b.kinds = append(b.kinds, &stepKind{name: name, rangeName: rangeName})
	}
	return b.kinds[named(name)]
}

func (b *profileBuilder) addOperation(kind *stepKind, op *operation) {
	step, time := op.Owner.Scope.Serial, op.Duration()
	b.parts.Add(partKey{kind, op.Name.Text, false}, time).add(step, time)
	b.parts.Add(partKey{kind, operatorOf(op.Owner.Stack), true}, time).add(step, time)
}

func operatorOf(stack *correlate.Stack) string {
	if stack == nil {
		return NoRange
	}
	return stack.Name.Text
}

func (b *profileBuilder) addScope(kind *stepKind, s *correlate.Scope, time int64, lost [idle.NumCauses]int64) {
	for cause := range lost {
		kind.idle[cause].add(s.Serial, lost[cause])
	}
	// A profiler ends with a step that is cut short, and has launched nothing.
	if s.Kind == correlate.Window || s.IsLate() || s.Operations() == 0 {
		return
	}
	if kind.steps++; len(kind.times) < maxSampledTimes {
		kind.times = append(kind.times, time)
	} else if i := b.random.Int64N(kind.steps); i < maxSampledTimes {
		kind.times[i] = time
	}
}

func (b *profileBuilder) build(devices []Device) []Profile {
	var profiles []Profile
	for _, kind := range b.kinds {
		if kind.steps > 0 {
			profiles = append(profiles, b.profileOf(kind, kind.steps, trimmedMean(kind.times)))
		}
	}
	if len(profiles) == 0 && len(devices) > 0 {
		var windows int64
		for _, d := range devices {
			windows += d.Use.Window
		}
		p := b.profileOf(&b.outside, int64(len(devices)), Estimate{Mean: float64(windows) / float64(len(devices))})
		p.Steps = 1
		return []Profile{p}
	}
	slices.SortStableFunc(profiles, func(a, b Profile) int {
		return cmp.Compare(b.Time.Mean*float64(b.Steps), a.Time.Mean*float64(a.Steps))
	})
	return profiles
}

func (b *profileBuilder) profileOf(kind *stepKind, steps int64, time Estimate) Profile {
	p := Profile{Name: kind.name, Steps: steps, Time: time}
	estimate := func(s spread) Estimate {
		if kind == &b.outside { // Its windows are no steps, and steps counts its devices.
			return Estimate{Mean: (s.sum + s.current) / float64(steps)}
		}
		return s.estimate(steps)
	}
	for _, e := range b.parts.Entries() {
		if e.Key.kind != kind {
			continue
		}
		list := &p.Kernels
		if e.Key.isOperator {
			list = &p.Operators
		}
		*list = append(*list, Part{e.Key.name, estimate(e.Value)})
	}
	for cause, lost := range kind.idle {
		if e := estimate(lost); e.Mean > 0 {
			p.Idle = append(p.Idle, Part{idle.Cause(cause).String(), e})
		}
	}
	for _, list := range [][]Part{p.Kernels, p.Operators, p.Idle} {
		slices.SortFunc(list, func(a, b Part) int { return cmp.Or(cmp.Compare(b.Mean, a.Mean), cmp.Compare(a.Name, b.Name)) })
	}
	return p
}
