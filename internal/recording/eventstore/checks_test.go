package eventstore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore/storetest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

const (
	unixOrigin = 1_700_000_000_000_000_000

	us     = int64(time.Microsecond)
	minute = int64(time.Minute)
	hour   = int64(time.Hour)
)

// A script adds events to one process, on thread 1.
type script struct {
	*eventstore.Builder
	events *eventstore.Events
}

func newScript() script {
	b := eventstore.NewBuilder()
	return script{b, b.Process(1)}
}

func (s script) addRange(name string, start, end int64) {
	s.events.Ranges = append(s.events.Ranges, eventstore.Range{
		Kind: activity.Push, Start: start, End: end, Thread: 1, Name: s.Text(name), Order: uint32(len(s.events.Ranges)),
	})
}

func (s script) call(name string, start, end int64, id uint64) *eventstore.Call {
	s.events.Calls = append(s.events.Calls, eventstore.Call{Start: start, End: end, Thread: 1, Name: s.Text(name), Correlation: id})
	return &s.events.Calls[len(s.events.Calls)-1]
}

func (s script) launch(start int64, id uint64) *eventstore.Call {
	return s.call("cudaLaunchKernel", start, start+5*us, id)
}

func (s script) kernel(start, end int64, id uint64) {
	s.events.Ops = append(s.events.Ops, eventstore.Op{Start: start, End: end, Correlation: id, Info: s.OpInfo(eventstore.OpInfo{})})
}

func (s script) finish() *eventstore.Recording { return s.Finish(eventstore.Kineto, unixOrigin) }

func linesWith(t *testing.T, rec *eventstore.Recording, text string) []string {
	t.Helper()
	return slices.DeleteFunc(storetest.Lines(t, rec, unixOrigin), func(line string) bool { return !strings.Contains(line, text) })
}

func TestLaunchesWithNoKernel(t *testing.T) {
	for name, test := range map[string]struct {
		add  func(script)
		lost int
		of   int
	}{
		"lost early":        {func(s script) { s.launch(100*us, 2) }, 1, 2},
		"lost to the end":   {func(s script) { s.launch(2000*us, 2); s.launch(3000*us, 3) }, 2, 3},
		"a graph":           {func(s script) { s.call("hipGraphLaunch", 100*us, 110*us, 2) }, 1, 2},
		"nested, once":      {func(s script) { s.launch(100*us, 2); s.call("cuLaunchKernel", 101*us, 102*us, 3) }, 1, 2},
		"nested, not lost":  {add: func(s script) { s.call("cuLaunchKernel", 1001*us, 1002*us, 2) }},
		"at the very end":   {add: func(s script) { s.launch(9900*us, 2) }},
		"queued at the end": {add: func(s script) { s.launch(2000*us, 2); s.kernel(9800*us, 9900*us, 1) }},
		"failed":            {add: func(s script) { s.launch(100*us, 2).Status = 9 }},
		"no kernel's call":  {add: func(s script) { s.call("cudaLaunchHostFunc", 1, 2, 2); s.call("cudaMemsetAsync", 3, 4, 3) }},
		"captured, and one after": {func(s script) {
			s.call("cudaStreamBeginCapture", 100*us, 101*us, 2)
			s.launch(200*us, 3).Thread = 2
			s.call("cudaStreamEndCapture", 300*us, 301*us, 4)
			s.launch(400*us, 5)
		}, 1, 2},
		"captured since before the recording": {add: func(s script) { s.launch(200*us, 3); s.call("cuStreamEndCapture", 300*us, 301*us, 4) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			s.addRange("all", 1, 10_000*us)
			s.launch(1000*us, 1)
			s.kernel(1010*us, 1110*us, 1)
			test.add(s)
			rec := s.finish()
			var warnings, losses []string
			if test.lost > 0 {
				warnings = []string{fmt.Sprintf("%d of %d launches have no kernel", test.lost, test.of)}
				losses = []string{fmt.Sprint("loss lost_kernel ", test.lost)}
			}
			storetest.WantWarnings(t, rec, warnings...)
			if got := linesWith(t, rec, "loss"); !slices.Equal(got, losses) {
				t.Errorf("got %q, want %q", got, losses)
			}
		})
	}
}

func TestProcessWithNoKernelsIsNamed(t *testing.T) {
	s := newScript()
	s.launch(us, 1)
	s.kernel(10*us, 20*us, 1)
	s.events = s.Process(2)
	s.events.Attributes = append(s.events.Attributes, attr.ProcessID.Int(501))
	s.addRange("all", 1, 1000*us)
	s.launch(us, 1)
	s.launch(100*us, 2)
	storetest.WantWarnings(t, s.finish(), "process 501: there are launches (2) but no kernel records")
}

func TestEventsWithNoTime(t *testing.T) {
	const start = 2 * hour
	const untimedOp, untimedCall = "operations that have no time (1)", "no start time"
	for name, test := range map[string]struct {
		add      func(script)
		warnings []string
	}{
		"kernel and launch at 0": {func(s script) { s.call("cudaLaunchKernel", 0, 0, 2); s.kernel(0, 0, 2) }, []string{untimedCall, untimedOp}},
		"only the start at 0":    {func(s script) { s.kernel(0, start+50*us, 2) }, []string{untimedOp}},
		"a range at 0":           {func(s script) { s.addRange("r", 0, start) }, []string{untimedCall}},
		"long before its launch": {func(s script) { s.launch(start+us, 2); s.kernel(hour, start+9*us, 2) }, []string{untimedOp}},
		"before 1970":            {func(s script) { s.kernel(-unixOrigin, -unixOrigin+us, 2) }, []string{untimedOp}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			s.addRange("all", start, start+1000*us)
			test.add(s)
			rec := s.finish()
			storetest.WantWarnings(t, rec, test.warnings...)
			p := rec.Processes[0]
			if p.First != unixOrigin+start || p.Last-p.First != 1000*us {
				t.Errorf("the recording lasts %v", time.Duration(p.Last-p.First))
			}
			for _, op := range storetest.Replay(t, p).Ops {
				if op.Start != 0 || op.End != 0 {
					t.Errorf("an operation has the times %d and %d", op.Start, op.End)
				}
			}
		})
	}
}

func TestGPUWhoseClockIsBehindKeepsItsOperations(t *testing.T) {
	s := newScript()
	s.launch(2*hour, 1)
	s.launch(2*hour+20*us, 2)
	s.kernel(hour+10*us, hour+110*us, 1)
	s.kernel(hour+150*us, hour+200*us, 2)
	s.kernel(hour+300*us, hour+310*us, 0) // It has no launch, and moves with the others.
	rec := s.finish()
	storetest.WantWarnings(t, rec, "moved to follow their launches (3)")
	var got []int64
	for _, op := range storetest.Replay(t, rec.Processes[0]).Ops {
		got = append(got, (op.Start-unixOrigin-2*hour)/us, (op.End-unixOrigin-2*hour)/us)
	}
	if want := []int64{0, 100, 140, 190, 290, 300}; !slices.Equal(got, want) {
		t.Errorf("got the times %v, want %v", got, want)
	}
}

func TestOneEarlyOperationMovesNoOther(t *testing.T) {
	s := newScript()
	s.launch(2*hour, 1)
	s.launch(2*hour+20*us, 2)
	s.kernel(hour, hour+100*us, 1)
	s.kernel(2*hour+30*us, 2*hour+40*us, 2)
	rec := s.finish()
	storetest.WantWarnings(t, rec, "operations that have no time (1)")
	if p := rec.Processes[0]; p.Last-p.First != 40*us {
		t.Errorf("the recording lasts %v", time.Duration(p.Last-p.First))
	}
}

func TestImplausibleTimes(t *testing.T) {
	for name, test := range map[string]struct {
		add      func(script)
		warnings []string
	}{
		"late on an idle GPU":     {func(s script) { s.kernel(5*minute, 5*minute+us, 2); s.kernel(5*minute+us, 5*minute+2*us, 3) }, []string{"after their launch although the GPU was idle (2)"}},
		"behind a long kernel":    {add: func(s script) { s.kernel(50*us, 5*minute, 2); s.kernel(5*minute, 5*minute+us, 3) }},
		"a kernel of a whole day": {func(s script) { s.kernel(50*us, 60*us, 2); s.kernel(60*us, 24*hour, 3) }, []string{"for 24.0 hours"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			s.launch(0, 2) // zero is a real time here
			s.launch(20*us, 3)
			test.add(s)
			rec := s.finish()
			storetest.WantWarnings(t, rec, test.warnings...)
			if got := linesWith(t, rec, "loss implausible_time"); len(got) != len(test.warnings) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestSteps(t *testing.T) {
	const vllm, detailed = "execute_context_0(0)_generation_8(8)", "execute_32_context_0(sq0sk0)_generation_32(sq32sk55086)"
	for name, test := range map[string]struct {
		outer, inner, flag string
		want               string // the name of the steps
	}{
		"vLLM":                    {outer: "loop", inner: vllm, want: vllm},
		"vLLM with more counts":   {outer: "loop", inner: detailed, want: detailed},
		"SGLang":                  {outer: "loop", inner: "step[DECODE bs=16]", want: "step[DECODE bs=16]"},
		"the outer of two":        {outer: detailed, inner: "step[EXTEND bs=1 toks=512]", want: detailed},
		"PyTorch's come first":    {outer: "ProfilerStep#1", inner: vllm, want: "ProfilerStep#1"},
		"similar names":           {outer: "execute_model", inner: "step[0]"},
		"named by the user":       {outer: "ProfilerStep#1", inner: "iter [a.b]", flag: "iter [*]", want: "iter [a.b]"},
		"only a whole name":       {outer: "ProfilerStep#1", inner: "iteration", flag: "iter", want: "ProfilerStep#1"},
		"the outer of the user's": {outer: "layer", inner: "layer 1", flag: "layer*", want: "layer"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			for _, start := range []int64{100, 200} {
				s.addRange(test.inner, start+10, start+90)
				s.addRange(test.outer, start, start+100)
			}
			rec := s.finish()
			before := rec.Processes[0].Fingerprint
			if found := test.flag != "" && rec.UseSteps(test.flag); found != (rec.Processes[0].Fingerprint != before) {
				t.Errorf("UseSteps gave %v, but the fingerprint does not agree", found)
			}
			steps := linesWith(t, rec, "step=true")
			if test.want == "" && len(steps) == 0 {
				return
			}
			if len(steps) != 2 || !strings.HasSuffix(steps[1], " "+test.want+" step=true gpu.step=1") {
				t.Errorf("the steps are %q", steps)
			}
		})
	}
}

func TestStartEndRangeCanBeAStep(t *testing.T) {
	s := newScript()
	s.addRange("batch", 1, 2)
	s.events.Ranges[0].Kind = activity.Start
	rec := s.finish()
	rec.UseSteps("batch")
	if got, want := linesWith(t, rec, "#1"), []string{"push #1 at 1 thread 1 batch step=true gpu.step=0", "pop #1 at 2 thread 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
