package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
)

const (
	ms   = int64(time.Millisecond)
	hour = int64(time.Hour)
	t0   = int64(1_800_000_000_000_000_000) // Unix time when capture starts
	boot = hour                             // the steady clock then, from which the helpers count
)

// fields gives a frame's body by offset.
type fields map[int]any

func frame(kind, argument uint16, size int, values fields) []byte {
	b := make([]byte, headerSize+(size+7)&^7)
	binary.LittleEndian.PutUint32(b, uint32(len(b)))
	binary.LittleEndian.PutUint16(b[4:], kind)
	binary.LittleEndian.PutUint16(b[6:], argument)
	for at, value := range values {
		if text, ok := value.(string); ok {
			value = []byte(text)
		}
		if _, err := binary.Encode(b[headerSize+at:], binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
	return b
}

var hello = frame(frameHello, 0, helloSize, fields{0: magic, 8: uint32(Version)})

func clockFrame(steady, wall, cupti int64) []byte {
	return frame(frameClock, 0, 40, fields{0: []int64{boot + steady - 50, wall - 20, cupti, wall + 20, boot + steady + 50}})
}

// tick is a sample of a CUPTI that reads a wall clock which has been stepped by step.
func tick(steady, step int64) []byte { return clockFrame(steady, t0+steady+step, t0+steady+step) }

func watermark(steady int64) []byte { return frame(frameWatermark, 0, 8, fields{0: boot + steady}) }

func name(slot uint16, text string) []byte {
	return frame(frameName, slot, 8+len(text), fields{0: uint32(len(text)), 8: text})
}

func kernel(start, end int64) []byte {
	return frame(frameRecord, 1, 216, fields{0: uint32(kindConcurrentKernel), kernelStart: start, kernelEnd: end})
}

func call(start, end int64) []byte {
	return frame(frameRecord, 2, 40, fields{0: uint32(kindRuntime), apiStart: start, apiEnd: end, apiThreadID: uint32(77)})
}

func claim(kind uint32) []byte {
	return frame(frameRecord, math.MaxUint16, 24, fields{0: uint32(kindExternalCorrelation), externalKind: kind, externalID: uint64(9)})
}

func push(steady, cupti int64, text string, scope []byte) []byte {
	return frame(frameOpen, uint16(activity.Push), 56+len(text)+len(scope), fields{
		rangeCUPTI: cupti, rangeSteady: boot + steady, rangeIsScope: scope != nil,
		rangeNameLen: uint32(len(text)), rangeScopeLen: uint32(len(scope)), 56: text + string(scope),
	})
}

func pop(steady, cupti int64) []byte {
	return frame(frameClose, uint16(activity.Pop), 32, fields{rangeCUPTI: cupti, rangeSteady: boot + steady})
}

var begin = slices.Concat(hello, tick(0, 0))

func decode(t *testing.T, frames ...[]byte) (b activity.Batch) {
	t.Helper()
	data := slices.Concat(frames...)
	if used, err := new(Decoder).Decode(data, &b); err != nil || used != len(data) {
		t.Fatalf("used %d of %d bytes: %v", used, len(data), err)
	}
	return b
}

func wantLosses(t *testing.T, b activity.Batch, want string) {
	t.Helper()
	var losses []string
	for _, loss := range b.Losses {
		losses = append(losses, strings.TrimSpace(fmt.Sprintf("{%s %d %s", loss.Reason, loss.Count, loss.Detail))+"}")
	}
	if got := fmt.Sprint(losses); got != want {
		t.Errorf("losses are %s, want %s", got, want)
	}
}

// workload is a round of scopes, each with some kernels.
func workload(scopes, kernels int) []byte {
	state, _ := trace.ParseTraceState("a=b")
	parent := trace.SpanContext{}.WithTraceID(trace.TraceID{1}).WithSpanID(trace.SpanID{2}).WithTraceState(state)
	launch := slices.Concat(claim(externalKindCustom2), call(t0, t0+1), kernel(t0+2, t0+3))
	return slices.Concat(tick(ms, 0), name(1, "_Z4gemmPf"), name(2, "cudaLaunchKernel"), slices.Repeat(slices.Concat(
		push(0, t0, "forward", AppendScope(nil, &activity.Scope{Parent: parent}, 0)), slices.Repeat(launch, kernels), pop(4, t0+4),
	), scopes), watermark(0))
}

func TestAnySplitGivesTheSame(t *testing.T) {
	data := slices.Concat(begin, workload(2, 2))
	want := decode(t, data)
	for cut := range data {
		var d Decoder
		var got activity.Batch
		used, err1 := d.Decode(data[:cut], &got)
		_, err2 := d.Decode(data[used:], &got)
		if diff := cmp.Diff(want, got); diff != "" || err1 != nil || err2 != nil {
			t.Fatalf("cut at %d: %v, %v (-want +got):\n%s", cut, err1, err2, diff)
		}
	}
}

var badStreams = map[string][]byte{
	"does not begin with a hello": []byte("GET / HTTP/1.1\r\n"),
	"is not otelgpu's":            frame(frameHello, 0, helloSize, nil),
	"has format 3":                frame(frameHello, 0, 12, fields{0: magic, 8: uint32(3)}),
	"hello is cut short":          frame(frameHello, 0, 12, fields{0: magic, 8: uint32(Version)}),
	"before the first clock":      slices.Concat(hello, kernel(t0, t0)),
	"no clock reads":              slices.Concat(hello, clockFrame(0, t0, -1)),
	"unknown type 99":             slices.Concat(begin, frame(99, 0, 8, nil)),
	"claims 8 bytes":              slices.Concat(begin, frame(frameOpen, 0, 0, nil)),
	"claims 4294967295 bytes":     slices.Concat(begin, []byte{255, 255, 255, 255, frameRecord, 0, 0, 0}),
	"does not fit slot 512":       slices.Concat(begin, name(nameSlots, "k")),
	"does not fit slot 0":         slices.Concat(begin, frame(frameName, 0, 8, fields{0: uint32(1)})),
	"repeats the one 2 before":    slices.Concat(begin, kernel(t0, t0), frame(frameRepeat, 2, 16, nil)),
	"repeats the one 0 before":    slices.Concat(begin, kernel(t0, t0), frame(frameRepeat, 0, 16, nil)),
	"unknown reason":              slices.Concat(begin, frame(frameLoss, 200, 8, nil)),
	"opened by the kind":          slices.Concat(begin, frame(frameOpen, uint16(activity.Pop), 56, nil)),
	"closed by the kind":          slices.Concat(begin, frame(frameClose, uint16(activity.Mark), 32, nil)),
	"texts overrun":               slices.Concat(begin, frame(frameOpen, 0, 56, fields{rangeNameLen: uint32(math.MaxUint32)})),
	"scope overruns":              slices.Concat(begin, push(0, t0, "", []byte{0, 0, 0, 0, 255, 255, 255, 255})),
}

func TestBadStreamsAreNamed(t *testing.T) {
	for want, data := range badStreams {
		_, err := new(Decoder).Decode(data, new(activity.Batch))
		if !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrVersion) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBadRecordsAreCounted(t *testing.T) {
	b := decode(t, begin,
		kernel(0, 0), kernel(0, t0), kernel(t0, t0-1), kernel(t0, t0+48*hour), kernel(1, 2), kernel(math.MinInt64, math.MaxInt64),
		frame(frameRecord, 0, 16, fields{0: uint32(kindConcurrentKernel)}), frame(frameRecord, 0, 16, fields{0: uint32(38)}),
		claim(3), call(0, 0))
	wantLosses(t, b, "[{unreadable_buffer 1} {bad_timestamps 6} {unknown_record 1}]")
	if len(b.Ops)+len(b.Claims) != 0 || !slices.Equal(b.Calls, []activity.Call{{Start: t0, End: t0}}) {
		t.Errorf("got %+v", b)
	}
}

func TestRangeOfAnEarlierSessionIsSkipped(t *testing.T) {
	restarted := frame(frameHello, 0, helloSize, fields{0: magic, 8: uint32(Version), 24: uint32(1)})
	if b := decode(t, restarted, tick(0, 0), push(0, t0, "stale", nil)); len(b.Ranges) != 0 {
		t.Errorf("ranges are %+v", b.Ranges)
	}
}

func TestDeviceUUIDs(t *testing.T) {
	device := func(visible, mig bool) []byte {
		return frame(frameRecord, 0, deviceSize, fields{
			0: uint32(kindDevice), deviceIsCudaVisible: visible, deviceIsMigEnabled: mig,
			deviceUUID: "0123456789abcdef", deviceMigUUID: "ABCDEFGHIJKLMNOP",
		})
	}
	want := []activity.Device{
		{UUID: "GPU-30313233-3435-3637-3839-616263646566", Model: "H100"},
		{UUID: "MIG-41424344-4546-4748-494a-4b4c4d4e4f50", Model: "H100"},
	}
	if b := decode(t, begin, name(0, "H100"), device(true, false), device(true, true), device(false, false)); !slices.Equal(b.Devices, want) {
		t.Errorf("devices are %v", b.Devices)
	}
}

func TestCallsAroundAClockStep(t *testing.T) {
	// The clock is stepped between 100 ms and 200 ms into the round, two hours into the capture.
	const round = 2 * hour
	for name, c := range map[string]struct {
		step, start, end int64
		want             activity.Call
	}{
		"before a step forward":      {hour, 120 * ms, 121 * ms, activity.Call{Start: 120 * ms, End: 121 * ms, Thread: 77}},
		"after a step forward":       {hour, hour + 180*ms, hour + 181*ms, activity.Call{Start: 180 * ms, End: 181 * ms, Thread: 77}},
		"across a step forward":      {hour, -900 * ms, hour + 180*ms, activity.Call{Start: -900 * ms, End: 180 * ms, Thread: 77}},
		"before a step back":         {-hour, 120 * ms, 121 * ms, activity.Call{Start: 120 * ms, End: 121 * ms, Thread: 77}},
		"after a step back":          {-hour, 180*ms - hour, 181*ms - hour, activity.Call{Start: 180 * ms, End: 181 * ms, Thread: 77}},
		"across a step back":         {-hour, 120 * ms, 180*ms - hour, activity.Call{Start: 120 * ms, End: 180 * ms, Thread: 77}},
		"either side of one back":    {-30 * ms, 120 * ms, 121 * ms, activity.Call{Start: 150 * ms, End: 151 * ms}},
		"either side of one forward": {30 * ms, 150 * ms, 151 * ms, activity.Call{Start: 150 * ms, End: 151 * ms}},
	} {
		b := decode(t, begin, tick(round+100*ms, 0), watermark(round+80*ms), tick(round+200*ms, c.step), call(t0+round+c.start, t0+round+c.end))
		got := b.Calls[0]
		got.Start, got.End = got.Start-t0-round, got.End-t0-round
		if got != c.want || b.Now != t0+round+200*ms || b.WallOffset != c.step {
			t.Errorf("%s: got %+v at %d with the offset %d, want %+v", name, got, b.Now, b.WallOffset, c.want)
		}
		wantLosses(t, b, "[{clock_step 1}]")
	}
}

func TestRangesAroundAClockStep(t *testing.T) {
	for _, step := range []int64{-hour, -6 * ms, 6 * ms, hour} {
		// The steady times lag by a tick of 4 ms.
		b := decode(t, begin, tick(100*ms, step), push(36*ms, t0+40*ms, "r", nil), pop(56*ms, t0+60*ms+step))
		if b.Ranges[0].Time != t0+40*ms || b.Ranges[1].Time != t0+60*ms {
			t.Errorf("after a step of %v, ranges are %+v", time.Duration(step), b.Ranges)
		}
	}
}

func TestClockThatDriftsFromTheWallClock(t *testing.T) {
	var d Decoder
	var b activity.Batch
	_, _ = d.Decode(hello, &b)
	for steady := int64(0); steady < hour; steady += 100 * ms {
		cupti := 5*hour + steady + steady/2000
		if _, err := d.Decode(clockFrame(steady, t0+steady, cupti), &b); err != nil || b.Now != cupti || abs(b.Now+b.WallOffset-t0-steady) > ms/50 {
			t.Fatalf("after %v: %+v, %v", time.Duration(steady), b, err)
		}
	}
	wantLosses(t, b, "[]")
}

func TestWatermarkNeverGoesBackOrAhead(t *testing.T) {
	if b := decode(t, begin, tick(100*ms, 0), watermark(80*ms), watermark(50*ms)); b.Watermark != t0+80*ms {
		t.Errorf("it went back to %d", b.Watermark)
	}
	if b := decode(t, begin, watermark(hour)); b.Watermark != b.Now {
		t.Errorf("it is %d at %d", b.Watermark, b.Now)
	}
}

func TestBatchThatVersion1CutIsMarked(t *testing.T) {
	cut := strings.Repeat("traceparent=none;weight=1000 ", 5000)[:maxRangeName]
	for version, wantLost := range map[uint32]bool{1: true, 2: false} {
		var d Decoder
		var b activity.Batch
		_, err := d.Decode(slices.Concat(frame(frameHello, 0, helloSize, fields{0: magic, 8: version}), tick(0, 0), push(0, t0, cut, nil)), &b)
		if err != nil {
			t.Fatal(err)
		}
		if e := b.Ranges[0]; (e.Scope != nil && e.Scope.Lost) != wantLost || strings.HasSuffix(e.Name, "=1000 ") != wantLost {
			t.Errorf("in version %d, the name ends in %q, and the scope is %+v", version, e.Name[len(e.Name)-40:], e.Scope)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var d Decoder
	var b activity.Batch
	_, _ = d.Decode(begin, &b)
	for i := range 2 * maxInterned {
		state, _ := trace.ParseTraceState(fmt.Sprint("n=", i))
		scope := AppendScope(nil, &activity.Scope{Parent: trace.SpanContext{}.WithTraceState(state)}, 0)
		b.Reset()
		_, _ = d.Decode(slices.Concat(tick(int64(i)*ms, int64(i)*hour), push(0, t0, fmt.Sprint(i), scope)), &b)
	}
	if len(d.strings.known) > maxInterned || len(d.states) > maxRemembered || len(d.scopes) != 1 || len(d.clock.epochs) > maxEpochs {
		t.Errorf("it keeps %d strings, %d states, %d scopes and %d epochs", len(d.strings.known), len(d.states), len(d.scopes), len(d.clock.epochs))
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	var d Decoder
	var b activity.Batch
	_, _ = d.Decode(begin, &b)
	data := workload(100, 10)
	if n := testing.AllocsPerRun(10, func() { b.Reset(); _, _ = d.Decode(data, &b) }); n != 0 || len(b.Ops) != 1000 {
		t.Errorf("%d kernels took %v allocations", len(b.Ops), n)
	}
}

func TestVersionNames(t *testing.T) {
	for version, want := range map[CUPTIVersion]string{
		18: "11.8 to 12.1", 20: "12.2", 24: "12.6", 26: "12.8", 28: "12.9 Update 1", 29: "API version 29", 130000: "13.0", 130101: "13.1 Update 1",
	} {
		if version.String() != want {
			t.Errorf("%d is called %s, want %s", version, version, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(slices.Concat(begin, workload(1, 1)))
	f.Add(slices.Concat(begin, tick(ms, -hour), call(t0, t0-hour), kernel(t0, t0), watermark(ms)))
	f.Add(slices.Concat(begin, push(0, t0, "", AppendScope(nil, &activity.Scope{BatchID: "b", Members: []activity.Member{{Done: true}, {Phase: "p", Labels: make([]activity.Label, 1)}}}, 1))))
	for kind, size := range recordSize {
		if size > 0 {
			f.Add(slices.Concat(begin, frame(frameRecord, 0, size, fields{0: uint32(kind)})))
		}
	}
	for _, data := range badStreams {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var b activity.Batch
		used, err := new(Decoder).Decode(data, &b)
		if used > len(data) || err == nil && len(data)-used >= MaxFrame || b.Watermark > b.Now {
			t.Errorf("used %d of %d bytes for %+v", used, len(data), b)
		}
		for _, op := range b.Ops {
			if duration := op.End - op.Start; duration < 0 || duration > maxDuration || op.End > b.Now+maxAhead {
				t.Errorf("%+v is implausible at %d", op, b.Now)
			}
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	var d Decoder
	var batch activity.Batch
	_, _ = d.Decode(begin, &batch)
	data := workload(10, 100)
	b.ReportAllocs()
	for b.Loop() {
		batch.Reset()
		_, _ = d.Decode(data, &batch)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(batch.Ops)), "ns/kernel")
}
