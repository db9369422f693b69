//go:build linux && cgo

package nvmlmetrics

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

const success = nvml.SUCCESS

func returns[T any](value T, ret nvml.Return) func() (T, nvml.Return) {
	return func() (T, nvml.Return) { return value, ret }
}

// mockGPU answers everything. A method that a test sets to nil panics if called,
// as a missing symbol would end the process.
func mockGPU(uuid string) *mock.Device {
	return &mock.Device{
		GetUUIDFunc:                      returns(uuid, success),
		GetNameFunc:                      returns("NVIDIA H100", success),
		GetMigModeFunc:                   func() (int, int, nvml.Return) { return 0, 0, nvml.ERROR_NOT_SUPPORTED },
		GetUtilizationRatesFunc:          returns(nvml.Utilization{Gpu: 87, Memory: 12}, success),
		GetMemoryInfo_v2Func:             returns(nvml.Memory_v2{Total: 80 << 30, Reserved: 1 << 30, Used: 20 << 30}, success),
		GetPowerUsageFunc:                returns[uint32](312_500, success),
		GetEnforcedPowerLimitFunc:        returns[uint32](700_000, success),
		GetTotalEnergyConsumptionFunc:    returns[uint64](9_000_250, success),
		GetCurrentClocksEventReasonsFunc: returns[uint64](nvml.ClocksEventReasonSwPowerCap|nvml.ClocksEventReasonGpuIdle, success),
		GetPcieReplayCounterFunc:         returns(3, success),
		GetTemperatureFunc:               func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 61, success },
		GetClockInfoFunc: func(clock nvml.ClockType) (uint32, nvml.Return) {
			return map[nvml.ClockType]uint32{nvml.CLOCK_SM: 1980}[clock], success
		},
		GetViolationStatusFunc: func(policy nvml.PerfPolicyType) (nvml.ViolationTime, nvml.Return) {
			return nvml.ViolationTime{ViolationTime: map[nvml.PerfPolicyType]uint64{nvml.PERF_POLICY_POWER: 1_500_000_000}[policy]}, success
		},
		GetTotalEccErrorsFunc: func(kind nvml.MemoryErrorType, _ nvml.EccCounterType) (uint64, nvml.Return) {
			return map[nvml.MemoryErrorType]uint64{nvml.MEMORY_ERROR_TYPE_CORRECTED: 5}[kind], success
		},
	}
}

// partition gives gpu a MIG instance in each slot that has a name.
func partition(gpu *mock.Device, slots ...string) {
	gpu.GetUtilizationRatesFunc = nil
	gpu.GetMigModeFunc = func() (int, int, nvml.Return) { return nvml.DEVICE_MIG_ENABLE, nvml.DEVICE_MIG_ENABLE, success }
	gpu.GetMaxMigDeviceCountFunc = returns(len(slots), success)
	gpu.GetMigDeviceHandleByIndexFunc = func(slot int) (nvml.Device, nvml.Return) {
		if slots[slot] == "" {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return &mock.Device{
			GetUUIDFunc:          returns(slots[slot], success),
			GetNameFunc:          returns("NVIDIA H100 MIG 1g.10gb", success),
			GetMemoryInfo_v2Func: returns(nvml.Memory_v2{Total: 10 << 30, Used: 5 << 30}, success),
		}, success
	}
}

func mockLibrary(missingSymbols []string, gpus ...*mock.Device) *mock.Interface {
	return &mock.Interface{
		InitFunc:                   func() nvml.Return { return success },
		ShutdownFunc:               func() nvml.Return { return success },
		SystemGetDriverVersionFunc: returns("570.86.15", success),
		DeviceGetCountFunc:         returns(len(gpus), success),
		DeviceGetHandleByIndexFunc: func(i int) (nvml.Device, nvml.Return) { return gpus[i], success },
		ExtensionsFunc: func() nvml.ExtendedInterface {
			return &mock.ExtendedInterface{LookupSymbolFunc: func(symbol string) error {
				if slices.Contains(missingSymbols, symbol) {
					return errors.New("undefined symbol")
				}
				return nil
			}}
		},
	}
}

// A rig is a collector under the real metric SDK.
type rig struct {
	*collector
	t   *testing.T
	sdk *sdkmetric.ManualReader

	mu    sync.Mutex
	notes []string
}

func newRig(t *testing.T, lib nvml.Interface) *rig {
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
