//go:build linux

package cudasim

import (
	"strings"
	"syscall"
	"testing"

	"github.com/ebitengine/purego"
)

func TestBrokenRulesAreReported(t *testing.T) {
	onRequest := func(f func(*client, []byte) []byte) func(*GPU) {
		return func(gpu *GPU) {
			c := startClient()
			c.onRequest = func(b []byte) []byte { return f(c, b) }
			gpu.Kernel("k", 0)
		}
	}
	// duringCapture calls a driver function, on a thread of its own, while stream 1 is capturing.
	duringCapture := func(name string, stream uint32) func(*GPU) {
		return func(gpu *GPU) {
			var call func(uintptr) int32
			mustBind("libcuda.so.1", map[string]any{name: &call})
			defer func() { _ = recover() }() // the capture fails
			gpu.Capture(0, 1, func() {
				done := make(chan int32)
				go func() { done <- call(gpu.Stream(0, stream)) }()
				<-done
			})
		}
	}
	decline := onRequest(func(*client, []byte) []byte { return nil })
	disableKernels := func(*GPU) { startClient().disable(kindKernel) }

	for _, test := range []struct {
		name, want string // no want means no violation
		cfg        Config
		do         func(*GPU)
	}{
		{"before the driver", "before the driver was known", Config{}, func(*GPU) { loadClient("").timestamp(new(int64)) }},
		{"stub driver", "before the driver was known", Config{Settings: Settings{StubDriver: 1}}, func(*GPU) {
			c := loadClient("")
			c.driverVersion(new(int32))
			c.timestamp(new(int64))
		}},
		{"taken", "after cuptiSubscribe failed", Config{Settings: Settings{Taken: 1}}, func(*GPU) {
			c := loadClient("")
			c.driverVersion(new(int32))
			c.subscribe(new(uintptr), 0, 0)
			c.enable(kindMemcpy)
		}},
		{"flush on completion", "from a buffer callback", Config{}, func(gpu *GPU) {
			c := startClient()
			c.onComplete = func() { c.flush(0) }
			c.drain(gpu)
		}},
		{"flush on request", "holds CUPTI's lock", Config{}, onRequest(func(c *client, b []byte) []byte { c.flush(0); return b })},
		{"CUDA in a callback", "CUDA was called from a buffer callback", Config{}, func(gpu *GPU) {
			c := startClient()
			c.onComplete = gpu.Synchronize
			c.drain(gpu)
		}},
		{"declined on 12.8", "declined", Config{APIVersion: 26}, decline},
		{"declined on 12.9", "", Config{APIVersion: 27}, decline},
		{"misaligned", "not aligned", Config{}, onRequest(func(_ *client, b []byte) []byte { return b[4:] })},
		{"not zeroed", "not zeroed", Config{}, func(gpu *GPU) {
			c := startClient()
			c.setAttribute(5, new(1), new(uint8(1)))
			c.onRequest = func(b []byte) []byte { b[100] = 1; return b }
			gpu.Kernel("k", 0)
		}},
		{"serial kernels", "KERNEL kind", Config{}, func(*GPU) { startClient().enable(kindSerialKernel) }},
		{"kernels alone", "without MEMCPY and MEMSET", Config{}, func(gpu *GPU) {
			c := startClient()
			c.disable(kindMemset)
			gpu.Kernel("k", 0)
			c.flush(0)
		}},
		{"finalize", "cuptiFinalize", Config{}, func(*GPU) { startClient().finalize() }},
		{"timestamp callback", "timestamp callback", Config{}, func(*GPU) { startClient().setClock(purego.NewCallback(func() {})) }},
		{"late attribute", "per-thread buffer attribute", Config{}, func(*GPU) { startClient().setAttribute(9, new(1), new(uint8(1))) }},
		{"late thread id type", "thread id type", Config{}, func(*GPU) { startClient().threadIDType(0) }},
		{"disabled on 13.0.0", "13.0.0", Config{APIVersion: 130000}, disableKernels},
		{"disabled on 13.0.1", "", Config{APIVersion: 130001}, disableKernels},
		{"query of the captured stream", "cuStreamQuery invalidated", Config{}, duringCapture("cuStreamQuery", 1)},
		{"wait during a global capture", "cuStreamSynchronize invalidated", Config{}, duringCapture("cuStreamSynchronize", 2)},
	} {
		t.Run(test.name, func(t *testing.T) {
			if runIfChild(t, test.do) {
				return
			}
			libs, violations := buildForTest(t, test.cfg)
			runChild(t, libs.Env)
			if got := strings.Join(violations(), "\n"); !strings.Contains(got, test.want) || test.want == "" && got != "" {
				t.Errorf("reported %q, want %q", got, test.want)
			}
		})
	}
}

// verdict records what would have been said of a test.
type verdict struct {
	*testing.T
	failed bool
}

func (v *verdict) Errorf(string, ...any) { v.failed = true }

func TestRunPassesOnFailure(t *testing.T) {
	for name, misbehave := range map[string]func(*testing.T){
		"a failed check": func(t *testing.T) { t.Error("wrong") },
		"a broken rule":  func(*testing.T) { startClient().finalize() },
		"an early exit":  func(*testing.T) { syscall.Exit(0) },
	} {
		t.Run(name, func(t *testing.T) {
			if runIfChild(t, func(*GPU) { misbehave(t) }) {
				return
			}
			v := &verdict{T: t}
			t.Cleanup(func() { equal(t, "failed", v.failed, true) })
			Run(v, Config{}, nil)
		})
	}
}
