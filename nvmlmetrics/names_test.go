//go:build linux && cgo

package nvmlmetrics

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/semconv/v1.45.0/hwconv"
)

func TestNamesFollowTheConventions(t *testing.T) {
	type convention interface {
		Name() string
		Unit() string
		Description() string
	}
	conventions := map[*instrument]convention{
		utilization: hwconv.GpuUtilization{}, memoryLimit: hwconv.GpuMemoryLimit{}, memoryUsage: hwconv.GpuMemoryUsage{},
		memoryUtilization: hwconv.GpuMemoryUtilization{}, power: hwconv.Power{}, energy: hwconv.Energy{},
		temperature: hwconv.Temperature{}, errorCount: hwconv.Errors{}, status: hwconv.Status{},
	}
	for _, in := range instruments {
		if !strings.HasPrefix(in.name, "hw.") {
			continue
		}
		if c := conventions[in]; c == nil || c.Name() != in.name || c.Unit() != in.unit || c.Description() != in.description {
			t.Errorf("%v is not as the conventions have it", *in)
		}
	}
}

func TestDocsListWhatIsReported(t *testing.T) {
	content, err := os.ReadFile("../docs/device-metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	page := string(content)
	partitioned := mockGPU("GPU-b")
	partition(partitioned, "MIG-1")
	samples := newRig(t, mockLibrary(mockGPU("GPU-a"), partitioned)).samples()

	for _, s := range samples {
		if row := fmt.Sprintf("| `%s` | %s | `%s` |", s.name, s.kind, s.unit); !strings.Contains(page, row) {
			t.Errorf("the page lacks the row %s", row)
		}
		for _, kv := range s.attrs.ToSlice() {
			words := []string{string(kv.Key)}
			if slices.Contains([]string{"hw.state", "error.type", "gpu.throttle.reason"}, words[0]) {
				words = append(words, kv.Value.AsString())
			}
			for _, word := range words {
				if !strings.Contains(page, "`"+word+"`") {
					t.Errorf("the page does not mention %s of %s", word, s.name)
				}
			}
		}
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\|").FindAllStringSubmatch(page, -1) {
		if !slices.ContainsFunc(samples, func(s sample) bool { return s.name == row[1] }) {
			t.Errorf("the page lists %s, which is not reported", row[1])
		}
	}
}
