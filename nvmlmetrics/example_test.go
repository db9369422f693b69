package nvmlmetrics_test

import (
	"context"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/go-otelgpu/nvmlmetrics"
)

// This reads the devices once. A service would use its own MeterProvider, or leave
// the option out to use the global one.
func Example() {
	ctx := context.Background()
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	devices, err := nvmlmetrics.Start(nvmlmetrics.WithMeterProvider(provider))
	if err != nil {
		log.Print(err) // says why and what to do; devices is still usable
	}

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Print(err)
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			log.Printf("%s: %s", m.Name, m.Description)
		}
	}

	fmt.Println("shutdown error:", devices.Shutdown(ctx))
	// Output: shutdown error: <nil>
}
