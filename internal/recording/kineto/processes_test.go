package kineto

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore/storetest"
)

// eventOn is an interval of 10 µs. Its pid is JSON.
func eventOn(pid string, tid int, cat, name string, ts int, args string) string {
	return fmt.Sprintf(`{"ph": "X", "cat": "%s", "name": "%s", "pid": %s, "tid": %d, "ts": %d, "dur": 10, "args": {%s}}`, cat, name, pid, tid, ts, args)
}

func wantLinesOf(t *testing.T, rec *eventstore.Recording, kinds string, want ...string) {
	t.Helper()
	got := slices.DeleteFunc(storetest.Lines(t, rec, origin), func(line string) bool {
		return !slices.Contains(strings.Fields(kinds), strings.Fields(line)[0])
	})
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestMergedRanks(t *testing.T) {
	merged := func(pids ...string) *eventstore.Recording {
		var kernels, calls []string
		for i := 0; i < len(pids); i += 2 {
			calls = append(calls, eventOn(pids[i], 1, "cuda_runtime", "launch", 1, `"correlation": 1`))
			kernels = append(kernels, eventOn(pids[i+1], 7, "kernel", fmt.Sprint("k", i/2), 2, `"correlation": 1, "device": 0`))
		}
		events := slices.Concat(kernels, calls)
		if !strings.Contains(pids[0], "TP") { // with no label, only their order pairs them
			events = []string{kernels[0], calls[0], kernels[1], calls[1]}
		}
		return read(t, `{"distributedInfo": {"rank": 0},`+trace(events...)[1:])
	}
	const format = " gpu.recording.format=kineto"
	kernel := func(i int) string { return fmt.Sprintf("kernel 1 2000-12000 on 0/7 k%d", i) }

	rec := merged(`"[TP01] 4101"`, `"[TP01] 1"`, `"[TP00] 4100"`, `"[TP00] 0"`)
	storetest.WantWarnings(t, rec)
	wantLinesOf(t, rec, "process kernel", "process process.pid=4100 gpu.rank=0"+format, kernel(1), "process process.pid=4101 gpu.rank=1"+format, kernel(0))

	rec = merged(`"[TP01-PP00] 7"`, `"[TP01-PP00] 0"`, `"[TP01-PP01] 7"`, `"[TP01-PP01] 0"`)
	wantLinesOf(t, rec, "process kernel", "process process.pid=7 gpu.rank=1"+format, kernel(0), "process process.pid=7 gpu.rank=3"+format, kernel(1))

	rec = merged("50", "0", "40", "1")
	storetest.WantWarnings(t, rec, "same correlation ids", "gives one rank")
	wantLinesOf(t, rec, "process kernel", "process process.pid=40"+format, kernel(1), "process process.pid=50 gpu.rank=0"+format, kernel(0))
}

func TestOtherBackends(t *testing.T) {
	for _, cat := range []string{"xpu_runtime", "privateuse1_driver", "future_runtime"} {
		rec := read(t, trace(eventOn("1", 1, cat, "enqueue", 1, `"correlation": 5`),
			eventOn("0", 0, "gpu_memcpy", "Memcpy M2D (MEMORY(Unknown) -> DEVICE)", 2, `"correlation": 5, "bytes": 64`)))
		storetest.WantWarnings(t, rec)
		wantLinesOf(t, rec, "call memcpy", "call 5 1000-11000 thread 1 enqueue", "memcpy 5 2000-12000 on 0/0 bytes=64 direction=HtoD pageable=true")
	}
}

func TestUnknownCategoriesAreNamed(t *testing.T) {
	rec := read(t, trace(eventOn("1", 1, "cpu_op", "op", 1, ""), eventOn("1", 1, "python_function", "f", 1, ""),
		eventOn("0", 9, "mtia_ccp_events", "run", 2, ""), `{"ph": "B", "cat": "other", "ts": 1}, {"ph": "E", "ts": 2}`))
	storetest.WantWarnings(t, rec, `not supported (2): "mtia_ccp_events", "other"`)
	wantLinesOf(t, rec, "loss", "loss unsupported_event 2")
}

func TestExternalIDIsALastResort(t *testing.T) {
	launch := func(tid, ts int) string {
		return eventOn("1", tid, "cuda_runtime", "launch", ts, `"correlation": 5, "External id": 2`)
	}
	kernel := func(externalID int) string {
		return eventOn("0", 7, "kernel", "k", 50, fmt.Sprintf(`"correlation": 5, "External id": %d`, externalID))
	}
	for name, test := range map[string]struct{ events, want []string }{
		"a launch with another thread id": {[]string{launch(999, 12), kernel(2)}, []string{"call 5 12000-22000 thread 1 launch"}},
		"outside the operator":            {[]string{launch(999, 40), kernel(2)}, []string{"call 5 40000-50000 thread 999 launch"}},
		"on a thread with operators":      {[]string{launch(2, 12), kernel(2)}, []string{"call 5 12000-22000 thread 2 launch"}},
		"no launch":                       {[]string{kernel(2)}, []string{"call 5 10000-10000 thread 1 unrecorded launch"}},
		"a copy of the correlation id":    {[]string{kernel(5)}, nil},
		"no such operator":                {[]string{kernel(3)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			operators := []string{eventOn("1", 1, "cpu_op", "mm", 10, `"External id": 2`), eventOn("1", 2, "cpu_op", "add", 10, `"External id": 5`)}
			wantLinesOf(t, read(t, trace(append(operators, test.events...)...)), "call", test.want...)
		})
	}
}

func TestStepsThatChromeOutputMarks(t *testing.T) {
	rec := read(t, trace(eventOn("1", 1, "user_annotation", "train", 1, `"gpu.scope.kind": "step", "gpu.step": 6`)))
	wantLinesOf(t, rec, "push", "push #1 at 1000 thread 1 train step=true gpu.step=6")
}
