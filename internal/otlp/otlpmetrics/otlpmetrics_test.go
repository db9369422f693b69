package otlpmetrics

import (
	"context"
	"os"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run exports from two providers in turn. The faults hold for the first alone.
func run(t *testing.T, faults otlptest.Faults, verify func(t *testing.T, points []otlptest.Point, notes []string)) {
	for _, protocol := range []otlp.Protocol{otlp.GRPC, otlp.HTTPProtobuf, otlp.HTTPJSON} {
		t.Run(string(protocol), func(t *testing.T) {
			r, err := otlptest.Start()
			check(t, err)
			defer r.Close()
			r.SetFaults(faults)
			address := r.HTTPEndpoint()
			if protocol == otlp.GRPC {
				address = r.GRPCEndpoint()
			}
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", string(protocol))
			t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
			t.Setenv("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "authorization=Bearer hunter2")
			endpoint, err := otlp.Resolve(otlp.Metrics, address)
			check(t, err)

			var notes []string
			backend, err := Dial(endpoint, func(err error) { notes = append(notes, err.Error()) })
			check(t, err)
			defer backend.Close()
			for pid := range 2 {
				provider := backend.NewProvider(resource.NewSchemaless(attribute.Int("process.pid", pid)))
				counter, err := provider.Meter("test").Int64Counter("kernels")
				check(t, err)
				counter.Add(t.Context(), 7)
				check(t, provider.ForceFlush(t.Context()))
				check(t, provider.Shutdown(t.Context()))
				r.SetFaults(otlptest.Faults{})
			}
			verify(t, r.Points(), notes)
		})
	}
}

func TestProvidersShareABackend(t *testing.T) {
	run(t, otlptest.Faults{Token: "hunter2"}, func(t *testing.T, points []otlptest.Point, notes []string) {
		if len(notes) > 0 || len(points) != 4 || points[3].Name != "kernels" || points[3].Value != 7 || points[3].Resource.Int("process.pid") != 1 {
			t.Errorf("points %v, notes %q", points, notes)
		}
	})
}

func TestBackendWithoutMetricsCausesOneNote(t *testing.T) {
	run(t, otlptest.Faults{NoMetrics: true}, func(t *testing.T, points []otlptest.Point, notes []string) {
		if len(points) > 0 || len(notes) != 1 || !strings.Contains(notes[0], "takes no metrics") {
			t.Errorf("points %v, notes %q", points, notes)
		}
	})
}

func TestOtherFailuresPass(t *testing.T) {
	run(t, otlptest.Faults{Token: "another"}, func(t *testing.T, points []otlptest.Point, notes []string) {
		if len(points) != 2 || len(notes) != 1 || !strings.Contains(notes[0], "bad credentials") || strings.Contains(notes[0], "hunter2") {
			t.Errorf("points %v, notes %q", points, notes)
		}
	})
}

func TestTurnedOff(t *testing.T) {
	t.Setenv("OTEL_METRICS_EXPORTER", "none")
	run(t, otlptest.Faults{}, func(t *testing.T, points []otlptest.Point, notes []string) {
		if len(points) > 0 || len(notes) > 0 {
			t.Errorf("points %v, notes %q", points, notes)
		}
	})
}

func TestCancelledExportIsNoFailure(t *testing.T) {
	r, err := otlptest.Start()
	check(t, err)
	defer r.Close()
	endpoint, err := otlp.Resolve(otlp.Metrics, r.GRPCEndpoint())
	check(t, err)
	backend, err := Dial(endpoint, func(err error) { t.Errorf("got the note %q", err) })
	check(t, err)
	defer backend.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	metrics := metricdata.ResourceMetrics{Resource: resource.Empty(), ScopeMetrics: make([]metricdata.ScopeMetrics, 1)}
	check(t, shared{backend.exporter, backend}.Export(ctx, &metrics))
}
