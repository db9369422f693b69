//go:build linux

package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const (
	libraryVariable = "OTELGPU_CUPTI_PATH"

	// torchLibraryVariable tells gpucheck which libcupti PyTorch loads when left alone.
	torchLibraryVariable = "GPUCHECK_TORCH_CUPTI"
)

// libraryNames is in order of preference. PyTorch's comes first, as most users will have it.
var libraryNames = []string{"pytorch", "cupti13", "cupti12", "machine"}

// A survey is what the first steps found out about the machine.
type survey struct {
	paths     map[string]string // of each libcupti to try; an empty one leaves it to otelgpu's search
	libraries []string          // those that work
	noPyTorch bool
	hasGPU    bool
	simulated bool
}

// Lines that gpucheck and doctor print.
var (
	torchLibraryLine = regexp.MustCompile(`(?m)^observed +PyTorch's CUPTI is (.+)$`)
	devicesLine      = regexp.MustCompile(`(?m)^ok +devices `)
	noLibraryLine    = regexp.MustCompile(`(?m)^FAILED +libcupti .* no libcupti for CUDA`)
	newerMajorLine   = regexp.MustCompile(`(?m)^FAILED +libcupti .* but the driver supports only`)
	refusedLine      = regexp.MustCompile(`(?m)^FAILED +attach .* CUPTI_ERROR_NOT_INITIALIZED`)
	driverLine       = regexp.MustCompile(`(?m)^ok +driver .* for CUDA up to (\d+)\.(\d+)`)
	versionLine      = regexp.MustCompile(`(?m)^[a-z]+ +version +CUPTI (\d+)\.(\d+)`)
)

// surveyMachine finds PyTorch, and has doctor try each libcupti.
func (r *runner) surveyMachine(ctx context.Context) {
	pythonJob := job{commonFolder, describePython}
	python := r.execute(ctx, pythonJob, "gpucheck", describePython.name)
	r.judge(pythonJob, python)
	r.noPyTorch = python.err == nil && notRunLine.MatchString(python.output)

	r.paths = map[string]string{"machine": os.Getenv(libraryVariable)}
	if found := torchLibraryLine.FindStringSubmatch(python.output); found != nil {
		r.paths["pytorch"] = found[1]
	}
	named := r.paths["machine"]
	if strings.Contains(named, "/") { // The steps run in other folders.
		r.paths["machine"], _ = filepath.Abs(named)
	}
	for _, major := range []string{"13", "12"} {
		r.paths["cupti"+major] = filepath.Join(r.bin, "..", "lib", "cuda"+major, "libcupti.so."+major)
	}
	for _, name := range libraryNames {
		if _, known := r.paths[name]; known && (named == "" || name == "machine") && r.tryLibrary(ctx, name) {
			r.libraries = append(r.libraries, name)
		}
	}
}

// tryLibrary reports whether a libcupti works. If it should have, that is a failure.
func (r *runner) tryLibrary(ctx context.Context, name string) bool {
	j := job{name, doctor}
	if !r.hasTimeFor(ctx, j) {
		return false
	}
	result := r.execute(ctx, j, "otelgpu", "doctor", "--offline")
	r.hasGPU = r.hasGPU || devicesLine.MatchString(result.output)
	r.simulated = r.simulated || strings.Contains(result.output, "CUDA simulator")
	switch {
	case result.exitedWith(1) && isDriverTooOld(result.output):
		r.skip("all checks with " + name + ", as the driver is too old for that CUPTI")
	case result.exitedWith(1) && noLibraryLine.MatchString(result.output): // A machine need not have one.
	default:
		r.judge(j, result)
	}
	return result.err == nil
}

// isDriverTooOld reads doctor's findings. Within a major version it is CUPTI that refuses,
// with a code that has other causes too, so the two versions must bear it out.
func isDriverTooOld(findings string) bool {
	if newerMajorLine.MatchString(findings) {
		return true
	}
	driver, cupti := driverLine.FindStringSubmatch(findings), versionLine.FindStringSubmatch(findings)
	if driver == nil || cupti == nil || !refusedLine.MatchString(findings) {
		return false
	}
	driverMinor, _ := strconv.Atoi(driver[2]) // The patterns match only digits.
	cuptiMinor, _ := strconv.Atoi(cupti[2])
	return driver[1] == cupti[1] && driverMinor < cuptiMinor
}
