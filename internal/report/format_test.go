package report

import "testing"

func TestFormatDuration(t *testing.T) {
	for ns, want := range map[int64]string{
		0: "0", 1: "1 ns", 999: "999 ns", 1000: "1.00 µs", 9996: "10.0 µs", 99_960: "100 µs", 999_600: "1.00 ms",
		41e6: "41.0 ms", 599e9: "599 s", 600e9: "10.0 min", 72 * 3600e9: "72.0 h",
	} {
		if got := formatDuration(ns); got != want {
			t.Errorf("%d ns is %q, want %q", ns, got, want)
		}
	}
}

func TestShorten(t *testing.T) {
	for columns, want := range map[int]string{
		30: "cub::CUB_200600::DeviceReduce", 28: "…::CUB_200600::DeviceReduce", 20: "…::DeviceReduce", 10: "…::Device…",
	} {
		if got := shorten("cub::CUB_200600::DeviceReduce", columns); got != want {
			t.Errorf("in %d columns: %q, want %q", columns, got, want)
		}
	}
}
