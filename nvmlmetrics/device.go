//go:build linux && cgo

package nvmlmetrics

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
)

// A device is one reading of a GPU or MIG instance.
type device struct {
	*reader
	handle handle
	uuid   string
	attrs  []attribute.KeyValue

	degraded, failed bool
}

func (d *device) add(in *instrument, value float64, extra ...attribute.KeyValue) {
	d.points = append(d.points, point{in, value, slices.Concat(d.attrs, extra)})
}

// check notes a result, and reports whether it is a success.
func (d *device) check(what string, ret result) bool {
	d.failed = d.failed || isFailure(ret)
	return d.succeeded(what, ret)
}

// query asks for one value of the device.
func query[T any](d *device, what, function string, choices ...any) (value T, ok bool) {
	value, ret := get[T](d.lib, function, append([]any{d.handle}, choices...)...)
	return value, d.check(what, ret)
}

func (d *device) isPartitioned() bool {
	var current, pending uint32
	return d.lib.call("nvmlDeviceGetMigMode", d.handle, &current, &pending) == success && current == deviceMIGEnable
}

// readInstances reads the memory of each MIG instance; all else is the parent's.
func (d *device) readInstances(common []attribute.KeyValue) {
	const what = "MIG instances"
	d.mention(utilization.name, "not supported under MIG")
	slots, _ := query[uint32](d, what, "nvmlDeviceGetMaxMigDeviceCount")
	for slot := range slots {
		handle, ret := get[handle](d.lib, "nvmlDeviceGetMigDeviceHandleByIndex", d.handle, slot)
		if ret == errorNotFound || !d.succeeded(what, ret) {
			continue
		}
		if instance, ret := d.identify(handle, common); d.succeeded(what, ret) {
			instance.attrs = append(instance.attrs, keyParent.String(d.uuid))
			instance.readMemory()
		}
	}
}

func (d *device) readUtilization() {
	if rates, ok := query[utilizationRates](d, utilization.name, "nvmlDeviceGetUtilizationRates"); ok {
		d.add(utilization, float64(rates.gpu)/100, taskGeneral)
	}
}

func (d *device) readMemory() {
	// The first version counts what the driver reserves as used, so it is only the fallback.
	v2 := memoryInfoV2{version: memoryV2}
	ret := d.lib.call("nvmlDeviceGetMemoryInfo_v2", d.handle, &v2)
	m := memoryInfo{total: v2.total, used: v2.used}
	if ret == errorFunctionNotFound || ret == errorArgumentVersionMismatch {
		m, ret = get[memoryInfo](d.lib, "nvmlDeviceGetMemoryInfo", d.handle)
	}
	if d.check("hw.gpu.memory.*", ret) && m.total > 0 {
		d.add(memoryLimit, float64(m.total))
		d.add(memoryUsage, float64(m.used))
		d.add(memoryUtilization, float64(m.used)/float64(m.total))
	}
}

func (d *device) readPower() {
	if milliwatts, ok := query[uint32](d, power.name, "nvmlDeviceGetPowerUsage"); ok {
		d.add(power, float64(milliwatts)/1e3)
	}
	if milliwatts, ok := query[uint32](d, powerLimit.name, "nvmlDeviceGetEnforcedPowerLimit"); ok {
		d.add(powerLimit, float64(milliwatts)/1e3)
	}
	if millijoules, ok := query[uint64](d, energy.name, "nvmlDeviceGetTotalEnergyConsumption"); ok {
		d.add(energy, float64(millijoules)/1e3)
	}
}

func (d *device) readTemperature() {
	if celsius, ok := query[uint32](d, temperature.name, "nvmlDeviceGetTemperature", temperatureGPU); ok {
		d.add(temperature, float64(celsius))
	}
}

func (d *device) readClock() {
	if megahertz, ok := query[uint32](d, clockFrequency.name, "nvmlDeviceGetClockInfo", clockSM); ok {
		d.add(clockFrequency, float64(megahertz)*1e6)
	}
}

// Being idle lowers the clocks too, but is no throttling.
var throttleReasons = []struct {
	reason attribute.KeyValue
	bits   uint64
}{
	{reasonPower, clocksEventReasonSwPowerCap | clocksThrottleReasonHwPowerBrakeSlowdown},
	{reasonThermal, clocksEventReasonSwThermalSlowdown | clocksThrottleReasonHwThermalSlowdown},
	{reasonHardware, clocksThrottleReasonHwSlowdown},
	{reasonSetting, clocksEventReasonApplicationsClocksSetting | clocksEventReasonSyncBoost | clocksEventReasonDisplayClockSetting},
}

func (d *device) readThrottling() {
	bits, ret := get[uint64](d.lib, "nvmlDeviceGetCurrentClocksEventReasons", d.handle)
	if ret == errorFunctionNotFound {
		bits, ret = get[uint64](d.lib, "nvmlDeviceGetCurrentClocksThrottleReasons", d.handle)
	}
	if d.check(throttleActive.name, ret) {
		for _, t := range throttleReasons {
			d.add(throttleActive, oneIf(bits&t.bits != 0), t.reason)
		}
		d.degraded = d.degraded || bits&clocksThrottleReasonHwSlowdown != 0
	}
	d.readThrottleTime(perfPolicyPower, reasonPower)
	d.readThrottleTime(perfPolicyThermal, reasonThermal)
}

func (d *device) readThrottleTime(policy int, reason attribute.KeyValue) {
	if v, ok := query[violationTime](d, throttleTime.name+" for "+reason.Value.AsString(), "nvmlDeviceGetViolationStatus", policy); ok {
		d.add(throttleTime, float64(v.violationTime)/1e9, reason)
	}
}

func (d *device) readErrors() {
	d.readECC(memoryErrorTypeCorrected, errorCorrected)
	if d.readECC(memoryErrorTypeUncorrected, errorUncorrected) > 0 {
		d.degraded = true
	}
	if replays, ok := query[uint32](d, errorCount.name+" of PCIe", "nvmlDeviceGetPcieReplayCounter"); ok {
		d.add(errorCount, float64(replays), errorPCIeReplay)
	}
}

func (d *device) readECC(errorType int, label attribute.KeyValue) uint64 {
	count, ok := query[uint64](d, errorCount.name+" of memory", "nvmlDeviceGetTotalEccErrors", errorType, volatileECC)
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
