package eventstore

import (
	"crypto/sha256"
	"regexp"
	"strconv"
	"strings"

	"github.com/otelgpu/go-otelgpu/activity"
)

// A RangeKey tells a range from the others of its process, before and after sorting.
type RangeKey struct {
	Thread int64
	Order  uint32
}

// A step is a range that becomes a trace of its own.
type step struct {
	index  int // among the process's ranges
	number int64
}

// serverStep matches the ranges that vLLM and SGLang put around each forward pass, such as
// "execute_context_0(0)_generation_8(8)" and "step[DECODE bs=16]".
var serverStep = regexp.MustCompile(`^(execute_(\d+_)?context_\d+\(.*\)_generation_\d+\(|execute_new_\d+_cached_\d+|step\[[A-Z_]+[ \]])`)

// findSteps takes the first kind of step that the process has: PyTorch's, those that the
// file declares, or an inference server's. Mixing kinds would count time twice.
func (p *Process) findSteps() {
	ranges := p.events.Ranges
	for i := range ranges {
		if number, ok := profilerStep(p.tables.Lookup(ranges[i].Name)); ok && ranges[i].Kind == activity.Push {
			p.steps = append(p.steps, step{i, number})
		}
	}
	if p.steps == nil && p.events.Steps != nil {
		p.steps = p.outermost(func(r *Range) bool {
			_, declared := p.events.Steps[RangeKey{r.Thread, r.Order}]
			return declared
		})
		for i, s := range p.steps {
			p.steps[i].number = p.events.Steps[RangeKey{ranges[s.index].Thread, ranges[s.index].Order}]
		}
	}
	if p.steps == nil {
		p.steps = p.outermost(func(r *Range) bool {
			name := p.tables.Lookup(r.Name)
			return (strings.HasPrefix(name, "execute_") || strings.HasPrefix(name, "step[")) && serverStep.MatchString(name)
		})
	}
}

// profilerStep reads "ProfilerStep#7", to which emit_nvtx may add ", op_id = 12".
func profilerStep(name string) (number int64, ok bool) {
	rest, ok := strings.CutPrefix(name, "ProfilerStep#")
	if !ok {
		return 0, false
	}
	digits, _, _ := strings.Cut(rest, ",")
	number, err := strconv.ParseInt(digits, 10, 64)
	return number, err == nil
}

// outermost numbers from 0 the ranges that match, but none that lies within another on its thread.
func (p *Process) outermost(matches func(*Range) bool) (steps []step) {
	openUntil := map[int64]int64{} // by thread
	for i := range p.events.Ranges {
		if r := &p.events.Ranges[i]; r.Kind != activity.Mark && matches(r) && r.End > openUntil[r.Thread] {
			openUntil[r.Thread] = r.End
			steps = append(steps, step{i, int64(len(steps))})
		}
	}
	return steps
}

// UseSteps makes the ranges with a name the steps, in each process that has any, and
// reports whether one has. A * in the name stands for any text.
func (r *Recording) UseSteps(name string) (found bool) {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(name, "\uFFFD"))
	pattern := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(quoted, `\*`, `.*`) + `$`)
	for _, p := range r.Processes {
		if steps := p.outermost(func(r *Range) bool { return pattern.MatchString(p.tables.Lookup(r.Name)) }); steps != nil {
			p.steps, found = steps, true
			// Other steps make other traces, which a backend must not merge with the usual ones.
			p.Fingerprint = sha256.Sum256(append(p.Fingerprint[:], name...))
		}
	}
	return found
}
