package health

import (
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

func TestEverySeriesStartsAtZero(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	NewMonitor(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), func(err error) { t.Error(err) })
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	zeros := 0
	for _, m := range collected.ScopeMetrics[0].Metrics {
		for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
			if point.Value == 0 {
				zeros++
			}
		}
	}
	if want := len(anomaly.Rows()) + 1; zeros != want {
		t.Errorf("%d series are zero, want one for each reason and one for spans, %d", zeros, want)
	}
}
