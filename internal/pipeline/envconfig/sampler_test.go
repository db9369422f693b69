package envconfig

import (
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

func TestReadSampler(t *testing.T) {
	for _, c := range []struct {
		name, arg string
		want      sdktrace.Sampler
		warnings  int
	}{
		{"", "0.5", nil, 0},
		{"xray", "", nil, 1},
		{"Always_Off", "junk", sdktrace.NeverSample(), 0},
		{"parentbased_always_on", "", sdktrace.ParentBased(sdktrace.AlwaysSample()), 0},
		{"parentbased_traceidratio", "0.25", sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.25)), 0},
		{"traceidratio", "", sdktrace.TraceIDRatioBased(1), 0},
		{"traceidratio", "25", sdktrace.TraceIDRatioBased(1), 1},
		{"traceidratio", "NaN", sdktrace.TraceIDRatioBased(1), 1},
	} {
		t.Setenv("OTEL_TRACES_SAMPLER", c.name)
		t.Setenv("OTEL_TRACES_SAMPLER_ARG", c.arg)
		got, warnings := ReadSampler()
		if (got == nil) != (c.want == nil) || got != nil && got.Description() != c.want.Description() || len(warnings) != c.warnings {
			t.Errorf("%q with %q gives %v, and %v", c.name, c.arg, got, warnings)
		}
	}
}
