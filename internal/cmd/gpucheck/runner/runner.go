//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// windDownTime is kept back from the deadline, to take a step's stacks and pack the results.
const windDownTime = 5 * time.Second

// Findings that the end of the summary repeats.
var (
	notRunLine = regexp.MustCompile(`(?m)^not run +(.*)$`)
	costLine   = regexp.MustCompile(`(?m)^cost +(.*)$`)
	faultLine  = regexp.MustCompile(`(?m)^(?:DIFFERS|BROKE|FAILED) .*$`)
)

// A runner is one run of the bundle.
type runner struct {
	options
	survey
	results *results
	bin     string    // the folder of the bundle's programs
	end     time.Time // the deadline

	costs, faults []string
	skipped       []string // with the reasons
	outOfTime     []string // names of jobs
	failed        []string // names of jobs
}

func (r *runner) runAll(ctx context.Context) (passed bool) {
	r.describeMachine(ctx)
	r.surveyMachine(ctx)
	for _, j := range r.plan() {
		r.runJob(ctx, j)
	}
	return r.conclude(ctx)
}

func (r *runner) describeMachine(ctx context.Context) {
	r.results.say("%s", time.Now().UTC().Format("2006-01-02 15:04 MST"))
	for _, command := range [][]string{
		{filepath.Join(r.bin, "otelgpu"), "version"},
		{"uname", "-srm"},
		{"nvidia-smi", "--query-gpu=name,driver_version,compute_mode,memory.used,memory.total", "--format=csv"},
	} {
		if program, err := exec.LookPath(command[0]); err == nil {
			log := filepath.Join(r.results.folder(commonFolder), filepath.Base(program))
			result := runProcess(ctx, exec.Command(program, command[1:]...), log, min(20*time.Second, r.timeLeft()))
			r.results.quote(result.output)
		}
	}
}

func (r *runner) plan() []job {
	if len(r.patterns) == 0 {
		return defaultPlan(r.libraries)
	}
	var plan []job
	for _, pattern := range r.patterns {
		jobs := selectJobs(pattern, r.libraries)
		if len(jobs) == 0 {
			r.skip(pattern + ", as no such libcupti works here")
		}
		for _, j := range jobs {
			if !slices.Contains(plan, j) { // A second run would overwrite the files of the first.
				plan = append(plan, j)
			}
		}
	}
	return plan
}

func (r *runner) runJob(ctx context.Context, j job) {
	switch {
	case !r.hasGPU: // Doctor has said why.
	case j.runs == inPython && r.noPyTorch: // So has the step that looked for it.
	case j.name == soakStep && r.soak == 0:
		r.skip("the soak, as --soak is 0")
	case !r.hasTimeFor(ctx, j):
	case j.name == selfTest:
		r.judge(j, r.execute(ctx, j, "otelgpu", "doctor", "--offline", "--self-test"))
	default:
		soak := min(r.soak, r.timeLeft()-j.usual).Truncate(time.Second)
		if j.name == soakStep {
			j.usual += soak
		}
		_, experiment, _ := strings.Cut(j.name, "-")
		r.judge(j, r.execute(ctx, j, "gpucheck", fmt.Sprint("-short=", r.short), fmt.Sprint("-soak=", soak), experiment))
	}
}

func (r *runner) timeLeft() time.Duration { return time.Until(r.end) - windDownTime }

// hasTimeFor notes a job that would not finish. A shorter one after it still may.
func (r *runner) hasTimeFor(ctx context.Context, j job) bool {
	if ctx.Err() == nil && j.usual <= r.timeLeft() {
		return true
	}
	r.outOfTime = append(r.outOfTime, j.String())
	return false
}

// execute runs a program of the bundle in the job's folder, and with that folder's libcupti.
func (r *runner) execute(ctx context.Context, j job, program string, args ...string) outcome {
	r.results.say("\n== %s: %s", j.folder, j.name)
	cmd := exec.Command(filepath.Join(r.bin, program), args...)
	cmd.Dir = r.results.folder(j.folder)
	cmd.Env = append(os.Environ(), libraryVariable+"="+r.paths[j.folder], torchLibraryVariable+"="+r.paths["pytorch"])

	limit := cmp.Or(r.stepLimit, 2*j.usual+40*time.Second)
	allowed, began := min(limit, r.timeLeft()), time.Now()
	result := runProcess(ctx, cmd, filepath.Join(cmd.Dir, j.name), allowed)
	if result.aborted {
		why := "it hung"
		if ctx.Err() != nil {
			why = "the run was interrupted"
		} else if allowed < limit {
			why = "the deadline came"
		}
		result.err = fmt.Errorf("it was ended as %s; stacks are in %v.stacks, and at the end of each program's output", why, j)
	}
	r.results.quote(result.output)
	if took := time.Since(began).Round(100 * time.Millisecond); result.err == nil {
		r.results.say("This step took %v.", took)
	} else {
		r.results.say("This step failed after %v: %v.", took, result.err)
	}
	r.results.pack()
	return result
}

// judge keeps what the end of the summary says of a job.
func (r *runner) judge(j job, result outcome) {
	for _, found := range notRunLine.FindAllStringSubmatch(result.output, -1) {
		r.skip(found[1])
	}
	for _, found := range costLine.FindAllStringSubmatch(result.output, -1) {
		r.costs = append(r.costs, found[1])
	}
	if result.err == nil {
		return
	}
	r.failed = append(r.failed, j.String())
	faults := faultLine.FindAllString(result.output, 3)
	if len(faults) == 0 || !result.exitedWith(1) {
		faults = append(faults, result.err.Error())
	}
	for _, fault := range faults {
		r.faults = append(r.faults, fmt.Sprintf("%v: %.300s", j, fault))
	}
}

func (r *runner) skip(whatAndWhy string) {
	if !slices.Contains(r.skipped, whatAndWhy) {
		r.skipped = append(r.skipped, whatAndWhy)
	}
}

// conclude repeats what matters most, for a reader who gets only the end of the output.
func (r *runner) conclude(ctx context.Context) (passed bool) {
	say := r.results.say
	list := func(title string, lines []string) {
		if len(lines) > 0 {
			say("%s\n  %s", title, strings.Join(lines, "\n  "))
		}
	}
	say("")
	if r.simulated {
		say("This was the CUDA simulator, not a GPU: every figure is the simulator's, and no assumption is settled.")
	}
	if len(r.outOfTime) > 0 {
		r.skip("for lack of time: " + strings.Join(r.outOfTime, " "))
	}
	list("What tracing costs:", r.costs)
	list("Not run:", r.skipped)
	list("Faults:", r.faults)
	say("The results are in %s.", r.results.out)
	if len(r.failed) > 0 {
		say("FAILED: %s", strings.Join(r.failed, " "))
	}
	switch {
	case ctx.Err() != nil:
		say("FAILED: the run was interrupted.")
	case len(r.libraries) == 0:
		say("FAILED: no CUPTI was found to work here, so nothing was checked with one. The findings above say why.")
	case len(r.failed) == 0:
		say("Every step that ran passed.")
		return true
	}
	return false
}
