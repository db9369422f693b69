// Command readnvml prints one collection of package nvmlmetrics, a line for each point.
// It is apart from gpucheck because go-nvml changes how a program links.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/nvmlmetrics"
)

func main() {
	log.SetFlags(0)
	ctx, reader := context.Background(), sdkmetric.NewManualReader()
	reporter, err := nvmlmetrics.Start(nvmlmetrics.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	var collected metricdata.ResourceMetrics
	if err := errors.Join(err, reader.Collect(ctx, &collected), reporter.Shutdown(ctx)); err != nil {
		log.Fatal(err)
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			printPoints[int64](m)
			printPoints[float64](m)
		}
	}
}

func printPoints[N int64 | float64](m metricdata.Metrics) {
	var points []metricdata.DataPoint[N]
	switch data := m.Data.(type) {
	case metricdata.Gauge[N]:
		points = data.DataPoints
	case metricdata.Sum[N]:
		points = data.DataPoints
	}
	for _, p := range points {
		id, _ := p.Attributes.Value(attr.HardwareID)
		fmt.Println(id.AsString(), m.Name, p.Value, m.Unit, p.Attributes.Encoded(attribute.DefaultEncoder()))
	}
}
