package kineto

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore/storetest"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
)

const origin = 1_700_000_000_000_000_000

func read(t *testing.T, text string) *eventstore.Recording {
	t.Helper()
	rec, err := Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return rec
}

func sample(tb testing.TB) string {
	tb.Helper()
	text, err := os.ReadFile("testdata/step.json")
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

func trace(events ...string) string {
	return "{\"traceEvents\": [\n" + strings.Join(events, ",\n") + "\n], \"baseTimeNanoseconds\": 1700000000000000000}"
}

func interval(cat, name string, pid, ts, correlation int) string {
	return fmt.Sprintf(`{"ph": "X", "cat": "%s", "name": "%s", "pid": %d, "tid": 7, "ts": %d, "dur": 1, "args": {"correlation": %d}}`,
		cat, name, pid, ts, correlation)
}

func wantLines(t *testing.T, rec *eventstore.Recording, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, storetest.Lines(t, rec, origin)); diff != "" {
		t.Error(diff)
	}
}

func TestWhatCarriesOver(t *testing.T) {
	rec := read(t, sample(t))
	storetest.WantWarnings(t, rec)
	wantLines(t, rec,
		"process process.pid=50 gpu.rank=3 gpu.world_size=8 gpu.driver.version=12080 gpu.cupti.version=26 gpu.recording.format=kineto",
		"device 1 Made-up GPU",
		"push #1 at 10000 thread 50 ProfilerStep#4 step=true gpu.step=4",
		"push #2 at 20001 thread 51 aten::mm gpu.range.input_shapes=[[2,3],[]]",
		"mark #3 at 29000 thread 51 [OutOfMemory]",
		"pop #2 at 40001 thread 51",
		"pop #1 at 110000 thread 50",
		"call 8 12000-13000 thread 50 cudaMemcpyAsync",
		"call 9 21000-26000 thread 51 cudaLaunchKernel",
		"call 9 22000-25000 thread 51 cuLaunchKernel",
		"memset 2 5000-6000 on 1/7 bytes=16",
		"memcpy 8 14000-16000 on 1/7 bytes=640 direction=HtoD pageable=true",
		"kernel 9 200500-207750 on 1/20 ncclKernel_AllReduce grid=[8 1 1] block=[544 2 1] registers=96 shared=400 graph=5 "+
			"gpu.nccl.collective=allreduce gpu.nccl.dtype=Float gpu.nccl.elements_in=64 gpu.nccl.elements_out=32 gpu.nccl.group.name=0 gpu.nccl.group.size=2",
		"allocation 512 at 27000 on 1 thread=51",
		"allocation -512 at 28000 on 1 thread=51",
	)
}

func TestSpellingsGiveTheSameResult(t *testing.T) {
	clean := read(t, sample(t))
	replace := func(pattern, with string) string {
		return regexp.MustCompile(pattern).ReplaceAllString(sample(t), with)
	}
	for name, text := range map[string]string{
		"CRLF":                replace(`\n`, "\r\n"),
		"minified":            replace(`([:,{\[])\s+|\n\s*`, "$1"),
		"re-indented":         replace(`([,:]) `, "\n\t\t$1\n\t\t"),
		"reordered keys":      replace(`\{("ph": "\w"), ("cat": "\w+"), (.*)\}(,?)\n`, "{$3, $2, $1}$4\n"),
		"numbers as strings":  replace(`([ \[])(-?\d[\d.]*)([,\]}\n])`, `$1"$2"$3`),
		"exponents":           replace(`("ts": \d+)`+`,`, "${1}0e-1,"),
		"whole floats":        replace(`("(?:pid|tid|correlation|bytes|rank|cupti_version)": \d+)`, "$1.0"),
		"shapes as floats":    replace(`\[\[2, 3\]`, "[[2.0, 3.00]"),
		"escapes":             replace(`aten::mm`, `\u0061ten::\u006dm`),
		"categories of 2021":  strings.NewReplacer("cpu_op", "Operator", `"kernel"`, `"Kernel"`, "cuda_runtime\"", "Runtime\"", "gpu_memcpy", "Memcpy").Replace(sample(t)),
		"null for missing":    replace(`"args": \{"device": 1,`, `"args": {"device": null, "otelgpu pid": null,`),
		"trailing commas":     replace(`\}\}`, "},},"),
		"words and no value":  replace(`"args": \{`, `"args": {, "bandwidth": inf, "Process Group Description": , `),
		"wider than a window": replace(`"args": \{"Input`, `"args": {"Call stack": "`+strings.Repeat("x", 3*usualBufferSize)+`", "Input`),
	} {
		t.Run(name, func(t *testing.T) {
			if text == sample(t) {
				t.Fatal("the text did not change")
			}
			rec := read(t, text)
			wantLines(t, rec, storetest.Lines(t, clean, origin)...)
			storetest.WantWarnings(t, rec)
			if rec.Processes[0].Fingerprint != clean.Processes[0].Fingerprint {
				t.Error("the fingerprint changed")
			}
		})
	}
}

func TestBareArrayThatStaysOpenIsCutShort(t *testing.T) {
	const event = `{"ph":"X","cat":"kernel","name":"k","pid":2,"tid":"stream 7","ts":1700000000000001.047,"dur":2}`
	for end, warnings := range map[string][]string{"]": nil, "": {"cut short at line 1 (byte 96)"}, ",\n": {"cut short at line 2 (byte 98)"}} {
		rec := read(t, "["+event+end)
		wantLines(t, rec, "process gpu.recording.format=kineto", "kernel 0 1047-3047 on 2/7 k")
		storetest.WantWarnings(t, rec, warnings...)
	}
}

func TestOtherToolsKernelsAreNotTakenForOurs(t *testing.T) {
	event := func(cat, args string) string {
		return `{"cat":"` + cat + `","pid":1,"tid":1,"dur":5,"ts":3,"ph":"X","name":"k","args":{` + args + `}}`
	}
	onnx := "[" + event("Session", "") + "," + event("Kernel", `"stream":"7","op_name":"Conv"`) + "]"
	_, err := Read(strings.NewReader(onnx))
	if _, foreign := errors.AsType[eventstore.ForeignError](err); !foreign || !strings.Contains(err.Error(), `the category "Session"`) {
		t.Errorf("got %v", err)
	}
	for _, trimmed := range [][]string{
		{event("Kernel", "")},
		{event("kernel", ""), event("python_function", ""), event("overhead", "")},
		{event("mine", ""), event("Kernel", `"correlation":1`)},
		{event("mine", ""), event("Operator", `"External id":1`)},
		{event("mine", ""), event("cpu_op", "")},
	} {
		read(t, "["+strings.Join(trimmed, ",")+"]")
	}
}

func TestBeginAndEndPairs(t *testing.T) {
	rec := read(t, trace(
		`{"ph":"E","pid":1,"tid":1,"ts":0}`,
		`{"ph":"B","cat":"user_annotation","name":"never closed","pid":1,"tid":1,"ts":1}`,
		`{"ph":"B","cat":"cpu_op","name":"op","pid":1,"tid":1,"ts":2}`,
		`{"ph":"B","cat":"cuda_runtime","name":"launch","pid":1,"tid":1,"ts":3}`,
		`{"ph":"E","pid":1,"tid":1,"ts":4,"args":{"correlation":5}}`,
		`{"ph":"B","cat":"python_function","name":"frame","pid":1,"tid":1,"ts":5}`,
		`{"ph":"E","name":"op","pid":1,"tid":1,"ts":6}`,
		`{"ph":"E","name":"frame","pid":1,"tid":1,"ts":7}`,
		`{"ph":"B","cat":"kernel","name":"k","pid":0,"tid":7,"ts":8,"args":{"correlation":5}}`,
		`{"ph":"E","pid":0,"tid":7,"ts":9}`,
		`{"ph":"B","cat":"kernel","name":"never ended","pid":0,"tid":7,"ts":10}`,
	))
	wantLines(t, rec, "process process.pid=1 gpu.recording.format=kineto",
		"push #1 at 1000 thread 1 never closed", "push #2 at 2000 thread 1 op", "pop #2 at 6000 thread 1",
		"call 5 3000-4000 thread 1 launch", "kernel 5 8000-9000 on 0/7 k", "loss unreadable_event 2")
	storetest.WantWarnings(t, rec, "no partner (2, the first at line 2")
}

func TestBrokenNamesAreRepaired(t *testing.T) {
	for written, want := range map[string]string{
		"caf\xe9":                     "caf\uFFFD",
		"tab\tand\nline\x01":          "tab\tand\nline\x01",
		`say "hi"`:                    `say "hi"`,
		`one " quote`:                 `one " quote`,
		`f("a", "b")`:                 `f("a", "b")`,
		`{"model": "x", "layer": 3}`:  `{"model": "x", "layer": 3}`,
		`{"a": "b"}`:                  `{"a": "b"}`,
		`C:\Users\me\`:                `C:\Users\me\`,
		`x", "layer": 3} and the end`: `x", "layer": 3} and the end`,
	} {
		rec := read(t, trace(interval("cpu_op", "before", 1, 1, 0), interval("cpu_op", written, 1, 3, 0), interval("cpu_op", written, 1, 5, 0)))
		ranges := storetest.Replay(t, rec.Processes[0]).Ranges
		if len(ranges) != 6 || ranges[2].Name != want || ranges[4].Name != want {
			t.Errorf("%q was read as %+v", written, ranges)
		}
		storetest.WantWarnings(t, rec, "(2, the first at line 3 (byte 133))")
	}
}

func TestNamesThatLookLikeJSON(t *testing.T) {
	for _, name := range []string{
		`[{"a": "b"}]`, `[{"a": "b"}, {"a": "c"}]`, `{"reqs": [{"a": "b"}]}`, `messages=[{"role": "user"}], y`,
		`a"}]`, `a"}]}`, `a"}], "b": "c`, `a"}, {"b": "c`, `a", "b": 1}, {`, `run "ph" test`,
		`{"id": "7", "s": "x"}`, `{"user": "bob", "id": 7}`, `{"op": "fwd", "args": [1]}`, `{"a": "b", "pid": 1, "tid": 2}`,
		strings.Repeat(`"`, 300), "{" + strings.Repeat(`"k": "v", `, 1000) + "}",
	} {
		// The padding moves the name across the end of a window.
		for padding := range 2 * firstBufferSize {
			events := strings.Repeat(" ", padding) + interval("cpu_op", name, 1, 1, 0) + "," + interval("cpu_op", name, 1, 3, 0)
			for _, text := range []string{trace(events), "[" + events + "]"} {
				rec := read(t, text)
				ranges := storetest.Replay(t, rec.Processes[0]).Ranges
				if len(ranges) != 4 || ranges[0].Name != name || ranges[2].Name != name || rec.Partial || !strings.Contains(rec.Warnings[0], "their text (2,") {
					t.Fatalf("%q was read as %+v, with %q", text, ranges, rec.Warnings)
				}
			}
		}
	}
}

func TestNoStringCostsTheEventsAfterIt(t *testing.T) {
	pieces := []string{`"`, `}`, `]`, `, `, `{`, `"a": `, `"}]`, `"ph": "X"`}
	places := []string{
		interval("cpu_op", "%s", 1, 2, 0),
		`{"ph": "f", "pid": 1, "tid": 1, "ts": 2, "name": "%s"}`,
		`{"ph": "X", "cat": "cpu_op", "name": "op", "pid": 1, "tid": 1, "ts": 2, "dur": 1, "args": {"Call stack": "%s"}}`,
	}
	for i := range 1 << 12 {
		written := pieces[i&7] + pieces[i>>3&7] + pieces[i>>6&7] + pieces[i>>9]
		for _, place := range places {
			events := interval("kernel", "a", 0, 1, 0) + "," + fmt.Sprintf(place, written) + "," + interval("kernel", "b", 0, 3, 0)
			for _, text := range []string{trace(events), "[" + events + "]"} {
				rec, operations := read(t, text), 0
				for _, p := range rec.Processes {
					operations += p.Operations()
				}
				if operations != 2 || text[0] == '{' && rec.Last() != origin+4000 {
					t.Fatalf("%s gave %d operations, and %q", text, operations, rec.Warnings)
				}
			}
		}
	}
}

func TestDamageAnywhereComesToAnEnd(t *testing.T) {
	whole := trace(interval("kernel", "a", 0, 1, 0) + "," + interval("kernel", "b", 0, 3, 0))
	for at := range len(whole) - 16 {
		text := whole[:at] + strings.Repeat("\x00", 16) + whole[at+16:]
		if rec, err := Read(strings.NewReader(text)); err == nil && len(rec.Processes) == 0 && len(rec.Warnings) == 0 {
			t.Errorf("%q gave no events, and no word of why", text)
		}
	}
}

func TestValidEscapesAreNoFlaw(t *testing.T) {
	rec := read(t, trace(interval("cpu_op", `\"a\", \"pid\": \\ \n \ud83d\ude00 é \\`, 1, 1, 0)))
	if got, want := storetest.Replay(t, rec.Processes[0]).Ranges[0].Name, "\"a\", \"pid\": \\ \n 😀 é \\"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	storetest.WantWarnings(t, rec)
}

func TestDamageCostsOnlyTheDamagedEvent(t *testing.T) {
	const lost = "could not be read (1, the first at line 3"
	for broken, warning := range map[string]string{
		`{"ph": "X", "cat": "kernel" "name" 3 : }`:                   lost,
		`{"ph": "X", "cat": "kernel", "name": "no end}`:              lost,
		`{"ph": "X", "args": {"grid": [1, 2}}`:                       lost,
		"{\"ph\": \"X\", \"c\x00\x00\x00\x00\x00\x00: 1}":            lost,
		`{"ph": "X", "cat": "kernel", "ts": NaN, "dur": 1}`:          "no usable ts or dur (1",
		`{"ph": "X", "cat": "kernel", "ts": 1e30, "dur": 1}`:         "no usable ts or dur (1",
		`{"ph": "X", "cat": "cpu_op", "pid": 1, "ts": 5, "dur": -1}`: "end before they start (1)",
	} {
		rec := read(t, trace(interval("kernel", "a", 0, 1, 0), broken, interval("kernel", "b", 0, 3, 0)))
		lines := storetest.Lines(t, rec, origin)[1:]
		if want := []string{"kernel 0 1000-2000 on 0/7 a", "kernel 0 3000-4000 on 0/7 b", "loss unreadable_event 1"}; !slices.Equal(lines, want) {
			t.Errorf("%s: got %q", broken, lines)
		}
		storetest.WantWarnings(t, rec, warning)
	}
}

func TestBrokenStringsOutsideNames(t *testing.T) {
	rec := read(t, `{"traceName": "C:\runs\", "note": "a "b" c", "junk": {"a" 1}, "traceEvents": [
		{"ph": "X", "cat": "cpu_op", "name": "op", "args": {"Concrete Inputs": ["", ""x"", "3"], "Call stack": "f("x")"}, "pid": 1, "tid": 1, "ts": 1, "dur": 1},
		{"ph": "X" ! }], "baseTimeNanoseconds": 1700000000000000000} {"traceEvents": []}`)
	wantLines(t, rec, "process process.pid=1 gpu.recording.format=kineto", "push #1 at 1000 thread 1 op", "pop #1 at 2000 thread 1", "loss unreadable_event 1")
	storetest.WantWarnings(t, rec, "after the end of the trace", "left out metadata", "could not be read", "repaired")
}

func TestEveryTruncationKeepsTheWholeEvents(t *testing.T) {
	text := trace(interval("kernel", "a", 0, 1, 1), interval("kernel", "b", 0, 2, 2), interval("kernel", "c", 0, 3, 3))
	for size := 1; size < len(text); size++ {
		whole := strings.Count(text[:size], "}}")
		rec, err := Read(strings.NewReader(text[:size]))
		if whole == 0 {
			if err == nil {
				t.Errorf("%q was accepted", text[:size])
			}
			continue
		}
		if err != nil || rec.Processes[0].Operations() != whole || !strings.Contains(rec.Warnings[0], fmt.Sprintf("(byte %d), as when a job is killed; read the %d events", size, whole)) {
			t.Fatalf("%q gave %+v, %v", text[:size], rec, err)
		}
	}
}

func TestNoOrigin(t *testing.T) {
	for ts, first := range map[int]int64{5: 5000, 0: eventstore.DefaultOrigin} {
		rec := read(t, "["+interval("kernel", "unknown", 0, ts, 1)+"]")
		if rec.Processes[0].First != first {
			t.Errorf("ts %d became %d, want %d", ts, rec.Processes[0].First, first)
		}
		storetest.WantWarnings(t, rec, `named "unknown"`, "does not say when it was made")
	}
}

func TestOperationWithNoRealStartGetsAWarning(t *testing.T) {
	const launch = 1_000_000_000
	call := interval("cuda_runtime", "launch", 10, launch, 1)
	storetest.WantWarnings(t, read(t, trace(call, interval("kernel", "skewed", 0, launch-5_000_000, 1))))

	rec := read(t, trace(call, interval("kernel", "undated", 0, 0, 1)))
	storetest.WantWarnings(t, rec, "operations that have no time (1)")
	if got := rec.Processes[0].Operations(); got != 1 {
		t.Errorf("got %d operations, want 1", got)
	}
}

func TestOperationsGoToTheProcessThatLaunchedThem(t *testing.T) {
	call := func(pid, id int) string { return interval("cuda_runtime", "launch", pid, 1, id) }
	op := func(name string, device, id int) string { return interval("kernel", name, device, 5, id) }
	for name, test := range map[string]struct {
		events   []string
		warnings []string
	}{
		"distinct ids": {events: []string{op("b", 0, 2), op("a", 0, 1), call(10, 1), call(20, 2)}},
		"by the device's other work": {events: []string{
			op("a", 0, 1), op("a", 0, 3), op("a", 0, 99), op("b", 1, 2), op("b", 1, 3), op("b", 1, 98), call(10, 1), call(10, 3), call(20, 2), call(20, 3),
		}},
		"as the file says": {events: []string{
			call(10, 1), strings.Replace(op("b", 0, 1), `"args": {`, `"args": {"otelgpu pid": 20, `, 1), op("a", 0, 2), call(10, 2),
		}},
		"by place in the file": {[]string{op("a", 0, 1), call(10, 1), op("b", 0, 1), call(20, 1)}, []string{"same correlation ids"}},
	} {
		t.Run(name, func(t *testing.T) {
			rec := read(t, trace(test.events...))
			if len(rec.Processes) != 2 {
				t.Fatalf("got %d processes", len(rec.Processes))
			}
			for i, want := range []string{"a", "b"} {
				ops := storetest.Replay(t, rec.Processes[i]).Ops
				if len(ops) != strings.Count(strings.Join(test.events, ""), `"name": "`+want+`"`) || ops[0].Name != want || ops[len(ops)-1].Name != want {
					t.Errorf("process %d got %+v", i, ops)
				}
			}
			storetest.WantWarnings(t, rec, test.warnings...)
		})
	}
}

func TestMicros(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "12": 12000, "1.5": 1500, "-1.5": -1500, "1712195495519689.047": 1712195495519689047,
		"1.712195495519689e15": 1712195495519689000, "2E-3": 2, "0.0005": 0, "0.0015": 2, "4458676522690.6549999": 4458676522690655,
	} {
		if got, ok := micros([]byte(text)); !ok || got != want {
			t.Errorf("%s gave %d, %v; want %d", text, got, ok, want)
		}
	}
	for _, text := range []string{"", ".", "-", "null", "1.2.3", "1e999999999", "18446744073709551.615", "4000000000000000"} {
		if got, ok := micros([]byte(text)); ok {
			t.Errorf("%q gave %d", text, got)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestLimits(t *testing.T) {
	for want, source := range map[string]io.Reader{
		"nested more than 200 deep": io.MultiReader(strings.NewReader(`{"a": `), endless('[')),
		"longer than 64 MiB":        io.MultiReader(strings.NewReader(`[{"name": "`), endless('x')),
		"longer than 4 MiB":         strings.NewReader(trace(interval("kernel", strings.Repeat("x", eventstore.MaxName+1), 0, 1, 1))),
	} {
		if _, err := Read(source); !errors.Is(err, eventstore.ErrLimit) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func generate(tb testing.TB, size int64) ([]byte, kinetotest.Totals) {
	tb.Helper()
	var text bytes.Buffer
	totals, err := kinetotest.Write(&text, kinetotest.Options{Size: size})
	if err != nil {
		tb.Fatal(err)
	}
	return text.Bytes(), totals
}

func TestLargeTraceIsReadWithFewAllocations(t *testing.T) {
	text, totals := generate(t, 6<<20)
	var rec *eventstore.Recording
	allocations := testing.AllocsPerRun(1, func() { rec, _ = Read(bytes.NewReader(text)) })
	if got := len(storetest.Replay(t, rec.Processes[0]).Ops); got != totals.Kernels+totals.Copies || rec.Warnings != nil {
		t.Errorf("got %d operations and warnings %q, want %+v", got, rec.Warnings, totals)
	}
	if events := bytes.Count(text, []byte(`"ph"`)); allocations > float64(events)/10 {
		t.Errorf("%d events took %.0f allocations", events, allocations)
	}
}

func TestDistinctNamesTakeLessMemoryThanTheirFile(t *testing.T) {
	const kernels = 100_000
	var text strings.Builder
	for i := range kernels {
		text.WriteString(interval("kernel", fmt.Sprintf("a_kernel_with_a_name_of_its_own_%08d", i), 0, i+1, i+1) + ",")
	}
	source := trace(text.String())
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	text.Reset()
	before := heap()
	rec := read(t, source)
	if held := heap() - before; held > len(source) || rec.Processes[0].Operations() != kernels {
		t.Errorf("%d operations from %d bytes take %d", rec.Processes[0].Operations(), len(source), held)
	}
	runtime.KeepAlive(source)
}

func BenchmarkRead(b *testing.B) {
	text, _ := generate(b, 20<<20)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Read(bytes.NewReader(text)); err != nil {
			b.Fatal(err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Add(trace(interval("kernel", `a "b" c\`, 0, 1, 1), interval("cuda_runtime", "launch", 1, 0, 1), interval("cuda_runtime", "launch", 2, 0, 1)))
	f.Add(`[{"ph":"B","cat":"cpu_op","name":"op","pid":1,"tid":1,"ts":2},{"ph":"E","pid":1,"tid":1,"ts":4e0},}`)
	f.Fuzz(func(t *testing.T, text string) {
		if rec, err := Read(strings.NewReader(text)); err == nil {
			storetest.Lines(t, rec, 0)
		}
	})
}
