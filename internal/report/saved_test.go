package report_test

import (
	"bytes"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

func FuzzDiffOfSavedReports(f *testing.F) {
	original := reportOf(analysis.Options{}, training(0), reporttest.NewProcess(1).Misname())
	var seed bytes.Buffer
	if err := original.WriteJSON(&seed); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Add([]byte(`{"version":1,"profiles":[{"name":"ProfilerStep#N","steps":-1,"mean_ns":-5,"kernels":[{"name":"\u001b","mean_ns":9223372036854775807}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		saved, err := report.ReadSaved(bytes.NewReader(data))
		if err != nil {
			return
		}
		d, err := analysis.Compare(original.Profiles, saved.Profiles)
		if err != nil {
			return
		}
		var out bytes.Buffer
		if err := report.WriteDiff(&out, "a", "b", d, report.TextOptions{}); err != nil {
			t.Fatal(err)
		}
		for line := range bytes.SplitSeq(out.Bytes(), []byte("\n")) {
			if safetext.Clean(string(line)) != string(line) {
				t.Errorf("not plain text: %q", line)
			}
		}
	})
}
