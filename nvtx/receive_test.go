//go:build cgo && linux && (amd64 || arm64)

package nvtx_test

import (
	"runtime"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// library is testdata/library.c.
type library struct {
	push             func(domain, name string) int32
	pushRegistered   func(name string) int32
	pop              func(domain string) int32
	registerStrings  func(count int32)
	useAThread       func()
	annotateInAChild func(name string) int32
	useEverything    func()
}

func withLibrary(t *testing.T, version string, f func(*cudasim.GPU, library)) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		handle, err := purego.Dlopen(compile(t, "library.c", version), purego.RTLD_NOW)
		if err != nil {
			t.Fatal(err)
		}
		var l library
		for name, function := range map[string]any{
			"push": &l.push, "push_registered": &l.pushRegistered, "pop": &l.pop, "register_strings": &l.registerStrings,
			"use_a_thread": &l.useAThread, "annotate_in_a_child": &l.annotateInAChild, "use_everything": &l.useEverything,
		} {
			purego.RegisterLibFunc(function, handle, name)
		}
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		f(gpu, l)
	})
}

func TestEveryVariantIsReceived(t *testing.T) {
	for _, version := range []string{"12.4", "12.9", "13.2"} {
		t.Run(version, func(t *testing.T) {
			withLibrary(t, version, func(_ *cudasim.GPU, l library) {
				r := capturetest.Start(t)
				l.useEverything()
				r.Close()
				wantRanges(t, r,
					"push a", "push wide é€😀", "push ex category=one", "pop ex", "pop wide é€😀", "pop a",
					"start a", "end a", "start w", "end w", "start ex category=två", "end ex",
					"mark a", "mark w", "mark ex category=3", "mark ", "mark ",
					"push dömain/registered category=uno", "pop dömain/registered",
					"start dömain/registered wide category=dos", "end dömain/registered wide", "mark dömain/unicode",
					"mark UNSIGNED_INT64 payload=9223372036854775808", "mark INT64 payload=-1099511627776", "mark DOUBLE payload=0.5",
					"mark UNSIGNED_INT32 payload=4000000000", "mark INT32 payload=-7", "mark FLOAT payload=1.25")
			})
		})
	}
}

func TestLibraryThatCallsBeforeStart(t *testing.T) {
	withLibrary(t, "13.2", func(_ *cudasim.GPU, l library) {
		depths := [6]int32{l.push("", "early")}
		r := capturetest.Start(t)
		depths[1], depths[2] = l.push("", "late"), l.push("other", "late")
		depths[3], depths[4], depths[5] = l.pop(""), l.pop(""), l.pop("")
		l.pop("other")
		r.Close()
		wantRanges(t, r, "push late", "push other/late", "pop late", "pop nothing", "pop other/late")
		r.WantAnomalies(anomalies{anomaly.UnmatchedRangeEnd: 1})
		if depths != [6]int32{0, 1, 0, 1, 0, -1} {
			t.Errorf("depths are %v", depths)
		}
	})
}

func TestThreadThatExitsInARange(t *testing.T) {
	withLibrary(t, "13.2", func(_ *cudasim.GPU, l library) {
		const threads = 5000 // more than can have a log at once
		r := capturetest.Start(t)
		for i := range threads {
			l.useAThread()
			if i == 0 {
				r.Read()
				wantRanges(t, r, "start crosses threads", "end crosses threads", "push left open", "pop left open")
			} else if i%500 == 0 {
				r.Read()
			}
		}
		r.Close()
		r.WantAnomalies(anomalies{anomaly.UnclosedRange: threads})
	})
}

// NCCL pops some of its ranges this way, and a Go program must serve that as the injected library does.
func TestPopOfThePayloadExtension(t *testing.T) {
	traced(t, func(_ *cudasim.GPU, r *capturetest.Rig) {
		handle, err := purego.Dlopen(compile(t, "payload.c", "13.2"), purego.RTLD_NOW)
		if err != nil {
			t.Fatal(err)
		}
		var pushAndPop func()
		purego.RegisterLibFunc(&pushAndPop, handle, "push_and_pop")
		pushAndPop()
		r.Close()
		wantRanges(t, r, "push init", "pop init")
		r.WantAnomalies(nil)
	})
}

func TestPushesThatAreNeverPopped(t *testing.T) {
	withLibrary(t, "13.2", func(gpu *cudasim.GPU, l library) {
		r := capturetest.Start(t)
		for range 1100 {
			l.push("", "forgotten")
		}
		capturetest.Do(1, func() { gpu.Kernel("k", 0) })
		r.Settle()
		r.WantWork(work{owned("k", 1): 1})
		r.WantAnomalies(anomalies{anomaly.UnclosedRange: 1101 - 1024})
	})
}

func TestRegisteredStringsAreBounded(t *testing.T) {
	withLibrary(t, "13.2", func(gpu *cudasim.GPU, l library) {
		const registered, room = 30_000, 24_576
		r := capturetest.Start(t)
		l.pushRegistered(contextName("outer", 1))
		l.registerStrings(registered)
		l.pushRegistered(contextName("inner", 2))
		gpu.Kernel("lost", 0)
		l.pop("")
		l.pushRegistered("string 29999")
		gpu.Kernel("kept", 0)
		l.pop("")
		l.pop("")
		r.Settle()
		r.WantWork(work{{Name: "lost", Method: "thread"}: 1, owned("kept", 1): 1})
		r.WantAnomalies(anomalies{anomaly.NameTableFull: 2 + registered - room})
		if lost, kept := r.Ranges[1].Name, r.Ranges[3].Name; lost != "(too many NVTX names)" || kept != "string 29999" {
			t.Errorf("the names are %q and %q", lost, kept)
		}
	})
}

// The simulator fails the test if the child calls CUPTI.
func TestRangesInAForkedChild(t *testing.T) {
	withLibrary(t, "13.2", func(gpu *cudasim.GPU, l library) {
		r := capturetest.Start(t)
		l.push("", contextName("parent", 1))
		if status := l.annotateInAChild(contextName("child", 2)); status != 0 {
			t.Errorf("the child ended with the wait status %#x", status)
		}
		gpu.Kernel("k", 0)
		l.pop("")
		r.Settle()
		r.WantWork(work{owned("k", 1): 1})
		r.WantAnomalies(nil)
	})
}
