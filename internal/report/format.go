package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// formatScaled writes n to three digits, in the first unit that holds it. Each unit is 1,000 of the last.
func formatScaled(n float64, units ...string) string {
	unit := 0
	for ; n >= 999.5 && unit < len(units)-1; unit++ {
		n /= 1000
	}
	decimals := 0
	switch {
	case unit == 0:
	case n < 9.995:
		decimals = 2
	case n < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(n, 'f', decimals, 64) + " " + units[unit]
}

func formatDuration(ns int64) string {
	const minute, hour = 60e9, 3600e9
	switch {
	case ns == 0:
		return "0"
	case ns >= 2*hour:
		return fmt.Sprintf("%.1f h", float64(ns)/hour)
	case ns >= 10*minute:
		return fmt.Sprintf("%.1f min", float64(ns)/minute)
	}
	return formatScaled(float64(ns), "ns", "µs", "ms", "s")
}

func formatBytes(n float64) string { return formatScaled(n, "B", "kB", "MB", "GB", "TB", "PB") }

func formatCount(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func fraction(part, whole int64) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func formatShare(part, whole int64) string { return fmt.Sprintf("%.1f%%", 100*fraction(part, whole)) }

func formatPercent(part, whole int64) string { return fmt.Sprintf("%.0f%%", 100*fraction(part, whole)) }

func plural(n uint64, noun string) string { return countOf(n, noun, noun+"s") }

func countOf(n uint64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return formatCount(n) + " " + many
}

// An anomalyRow is an anomaly that occurred.
type anomalyRow struct {
	anomaly.Row
	count uint64
}

// anomalyRows lists what was dropped, then what is only worth knowing.
func anomalyRows(counts anomaly.Counts) []anomalyRow {
	var list []anomalyRow
	for reason, n := range counts {
		if n > 0 {
			list = append(list, anomalyRow{anomaly.Reason(reason).Row(), n})
		}
	}
	slices.SortFunc(list, func(a, b anomalyRow) int {
		if a.Reason.IsDrop() != b.Reason.IsDrop() {
			if a.Reason.IsDrop() {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.Reason, b.Reason))
	})
	return list
}

// extent is "3 operations dropped" or "1 time".
func (f anomalyRow) extent() string {
	if f.Unit == anomaly.Processes {
		return "an unknown amount lost in " + strconv.FormatUint(f.count, 10) + " of the traced processes"
	}
	unit := string(f.Unit)
	extent := plural(f.count, unit[:len(unit)-1])
	if f.Reason.IsDrop() {
		return extent + " dropped"
	}
	return extent
}
