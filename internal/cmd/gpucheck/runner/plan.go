//go:build linux

package main

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// A step is one run of gpucheck, or of the self-test.
type step struct {
	name  string
	usual time.Duration // an estimate for a data-centre GPU
	runs  placement
}

// A placement says with which libraries a step runs by default.
type placement int

const (
	onFirstLibrary placement = iota
	onEveryLibrary           // It is short, and its outcome depends most on CUPTI's version.
	withNoLibrary            // It uses no CUPTI.
	inPython                 // otelgpu has to find PyTorch's CUPTI by itself.
)

const (
	selfTest = "self-test"
	soakStep = "5-soak"

	defaultSoak = 2 * time.Minute

	// commonFolder has the results of the steps that are given no library.
	commonFolder = "common"
)

// The steps that every run begins with.
var (
	describePython = step{name: "python", usual: 20 * time.Second} // The first import reads gigabytes.
	doctor         = step{name: "doctor", usual: 3 * time.Second}
)

// steps is in order of value: a run that is cut short loses the last ones.
var steps = []step{
	{selfTest, 6 * time.Second, onEveryLibrary},
	{"1-launches", 3 * time.Second, onEveryLibrary},
	{"6-injection", 6 * time.Second, onEveryLibrary},
	{"8-torch-compare", 20 * time.Second, inPython},
	{"8-decode-cost", 85 * time.Second, inPython},
	{"3-flushing", 18 * time.Second, onFirstLibrary},
	{"3-span-delay", 26 * time.Second, onFirstLibrary},
	{"3-stream-capture", 4 * time.Second, onFirstLibrary},
	{"6-exits", 10 * time.Second, onFirstLibrary},
	{"8-nccl", 15 * time.Second, inPython},
	{"8-cupy-first", 12 * time.Second, inPython},
	{"6-torch", 14 * time.Second, inPython},
	{"8-jax-first", 18 * time.Second, inPython},
	{"2-nesting", 3 * time.Second, onFirstLibrary},
	{"4-devices", 3 * time.Second, onFirstLibrary},
	{"4-late-attach", 3 * time.Second, onFirstLibrary},
	{"5-costs", 3 * time.Second, onFirstLibrary},
	{"6-no-gpu", 5 * time.Second, onEveryLibrary},
	{"7-fallback", 2 * time.Second, withNoLibrary},
	{"7-nvml", 2 * time.Second, withNoLibrary},
	{"2-peer-copies", 2 * time.Second, onFirstLibrary},
	{"5-clocks", 22 * time.Second, onFirstLibrary},
	{soakStep, 5 * time.Second, onFirstLibrary}, // and the time of the soak itself
}

func (s step) takesLibrary() bool { return s.runs == onFirstLibrary || s.runs == onEveryLibrary }

// A job is a step and the folder that it runs in, which is named after its library.
type job struct {
	folder string
	step
}

func (j job) String() string { return j.folder + "/" + j.name }

// jobsFor returns a step's job for each of some libraries, or its one job if it takes none.
func jobsFor(s step, libraries []string) []job {
	if !s.takesLibrary() {
		return []job{{commonFolder, s}}
	}
	var jobs []job
	for _, library := range libraries {
		jobs = append(jobs, job{library, s})
	}
	return jobs
}

// defaultPlan runs everything on the first library, a few steps on the others, and last
// the soak, which can use whatever time is left.
func defaultPlan(libraries []string) []job {
	first, others := libraries[:min(1, len(libraries))], libraries[min(1, len(libraries)):]
	var plan, soak []job
	for _, s := range steps {
		if s.name == soakStep {
			soak = jobsFor(s, first)
		} else {
			plan = append(plan, jobsFor(s, first)...)
		}
	}
	for _, library := range others {
		for _, s := range steps {
			if s.runs == onEveryLibrary {
				plan = append(plan, job{library, s})
			}
		}
	}
	return append(plan, soak...)
}

// selectJobs returns the jobs that one argument asks for.
func selectJobs(pattern string, libraries []string) []job {
	if !strings.Contains(pattern, "/") {
		pattern, libraries = "*/"+pattern, libraries[:min(1, len(libraries))]
	}
	var jobs []job
	for _, s := range steps {
		jobs = append(jobs, jobsFor(s, libraries)...)
	}
	return slices.DeleteFunc(jobs, func(j job) bool {
		matches, _ := path.Match(pattern, j.String()) // A malformed pattern matches nothing.
		return !matches
	})
}

// checkPatterns refuses an argument that would select nothing on any machine.
func checkPatterns(patterns []string) error {
	for _, pattern := range patterns {
		if strings.HasPrefix(pattern, "-") {
			return fmt.Errorf("the flag %q must come before the steps", pattern)
		}
		if len(selectJobs(pattern, libraryNames)) == 0 {
			return fmt.Errorf("no step matches %q; --list names the steps, and --help the libraries", pattern)
		}
	}
	return nil
}
