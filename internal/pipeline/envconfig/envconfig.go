// Package envconfig reads the OTELGPU_* variables that configure the mapper.
package envconfig

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

// The variables. An option or flag overrides each.
const (
	Detail     = "OTELGPU_DETAIL"
	TraceLimit = "OTELGPU_TRACE_LIMIT"
	RateLimit  = "OTELGPU_RATE_LIMIT"
)

// Limits is how much the mapper may emit.
type Limits struct {
	Detail     spanmap.Detail
	TraceLimit int
	RateLimit  int
}

// Read returns the defaults, changed by whichever variables are set.
func Read() (Limits, error) {
	limits := Limits{TraceLimit: spanmap.DefaultTraceLimit, RateLimit: spanmap.DefaultRateLimit}
	if text := lookUp(Detail); text != "" {
		if err := limits.Detail.UnmarshalText([]byte(strings.ToLower(text))); err != nil {
			return limits, fmt.Errorf("%s: %w", Detail, err)
		}
	}
	err := errors.Join(readNumber(TraceLimit, spanmap.MinTraceLimit, &limits.TraceLimit), readNumber(RateLimit, 0, &limits.RateLimit))
	return limits, err
}

// Options returns the limits as the mapper takes them.
func (l Limits) Options() []spanmap.Option {
	return []spanmap.Option{spanmap.WithDetail(l.Detail), spanmap.WithTraceLimit(l.TraceLimit), spanmap.WithRateLimit(l.RateLimit)}
}

func lookUp(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

func readNumber(variable string, least int, into *int) error {
	text := lookUp(variable)
	if text == "" {
		return nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		return fmt.Errorf("%s: %q is not a whole number of at least %d", variable, text, least)
	}
	*into = n
	return nil
}
