package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func importCorpus(t *testing.T, names ...string) jsonReport {
	t.Helper()
	var paths []string
	for _, name := range names {
		paths = append(paths, testenv.Corpus(t, "recordings", name))
	}
	return importJSON(t, paths...)
}

// The figures are those of Holistic Trace Analysis for the same files.
func TestOverlapAgreesWithHolisticTraceAnalysis(t *testing.T) {
	dlrm := importCorpus(t, "kineto/dlrm-rank0.json.gz", "kineto/dlrm-rank1.json.gz")
	recsys := importCorpus(t, "ranks")
	var overlaps []string
	for _, d := range append(dlrm.Devices, recsys.Devices...) {
		overlaps = append(overlaps, fmt.Sprintf("%.2f", 100*float64(d.Collective-d.Exposed)/float64(d.Collective)))
	}
	if want := []string{"4.50", "2.47", "14.95", "19.93"}; !slices.Equal(overlaps, want) {
		t.Errorf("got %v, want %v", overlaps, want)
	}

	var stragglers []string
	for _, f := range append(dlrm.Findings, recsys.Findings...) {
		if f.Kind == "straggler" {
			stragglers = append(stragglers, fmt.Sprint("rank ", *f.Rank, " by ", f.Time))
		}
	}
	if !slices.Equal(stragglers, []string{"rank 0 by 5582000"}) {
		t.Errorf("the stragglers are %q", stragglers)
	}
	if got := dlrm.Warnings; len(got) != 1 || !strings.Contains(got[0], "2 of 8 ranks") {
		t.Errorf("the warnings are %q", got)
	}
	if got := recsys.Warnings; len(got) != 2 || !strings.Contains(got[1], "did not end together") {
		t.Errorf("the warnings are %q", got)
	}
}

func TestFindingsOfRealRecordings(t *testing.T) {
	for name, want := range map[string]string{
		"kineto/rtx5080-cuda-graph.json":          "",
		"kineto/rocm-vllm-decode-graph.json.gz":   "",
		"kineto/v100-epoch-ns-fraction.json.gz":   "",
		"llm/rocm-vllm-piecewise.json.gz":         "",
		"nsys/2026.1-four-streams.sqlite":         "",
		"kineto/rtx5080-eager-memory-python.json": "launch_bound",
		"kineto/b200-llm-eager.json.gz":           "launch_bound host_gap",
		"nsys/2025.3-cupy-registered-nvtx.sqlite": "host_gap",
	} {
		var kinds []string
		for _, f := range importCorpus(t, name).Findings {
			kinds = append(kinds, f.Kind)
		}
		if got := strings.Join(kinds, " "); got != want {
			t.Errorf("%s has the findings %q, want %q", name, got, want)
		}
	}
}
