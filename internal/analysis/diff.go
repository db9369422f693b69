package analysis

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// minChangeShare is the least part of a step's time that counts as a change. Two runs differ
// by more than the steps of one run do, so a smaller change cannot be trusted however steady.
const minChangeShare = 0.005

// ErrNothingAlike means that two runs have no kind of step in common.
var ErrNothingAlike = errors.New("the two runs have no kind of step in common")

// A Diff says what changed from one run to another.
type Diff struct {
	Steps                 []StepDiff // in the order of the earlier run's profiles
	OnlyBefore, OnlyAfter []string   // names of the kinds of step that the other run lacks

	// Growth is by how much of itself the time of the earlier run's steps would grow, if each
	// took as long as its kind does now. A different mix of steps therefore does not change it.
	Growth float64
}

// A StepDiff compares the steps of one kind.
type StepDiff struct {
	Time                     Change // which has the name of the kind
	StepsBefore, StepsAfter  int64
	Kernels, Operators, Idle ChangeList
}

// KnowsNoise reports whether both runs have enough steps to show how much steps vary.
func (d *StepDiff) KnowsNoise() bool { return d.StepsBefore > 1 && d.StepsAfter > 1 }

// A Change compares the time that one thing takes in a step. The times are nanoseconds.
type Change struct {
	Name          string
	Before, After float64
	Noise         float64 // a Delta within this may be chance
}

// Delta returns by how much the time grew.
func (c Change) Delta() float64 { return c.After - c.Before }

// IsReal reports whether the change is more than noise.
func (c Change) IsReal() bool { return math.Abs(c.Delta()) > c.Noise }

// A ChangeList has the real changes, largest first, and adds up all else.
type ChangeList struct {
	Real      []Change
	Unchanged Rest[Change]
}

// Top returns the first n real changes, and the other real ones.
func (l ChangeList) Top(n int) ([]Change, Rest[Change]) {
	n = min(n, len(l.Real))
	var rest Rest[Change]
	for _, c := range l.Real[n:] {
		addChange(&rest, c)
	}
	return l.Real[:n], rest
}

func addChange(rest *Rest[Change], c Change) {
	rest.Count++
	rest.Total.Before += c.Before
	rest.Total.After += c.After
}

// Compare matches the profiles of two runs by name. If each run has one kind of step, they
// match whatever their names.
func Compare(before, after []Profile) (*Diff, error) {
	onlyOne := len(before) == 1 && len(after) == 1 && (before[0].Name == WholeRun) == (after[0].Name == WholeRun)
	find := func(list []Profile, name string) int {
		return slices.IndexFunc(list, func(p Profile) bool { return p.Name == name || onlyOne })
	}
	d := new(Diff)
	var was, is float64
	for _, old := range before {
		i := find(after, old.Name)
		if i < 0 {
			d.OnlyBefore = append(d.OnlyBefore, old.Name)
			continue
		}
		d.Steps = append(d.Steps, compareSteps(&old, &after[i]))
		was, is = was+float64(old.Steps)*old.Time.Mean, is+float64(old.Steps)*after[i].Time.Mean
	}
	for _, p := range after {
		if find(before, p.Name) < 0 {
			d.OnlyAfter = append(d.OnlyAfter, p.Name)
		}
	}
	if was <= 0 {
		return nil, ErrNothingAlike
	}
	d.Growth = (is - was) / was
	return d, nil
}

func compareSteps(before, after *Profile) StepDiff {
	limit, floor := tLimit(before.Steps+after.Steps-2), minChangeShare*before.Time.Mean
	compare := func(name string, a, b Estimate) Change {
		return Change{name, a.Mean, b.Mean, max(limit*math.Hypot(a.Error, b.Error), floor)}
	}
	return StepDiff{
		Time: compare(before.Name, before.Time, after.Time), StepsBefore: before.Steps, StepsAfter: after.Steps,
		Kernels:   compareParts(before.Kernels, after.Kernels, compare),
		Operators: compareParts(before.Operators, after.Operators, compare),
		Idle:      compareParts(before.Idle, after.Idle, compare),
	}
}

// tLimit approximates the value that Student's t exceeds, either way, once in a hundred times.
func tLimit(degreesOfFreedom int64) float64 {
	n := float64(max(degreesOfFreedom, 2))
	return 2.58 * (1 + 1.7/n + 7/(n*n))
}

func compareParts(before, after []Part, compare func(name string, a, b Estimate) Change) (list ChangeList) {
	var names []string
	pairs := map[string]*[2]Estimate{}
	for side, parts := range [][]Part{before, after} {
		for _, p := range parts {
			if pairs[p.Name] == nil {
				pairs[p.Name], names = new([2]Estimate), append(names, p.Name)
			}
			pairs[p.Name][side] = p.Estimate
		}
	}
	for _, name := range names {
		if c := compare(name, pairs[name][0], pairs[name][1]); c.IsReal() {
			list.Real = append(list.Real, c)
		} else {
			addChange(&list.Unchanged, c)
		}
	}
	slices.SortStableFunc(list.Real, func(a, b Change) int { return cmp.Compare(math.Abs(b.Delta()), math.Abs(a.Delta())) })
	return list
}
