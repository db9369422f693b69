// Package envconfig reads the variables that configure the mapper.
package envconfig

import (
	"github.com/otelgpu/go-otelgpu/internal/envvar"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// The variables. An option or flag overrides each.
const (
	Detail     = "OTELGPU_DETAIL"
	TraceLimit = "OTELGPU_TRACE_LIMIT"
	RateLimit  = "OTELGPU_RATE_LIMIT"
	FoldCounts = "OTELGPU_FOLD_COUNTS"
)

// Limits is how much the mapper may emit, and how it shows what it has folded to fit.
type Limits struct {
	Detail     spanmap.Detail
	TraceLimit int
	RateLimit  int
	FoldCounts bool
}

// Read returns the defaults, changed by the variables that are set. It ignores a bad
// variable, and returns a warning for it.
func Read() (limits Limits, warnings []error) {
	var env envvar.Reader
	limits = Limits{TraceLimit: spanmap.DefaultTraceLimit, RateLimit: spanmap.DefaultRateLimit}
	if word := env.Choice([]string{"auto", "all", "summary"}, Detail); word != "" {
		_ = limits.Detail.UnmarshalText([]byte(word)) // It knows these words.
	}
	env.Int(&limits.TraceLimit, spanmap.MinTraceLimit, "spans", TraceLimit)
	env.Int(&limits.RateLimit, 0, "spans", RateLimit)
	limits.FoldCounts = env.Choice([]string{"true", "false"}, FoldCounts) == "true"
	return limits, env.Warnings
}

// Options returns the limits as the mapper takes them.
func (l Limits) Options() []spanmap.Option {
	options := []spanmap.Option{spanmap.WithDetail(l.Detail), spanmap.WithTraceLimit(l.TraceLimit), spanmap.WithRateLimit(l.RateLimit)}
	if l.FoldCounts {
		options = append(options, spanmap.WithFoldCounts())
	}
	return options
}
