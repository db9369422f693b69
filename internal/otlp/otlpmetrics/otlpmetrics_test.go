package otlpmetrics

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/grpc/codes"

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

// run has two providers each export twice, adding 7 to a counter before each export.
func run(t *testing.T, faults otlptest.Faults, closeWithin time.Duration, verify func(t *testing.T, points []otlptest.Point, notes string)) {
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
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", address)
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", string(protocol))
			t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
			t.Setenv("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "authorization=Bearer hunter2")
			endpoint, err := otlp.Resolve(otlp.Metrics, "")
			check(t, err)

			var notes []string
			backend, err := Dial(endpoint, func(err error) { notes = append(notes, err.Error()) })
			check(t, err)
			for pid := range 2 {
				provider := backend.NewProvider(resource.NewSchemaless(attribute.Int("process.pid", pid)))
				counter, err := provider.Meter("test").Int64Counter("kernels")
				check(t, err)
				counter.Add(t.Context(), 7)
				check(t, provider.ForceFlush(t.Context()))
				counter.Add(t.Context(), 7)
				check(t, provider.Shutdown(t.Context()))
			}
			ctx, cancel := context.WithTimeout(t.Context(), closeWithin)
			defer cancel()
			backend.Close(ctx)
			if len(notes) > 1 {
				t.Errorf("got several notes: %q", notes)
			}
			verify(t, r.Points(), strings.Join(notes, ""))
		})
	}
}

func values(points []otlptest.Point) (list []float64) {
	for _, p := range points {
		list = append(list, p.Value)
	}
	return list
}

func TestProvidersShareABackend(t *testing.T) {
	run(t, otlptest.Faults{Token: "hunter2"}, time.Minute, func(t *testing.T, points []otlptest.Point, notes string) {
		if notes != "" || !slices.Equal(values(points), []float64{7, 14, 7, 14}) || points[3].Resource.Int("process.pid") != 1 {
			t.Errorf("points %v, notes %q", points, notes)
		}
	})
}

func TestAnOutageLosesNoDelta(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
	run(t, otlptest.Faults{Code: codes.Unavailable, Times: 2}, time.Minute, func(t *testing.T, points []otlptest.Point, notes string) {
		if notes != "" || !slices.Equal(values(points), []float64{7, 7, 7, 7}) {
			t.Errorf("points %v, notes %q", points, notes)
		}
	})
}

func TestEachKindOfTroubleCausesOneNote(t *testing.T) {
	for want, c := range map[string]struct {
		faults      otlptest.Faults
		closeWithin time.Duration
		points      int
	}{
		"takes no metrics":       {otlptest.Faults{NoMetrics: true}, time.Minute, 0},
		"bad credentials":        {otlptest.Faults{Token: "another"}, time.Minute, 0},
		"with a warning (slow)":  {otlptest.Faults{Warning: "slow"}, time.Minute, 4},
		"did not answer in time": {otlptest.Faults{Hang: true}, 50 * time.Millisecond, 0},
	} {
		run(t, c.faults, c.closeWithin, func(t *testing.T, points []otlptest.Point, notes string) {
			if len(points) != c.points || !strings.Contains(notes, want) || strings.Contains(notes, "hunter2") {
				t.Errorf("points %v, notes %q, want %q", points, notes, want)
			}
		})
	}
}

func TestAWarningDoesNotHideALaterLoss(t *testing.T) {
	r, err := otlptest.Start()
	check(t, err)
	defer r.Close()
	endpoint, err := otlp.Resolve(otlp.Metrics, r.GRPCEndpoint())
	check(t, err)
	notes := make(chan error, 8)
	backend, err := Dial(endpoint, func(err error) { notes <- err })
	check(t, err)
	provider := backend.NewProvider(resource.Empty())
	counter, err := provider.Meter("test").Int64Counter("kernels")
	check(t, err)
	counter.Add(t.Context(), 7)

	r.SetFaults(otlptest.Faults{Warning: "slow"})
	check(t, provider.ForceFlush(t.Context()))
	if note := <-notes; !strings.Contains(note.Error(), "with a warning") {
		t.Errorf("the first note is %q", note)
	}
	r.SetFaults(otlptest.Faults{Token: "another"})
	check(t, provider.Shutdown(t.Context()))
	backend.Close(t.Context())
	close(notes)
	if note := <-notes; note == nil || !strings.Contains(note.Error(), "credentials") {
		t.Errorf("the second note is %v", note)
	}
}

func TestAFullQueueDropsTheOldest(t *testing.T) {
	var b Backend
	for n := range 10 {
		request := make([]byte, maxQueueBytes/8)
		request[0] = byte(n)
		if dropped := b.add(export{new(exporter), request}); dropped != (n >= 8) {
			t.Errorf("export %d: dropped is %v", n, dropped)
		}
	}
	if request, _ := b.take(); request[0] != 2 || len(request) != maxQueueBytes/8 || b.queueBytes != 7*maxQueueBytes/8 {
		t.Errorf("export %d came first, in %d bytes, and %d are left", request[0], len(request), b.queueBytes)
	}
}
