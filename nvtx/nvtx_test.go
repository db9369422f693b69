//go:build cgo && linux && (amd64 || arm64)

package nvtx_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
	"github.com/otelgpu/go-otelgpu/nvtx"
)

type (
	work      = map[capturetest.Work]int
	anomalies = capturetest.Anomalies
)

func owned(name string, request int) capturetest.Work {
	return capturetest.Work{Name: name, Request: request, Method: "id"}
}

func unowned(name string) capturetest.Work { return capturetest.Work{Name: name, Method: "none"} }

func contextName(name string, request int) string {
	return rangename.Format(name, activity.Member{SpanContext: capturetest.Request(request)})
}

// traced runs f on one thread of a process that is being captured.
func traced(t *testing.T, f func(*cudasim.GPU, *capturetest.Rig)) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		f(gpu, capturetest.Start(t))
	})
}

// compile builds a file of testdata as a library, on the headers of a CUDA version.
func compile(t *testing.T, source, version string) string {
	t.Helper()
	return testenv.Compile(t, source+".so", "-shared", "-fPIC", "-isystem", testenv.CUDAHeaders(t, version),
		filepath.Join("testdata", source), "-ldl", "-lpthread")
}

// wantRanges compares the events with lines such as "push domain/name key=value".
// A pop or an end shows the name of the range that it closes.
func wantRanges(t *testing.T, r *capturetest.Rig, want ...string) {
	t.Helper()
	names := map[uint64]string{0: "nothing"}
	var got []string
	for _, e := range r.Ranges {
		if e.Kind != activity.Pop && e.Kind != activity.End {
			names[e.ID] = strings.TrimPrefix(e.Domain+"/"+e.Name, "/")
		}
		line := []string{"push", "pop", "start", "end", "mark"}[e.Kind] + " " + names[e.ID]
		for _, a := range e.Attributes {
			line += fmt.Sprintf(" %s=%v", strings.TrimPrefix(string(a.Key), "gpu.range."), a.Value.AsInterface())
		}
		got = append(got, line)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("ranges (-want +got):\n%s", diff)
	}
}

func useEverything() {
	domain := nvtx.NewDomain("cache")
	domain.NameCategory(1, "paging")
	nvtx.Domain{}.NameCategory(2, "io")

	outer := nvtx.Push("outer", nvtx.Category(2))
	inner := domain.Push("inner", nvtx.Payload(-3), nvtx.Category(1))
	outer.Pop()
	inner.Pop()
	nvtx.Start("nul\x00inside", nvtx.Payload(uint32(4))).End()
	domain.Start("wait").End()
	nvtx.Mark("", nvtx.Payload(float32(0.5)))
	domain.Mark("evict", nvtx.Category(9))
}

func TestGoRangesAreCaptured(t *testing.T) {
	traced(t, func(_ *cudasim.GPU, r *capturetest.Rig) {
		useEverything()
		r.Close()
		wantRanges(t, r,
			"push outer category=io", "push cache/inner category=paging payload=-3", "pop outer", "pop cache/inner",
			"start nul inside payload=4", "end nul inside", "start cache/wait", "end cache/wait",
			"mark  payload=0.5", "mark cache/evict category=9")
	})
}

func TestAnotherToolSeesGoRanges(t *testing.T) {
	const want = `domain cache
category 7 1 paging
category 0 2 io
push 0 outer category=2
push 7 inner category=1 signed=-3
pop 0
pop 7
start 0 nul inside unsigned=4
end 0 40
start 7 wait
end 7 47
mark 0  double=0.5
mark 7 evict category=9
`
	var env []string
	if os.Getenv("TOOL_LOG") == "" {
		env = []string{"NVTX_INJECTION64_PATH=" + compile(t, "tool.c", "13.2"), "TOOL_LOG=" + filepath.Join(t.TempDir(), "log")}
	}
	cudasim.Run(t, cudasim.Config{Env: env}, func(*cudasim.GPU) {
		useEverything()
		got, err := os.ReadFile(os.Getenv("TOOL_LOG"))
		if diff := cmp.Diff(want, string(got)); diff != "" || !capture.OtherTool() {
			t.Errorf("%v; the tool saw (-want +got):\n%s", err, diff)
		}
	})
}

func TestAMissingToolIsHarmless(t *testing.T) {
	cudasim.Run(t, cudasim.Config{Env: []string{"NVTX_INJECTION64_PATH=/nowhere/tool.so"}}, func(*cudasim.GPU) {
		useEverything()
		if r := nvtx.Push("r"); r != (nvtx.Range{}) {
			t.Errorf("Push opened %v", r)
		}
	})
}

func TestChildrenDoNotInheritTheOffer(t *testing.T) {
	out, err := exec.Command("env").Output()
	if err != nil || capture.OtherTool() || strings.Contains(string(out), "NVTX_INJECTION64_PATH") {
		t.Errorf("a child has NVTX_INJECTION64_PATH, or failed: %v", err)
	}
}

func TestMisplacedPopsAreHarmless(t *testing.T) {
	traced(t, func(_ *cudasim.GPU, r *capturetest.Rig) {
		outer := nvtx.Push("outer")
		twice := nvtx.Push("twice")
		twice.Pop()
		nvtx.Push("forgotten")
		twice.Pop()
		var other sync.WaitGroup
		other.Go(outer.Pop)
		other.Wait()
		nvtx.Range{}.Pop()
		nvtx.Interval{}.End()
		nvtx.Mark("both are open")
		outer.Pop()
		r.Close()
		wantRanges(t, r, "push outer", "push twice", "pop twice", "push forgotten", "mark both are open", "pop forgotten", "pop outer")
	})
}

func TestOnlyAContextPushesAnExternalID(t *testing.T) {
	traced(t, func(gpu *cudasim.GPU, r *capturetest.Rig) {
		nvtx.Push("plain").Pop()
		if pushes := gpu.Counts().Pushes; pushes != 0 {
			t.Errorf("a plain range pushed %d ids", pushes)
		}
		// Ranges of two domains overlap without nesting.
		first := nvtx.Push(contextName("first", 1))
		gpu.Kernel("a", 0)
		second := nvtx.NewDomain("other").Push(contextName("second", 2))
		gpu.Kernel("b", 0)
		first.Pop()
		gpu.Kernel("c", 0)
		capturetest.Do(3, func() {
			second.Pop()
			gpu.Kernel("d", 0)
		})
		gpu.Kernel("e", 0)
		r.Settle()
		r.WantWork(work{owned("a", 1): 1, owned("b", 2): 1, owned("c", 2): 1, owned("d", 3): 1, unowned("e"): 1})
		if counts := gpu.Counts(); counts.Pushes != counts.Pops {
			t.Errorf("%d external ids were pushed and %d popped", counts.Pushes, counts.Pops)
		}
	})
}

func TestLongNames(t *testing.T) {
	traced(t, func(_ *cudasim.GPU, r *capturetest.Rig) {
		var want []string
		for i := range 40 {
			want = append(want, strings.Repeat(contextName("", i+1)+" ", 2000)[:128<<10-i*1001])
			nvtx.Push(want[i]).Pop()
			if i%2 == 1 {
				r.Read()
			}
		}
		nvtx.Mark(want[0] + "cut")
		r.Close()
		for i, name := range append(want, want[0]) {
			if got := r.Ranges[2*i].Name; got != name {
				t.Errorf("a name of %d bytes came as one of %d", len(name), len(got))
			}
		}
		if n := r.Count(anomaly.RangeNameCut); n != 1 {
			t.Errorf("%d names were cut", n)
		}
	})
}

func TestLogIsReadWhileItIsWritten(t *testing.T) {
	traced(t, func(_ *cudasim.GPU, r *capturetest.Rig) {
		const writers, each = 3, 8000
		text := strings.Repeat("0123456789", 100)
		done := make(chan struct{}, writers)
		for range writers {
			go func() {
				for i := range each {
					nvtx.Push(text[:i%len(text)], nvtx.Payload(i%len(text))).Pop()
				}
				done <- struct{}{}
			}()
		}
		for len(done) < writers {
			r.Read()
		}
		r.Close()
		for _, e := range r.Ranges {
			if e.Kind == activity.Push && e.Name != text[:e.Attributes[0].Value.AsInt64()] {
				t.Fatalf("%+v is garbled", e)
			}
		}
		if got := len(r.Ranges)/2 + r.Count(anomaly.RangeOverflow); got != writers*each || r.OpenRanges() != 0 {
			t.Errorf("%d ranges came or were counted, and %d are open", got, r.OpenRanges())
		}
	})
}

func TestLargeStepsOutlastOtherRanges(t *testing.T) {
	traced(t, func(gpu *cudasim.GPU, r *capturetest.Rig) {
		const steps = 600
		name := contextName("step", 1) + ";colour=" + strings.Repeat("x", 70_000)
		for range steps { // Nothing reads the log meanwhile.
			step := nvtx.Push(name)
			for range 50 {
				nvtx.Mark("m")
			}
			gpu.Kernel("k", 0)
			step.Pop()
		}
		r.Settle()
		r.WantWork(work{owned("k", 1): steps})
		if r.Count(anomaly.RangeOverflow) == 0 {
			t.Error("the marks did not fill the log")
		}
	})
}

func TestMembersPastTheCutKeepTheirWeight(t *testing.T) {
	traced(t, func(_ *cudasim.GPU, r *capturetest.Rig) {
		const size = 5000
		member := contextName("", 1) + ";weight=3;colour=" + strings.Repeat("x", 1000) + " "
		nvtx.Push("step " + strings.Repeat(member, size) + contextName("", 2) + ";done").Pop()
		r.Close()
		members := rangename.Parse(r.Ranges[0].Name).Members
		named, rest := len(members)-1, members[len(members)-1]
		if leftOut := r.Count(anomaly.MembersLeftOut); named < 3000 || named+leftOut != size || rest.SpanContext.IsValid() || rest.Weight != uint64(3*leftOut) {
			t.Errorf("%d members are named, and %d left out as %+v", named, leftOut, rest)
		}
	})
}

func TestContextMustBeginAWord(t *testing.T) {
	traced(t, func(gpu *cudasim.GPU, r *capturetest.Rig) {
		capturetest.Do(1, func() {
			for _, before := range []string{"headers={", "x", "step\t"} {
				inner := nvtx.Push(before + contextName("", 2))
				gpu.Kernel(before, 0)
				inner.Pop()
			}
		})
		r.Settle()
		var claims []uint64
		for _, claim := range r.Claims {
			claims = append(claims, claim.Range)
		}
		if slices.Sort(claims); !slices.Equal(slices.Compact(claims), []uint64{r.Ranges[0].ID, r.Ranges[5].ID}) {
			t.Errorf("work is claimed by %v, among the ranges %+v", claims, r.Ranges)
		}
	})
}

func TestOverflowLosesNoPopAndMisplacesNoWork(t *testing.T) {
	traced(t, func(gpu *cudasim.GPU, r *capturetest.Rig) {
		const marks, scopes = 10_000, 6000 // enough to fill the log, and then its reserves
		capturetest.Do(1, func() {
			deepest := nvtx.Push("deep")
			for range 400 {
				nvtx.Push("deep")
			}
			for range marks {
				nvtx.Mark("m")
			}
			<-r.Source.Backlog()
			for range scopes / 2 {
				capturetest.Do(2, func() { gpu.Kernel("lost", 0) })
				inner := nvtx.Push(contextName("inner", 3))
				gpu.Kernel("lost", 0)
				inner.Pop()
			}
			gpu.Kernel("kept", 0)
			deepest.Pop()
		})
		r.Settle()
		var logged, hiding int
		for _, e := range r.Ranges {
			if e.Kind == activity.Mark {
				logged++
			} else if e.Scope != nil && e.Scope.Lost {
				hiding++
			}
		}
		found := r.Work()
		lostScopes := found[unowned("lost")]
		r.WantWork(work{unowned("lost"): lostScopes, owned("lost", 2): found[owned("lost", 2)], owned("lost", 3): scopes - lostScopes - found[owned("lost", 2)], owned("kept", 1): 1})
		if lost := r.Count(anomaly.RangeOverflow); lost != marks-logged+lostScopes || r.OpenRanges() != 0 || hiding == 0 || hiding >= lostScopes {
			t.Errorf("%d marks were logged, %d events lost, %d scopes hidden and %d left open", logged, lost, hiding, r.OpenRanges())
		}
	})
}
