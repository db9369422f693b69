package recording

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore/storetest"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
	"github.com/otelgpu/go-otelgpu/internal/recording/nsys/nsystest"
	"github.com/otelgpu/go-otelgpu/internal/recording/xplane/xplanetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pack(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write(content))
	must(0, w.Close())
	return packed.Bytes()
}

func generated(kernels int) []byte {
	var text bytes.Buffer
	must(kinetotest.Write(&text, kinetotest.Options{KernelsPerStep: kernels}))
	return text.Bytes()
}

func TestWrappingsGiveTheSameResult(t *testing.T) {
	const bzipped = "QlpoOTFBWSZTWXwPo8gAABFbgAAQEARwkABKLk9eCiAAVFAAAAHqDU1NqGg9TMoPIk6Kqq7vXkECuSIQSVtBUxJsR8YibXMNGSlg/FJAHxdyRThQkHwPo8g="
	json, database := generated(5), nsystest.Database(t, nsystest.Export)
	for name, test := range map[string]struct{ clean, wrapped []byte }{
		"JSON":                         {json, json},
		"gzip":                         {json, pack(json)},
		"gzip twice":                   {json, pack(pack(json))},
		"gzip in members":              {json, slices.Concat(pack(json[:100]), pack(json[100:]))},
		"zstd":                         {json, zstdOf(json)},
		"zstd after a skippable frame": {json, slices.Concat([]byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x"), zstdOf(json))},
		"bzip2":                        {[]byte(`[{"ph":"X","cat":"kernel","name":"k","ts":1700000000000000,"dur":2}]`), must(base64.StdEncoding.DecodeString(bzipped))},
		"tar.gz":                       {json, pack(tarOf(member{"a", json}))},
		"XPlane in zstd":               {xplanetest.Sample(), zstdOf(xplanetest.Sample())},
		"BOM":                          {json, slices.Concat(utf8BOM, json)},
		"BOM in gzip":                  {json, pack(slices.Concat(utf8BOM, json))},
		"UTF-16":                       {json, must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(json))},
		"much blank":                   {json, slices.Concat(bytes.Repeat([]byte("\r\n"), headSize), json)},
		"SQLite":                       {database, database},
		"SQLite in gzip":               {database, pack(database)},
	} {
		t.Run(name, func(t *testing.T) {
			want := must(Read(t.Context(), bytes.NewReader(test.clean), nil)).Processes[0].Fingerprint

			folder := t.TempDir()
			path := filepath.Join(folder, "a b#c%20é&mode=rw'.txt")
			must(0, os.WriteFile(path, test.wrapped, 0o444))
			must(0, os.Chmod(folder, 0o555))
			defer func() { must(0, os.Chmod(folder, 0o755)) }()
			var done float64
			fromFile := must(ReadFile(t.Context(), path, func(d float64) { done = d }))
			fromPipe := must(Read(t.Context(), iotest.HalfReader(bytes.NewReader(test.wrapped)), nil))

			for _, rec := range []*eventstore.Recording{fromFile, fromPipe} {
				if rec.Processes[0].Fingerprint != want {
					t.Error("the fingerprint changed")
				}
				storetest.WantWarnings(t, rec)
			}
			if left := must(os.ReadDir(folder)); len(left) != 1 || done != 1 {
				t.Errorf("the folder holds %v, and progress ended at %v", left, done)
			}
		})
	}
}

func TestOtherFilesAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		"":                                   "the file is empty",
		"\xef\xbb\xbf \r\n":                  "the file is empty",
		string(pack(nil)):                    "the file is empty",
		"\x00\x00\x00":                       "nothing but zero bytes",
		"name,time\nk,3\n":                   "neither JSON",
		"{}":                                 "an empty object",
		"[1, 2, 3]":                          "no trace events",
		`{"resourceSpans": []}`:              `its keys begin "resourceSpans"`,
		`{"traceEvents": 3}`:                 "no traceEvents list",
		`{'traceEvents': []}`:                "not valid JSON at line 1",
		`[{"ph": "X", "cat": "v8"}]`:         "a Chrome trace, but not from the PyTorch profiler",
		`{"schemaVersion": 1, "devi`:         "cut short",
		"NVIDIA Tegra Profiler Report 2025@": "must be exported",
		"version https://git-lfs":            "git lfs pull",
		"PK\x03\x04":                         "zip data is damaged",
		"<!DOCTYPE html>":                    "HTML",
		"\x1f\x8bnot really gzip":            "gzip data is damaged",
	} {
		if _, err := Read(t.Context(), strings.NewReader(content), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", content, err, want)
		}
	}
}

func TestOtherProfilersAreNamed(t *testing.T) {
	database := func(sql string) string { return string(nsystest.Database(t, sql)) }
	const interval = `{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1}]`
	for want, contents := range map[string][]string{
		"of nvprof": {
			database("CREATE TABLE StringTable (a); CREATE TABLE CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL (a)"),
			"==41== NVPROF is profiling process 41\n", `"Type","Time(%)","Time","Calls"`,
		},
		"from nsys stats": {
			"Time (%),Total Time (ns),Instances,Name\n", " Time (%)  Total Time (ns)  Instances\n", "Start (ns),Duration (ns),CorrId\n",
			`[{"Time (%)": 50, "Total Time (ns)": 3}]`,
		},
		"AMD's rocprof": {
			database("CREATE TABLE rocpd_op (a)"), `{"rocprofiler-sdk-tool": []}`, `"Kind","Agent_Id","Queue_Id"`, `"Index","KernelName","gpu-id"`,
			`{"traceEvents":[{},{"args":{"name":"CPU HIP API"},"ph":"M","pid":2,"name":"process_name"},` + interval + "}",
		},
		"legacy autograd":    {`[{"name": "add", "ph": "X", "ts": 1, "dur": 5, "tid": 1, "pid": "CPU functions", "args": {}}]`},
		"a Horovod timeline": {`[{"ph":"M","args":{"start_time_since_epoch_in_micros":1}},{"ph": "B", "name": "NEGOTIATE_ALLREDUCE", "ts": 1, "pid": 1},`},
		"SageMaker Debugger": {`[{"name":"process_name","ph":"M","pid":0,"args":{"start_time_since_epoch_in_micros":1}},` + interval},
		".xplane.pb file":    {`{"metadata":{"highres-ticks":true},"traceEvents":[` + interval + "}"},
		"a Perfetto trace":   {"\x0a\x04\x40\x01\x50\x01\x0a\x00", "\x0a\x7b\x32\x79" + strings.Repeat("\x01", 0x79)},
		"not an Nsight":      {database("CREATE TABLE users (a)")},
	} {
		for _, content := range contents {
			_, err := Read(t.Context(), strings.NewReader(content), nil)
			if _, foreign := errors.AsType[eventstore.ForeignError](err); !foreign || !strings.Contains(err.Error(), want) {
				t.Errorf("%.80q gave %v, want %q", content, err, want)
			}
		}
	}
}

func TestMissingGPUWorkIsExplainedOnce(t *testing.T) {
	const operator = `{"ph":"X","cat":"cpu_op","name":"a","pid":1,"tid":1,"ts":1700000000000000,"dur":900}`
	for want, event := range map[string]string{
		"launches (1) but no kernel records": `"cat":"cuda_runtime","name":"cudaLaunchKernel"`,
		`"mtia_ccp_events"`:                  `"cat":"mtia_ccp_events","name":"run"`,
	} {
		content := "[" + operator + `,{"ph":"X",` + event + `,"pid":1,"tid":1,"ts":1700000000000001,"dur":5,"args":{"correlation":1}}]`
		storetest.WantWarnings(t, must(Read(t.Context(), strings.NewReader(content), nil)), want)
	}
}

func TestNoGPUWorkIsNoError(t *testing.T) {
	for content, hint := range map[string]string{
		`{"schemaVersion": 1, "traceEvents": []}`:                          "ProfilerActivity.CUDA",
		string(nsystest.Database(t, "CREATE TABLE StringIds (id, value)")): "--trace",
	} {
		storetest.WantWarnings(t, must(Read(t.Context(), strings.NewReader(content), nil)), hint)
	}
}

func TestMissingGPUWorkIsBlamedOnDamage(t *testing.T) {
	database := nsystest.Database(t, `CREATE TABLE NVTX_EVENTS (start, end, eventType);
		INSERT INTO NVTX_EVENTS VALUES (1, 2, 59);
		CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end);
		INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (3, 4)`)
	for _, content := range [][]byte{
		[]byte(`{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": 1, "dur": 1},`),
		database[:len(database)-1],
	} {
		rec := must(Read(t.Context(), bytes.NewReader(content), nil))
		storetest.WantWarnings(t, rec, "cut short", "does not say when", "part of the file that is missing")
	}
}

func TestTruncatedGzipGivesWhatIsLeft(t *testing.T) {
	packed := pack(generated(200))
	rec := must(Read(t.Context(), bytes.NewReader(packed[:len(packed)*3/4]), nil))
	if got := rec.Processes[0].Operations(); got < 100 || got > 199 {
		t.Errorf("got %d operations, want most of 201", got)
	}
	if want := "the gzip data is damaged: it is cut short; read the"; !strings.Contains(rec.Warnings[0], want) {
		t.Errorf("warnings are %q, want %q", rec.Warnings, want)
	}
}

func TestReadErrorIsNotTakenForTruncation(t *testing.T) {
	failure := errors.New("the disk is gone")
	for _, content := range [][]byte{generated(200), pack(generated(200))} {
		source := io.MultiReader(bytes.NewReader(content[:len(content)/2]), iotest.ErrReader(failure))
		if _, err := Read(t.Context(), source, nil); !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
	}
}

func TestGzipBombIsRefusedEarly(t *testing.T) {
	bomb := bytes.NewReader(slices.Concat(pack([]byte("[")), bytes.Repeat(pack(bytes.Repeat([]byte(" "), 1<<20)), 2000)))
	if _, err := Read(t.Context(), bomb, nil); !errors.Is(err, errExpansion) || int64(bomb.Len()) < bomb.Size()*9/10 {
		t.Errorf("got %v with %d of %d bytes unread", err, bomb.Len(), bomb.Size())
	}
}

func TestHugeFileIsRefusedUnread(t *testing.T) {
	file := must(os.Create(filepath.Join(t.TempDir(), "huge.json")))
	defer file.Close()
	if err := file.Truncate(MaxSize + 1); err != nil {
		t.Skipf("this file system has no sparse files: %v", err)
	}
	if _, err := Read(t.Context(), file, nil); !errors.Is(err, errSize) {
		t.Errorf("got %v", err)
	}
}

func TestCancellation(t *testing.T) {
	for _, content := range [][]byte{generated(500), nsystest.Database(t, nsystest.Export)} {
		path := filepath.Join(t.TempDir(), "recording")
		must(0, os.WriteFile(path, content, 0o644))
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := ReadFile(ctx, path, func(float64) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		cancel()
	}
}
