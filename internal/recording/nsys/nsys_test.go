package nsys

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore/storetest"
	"github.com/otelgpu/go-otelgpu/internal/recording/nsys/nsystest"
)

const origin = 1_700_000_000_000_000_000

func readBytes(t *testing.T, content []byte) (*eventstore.Recording, error) {
	return Read(t.Context(), io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
}

// readChanged reads the sample export after more SQL has run on it.
func readChanged(t *testing.T, sql string) *eventstore.Recording {
	t.Helper()
	rec, err := readBytes(t, nsystest.Database(t, nsystest.Export+sql))
	if err != nil {
		t.Fatal(err)
	}
	return rec
}

func TestWhatCarriesOver(t *testing.T) {
	rec := readChanged(t, "")
	storetest.WantWarnings(t, rec)
	want := []string{
		"process process.pid=10 gpu.recording.format=nsys",
		"device 0 First GPU-11111111-1111-1111-1111-111111111111",
		"push #1 at 10 thread 11 ProfilerStep#2, op_id = 7 step=true gpu.step=2",
		"push #2 at 15 thread 11 registered domain=library gpu.range.category=io gpu.range.payload=42",
		"start #3 at 16 thread 11 handed over gpu.range.category=2 gpu.range.payload=0.5",
		"mark #4 at 17 thread 11 a mark",
		"end #3 at 70 thread 11",
		"pop #1 at 80 thread 11",
		"pop #2 at 85 thread 11",
		"call 1 20-30 thread 11 cudaGraphLaunch",
		"call 1 22-28 thread 11 cuGraphLaunch",
		"call 2 40-45 thread 12 cudaMalloc",
		"call 3 50-55 thread 12 cudaMemcpyAsync",
		"kernel 1 100-110 on 0/7 void add<float>(float*) grid=[4 1 1] block=[32 1 1] registers=16 shared=24 graph=9",
		"kernel 1 110-120 on 0/7 add graph=9",
		"memset 1 120-125 on 0/7 bytes=32",
		"memcpy 3 130-140 on 0/7 bytes=64 direction=DtoH pageable=true",
		"memcpy 0 150-160 on 0/8 bytes=4096 direction=HtoD migration=true",
		"allocation 256 at 42 on 0 call=2",
		"allocation -256 at 90 on 0",

		"process process.pid=20 gpu.recording.format=nsys",
		"device 0 Second GPU-22222222-2222-2222-2222-222222222222",
		"push #1 at -5 thread 21 never popped",
		"push #2 at 18 thread 21 decode traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
		"pop #2 at 33 thread 21",
		"call 1 20-30 thread 21 cudaGraphLaunch",
		"call 2 35-36 thread 21 cudaMalloc status=2",
		"graph 1 100-200 on 0/13 graph=2",
	}
	if diff := cmp.Diff(want, storetest.Lines(t, rec, origin)); diff != "" {
		t.Error(diff)
	}
}

func TestOtherVersions(t *testing.T) {
	const graph = "graph 1 100-200 on 0/13 graph=2"
	normalize := ""
	for _, table := range []string{"RUNTIME", "KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE"} {
		normalize += "UPDATE CUPTI_ACTIVITY_KIND_" + table + " SET start = start + 1700000000000000000, end = end + 1700000000000000000;"
	}
	for name, test := range map[string]struct {
		sql      string
		origin   int64
		line     string
		warnings []string
	}{
		"no start time": {"DROP TABLE TARGET_INFO_SESSION_START_TIME", eventstore.DefaultOrigin, graph, []string{"does not say when"}},
		"one numbering": {"DROP TABLE TARGET_INFO_CUDA_DEVICE", origin, "device 0 First GPU-11111111-1111-1111-1111-111111111111", nil},
		"fewer columns": {"ALTER TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE DROP COLUMN graphExecId", origin, "graph 1 100-200 on 0/13 graph=1", nil},
		"Unix times":    {normalize + "DROP TABLE NVTX_EVENTS; DROP TABLE CUDA_GPU_MEMORY_USAGE_EVENTS", origin, graph, nil},
		"no end":        {"UPDATE CUPTI_ACTIVITY_KIND_MEMSET SET end = NULL", origin, "loss unreadable_event 1", []string{"no usable start or end (1, the first at row 1 of CUPTI_ACTIVITY_KIND_MEMSET)"}},
		"backwards": {
			"UPDATE CUPTI_ACTIVITY_KIND_RUNTIME SET end = 1 WHERE rowid = 3; UPDATE NVTX_EVENTS SET end = 1 WHERE rowid = 1",
			origin, "loss unreadable_event 2", []string{"(2, the first at row 3 of CUPTI_ACTIVITY_KIND_RUNTIME)"},
		},
		"invalid UTF-8": {
			"UPDATE StringIds SET value = CAST(x'61ff' AS TEXT) WHERE id IN (4, 5)",
			origin, "kernel 1 110-120 on 0/7 a\uFFFD graph=9", []string{"invalid UTF-8 (2, the first at row 2 of CUPTI_ACTIVITY_KIND_KERNEL)"},
		},
		"an endless view": {"DROP TABLE NVTX_EVENTS; CREATE VIEW NVTX_EVENTS AS WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT * FROM n", origin, graph, nil},
	} {
		t.Run(name, func(t *testing.T) {
			rec := readChanged(t, test.sql)
			if lines := storetest.Lines(t, rec, test.origin); !slices.Contains(lines, test.line) {
				t.Errorf("%q is not among %q", test.line, lines)
			}
			storetest.WantWarnings(t, rec, test.warnings...)
		})
	}
}

func TestTruncatedExportGivesWhatIsLeft(t *testing.T) {
	content := nsystest.Database(t, nsystest.Export+`
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
		INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET SELECT 1000 + i, 1001 + i, 0, 7, 0, 1 << 48 | 10 << 24, 32 FROM n`)
	rec, err := readBytes(t, content[:len(content)-5000])
	if err != nil {
		t.Fatal(err)
	}
	if got := rec.Processes[0].Operations(); got < 500 || got >= 1000 {
		t.Errorf("got %d operations, want most of 1005", got)
	}
	storetest.WantWarnings(t, rec, "stopped in CUPTI_ACTIVITY_KIND_MEMSET after")
}

func TestNoCutGoesUnsaid(t *testing.T) {
	// With this many tables, their list goes on in later pages.
	var more strings.Builder
	for i := range 30 {
		fmt.Fprintf(&more, "CREATE TABLE unread_%d (%s);", i, strings.Repeat("x", 200))
	}
	for _, sql := range []string{nsystest.Export + more.String(), more.String() + nsystest.Export} {
		content := nsystest.Database(t, sql)
		for size := 512; size < len(content); size += 512 {
			rec, err := readBytes(t, content[:size])
			said := fmt.Sprint(err)
			if err == nil && len(rec.Processes) > 0 {
				said = fmt.Sprint(rec.Warnings)
			}
			if want := fmt.Sprintf("cut short at byte %d of %d", size, len(content)); !strings.Contains(said, want) {
				t.Errorf("got %q, want %q", said, want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, content := range map[string][]byte{
		"not an Nsight Systems export": nsystest.Database(t, "CREATE TABLE users (name)"),
		"no StringIds table":           nsystest.Database(t, "CREATE TABLE StringTable (a); CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (a)"),
		"a name is longer than 4 MiB":  nsystest.Database(t, nsystest.Export+"UPDATE StringIds SET value = hex(zeroblob(2200000)) WHERE id = 3"),
		"damaged":                      []byte("SQLite format 3\x00" + strings.Repeat("x", 2000)),
	} {
		if _, err := readBytes(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzRead overwrites part of a good export: whole files would take the fuzzer too
// long to mutate into anything that SQLite opens.
func FuzzRead(f *testing.F) {
	good := nsystest.Database(f, nsystest.Export)
	f.Add(uint16(0), uint16(0), []byte{})
	f.Add(uint16(1500), uint16(100), []byte{0xff, 0xff})
	f.Fuzz(func(t *testing.T, at, cut uint16, patch []byte) {
		content := bytes.Clone(good)
		copy(content[int(at)%len(content):], patch)
		if rec, err := readBytes(t, content[:len(content)-int(cut)%len(content)]); err == nil {
			storetest.Lines(t, rec, 0)
		}
	})
}
