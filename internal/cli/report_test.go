package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

const before, after, ranks = "../../testdata/before.json", "../../testdata/after.json", "../../testdata/ranks"

// jsonReport has the keys that must stay.
type jsonReport struct {
	Version int
	Devices []struct {
		Rank       *int64
		Device     int
		Window     int64  `json:"window_ns"`
		Busy       int64  `json:"busy_ns"`
		Collective int64  `json:"collective_ns"`
		Exposed    int64  `json:"exposed_collective_ns"`
		Wait       *int64 `json:"collective_wait_ns"`
	}
	Steps []struct {
		Name     string
		TraceID  string `json:"trace_id"`
		Duration int64  `json:"duration_ns"`
		Busy     int64  `json:"busy_ns"`
	}
	Kernels []struct {
		Name  string
		Count int64
		Time  int64 `json:"time_ns"`
	}
	Usage    []json.RawMessage
	Findings []struct {
		Kind, Text string
		Rank       *int64
		Time       int64 `json:"time_ns"`
	}
	Anomalies map[string]int
	Warnings  []string
}

func importJSON(t *testing.T, args ...string) (r jsonReport) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.json")
	execute(t, nil, append([]string{"import", "--json", path}, args...)...).want(t, 0)
	text := readFile(t, path)
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	if r.Version != 1 || r.Devices == nil || r.Steps == nil || r.Kernels == nil || r.Usage == nil || r.Findings == nil || r.Anomalies == nil || r.Warnings == nil {
		t.Errorf("a key is missing or null in:\n%.2000s", text)
	}
	return r
}

func TestJSONReport(t *testing.T) {
	healthy := importJSON(t, before)
	if d := healthy.Devices[0]; len(healthy.Findings) > 0 || d.Rank != nil || d.Wait != nil || d.Busy < d.Window*98/100 {
		t.Errorf("got %+v", healthy)
	}
	spans := importToFile(t, nil, before).output
	if step := healthy.Steps[0]; len(healthy.Steps) != 8 || !strings.Contains(spans, step.TraceID) || step.Busy == 0 || step.Duration < step.Busy {
		t.Errorf("got steps %+v", healthy.Steps)
	}

	job := importJSON(t, ranks)
	if f := job.Findings; len(f) != 1 || f[0].Kind != "straggler" || *f[0].Rank != 1 || f[0].Time != *job.Devices[0].Wait || !strings.Contains(f[0].Text, "Remedy: Balance") {
		t.Errorf("got findings %+v", f)
	}

	whole := readFile(t, before)
	cut := importJSON(t, writeFile(t, t.TempDir(), "cut.json", []byte(whole[:len(whole)/2])))
	if !slices.ContainsFunc(cut.Warnings, func(w string) bool { return strings.Contains(w, "cut.json: ") }) {
		t.Errorf("the terminal's warning is not among %q", cut.Warnings)
	}
}

func TestPprofHasAllDeviceTimeUnderItsRanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gpu.pb.gz")
	want := importJSON(t, "--pprof", path, before).Kernels[0]
	p, err := profile.ParseData([]byte(readFile(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	var count, time int64
	for _, s := range p.Sample {
		name := func(i int) string { return s.Location[i].Line[0].Function.Name }
		if name(len(s.Location)-1) != "ProfilerStep#N" || !strings.HasPrefix(name(1), "aten::") {
			t.Errorf("%s is in %s, under %s", name(0), name(1), name(len(s.Location)-1))
		}
		if name(0) == want.Name {
			count, time = count+s.Value[0], time+s.Value[1]
		}
	}
	if count != want.Count || time != want.Time {
		t.Errorf("got %d runs and %d ns, want %+v", count, time, want)
	}
}

func TestDiff(t *testing.T) {
	direct := execute(t, nil, "diff", before, after).want(t, 0).stdout
	for _, part := range []string{"That is slower", "sim::flash_attention_kernel", "aten::copy_", "pageable_copy"} {
		if !strings.Contains(direct, part) {
			t.Errorf("no %q in:\n%s", part, direct)
		}
	}
	execute(t, nil, "diff", "--fail-over", "5%", before, after).want(t, 3, "grew by 23.5%, which is over 5%")
	execute(t, nil, "diff", "--fail-over", "25%", before, after).want(t, 0)
	execute(t, nil, "diff", "--fail-over", "5%", after, before).want(t, 0)
	execute(t, nil, "diff", "--fail-over", "0", ranks, ranks).want(t, 0)

	// A saved report, and a recording from a pipe, give what the two recordings give.
	saved := filepath.Join(t.TempDir(), "saved.json")
	execute(t, nil, "import", "--json", saved, before).want(t, 0, "a report of")
	indirect := execute(t, strings.NewReader(readFile(t, after)), "diff", saved, "-").want(t, 0).stdout
	if _, tables, _ := strings.Cut(indirect, "\n"); !strings.HasSuffix(direct, tables) {
		t.Errorf("got:\n%s\nwant:\n%s", indirect, direct)
	}
	execute(t, nil, "diff", "--fail-over", "0", saved, before).want(t, 0)
	execute(t, strings.NewReader("\ufeff"+readFile(t, saved)), "diff", "-", before).want(t, 0)
}

func TestDiffSendsNothingToABackend(t *testing.T) {
	receiver := startReceiver(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.HTTPEndpoint())
	execute(t, nil, "diff", before, after).want(t, 0)
	if spans := receiver.Spans(); len(spans) > 0 {
		t.Errorf("%d spans were sent", len(spans))
	}
}

func TestDiffRefusesWhatItCannotCompare(t *testing.T) {
	folder := t.TempDir()
	file := func(content string) string { return writeFile(t, folder, "input.json", []byte(content)) }
	execute(t, nil, "diff", before).want(t, 2, "two runs")
	execute(t, nil, "diff", "-", "-").want(t, 2, "only one")
	execute(t, nil, "diff", "--fail-over", "0.05", before, after).want(t, 2, "such as 5%")
	execute(t, nil, "diff", before, filepath.Join(folder, "missing")).want(t, 1, "missing")
	execute(t, nil, "diff", before, os.DevNull).want(t, 1, "nothing was compared")
	execute(t, nil, "diff", before, file(`{"version": 2, "devices": []}`)).want(t, 1, "has version 2")
	execute(t, nil, "diff", before, file(`{"version": 1, "devices": [`)).want(t, 1, "cut short")
	execute(t, nil, "diff", before, file(`{"profiles": [], "version": 1}`)).want(t, 1, "no GPU work")
}

func TestFoldedSpansAreNamedWithTheirCountsOnlyOnRequest(t *testing.T) {
	counted := regexp.MustCompile(`"name":"sim::[a-z_]+ ×\d+, [\d.]+ [µm]s"`)
	hasCounts := func(args ...string) bool {
		return counted.MatchString(importToFile(t, nil, append(args, "--trace-limit", "40", before)...).want(t, 0).output)
	}
	if hasCounts() || !hasCounts("--fold-counts") {
		t.Error("the flag does not decide")
	}
	t.Setenv("OTELGPU_FOLD_COUNTS", "true")
	if !hasCounts() || hasCounts("--fold-counts=false") {
		t.Error("the variable does not set the default")
	}
}
