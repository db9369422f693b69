// Package doctor finds out why there are no GPU spans, and proves on a GPU that
// there would be.
//
// Whatever touches the driver or CUPTI runs in a child process, so that a library
// which crashes or hangs is a finding like any other.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
)

// DefaultTimeout allows for a driver that has to wake several GPUs.
const DefaultTimeout = 30 * time.Second

// The checks, but for the self-test's.
const (
	checkBuild     = "build"
	checkStubs     = "stubs"
	checkDriver    = "driver"
	checkDevices   = "devices"
	checkLibrary   = "libcupti"
	checkVersion   = "version"
	checkAttach    = "attach"
	checkNVTX      = "nvtx"
	checkProfilers = "profilers"
	checkSettings  = "settings"
	checkEndpoint  = "endpoint"
)

// probeChecks are what the probe reports, in order. Each needs those before it.
var probeChecks = []string{checkDriver, checkDevices, checkLibrary, checkVersion, checkAttach, checkNVTX}

// Options says what Run is to check.
type Options struct {
	// Child is a command line that hands the arguments added to it to [Child].
	Child []string

	Endpoint string        // replaces that of the OTEL_* variables
	Offline  bool          // leaves the endpoint alone
	SelfTest bool          // also traces known work on the first GPU
	Timeout  time.Duration // for each step

	// Found, if not nil, is given each finding as soon as it is final.
	Found func(Finding)
}

type examination struct {
	Options
	Report
}

// Run makes every check that it can, whatever fails.
func Run(ctx context.Context, options Options) *Report {
	e := &examination{Options: options}
	var usable bool
	if canCapture {
		e.add(stubs())
		probed := e.probe(ctx)
		usable = find(probed, checkAttach).Status == OK
		e.add(probed...)
	} else {
		e.add(unsupportedBuild())
	}
	e.add(profilers(), settings())
	e.add(e.endpoint(ctx))
	switch {
	case e.SelfTest && usable:
		e.selfTest(ctx)
	case e.SelfTest:
		e.add(skipped(checkSelfTest, "it needs a working driver and CUPTI"))
	}
	e.OK = len(withStatus(e.Findings, Failed)) == 0
	return &e.Report
}

func (e *examination) add(findings ...Finding) {
	for _, f := range findings {
		e.Findings = append(e.Findings, f)
		if e.Found != nil {
			e.Found(f)
		}
	}
}

func unsupportedBuild() Finding {
	_, err := capture.Load("") // which in such a build loads nothing
	f := fromCapture(checkBuild, err)
	f.Remedy = strings.TrimSuffix(f.Remedy, ", or start it with otelgpu run")
	f.Details = []string{"so it cannot check these: " + checkStubs + ", " + strings.Join(probeChecks, ", ")}
	return f
}

// probe returns a finding for each of probeChecks.
func (e *examination) probe(ctx context.Context) []Finding {
	result := e.runChild(ctx, []string{jobProbe})
	e.Simulated = result.simulated
	findings := result.findings
	if i := slices.IndexFunc(findings, blamesLibrary); i >= 0 {
		if other := e.workingLibrary(ctx, result.library); other != "" {
			findings[i].Remedy = fmt.Sprintf("set %s=%s, a copy that passes these checks", capture.LibraryVariable, other)
		}
	}
	if f, ok := injectedNVTX(); ok {
		findings = append(slices.DeleteFunc(findings, func(f Finding) bool { return f.Check == checkNVTX && f.Status == OK }), f)
	}
	for _, check := range probeChecks {
		if find(findings, check).Status == "" {
			findings = append(findings, skipped(check, "an earlier check failed"))
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return slices.Index(probeChecks, a.Check) - slices.Index(probeChecks, b.Check)
	})
	return findings
}

func blamesLibrary(f Finding) bool {
	return f.Status != OK && (f.Check == checkLibrary || f.Check == checkVersion || f.Check == checkAttach)
}

// workingLibrary probes the other copies of libcupti, and returns the first sound one.
func (e *examination) workingLibrary(ctx context.Context, faulty string) string {
	for _, c := range capture.Candidates("") {
		if c.Path == faulty || !onDisk(c) {
			continue
		}
		findings := e.runChild(ctx, []string{jobProbe, c.Path}).findings
		if find(findings, checkAttach).Status == OK && !slices.ContainsFunc(findings, blamesLibrary) {
			return c.Path
		}
	}
	return ""
}
