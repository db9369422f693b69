package spanmap

import (
	"fmt"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

func meteredScript(t *testing.T, options ...Option) (s *script, collect func(name string) metricdata.Aggregation) {
	reader := sdkmetric.NewManualReader()
	s = newScript(t, append(options, WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))...)
	return s, func(name string) metricdata.Aggregation {
		var data metricdata.ResourceMetrics
		if err := reader.Collect(t.Context(), &data); err != nil {
			t.Fatal(err)
		}
		all := data.ScopeMetrics[0].Metrics
		i := slices.IndexFunc(all, func(m metricdata.Metrics) bool { return m.Name == name })
		if i < 0 {
			t.Fatalf("there is no metric %s", name)
		}
		return all[i].Data
	}
}

func sumsBy(data metricdata.Aggregation, key attribute.Key) map[string]int64 {
	sums := map[string]int64{}
	for _, point := range data.(metricdata.Sum[int64]).DataPoints {
		v, _ := point.Attributes.Value(key)
		sums[v.AsString()] += point.Value
	}
	return sums
}

func TestMetricsCoverAllWork(t *testing.T) {
	s, collect := meteredScript(t, WithoutImplicitScopes(), WithDetail(DetailSummary))
	s.batch.Devices = []activity.Device{{UUID: "GPU-1"}}
	a, b, library := s.thread(1), s.thread(2), s.thread(3)
	a.do(us, unsampled(1))
	a.launch(us, "void gemm<1>()", 2*us, 40*us)
	a.pop(5 * us)
	b.do(0, request(2))
	b.launch(0, "void gemm<2>()", 40*us, 50*us)
	b.pop(5 * us)
	out := library.launch(60*us, "", 61*us, 70*us)
	out.Kind, out.Direction, out.Bytes = activity.Memcpy, activity.DeviceToHost, 512
	s.batch.Allocations = []activity.Allocation{{Time: epoch, Thread: 3, Bytes: 64}, {Time: epoch, Thread: 3, Bytes: -16}}
	s.end()

	for _, c := range []struct {
		metric string
		by     attribute.Key
		want   string
	}{
		{attr.MetricOpCount, attr.OpName, "map[Memcpy DtoH:1 gemm:2]"},
		{attr.MetricOpTime, attr.Type, "map[kernel:48000 memcpy:9000]"},
		{attr.MetricCopySize, attr.MemcpyDirection, "map[DtoH:512]"},
		{attr.MetricAllocated, attr.HardwareID, "map[GPU-1:64]"},
		{attr.MetricFreed, attr.HardwareID, "map[GPU-1:16]"},
		{attr.MetricScopeTime, attr.ScopeState, "map[blocked:38000 busy:57000 idle:4000]"},
	} {
		if got := fmt.Sprint(sumsBy(collect(c.metric), c.by)); got != c.want {
			t.Errorf("%s is %s, want %s", c.metric, got, c.want)
		}
	}
	sampled := request(2).TraceID()
	for name, count := range map[string]uint64{attr.MetricScopeBlocked: 3, attr.MetricScopeDuration: 3, attr.MetricLaunchDelay: 1} {
		point := collect(name).(metricdata.Histogram[float64]).DataPoints[0]
		if point.Count != count || len(point.Exemplars) != 1 || !slices.Equal(point.Exemplars[0].TraceID, sampled[:]) {
			t.Errorf("%s has %d values, and exemplars %v", name, point.Count, point.Exemplars)
		}
	}
}

func TestMetricNamesAreCapped(t *testing.T) {
	const names = 3 * 4096
	s, collect := meteredScript(t)
	h := s.thread(1)
	for i := range int64(names + 1) {
		h.launch(i*10*us, fmt.Sprint("k", i%names), i*10*us+2*us, i*10*us+3*us)
	}
	s.end()
	counts := sumsBy(collect(attr.MetricOpCount), attr.OpName)
	if len(counts) != maxFirstNames+1 || counts["k0"] != 2 || counts["other kernels"] != names-maxFirstNames {
		t.Errorf("got %d names, with %d of the first and %d others", len(counts), counts["k0"], counts["other kernels"])
	}
}

func TestMetricsGetTheIDOfADeviceThatIsDescribedLate(t *testing.T) {
	s, collect := meteredScript(t)
	h := s.thread(1)
	h.launch(0, "k", us, 2*us)
	s.deliver(2*sec, 2*sec)
	s.batch.Devices = []activity.Device{{UUID: "GPU-1"}}
	h.launch(3*sec, "k", 3*sec+us, 3*sec+6*us)
	s.end()
	for name, want := range map[string]string{attr.MetricOpTime: "map[:1000 GPU-1:5000]", attr.MetricScopeTime: "map[:2000 GPU-1:6000]"} {
		if got := fmt.Sprint(sumsBy(collect(name), attr.HardwareID)); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestAMapperWithNoEmitStillCounts(t *testing.T) {
	m := New(nil)
	m.Add(&activity.Batch{
		Ops:    []activity.Op{{Start: 1, End: 2}},
		Losses: []activity.Loss{{Reason: "ring_full", Count: 3, Unit: activity.LostOperations}},
	})
	m.Close()
	if got := m.Stats(); got.Seen != 4 || got.Represented != 1 || got.Dropped != 3 || got.Spans != 0 {
		t.Errorf("got %+v", got)
	}
}
