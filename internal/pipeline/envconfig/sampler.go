package envconfig

import (
	"fmt"
	"strconv"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/go-otelgpu/internal/envvar"
)

var samplerNames = []string{
	"always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio",
}

// ReadSampler returns the sampler that OTEL_TRACES_SAMPLER and OTEL_TRACES_SAMPLER_ARG
// describe, or nil if they name none. The SDK reads them only for a TracerProvider.
func ReadSampler() (sampler sdktrace.Sampler, warnings []error) {
	var env envvar.Reader
	name, parentBased := strings.CutPrefix(env.Choice(samplerNames, "OTEL_TRACES_SAMPLER"), "parentbased_")
	switch name {
	case "":
		return nil, env.Warnings
	case "always_on":
		sampler = sdktrace.AlwaysSample()
	case "always_off":
		sampler = sdktrace.NeverSample()
	default:
		sampler = sdktrace.TraceIDRatioBased(readRatio(&env))
	}
	if parentBased {
		sampler = sdktrace.ParentBased(sampler)
	}
	return sampler, env.Warnings
}

func readRatio(env *envvar.Reader) float64 {
	ratio := 1.0
	env.Parse(func(value string) error {
		if r, err := strconv.ParseFloat(value, 64); err == nil && r >= 0 && r <= 1 {
			ratio = r
			return nil
		}
		return fmt.Errorf("is %q: it must be a number from 0 to 1", value)
	}, "OTEL_TRACES_SAMPLER_ARG")
	return ratio
}
