//go:build !linux || !cgo

package nvmlmetrics

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/metric"
)

func start(metric.Meter) (func(context.Context) error, error) {
	return nil, fmt.Errorf("%w: this program was built without NVML; build it for Linux with CGO_ENABLED=1", ErrUnavailable)
}
