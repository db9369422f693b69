//go:build linux && cgo

package nvmlmetrics

import (
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// A mockDevice has an answer for each function that the driver has, by its name without
// "nvmlDeviceGet". An answer is a value, a text, another device, a result that is a failure,
// or a function that gives one of these for the call's first argument after the device.
type mockDevice map[string]any

type choose = func(choice any) any

func mockGPU(uuid string) mockDevice {
	only := func(wanted int, value, otherwise any) choose {
		return func(choice any) any { return map[bool]any{true: value, false: otherwise}[choice == wanted] }
	}
	return mockDevice{
		"UUID": uuid, "Name": "NVIDIA H100", "MigMode": errorNotSupported,
		"UtilizationRates":          utilizationRates{gpu: 87, memory: 12},
		"MemoryInfo_v2":             memoryInfoV2{total: 80 << 30, reserved: 1 << 30, used: 20 << 30},
		"PowerUsage":                uint32(312_500),
		"EnforcedPowerLimit":        uint32(700_000),
		"TotalEnergyConsumption":    uint64(9_000_250),
		"CurrentClocksEventReasons": uint64(clocksEventReasonSwPowerCap | 1), // The lowest bit is idleness.
		"PcieReplayCounter":         uint32(3),
		"Temperature":               uint32(61),
		"ClockInfo":                 only(clockSM, uint32(1980), uint32(0)),
		"ViolationStatus":           only(perfPolicyPower, violationTime{violationTime: 1_500_000_000}, violationTime{}),
		"TotalEccErrors":            only(memoryErrorTypeCorrected, uint64(5), uint64(0)),
	}
}

// partition gives gpu a MIG instance in each slot that has a name.
func partition(gpu mockDevice, slots ...string) {
	gpu["MigMode"], gpu["MaxMigDeviceCount"] = uint32(deviceMIGEnable), uint32(len(slots))
	gpu["MigDeviceHandleByIndex"] = func(slot any) any {
		if uuid := slots[slot.(uint32)]; uuid != "" {
			return mockDevice{"UUID": uuid, "Name": "NVIDIA H100 MIG 1g.10gb", "MemoryInfo_v2": memoryInfoV2{total: 10 << 30, used: 5 << 30}}
		}
		return errorNotFound
	}
}

type mockNVML struct {
	system    mockDevice
	handles   []mockDevice
	shutdowns atomic.Int32
}

func mockLibrary(gpus ...mockDevice) *mockNVML {
	return &mockNVML{system: mockDevice{
		"nvmlSystemGetDriverVersion": "570.86.15", "Count_v2": uint32(len(gpus)),
		"HandleByIndex_v2": func(index any) any { return gpus[index.(int)] },
	}}
}

func (m *mockNVML) call(function string, args ...any) result {
	if len(args) == 0 {
		if function == "nvmlShutdown" {
			m.shutdowns.Add(1)
		}
		return success
	}
	device := m.system
	if h, ok := args[0].(handle); ok {
		device, args = m.handles[h], args[1:]
	}
	answer := device[strings.TrimPrefix(function, "nvmlDeviceGet")]
	if f, ok := answer.(choose); ok {
		answer = f(args[0])
	}
	for reflect.TypeOf(args[0]).Kind() != reflect.Pointer {
		args = args[1:]
	}
	switch answer := answer.(type) {
	case nil:
		return errorFunctionNotFound
	case result:
		return answer
	case string:
		copy(args[0].(*textBuffer)[:], answer)
	case mockDevice:
		*args[0].(*handle), m.handles = handle(len(m.handles)), append(m.handles, answer)
	default: // This panics if the caller has another type in mind.
		reflect.ValueOf(args[0]).Elem().Set(reflect.ValueOf(answer))
	}
	return success
}

// A rig is a collector under the real metric SDK.
type rig struct {
	*collector
	t   *testing.T
	sdk *sdkmetric.ManualReader

	mu    sync.Mutex
	notes []string
}

func newRig(t *testing.T, lib library) *rig {
	t.Helper()
	r := &rig{t: t, sdk: sdkmetric.NewManualReader()}
	var err error
	r.collector, err = newCollector(lib, sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.sdk)).Meter("test"), func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notes = append(r.notes, err.Error())
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

type sample struct {
	name  string
	kind  kind
	unit  string
	attrs attribute.Set
	value float64
}

func (r *rig) samples() []sample {
	r.t.Helper()
	var collected metricdata.ResourceMetrics
	if err := r.sdk.Collect(r.t.Context(), &collected); err != nil {
		r.t.Fatal(err)
	}
	var all []sample
	sumKind := map[bool]kind{true: counter, false: upDownCounter}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Gauge[float64]:
				all = appendSamples(all, m, gauge, data.DataPoints)
			case metricdata.Sum[float64]:
				all = appendSamples(all, m, sumKind[data.IsMonotonic], data.DataPoints)
			case metricdata.Sum[int64]:
				all = appendSamples(all, m, sumKind[data.IsMonotonic], data.DataPoints)
			default:
				r.t.Fatalf("%s is a %T", m.Name, data)
			}
		}
	}
	return all
}

func appendSamples[N int64 | float64](all []sample, m metricdata.Metrics, k kind, points []metricdata.DataPoint[N]) []sample {
	for _, p := range points {
		all = append(all, sample{m.Name, k, m.Unit, p.Attributes, float64(p.Value)})
	}
	return all
}

// values collects, and returns a device's values by metric name and variant.
func (r *rig) values(uuid string) map[string]float64 {
	r.t.Helper()
	values := map[string]float64{}
	for _, s := range r.samples() {
		if id, _ := s.attrs.Value("hw.id"); id.AsString() != uuid {
			continue
		}
		for _, key := range []attribute.Key{"hw.gpu.task", "hw.state", "error.type", "gpu.throttle.reason", "hw.parent"} {
			if variant, ok := s.attrs.Value(key); ok {
				s.name += " " + variant.AsString()
			}
		}
		values[s.name] = s.value
	}
	return values
}
