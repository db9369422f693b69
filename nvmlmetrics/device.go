//go:build linux && cgo

package nvmlmetrics

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"go.opentelemetry.io/otel/attribute"
)

// A device is one reading of a GPU or MIG instance.
type device struct {
	*reader
	handle nvml.Device
	uuid   string
	attrs  []attribute.KeyValue

	degraded, failed bool
}

func (d *device) add(in *instrument, value float64, extra ...attribute.KeyValue) {
	d.points = append(d.points, point{in, value, slices.Concat(d.attrs, extra)})
}

// query calls an NVML function, if the driver has it, and reports its success.
func query[T any](d *device, what, symbol string, call func() (T, nvml.Return)) (value T, ok bool) {
	if !d.need(what, symbol) {
		return value, false
	}
	value, ret := call()
	d.failed = d.failed || isFailure(ret)
	return value, d.succeeded(what, ret)
}

func (d *device) isPartitioned() bool {
	if !d.has("nvmlDeviceGetMigMode") {
		return false
	}
	mode, _, ret := d.handle.GetMigMode()
	return ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
}

// readInstances reads the memory of each MIG instance; all else is the parent's.
func (d *device) readInstances(common []attribute.KeyValue) {
	const what = "MIG instances"
	d.mention(utilization.name, "not supported under MIG")
	slots, ok := query(d, what, "nvmlDeviceGetMaxMigDeviceCount", d.handle.GetMaxMigDeviceCount)
	if !ok || !d.need(what, "nvmlDeviceGetMigDeviceHandleByIndex") {
		return
	}
	for slot := range slots {
		handle, ret := d.handle.GetMigDeviceHandleByIndex(slot)
		if ret == nvml.ERROR_NOT_FOUND || !d.succeeded(what, ret) {
			continue
		}
		if instance, ret := d.identify(handle, common); d.succeeded(what, ret) {
			instance.attrs = append(instance.attrs, keyParent.String(d.uuid))
			instance.readMemory()
		}
	}
}

func (d *device) readUtilization() {
	if rates, ok := query(d, utilization.name, "nvmlDeviceGetUtilizationRates", d.handle.GetUtilizationRates); ok {
		d.add(utilization, float64(rates.Gpu)/100, taskGeneral)
	}
}

func (d *device) readMemory() {
	// The first version counts what the driver reserves as used.
	symbol, call := "nvmlDeviceGetMemoryInfo", d.handle.GetMemoryInfo
	if v2 := "nvmlDeviceGetMemoryInfo_v2"; d.has(v2) {
		symbol, call = v2, func() (nvml.Memory, nvml.Return) {
			m, ret := d.handle.GetMemoryInfo_v2()
			if ret == nvml.ERROR_FUNCTION_NOT_FOUND || ret == nvml.ERROR_ARGUMENT_VERSION_MISMATCH {
				return d.handle.GetMemoryInfo()
			}
			return nvml.Memory{Total: m.Total, Used: m.Used}, ret
		}
	}
	if m, ok := query(d, "hw.gpu.memory.*", symbol, call); ok && m.Total > 0 {
		d.add(memoryLimit, float64(m.Total))
		d.add(memoryUsage, float64(m.Used))
		d.add(memoryUtilization, float64(m.Used)/float64(m.Total))
	}
}

func (d *device) readPower() {
	if milliwatts, ok := query(d, power.name, "nvmlDeviceGetPowerUsage", d.handle.GetPowerUsage); ok {
		d.add(power, float64(milliwatts)/1e3)
	}
	if milliwatts, ok := query(d, powerLimit.name, "nvmlDeviceGetEnforcedPowerLimit", d.handle.GetEnforcedPowerLimit); ok {
		d.add(powerLimit, float64(milliwatts)/1e3)
	}
	if millijoules, ok := query(d, energy.name, "nvmlDeviceGetTotalEnergyConsumption", d.handle.GetTotalEnergyConsumption); ok {
		d.add(energy, float64(millijoules)/1e3)
	}
}

func (d *device) readTemperature() {
	call := func() (uint32, nvml.Return) { return d.handle.GetTemperature(nvml.TEMPERATURE_GPU) }
	if celsius, ok := query(d, temperature.name, "nvmlDeviceGetTemperature", call); ok {
		d.add(temperature, float64(celsius))
	}
}

func (d *device) readClock() {
	call := func() (uint32, nvml.Return) { return d.handle.GetClockInfo(nvml.CLOCK_SM) }
	if megahertz, ok := query(d, clockFrequency.name, "nvmlDeviceGetClockInfo", call); ok {
		d.add(clockFrequency, float64(megahertz)*1e6)
	}
}

// Being idle lowers the clocks too, but is no throttling.
var throttleReasons = []struct {
	reason attribute.KeyValue
	bits   uint64
}{
	{reasonPower, nvml.ClocksEventReasonSwPowerCap | nvml.ClocksThrottleReasonHwPowerBrakeSlowdown},
	{reasonThermal, nvml.ClocksEventReasonSwThermalSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown},
	{reasonHardware, nvml.ClocksThrottleReasonHwSlowdown},
	{reasonSetting, nvml.ClocksEventReasonApplicationsClocksSetting | nvml.ClocksEventReasonSyncBoost | nvml.ClocksEventReasonDisplayClockSetting},
}

func (d *device) readThrottling() {
	symbol, call := "nvmlDeviceGetCurrentClocksEventReasons", d.handle.GetCurrentClocksEventReasons
	if !d.has(symbol) {
		symbol, call = "nvmlDeviceGetCurrentClocksThrottleReasons", d.handle.GetCurrentClocksThrottleReasons
	}
	if bits, ok := query(d, throttleActive.name, symbol, call); ok {
		for _, t := range throttleReasons {
			d.add(throttleActive, oneIf(bits&t.bits != 0), t.reason)
		}
		d.degraded = d.degraded || bits&nvml.ClocksThrottleReasonHwSlowdown != 0
	}
	d.readThrottleTime(nvml.PERF_POLICY_POWER, reasonPower)
	d.readThrottleTime(nvml.PERF_POLICY_THERMAL, reasonThermal)
}

func (d *device) readThrottleTime(policy nvml.PerfPolicyType, reason attribute.KeyValue) {
	call := func() (nvml.ViolationTime, nvml.Return) { return d.handle.GetViolationStatus(policy) }
	if v, ok := query(d, throttleTime.name+" for "+reason.Value.AsString(), "nvmlDeviceGetViolationStatus", call); ok {
		d.add(throttleTime, float64(v.ViolationTime)/1e9, reason)
	}
}

func (d *device) readErrors() {
	d.readECC(nvml.MEMORY_ERROR_TYPE_CORRECTED, errorCorrected)
	if d.readECC(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, errorUncorrected) > 0 {
		d.degraded = true
	}
	if replays, ok := query(d, errorCount.name+" of PCIe", "nvmlDeviceGetPcieReplayCounter", d.handle.GetPcieReplayCounter); ok {
		d.add(errorCount, float64(replays), errorPCIeReplay)
	}
}

func (d *device) readECC(errorType nvml.MemoryErrorType, label attribute.KeyValue) uint64 {
	call := func() (uint64, nvml.Return) { return d.handle.GetTotalEccErrors(errorType, nvml.VOLATILE_ECC) }
	count, ok := query(d, errorCount.name+" of memory", "nvmlDeviceGetTotalEccErrors", call)
	if !ok {
		return 0
	}
	d.add(errorCount, float64(count), label)
	return count
}

func (d *device) addStatus() {
	d.add(status, oneIf(!d.failed && !d.degraded), stateOK)
	d.add(status, oneIf(!d.failed && d.degraded), stateDegraded)
	d.add(status, oneIf(d.failed), stateFailed)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
