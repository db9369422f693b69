package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/live/injection"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
)

const (
	cudaInjection = "CUDA_INJECTION64_PATH"
	nvtxInjection = "NVTX_INJECTION64_PATH"
)

// stubs looks for the toolkit's link-time libcuda on the library path. That is only
// a warning: if it is the one that loads, the driver's check fails.
func stubs() Finding {
	var found []string
	for _, folder := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		for _, name := range []string{"libcuda.so.1", "libcuda.so"} {
			path := filepath.Join(folder, name)
			if target, err := filepath.EvalSymlinks(path); err == nil && filepath.Base(filepath.Dir(target)) == "stubs" {
				found = append(found, path)
			}
		}
	}
	if len(found) == 0 {
		return passed(checkStubs, "no stub of libcuda on LD_LIBRARY_PATH")
	}
	return warned(checkStubs, "LD_LIBRARY_PATH has the toolkit's stub of libcuda, which a library can load in place of the driver",
		"take the folder out of LD_LIBRARY_PATH; stubs are only for linking", found...)
}

// profilerVariables are set by tools that take CUPTI in the programs they start.
var profilerVariables = []struct{ name, tool string }{
	{"NSYS_PROFILING_SESSION_ID", "Nsight Systems"},
	{"NV_COMPUTE_PROFILER_PERFWORKS_DIR", "Nsight Compute"},
	{"KINETO_USE_DAEMON", "PyTorch's on-demand profiler"},
}

var profilerLibrary = regexp.MustCompile(`(?i)injection|cupti|nsight|kineto|parcagpu|hpcrun`)

// isOurs reports whether a tool is the library of otelgpu run and otelgpu agent.
func isOurs(tool string) bool { return filepath.Base(tool) == injection.FileName }

// isMissing is false of a bare name, which the dynamic loader may or may not find.
func isMissing(tool string) bool {
	_, err := os.Stat(tool)
	return err != nil && strings.Contains(tool, "/")
}

func profilers() Finding {
	tool, socket := os.Getenv(cudaInjection), os.Getenv(injection.SocketVariable)
	switch {
	case isOurs(tool) && isMissing(tool):
		return failed(checkProfilers, fmt.Sprintf("%s names %s, which is not there, so nothing is traced", cudaInjection, tool),
			"run otelgpu library "+tool+" before the program starts")
	case isOurs(tool) && socket == "":
		return failed(checkProfilers, fmt.Sprintf("%s names otelgpu's library, which traces nothing without %s", cudaInjection, injection.SocketVariable),
			"set "+injection.SocketVariable+" to the --socket of otelgpu agent")
	case tool != "" && !isOurs(tool):
		return failed(checkProfilers, fmt.Sprintf("%s puts %s into every CUDA program, and CUPTI serves only one tool, so otelgpu stands aside", cudaInjection, tool),
			"unset "+cudaInjection+", or use that tool's output: scopes reach it as NVTX ranges")
	}
	var signs []string
	for _, v := range profilerVariables {
		if os.Getenv(v.name) != "" {
			signs = append(signs, fmt.Sprintf("%s is set (%s)", v.name, v.tool))
		}
	}
	for _, library := range strings.FieldsFunc(os.Getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' }) {
		if name := filepath.Base(library); profilerLibrary.MatchString(name) && !strings.HasPrefix(name, "libcupti.") {
			signs = append(signs, "LD_PRELOAD has "+library)
		}
	}
	if len(signs) > 0 {
		return warned(checkProfilers, "another profiler may take CUPTI, which serves only one", "run the program without it", signs...)
	}
	if isOurs(tool) {
		return passed(checkProfilers, fmt.Sprintf("only otelgpu's own %s, which sends to the agent at %s", tool, socket))
	}
	return passed(checkProfilers, "none in the environment; one that the program itself starts, such as torch.profiler, cannot be seen from here")
}

// injectedNVTX returns a finding if the variables decide where ranges go.
func injectedNVTX() (Finding, bool) {
	tool, tracer := os.Getenv(nvtxInjection), os.Getenv(cudaInjection)
	remedy := "unset " + nvtxInjection
	if isOurs(tracer) {
		remedy = fmt.Sprintf("set %s=%s", nvtxInjection, tracer)
	}
	switch {
	case tool == "" && isOurs(tracer):
		return warned(checkNVTX, nvtxInjection+" is not set, so NVTX ranges will not become spans", remedy), true
	case tool == "":
		return Finding{}, false
	case isOurs(tracer) && sameFile(tool, tracer): // profilers says if it is missing
		return passed(checkNVTX, "ranges go to otelgpu's own "+tool), true
	case isMissing(tool):
		return warned(checkNVTX, fmt.Sprintf("%s names %s, which is not there, so NVTX ranges go nowhere", nvtxInjection, tool), remedy), true
	}
	return warned(checkNVTX, fmt.Sprintf("%s sends NVTX ranges to %s, so they will not become spans", nvtxInjection, tool), remedy), true
}

// sameFile tells copies apart, since each is loaded with a state of its own.
func sameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return a == b || errX == nil && errY == nil && os.SameFile(x, y)
}

func settings() Finding {
	if otlp.Disabled() {
		return failed(checkSettings, "OTEL_SDK_DISABLED turns tracing off", "unset OTEL_SDK_DISABLED")
	}
	limits, limitWarnings := envconfig.Read()
	_, spanWarnings := otlp.ReadLimits()
	selected, exporterWarnings := otlp.Selected(otlp.Traces)
	if err := errors.Join(slices.Concat(limitWarnings, spanWarnings, exporterWarnings)...); err != nil {
		return failed(checkSettings, err.Error(), "correct the variable, or unset it")
	}
	if !selected {
		return warned(checkSettings, "OTEL_TRACES_EXPORTER is none, so spans go only to a destination that is named explicitly", "unset OTEL_TRACES_EXPORTER")
	}
	if sampler := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER"))); strings.HasSuffix(sampler, "always_off") {
		return warned(checkSettings, "OTEL_TRACES_SAMPLER is "+sampler+", and a request that is not sampled gets no GPU spans", "choose another sampler")
	}
	return passed(checkSettings, fmt.Sprintf("detail %v, trace limit %d, rate limit %d", limits.Detail, limits.TraceLimit, limits.RateLimit))
}

func (e *examination) endpoint(ctx context.Context) Finding {
	if e.Offline {
		return skipped(checkEndpoint, "--offline was given")
	}
	endpoint, err := otlp.Resolve(otlp.Traces, e.Endpoint)
	if err = errors.Join(append(endpoint.Warnings, err)...); err != nil {
		return failed(checkEndpoint, err.Error(), "correct it, or leave it out")
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	return assessEndpoint(endpoint, endpoint.Probe(ctx))
}

func assessEndpoint(endpoint otlp.Endpoint, err error) Finding {
	if err == nil {
		return passed(checkEndpoint, fmt.Sprintf("%s accepted an empty export", endpoint))
	}
	f := failed(checkEndpoint, err.Error(), "check the OTEL_EXPORTER_OTLP_* variables")
	if explained, ok := errors.AsType[*otlp.Error](err); ok {
		f.Cause, f.Remedy = explained.Cause, explained.Remedy
	}
	if endpoint.IsDefault {
		f.Status, f.Details = Warning, []string{"that is only the default: it does not matter if spans go to a file or to an exporter of your own"}
	}
	return f
}
