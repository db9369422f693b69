package cli

import (
	"archive/zip"
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"

	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/pipeline"
	"github.com/otelgpu/go-otelgpu/internal/recording"
	"github.com/otelgpu/go-otelgpu/internal/recording/nsys/nsystest"
	"github.com/otelgpu/go-otelgpu/internal/recording/xplane/xplanetest"
)

const (
	remoteTrace = "0af7651916cd43dd8448eb211c80319c"
	remoteSpan  = "b7ad6b7169203331"
	traceparent = "00-" + remoteTrace + "-" + remoteSpan + "-01"
)

// operationsBy counts the operations that spans stand for, by a resource attribute.
func operationsBy(spans []otlptest.Span, key string) map[int64]int64 {
	counts := map[int64]int64{}
	for _, span := range spans {
		counts[span.Resource.Int(key)] += span.Attributes.Int("gpu.op.count")
	}
	return counts
}

func TestImportWithNoDestinationPrintsAReport(t *testing.T) {
	got := execute(t, bytes.NewReader(smallTrace(t, 0)), "import", "-").want(t, statusDone)
	if !strings.Contains(got.stdout, "linear_kernel_0") || got.stderr != "" {
		t.Errorf("stdout:\n%s\nstderr:\n%s", got.stdout, got.stderr)
	}
}

func TestImportFolder(t *testing.T) {
	folder := t.TempDir()
	writeFile(t, folder, "rank0.json", smallTrace(t, 0))
	writeFile(t, folder, "node 2/rank1", smallTrace(t, 1))
	writeFile(t, folder, "z copy.json", smallTrace(t, 0))
	writeFile(t, folder, ".hidden/rank2.json", smallTrace(t, 2))
	writeFile(t, folder, "config.json", []byte(`{"lr": 0.1}`))
	writeFile(t, folder, "_SUCCESS", nil)

	spans := importToFile(t, nil, folder).want(t, statusDone, "skipped", "config.json", "rank0.json already").spans(t)
	if got, want := operationsBy(spans, "gpu.rank"), map[int64]int64{0: 10, 1: 10}; !maps.Equal(got, want) {
		t.Errorf("operations by rank are %v, want %v", got, want)
	}
	ranks := map[string]int64{}
	for _, span := range spans {
		if rank, ok := ranks[span.TraceID]; ok && rank != span.Resource.Int("gpu.rank") {
			t.Fatalf("two ranks share trace %s", span.TraceID)
		}
		ranks[span.TraceID] = span.Resource.Int("gpu.rank")
	}
	execute(t, nil, "import", t.TempDir()).want(t, statusFailed, "the folder has no files")
}

func zipOf(t *testing.T, files map[string][]byte) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		member, err := w.Create(name)
		if err == nil {
			_, err = member.Write(files[name])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestImportArchive(t *testing.T) {
	files := map[string][]byte{"run/rank0.json": smallTrace(t, 0), "run/rank1.json": smallTrace(t, 1), "notes\x1b": []byte("hello")}
	for _, args := range [][]string{{"-"}, {"--now", "-"}} {
		spans := importToFile(t, bytes.NewReader(zipOf(t, files)), args...).want(t, statusDone, `skipped standard input:notes\x1b`).spans(t)
		if got, want := operationsBy(spans, "gpu.rank"), map[int64]int64{0: 10, 1: 10}; !maps.Equal(got, want) {
			t.Errorf("operations by rank are %v, want %v", got, want)
		}
	}
	files["run/rank2.json"] = nil
	importToFile(t, bytes.NewReader(zipOf(t, files)), "-").want(t, statusFailed, "run/rank2.json: the file is empty", "1 of 3 files")

	folder, weights := t.TempDir(), map[string][]byte{}
	for _, name := range strings.Fields("a b c d e f g") {
		weights[name] = []byte("weights")
	}
	checkpoint := writeFile(t, folder, "model.pt", zipOf(t, weights))
	writeFile(t, folder, "rank0.json", smallTrace(t, 0))
	importToFile(t, nil, folder).want(t, statusDone, "skipped 2 more in "+checkpoint)
	importToFile(t, nil, checkpoint).want(t, statusFailed, "the archive holds no recording")
}

func TestEventsUnderOtherIDsCountOnce(t *testing.T) {
	own := string(smallTrace(t, 1))
	folder := t.TempDir()
	writeFile(t, folder, "merged.json", []byte(strings.NewReplacer(`id": 4101`, `id": 10004101`, "distributedInfo", "other").Replace(own)))
	writeFile(t, folder, "rank1.json", []byte(own))
	writeFile(t, folder, "rank2.json", []byte(strings.Replace(own, `"rank": 1`, `"rank": 2`, 1)))
	spans := importToFile(t, nil, folder).want(t, statusDone, "merged.json: skipped a process whose events were in").spans(t)
	if got, want := operationsBy(spans, "gpu.rank"), map[int64]int64{1: 10, 2: 10}; !maps.Equal(got, want) {
		t.Errorf("operations by rank are %v, want %v", got, want)
	}
}

func TestPageMigrationsAreNamedAndNeedNoLaunch(t *testing.T) {
	export := nsystest.Database(t, nsystest.Export)
	text := execute(t, bytes.NewReader(export), "import", "-").want(t, statusDone).stdout
	if !strings.Contains(text, "Host to device, page migration") || strings.Contains(text, "no_launch") {
		t.Errorf("the report is:\n%s", text)
	}
	if !slices.ContainsFunc(importToFile(t, bytes.NewReader(export), "-").spans(t), func(s otlptest.Span) bool { return s.Name == "Page migration HtoD" }) {
		t.Error("no span is named as a page migration")
	}
}

func TestRecordingsAndStepsWithOneNameCanBeToldApart(t *testing.T) {
	const step = "step[DECODE bs=16]"
	trace := bytes.Replace(smallTrace(t, 0), []byte("ProfilerStep#0"), []byte(step), 1)
	folder := t.TempDir()
	writeFile(t, folder, "early/rank0.json", trace)
	writeFile(t, folder, "late/rank0.json", bytes.Replace(trace, []byte("1767225600000000000"), []byte("1767225660000000000"), 1))
	writeFile(t, folder, "late/rank1.json", smallTrace(t, 1))
	text := execute(t, nil, "import", folder).want(t, statusDone).stdout
	for _, want := range []string{"#0 " + step + " rank 0 (early)", "#0 " + step + " rank 0 (late)", " ProfilerStep#0 rank 1 · GPU 0"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestStepFlag(t *testing.T) {
	roots := func(r result) (names []string) {
		for _, span := range r.spans(t) {
			if span.ParentID == "" {
				names = append(names, span.Name)
			}
		}
		return names
	}
	if got := roots(importToFile(t, bytes.NewReader(xplanetest.Sample()), "--step", "dense:*", "-")); !slices.Contains(got, "dense:MatMul") || slices.Contains(got, "train") {
		t.Errorf("the roots are %q", got)
	}
	got := importToFile(t, bytes.NewReader(xplanetest.Sample()), "--step", "dense", "-").want(t, statusDone, `no range is named "dense"`)
	if !slices.Equal(roots(got), []string{"train"}) || strings.Contains(got.output, "PRIVATE-CANARY") {
		t.Errorf("the output is %s", got.output)
	}
}

func TestOneBadFileCostsOnlyItself(t *testing.T) {
	folder := t.TempDir()
	got := importToFile(t, nil,
		writeFile(t, folder, "empty\x1b.json", nil),
		writeFile(t, folder, "good.json", smallTrace(t, 3)),
		writeFile(t, folder, "my run.nsys-rep", []byte("NVIDIA Tegra Profiler Report 2025")),
		filepath.Join(folder, "missing.json"),
	).want(t, statusFailed, `empty\x1b.json: the file is empty`, "missing.json: no such file", "3 of 4 files",
		"nsys export --type sqlite --output '"+folder+"/my run.sqlite' '"+folder+"/my run.nsys-rep'")
	if count := operationsBy(got.spans(t), "gpu.rank")[3]; count != 10 {
		t.Errorf("got %d operations of the good file", count)
	}
}

func TestFailedImportKeepsOldFiles(t *testing.T) {
	folder := t.TempDir()
	output, page := writeFile(t, folder, "out", []byte("old")), writeFile(t, folder, "page", []byte("old"))
	execute(t, strings.NewReader("nonsense"), "import", "--output", output, "--html", page, "-").want(t, statusFailed, "standard input: this is neither")
	execute(t, bytes.NewReader(smallTrace(t, 0)), "import", "--output", output, "--html", filepath.Join(folder, "no", "page"), "-").want(t, statusFailed, "--html")
	if left, _ := os.ReadDir(folder); len(left) != 2 || readFile(t, output) != "old" || readFile(t, page) != "old" {
		t.Errorf("the folder now holds %v", left)
	}
}

func TestPartlyFailedImportReplacesNoFile(t *testing.T) {
	good := writeFile(t, t.TempDir(), "good.json", smallTrace(t, 0))
	receiver := startReceiver(t)
	receiver.SetFaults(otlptest.Faults{Code: codes.Unauthenticated})
	causes := map[string][]string{
		"1 of 2 files":            {good + ".missing"},
		"refused the credentials": {"--endpoint", receiver.GRPCEndpoint()},
	}
	if _, err := os.Stat("/dev/full"); err == nil {
		causes["no space left"] = []string{"--chrome", "/dev/full"}
	}
	for message, args := range causes {
		folder := t.TempDir()
		output, page := writeFile(t, folder, "out", []byte("old")), writeFile(t, folder, "page", []byte("old"))
		execute(t, nil, append([]string{"import", "--output", output, "--html", page, good}, args...)...).
			want(t, statusFailed, message, output+" was left as it was", page+" was left as it was")
		if left, _ := os.ReadDir(folder); len(left) != 2 || readFile(t, output) != "old" || readFile(t, page) != "old" {
			t.Errorf("%s: the folder now holds %v", message, left)
		}
	}
}

func TestFullDiskIsSaidOnce(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("this system has no /dev/full")
	}
	for _, flag := range []string{"--output", "--html", "--chrome"} {
		got := execute(t, bytes.NewReader(smallTrace(t, 0)), "import", flag, "/dev/full", "-").want(t, statusFailed)
		if want := "otelgpu: cannot write \"/dev/full\": no space left on device\n"; got.stderr != want {
			t.Errorf("%s gave %q, want %q", flag, got.stderr, want)
		}
	}
}

func TestZeroFilledRankIsNotSkipped(t *testing.T) {
	folder := t.TempDir()
	writeFile(t, folder, "rank0.json", smallTrace(t, 0))
	writeFile(t, folder, "rank1.pt.trace.json", make([]byte, 4096))
	writeFile(t, folder, "weights.bin", make([]byte, 4096))
	execute(t, nil, "import", folder).want(t, statusFailed, "zero bytes", "1 of 2 files")
}

func TestStandardInputIsNotWrittenOver(t *testing.T) {
	content := smallTrace(t, 0)
	path := writeFile(t, t.TempDir(), "trace.json", content)
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	execute(t, file, "import", "--chrome", path, "-").want(t, statusUsage, "both a recording to import and a file to write")
	if readFile(t, path) != string(content) {
		t.Error("the recording was replaced")
	}
}

func TestSameEventsGiveTheSameSpans(t *testing.T) {
	text := smallTrace(t, 0)
	want := importToFile(t, bytes.NewReader(text), "-").spans(t)
	path := writeFile(t, t.TempDir(), "renamed", bytes.ReplaceAll(text, []byte("\n"), nil))
	if diff := cmp.Diff(want, importToFile(t, nil, path).spans(t)); diff != "" {
		t.Error(diff)
	}
}

func TestNowShiftsAllFilesAlike(t *testing.T) {
	folder := t.TempDir()
	writeFile(t, folder, "a.json", smallTrace(t, 0))
	writeFile(t, folder, "b.json", bytes.Replace(smallTrace(t, 1), []byte("1767225600000000000"), []byte("1767225607000000000"), 1))
	want := importToFile(t, nil, "--detail=all", folder).spans(t)
	before := time.Now().UnixNano()
	got := importToFile(t, nil, "--detail=all", "--now", folder).spans(t)
	after := time.Now().UnixNano()

	shift, last := got[0].Start-want[0].Start, int64(0)
	for i := range want {
		want[i].Start += shift
		want[i].End += shift
		last = max(last, want[i].End)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if last < before || last > after {
		t.Errorf("the recording ends at %d, not between %d and %d", last, before, after)
	}
}

func TestTraceparentFlag(t *testing.T) {
	unsampled := strings.TrimSuffix(traceparent, "01") + "00"
	for _, parent := range []string{traceparent, unsampled} {
		for _, span := range importToFile(t, bytes.NewReader(smallTrace(t, 0)), "--traceparent", parent, "-").spans(t) {
			if span.TraceID != remoteTrace || span.ParentID == "" || span.Name == "ProfilerStep#0" && span.ParentID != remoteSpan {
				t.Fatalf("%s is in trace %s under %q", span.Name, span.TraceID, span.ParentID)
			}
		}
	}
}

func TestRangeNamesJoinTraces(t *testing.T) {
	for name, content := range map[string][]byte{
		"nsys": nsystest.Database(t, nsystest.Export),
		"kineto": []byte(`[
			{"ph":"X","cat":"user_annotation","name":"ProfilerStep#1","pid":1,"tid":1,"ts":1,"dur":99},
			{"ph":"X","cat":"user_annotation","name":"decode traceparent=` + traceparent + `","pid":1,"tid":1,"ts":10,"dur":20},
			{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":1,"tid":1,"ts":12,"dur":2,"args":{"correlation":1}},
			{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":1,"tid":1,"ts":42,"dur":2,"args":{"correlation":2}},
			{"ph":"X","cat":"kernel","name":"mine","pid":0,"tid":7,"ts":50,"dur":5,"args":{"correlation":1}},
			{"ph":"X","cat":"kernel","name":"other","pid":0,"tid":7,"ts":60,"dur":5,"args":{"correlation":2}}]`),
	} {
		t.Run(name, func(t *testing.T) {
			got := importToFile(t, bytes.NewReader(content), "-").want(t, statusDone)
			spans := slices.DeleteFunc(got.spans(t), func(s otlptest.Span) bool { return s.TraceID != remoteTrace })
			decode := slices.IndexFunc(spans, func(s otlptest.Span) bool { return s.Name == "decode" })
			ops := slices.DeleteFunc(slices.Clone(spans), func(s otlptest.Span) bool { return s.Attributes.Int("gpu.op.count") == 0 })
			if decode < 0 || spans[decode].ParentID != remoteSpan || len(ops) != 1 || ops[0].ParentID != spans[decode].SpanID {
				t.Errorf("the request's trace holds %+v", spans)
			}
			if strings.Contains(got.output, "PRIVATE-CANARY") {
				t.Error("private metadata got out")
			}
		})
	}
}

func TestUnsampledWorkIsNotLeftOutSilently(t *testing.T) {
	content := `[
		{"ph":"X","cat":"user_annotation","name":"decode traceparent=` + strings.TrimSuffix(traceparent, "01") + `00","pid":1,"tid":1,"ts":10,"dur":20},
		{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":1,"tid":1,"ts":12,"dur":2,"args":{"correlation":1}},
		{"ph":"X","cat":"kernel","name":"mine","pid":0,"tid":7,"ts":50,"dur":5,"args":{"correlation":1}}]`
	const message = "left out 1 of 1 GPU operation, launched in ranges whose traceparent is not sampled"
	importToFile(t, strings.NewReader(content), "-").want(t, statusDone, message)
	execute(t, strings.NewReader(content), "import", "-").want(t, statusDone, message)
}

func TestResource(t *testing.T) {
	resourceOf := func() otlptest.Attributes {
		return importToFile(t, bytes.NewReader(smallTrace(t, 2)), "-").spans(t)[0].Resource
	}
	want := otlptest.Attributes{
		"service.name": "pytorch-profiler", "process.pid": int64(4102), "gpu.rank": int64(2), "gpu.world_size": int64(8),
		"gpu.recording.format": "kineto", "gpu.cupti.version": "26", "gpu.driver.version": "12080", "gpu.runtime.version": "12080",
	}
	if diff := cmp.Diff(want, resourceOf()); diff != "" {
		t.Error(diff)
	}
	t.Setenv("OTEL_SERVICE_NAME", "trainer")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "team=ml,broken")
	want["service.name"], want["team"] = "trainer", "ml"
	if diff := cmp.Diff(want, resourceOf()); diff != "" {
		t.Error(diff)
	}
}

func TestBackend(t *testing.T) {
	old := bytes.Replace(smallTrace(t, 0), []byte("1767225600000000000"), []byte("1600000000000000000"), 1)
	path := writeFile(t, t.TempDir(), "trace.json", old)
	receiver := startReceiver(t)
	both := importToFile(t, nil, "--endpoint", receiver.GRPCEndpoint(), path).want(t, statusDone, "days old", "--now")
	if diff := cmp.Diff(both.spans(t), receiver.Spans()); diff != "" {
		t.Error(diff)
	}

	sent := len(receiver.Spans())
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.HTTPEndpoint())
	if got := execute(t, nil, "import", "--now", path).want(t, statusDone); got.stdout != "" || strings.Contains(got.stderr, "old") {
		t.Errorf("stdout:\n%s\nstderr:\n%s", got.stdout, got.stderr)
	}
	importToFile(t, nil, path).want(t, statusDone)
	t.Setenv("OTEL_TRACES_EXPORTER", "none")
	execute(t, nil, "import", path).want(t, statusDone)
	t.Setenv("OTEL_TRACES_EXPORTER", "")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "ftp://127.0.0.1")
	execute(t, nil, "import", path).want(t, statusUsage, "unknown scheme", "nowhere to send")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", " ")
	if execute(t, nil, "import", path).want(t, statusDone).stdout == "" {
		t.Error("a blank endpoint took the place of the report")
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.HTTPEndpoint())
	t.Setenv("OTEL_SDK_DISABLED", "true")
	execute(t, nil, "import", path).want(t, statusDone, "OTEL_SDK_DISABLED")
	if got := len(receiver.Spans()); got != 2*sent {
		t.Errorf("the backend has %d spans, want %d", got, 2*sent)
	}
}

func TestBackendThatRefusesFailsTheImport(t *testing.T) {
	receiver := startReceiver(t)
	receiver.SetFaults(otlptest.Faults{Code: codes.Unauthenticated})
	execute(t, bytes.NewReader(smallTrace(t, 0)), "import", "--endpoint", receiver.GRPCEndpoint(), "-").want(t, statusFailed, "delivered")
}

func TestChromeOutputImportsAgain(t *testing.T) {
	operations := func(args ...string) (ops []otlptest.Span) {
		for _, s := range importToFile(t, nil, append([]string{"--detail=all"}, args...)...).want(t, statusDone).spans(t) {
			if s.Attributes.Int("gpu.op.count") > 0 {
				ops = append(ops, otlptest.Span{Name: s.Name, Start: s.Start, End: s.End, Attributes: otlptest.Attributes{
					"pid": s.Resource["process.pid"], "correlation": s.Attributes["gpu.correlation.id"], "bytes": s.Attributes["gpu.op.bytes"],
				}})
			}
		}
		slices.SortStableFunc(ops, func(a, b otlptest.Span) int { return int(a.End - b.End) })
		return ops
	}
	folder := t.TempDir()
	chrome, page := filepath.Join(folder, "chrome.json"), filepath.Join(folder, "page.html")
	want := operations("--chrome", chrome, "--html", page, writeFile(t, folder, "export", nsystest.Database(t, nsystest.Export)))
	if diff := cmp.Diff(want, operations(chrome)); diff != "" || len(want) != 6 {
		t.Errorf("%d operations:\n%s", len(want), diff)
	}
	if !strings.Contains(readFile(t, page), "</html>") {
		t.Error("the page is not whole")
	}
}

func TestPipelineTakesProcessesConcurrently(t *testing.T) {
	const processes = 8
	var messages strings.Builder
	folder := t.TempDir()
	flags := &outputFlags{traceLimit: 100, Outputs: pipeline.Outputs{Spans: filepath.Join(folder, "spans"), Chrome: filepath.Join(folder, "chrome")}}
	p, err := flags.openLive(t.Context(), "", console.New(&messages), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Abort()
	var group sync.WaitGroup
	for rank := range processes {
		rec, err := recording.Read(t.Context(), bytes.NewReader(smallTrace(t, rank)), nil)
		if err != nil {
			t.Fatal(err)
		}
		group.Go(func() {
			c := p.NewConsumer(p.Resource("test", rec.Processes[0].Attributes...))
			defer c.Close()
			for batch := range rec.Processes[0].Batches() {
				c.Add(batch)
			}
		})
	}
	group.Wait()
	if err := p.Pipeline.Finish(t.Context()); err != nil || !strings.Contains(messages.String(), "80 GPU operations") {
		t.Fatalf("got %v and %q", err, messages.String())
	}
	counts := operationsBy(result{output: readFile(t, flags.Spans)}.spans(t), "gpu.rank")
	for rank := range int64(processes) {
		if counts[rank] != 10 {
			t.Errorf("rank %d has %d operations", rank, counts[rank])
		}
	}
}

func TestTimelinesShowTheTraceIDsThatWereSent(t *testing.T) {
	for _, detail := range []string{"auto", "summary", "all"} {
		folder := t.TempDir()
		in := writeFile(t, folder, "trace.json", smallTrace(t, 0))
		html, chrome, alone := filepath.Join(folder, "gpu.html"), filepath.Join(folder, "gpu.json"), filepath.Join(folder, "alone.html")
		sent := map[string]bool{}
		for _, s := range importToFile(t, nil, "--detail", detail, "--html", html, "--chrome", chrome, in).want(t, 0).spans(t) {
			sent[s.TraceID] = true
		}
		execute(t, nil, "import", "--detail", detail, "--html", alone, in).want(t, 0)
		for _, file := range []string{html, chrome, alone} {
			shown := map[string]bool{}
			for _, match := range regexp.MustCompile(`"([0-9a-f]{32})"`).FindAllStringSubmatch(readFile(t, file), -1) {
				shown[match[1]] = true
			}
			if len(sent) == 0 || !maps.Equal(shown, sent) {
				t.Errorf("at detail %s, %s shows the traces %v, but %v were sent", detail, filepath.Base(file), shown, sent)
			}
		}
	}
}
