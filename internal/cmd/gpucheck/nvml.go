//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/nvmlmetrics"
)

// deviceMetrics looks for each GPU in the metrics by the UUID that its spans have.
func deviceMetrics() error {
	ctx, reader := context.Background(), sdkmetric.NewManualReader()
	reporter, err := nvmlmetrics.Start(nvmlmetrics.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	var collected metricdata.ResourceMetrics
	if err := errors.Join(err, reader.Collect(ctx, &collected), reporter.Shutdown(ctx), cuda.Init()); err != nil {
		return err
	}
	readings := map[string][]string{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			addReadings[int64](readings, m)
			addReadings[float64](readings, m)
		}
	}
	list, err := cuda.Devices()
	for _, d := range list {
		found := readings[d.HardwareID()]
		assume(fmt.Sprintf("device metrics have the UUID of CUDA's GPU %d as hw.id", d.Ordinal), len(found) > 0, "%s has %v", d.HardwareID(), found)
	}
	return err
}

func addReadings[N int64 | float64](byDevice map[string][]string, m metricdata.Metrics) {
	var points []metricdata.DataPoint[N]
	switch data := m.Data.(type) {
	case metricdata.Gauge[N]:
		points = data.DataPoints
	case metricdata.Sum[N]:
		points = data.DataPoints
	}
	for _, p := range points {
		id, _ := p.Attributes.Value(attr.HardwareID)
		byDevice[id.AsString()] = append(byDevice[id.AsString()], fmt.Sprintf("%s=%v", m.Name, p.Value))
	}
}
