package stream

import "fmt"

// A CUPTIVersion is what cuptiGetVersion reports: a serial number up to CUDA
// 12.9, and from 13.0 the release as six digits.
type CUPTIVersion uint32

// NewestCUPTI is the newest version whose headers the layouts were checked against.
const NewestCUPTI CUPTIVersion = 130200

// String names the CUDA release that v came with.
func (v CUPTIVersion) String() string {
	switch {
	case v >= 130000 && v%100 == 0:
		return fmt.Sprintf("%d.%d", v/10000, v/100%100)
	case v >= 130000:
		return fmt.Sprintf("%d.%d Update %d", v/10000, v/100%100, v%100)
	case v == 18:
		return "11.8 to 12.1"
	case v == 19:
		return "12.0"
	case v >= 20 && v <= 24:
		return fmt.Sprintf("12.%d", v-18)
	case v == 26 || v == 27:
		return fmt.Sprintf("12.%d", v-18)
	case v == 28:
		return "12.9 Update 1"
	}
	return fmt.Sprintf("API version %d", uint32(v))
}

// KnownBad reports whether v can harm the process that it traces.
func (v CUPTIVersion) KnownBad() bool { return v == 130000 }

// ConfusesGraphsAfterRestart reports whether graph work is left without an owner once tracing
// has been paused and resumed. With 13.0, tracing is never really turned off.
func (v CUPTIVersion) ConfusesGraphsAfterRestart() bool { return v != 0 && v < 130101 && !v.KnownBad() }

// Warnings returns what a user of v should know, each with its remedy.
func (v CUPTIVersion) Warnings() []string {
	switch {
	case v.KnownBad():
		return []string{"CUPTI 13.0 can crash while flushing and can hang when tracing stops, so pausing will not lower its cost; " +
			"install the CUPTI of CUDA 13.0 Update 1 or later"}
	case v/100 > NewestCUPTI/100:
		return []string{fmt.Sprintf("CUPTI %s is newer than %s, the newest that this otelgpu was checked against; "+
			"if spans look wrong, update otelgpu or name an older library in OTELGPU_CUPTI_PATH", v, NewestCUPTI)}
	}
	return nil
}
