package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/envconfig"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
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

func profilers() Finding {
	if tool := os.Getenv(cudaInjection); tool != "" {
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
	return passed(checkProfilers, "none in the environment; one that the program itself starts, such as torch.profiler, cannot be seen from here")
}

// otherNVTXTool returns a finding if ranges would go elsewhere.
func otherNVTXTool() (Finding, bool) {
	tool := os.Getenv(nvtxInjection)
	if tool == "" {
		return Finding{}, false
	}
	cause := fmt.Sprintf("%s sends NVTX ranges to %s, so they will not become spans", nvtxInjection, tool)
	if _, err := os.Stat(tool); err != nil && strings.Contains(tool, "/") {
		cause = fmt.Sprintf("%s names %s, which is not there, so NVTX ranges go nowhere", nvtxInjection, tool)
	}
	return warned(checkNVTX, cause, "unset "+nvtxInjection), true
}

func settings() Finding {
	if otlp.Disabled() {
		return failed(checkSettings, "OTEL_SDK_DISABLED turns tracing off", "unset OTEL_SDK_DISABLED")
	}
	limits, err := envconfig.Read()
	if err != nil {
		return failed(checkSettings, err.Error(), "correct the variable, or unset it")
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
	if err != nil {
		return failed(checkEndpoint, err.Error(), "correct it, or leave it out")
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	return judgeEndpoint(endpoint, endpoint.Probe(ctx))
}

func judgeEndpoint(endpoint otlp.Endpoint, err error) Finding {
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
