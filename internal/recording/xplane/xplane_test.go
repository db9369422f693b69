package xplane

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore/storetest"
	"github.com/otelgpu/go-otelgpu/internal/recording/xplane/xplanetest"
)

func at(name string, start, end int64, stats xplanetest.Stats) xplanetest.Event {
	return xplanetest.Event{Name: name, Start: start, End: end, Stats: stats}
}

func lineOf(id int64, name string, events ...xplanetest.Event) xplanetest.Line {
	return xplanetest.Line{ID: id, Name: name, Events: events}
}

func planeOf(name string, lines ...xplanetest.Line) xplanetest.Plane {
	return xplanetest.Plane{Name: name, Lines: lines}
}

func mustRead(t *testing.T, file []byte) *eventstore.Recording {
	t.Helper()
	rec, err := Read(bytes.NewReader(file))
	if err != nil || !Matches(file) {
		t.Fatalf("got %v, and Matches says %v", err, Matches(file))
	}
	return rec
}

func readPlanes(t *testing.T, planes ...xplanetest.Plane) *eventstore.Recording {
	t.Helper()
	return mustRead(t, xplanetest.Encode(append(planes, xplanetest.Environment)...))
}

func wantAmong(t *testing.T, rec *eventstore.Recording, want ...string) {
	t.Helper()
	lines := storetest.Lines(t, rec, xplanetest.Origin)
	for _, line := range want {
		if !slices.Contains(lines, line) {
			t.Errorf("%q is not among:\n%s", line, strings.Join(lines, "\n"))
		}
	}
}

func TestWhatCarriesOver(t *testing.T) {
	rec := mustRead(t, xplanetest.Sample())
	storetest.WantWarnings(t, rec)
	want := []string{
		"process gpu.recording.format=xplane",
		"device 1 Made-up GPU",
		"push #1 at 10 thread 11 train step=true gpu.step=4",
		"push #2 at 20 thread 11 dense:MatMul",
		"pop #2 at 50 thread 11",
		"pop #1 at 100 thread 11",
		"call 1 30-40 thread 11 LaunchKernel",
		"call 2 60-65 thread 11 MemcpyH2D",
		"call 3 66-67 thread 11 cuMemsetD8Async",
		"call 4 70-75 thread 11 cuGraphLaunch",
		"kernel 1 100-110 on 1/7 gemm grid=[160 2 1] block=[64 1 1] registers=38 shared=24",
		"memcpy 2 110-120 on 1/7 bytes=112 direction=HtoD pageable=true",
		"memset 3 120-125 on 1/7 bytes=32",
		"graph 4 130-150 on 1/7 graph=9",
		"allocation 256 at 22 on 1 thread=11",
		"allocation -256 at 80 on 1 thread=11",
	}
	if diff := cmp.Diff(want, storetest.Lines(t, rec, xplanetest.Origin)); diff != "" {
		t.Error(diff)
	}
}

func TestGroupsThatADeviceShowsAreSteps(t *testing.T) {
	rec := readPlanes(t,
		planeOf("/host:CPU",
			lineOf(1, "python", at("FunctionRun", 10, 20, xplanetest.Stats{"group_id": 3}), at("prefetch", 1, 99, xplanetest.Stats{"group_id": 4})),
			lineOf(2, "worker", at("op", 30, 60, xplanetest.Stats{"group_id": 3}))),
		planeOf("/device:GPU:0", lineOf(9, "Steps", at("train 7", 70, 80, xplanetest.Stats{"group_id": 3}))))
	wantAmong(t, rec, "push #1 at 1 thread 1 prefetch",
		"push #2 at 10 thread 2147483647 step train 7 step=true gpu.step=3", "pop #2 at 60 thread 2147483647")
}

func TestCallsFindTheThreadOfTheirOperators(t *testing.T) {
	launch := func(start int64, id int) xplanetest.Event {
		return at("hipModuleLaunchKernel", start, start+1, xplanetest.Stats{"correlation_id": id, "hlo_op": "fusion"})
	}
	rec := readPlanes(t, planeOf("/host:CPU",
		lineOf(100, "executor", at("fusion", 10, 20, nil), at("fusion", 30, 40, nil)),
		lineOf(200, "executor", at("fusion", 12, 18, nil), at("fusion", 50, 60, nil)),
		lineOf(1, "Host Threads/1", launch(15, 1), launch(35, 2)),
		lineOf(2, "Host Threads/2", launch(15, 3), launch(55, 4)),
		lineOf(3, "Host Threads/3", launch(15, 5))))
	wantAmong(t, rec, "call 1 15-16 thread 100 hipModuleLaunchKernel", "call 3 15-16 thread 200 hipModuleLaunchKernel",
		"call 5 15-16 thread 3 hipModuleLaunchKernel") // it could be either
}

func TestLinesWithUnixTimesAreNotMovedAgain(t *testing.T) {
	line := lineOf(1, "python", at("op", 1, 2, nil))
	line.Start = xplanetest.Origin
	wantAmong(t, readPlanes(t, planeOf("/host:CPU", line)), "push #1 at 1 thread 1 op")
}

func TestWhatIsLeftOutIsSaid(t *testing.T) {
	file := xplanetest.Encode(
		planeOf("/device:TPU:0", lineOf(1, "XLA Ops", at("fusion", 1, 2, nil), at("copy", 2, 3, nil))),
		planeOf("/host:CPU", lineOf(1, "python", at("op", 1, 2, nil)), xplanetest.Line{Start: eventstore.MaxTime, Events: []xplanetest.Event{at("op", 1, 2, nil)}}),
		xplanetest.Environment)
	rec := mustRead(t, append(file, "\x1a\x0ePRIVATE-CANARY"...))
	storetest.WantWarnings(t, rec, "warnings of its own (1)", "no usable time (1)", `not supported (2): "/device:TPU:0"`)
	wantAmong(t, rec, "loss unreadable_event 1", "loss unsupported_event 2")
}

func TestEveryCutGivesWholePlanesOrAnError(t *testing.T) {
	file := xplanetest.Sample()
	for size := 1; size < len(file); size++ {
		rec, err := Read(bytes.NewReader(file[:size]))
		switch {
		case err != nil && !strings.Contains(err.Error(), "cut short"):
			t.Fatalf("%d bytes gave %v", size, err)
		case err != nil || len(rec.Processes) == 0:
		case rec.Processes[0].Operations()%4 != 0:
			t.Fatalf("%d bytes gave %d of 4 operations", size, rec.Processes[0].Operations())
		case !rec.Partial && file[size] != '\x0a' && file[size] != '\x22': // only a cut between fields cannot be seen
			t.Fatalf("%d bytes gave only the warnings %q", size, rec.Warnings)
		}
	}
}

// If each event decoded its name's stats again, this file of 2 MB would take minutes.
func TestStatsOfANameAreDecodedOnce(t *testing.T) {
	nested := func(id protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, id, protowire.BytesType), slices.Concat(parts...))
	}
	const events = 1_000_000
	slowStat := nested(metadataStats, bytes.Repeat([]byte("\x08\x02"), 500))
	details := nested(metadataStats, []byte("\x08\x01"), nested(statString, []byte("regs:38")))
	file := nested(spacePlanes,
		nested(planeName, []byte("/device:GPU:0")),
		nested(planeLines, nested(lineName, []byte("Steps")), bytes.Repeat(nested(lineEvents), events)),
		nested(planeLines, nested(lineName, []byte("Stream #7")), nested(lineEvents, []byte("\x10\xe8\x07\x18\xe8\x07"))),
		nested(planeEventNames, nested(entryValue, nested(metadataName, []byte("gemm")), bytes.Repeat(slowStat, 63), details)),
		nested(planeStatNames, []byte("\x08\x01"), nested(entryValue, nested(metadataName, []byte("kernel_details")))))
	wantAmong(t, mustRead(t, append(file, xplanetest.Encode(xplanetest.Environment)...)), "kernel 0 1-2 on 0/7 gemm registers=38")
}

func TestLimits(t *testing.T) {
	longName := xplanetest.Encode(planeOf("/host:CPU", lineOf(1, "", at(strings.Repeat("x", eventstore.MaxName+1), 1, 2, nil))))
	for want, file := range map[string][]byte{
		"larger than 2 GiB": []byte("\x0a\x80\x80\x80\x80\x08"),
		"longer than 4 MiB": longName,
		"events and names":  xplanetest.Sample(),
	} {
		if _, err := read(bytes.NewReader(file), 20); !errors.Is(err, eventstore.ErrLimit) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(xplanetest.Sample())
	f.Add(xplanetest.Encode(
		planeOf("/host:CPU", lineOf(1, "a", at("op", 1, 9, xplanetest.Stats{"group_id": 1})), lineOf(2, "b", at("hip", 2, 3, xplanetest.Stats{"correlation_id": 1, "hlo_op": "op"}))),
		planeOf("/device:GPU:0", lineOf(9, "Steps", at("0", 7, 8, xplanetest.Stats{"group_id": 1})))))
	f.Fuzz(func(t *testing.T, file []byte) {
		if rec, err := Read(bytes.NewReader(file)); err == nil {
			storetest.Lines(t, rec, 0)
		}
	})
}
