//go:build linux

package cudasim

import (
	"maps"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// Offsets in a kernel record.
const kernelStart, kernelEnd, kernelCorrelation, kernelName, kernelGraph = 16, 24, 92, 104, 156

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

func column(records []record, at int) (values []uint32) {
	for _, r := range records {
		values = append(values, r.u32(at))
	}
	return values
}

// 13.2's library crashes without a real driver, so 13.1 is the newest that can judge.
func TestNVIDIAsWalkerReadsOurBuffers(t *testing.T) {
	for headers, library := range map[string]string{"": "12.9", "12.1": "12.1", "12.9": "12.9", "13.1": "13.1"} {
		t.Run("cuda"+headers, func(t *testing.T) {
			path := filepath.Join(testenv.Fetched(t, "cuda-"+library), "lib", "libcupti.so."+library[:2])
			Run(t, Config{CUDA: headers, Settings: Settings{Devices: 2}}, func(gpu *GPU) {
				c := startClient(kindDevice, kindContext, kindStream, kindPeer, kindSync, kindMemory, kindInternal, kindGraph)
				runtime.LockOSThread()
				c.push(5, 1)
				for api := range int64(ViaInternal + 1) {
					gpu.Set(LaunchAPI, api)
					gpu.Launch(Op{}, Op{Kind: CopyHtoD}, Op{Kind: CopyPeer}, Op{Kind: Memset})
					gpu.NewGraph(Op{}).Launch(0, 1)
					gpu.Free(gpu.Alloc(0, 1))
					gpu.Synchronize()
				}
				ours := c.drain(gpu)
				equal(t, "kinds", len(slices.Compact(slices.Sorted(slices.Values(column(ours, 0))))), 14)

				mustBind(path, map[string]any{"cuptiActivityGetNextRecord": &c.next})
				theirs := c.delivered()
				if !slices.EqualFunc(theirs, ours, func(a, b record) bool { return &a[0] == &b[0] }) {
					t.Errorf("NVIDIA's walker found kinds %v, and ours %v", column(theirs, 0), column(ours, 0))
				}
			})
		})
	}
}

func TestRecordsTellTheTruth(t *testing.T) {
	for _, version := range append([]string{""}, Versions...) {
		t.Run("cuda"+version, func(t *testing.T) {
			Run(t, Config{CUDA: version, Settings: Settings{KeepTruth: 1}}, func(gpu *GPU) {
				c := startClient()
				runtime.LockOSThread()
				c.push(5, 41)
				c.push(5, 42)
				before := time.Now().Add(-time.Millisecond).UnixNano()
				id := gpu.Launch(Op{Name: "gemm", Duration: 1234, Stream: 3}, Op{Kind: CopyDtoH, Bytes: 99, Duration: 7})
				gpu.LaunchFromThread(Op{Name: "stray"})
				var top uint64
				equal(t, "pops", []int32{c.pop(5, &top), c.pop(5, nil), c.pop(5, nil)}, []int32{0, 0, 18})

				launched := func(records []record, at int) record { return records[slices.Index(column(records, at), id)] }
				truth, k := gpu.Truth()[0], launched(c.drain(gpu, kindKernel), kernelCorrelation)
				equal(t, "kernel", []any{goString(uintptr(k.i64(kernelName))), k.i64(kernelStart), k.i64(kernelEnd), k.u32(48), k.u32(kernelCorrelation)},
					[]any{"gemm", truth.Start, truth.Start + 1234, uint32(3), id})
				m := c.delivered(kindMemcpy)[0]
				equal(t, "copy", []any{m[4], m.i64(8), m.i64(24) - m.i64(16), m.u32(40), m.u32(44)}, []any{byte(2), int64(99), int64(7), uint32(7), id})
				call := launched(c.delivered(kindRuntime), 32)
				equal(t, "call", []uint32{call.u32(4), call.u32(28), call.u32(32)}, []uint32{211, uint32(syscall.Gettid()), id})
				external := c.delivered(kindExternal)
				equal(t, "calls with an external id", column(external, 16), []uint32{id})
				equal(t, "external id", []uint64{uint64(external[0].i64(8)), truth.ExternalID, top}, []uint64{42, 42, 42})
				if truth.Launched < before || truth.Launched > time.Now().Add(time.Millisecond).UnixNano() {
					t.Errorf("launched at %d, soon after %d", truth.Launched, before)
				}
			})
		})
	}
}

func TestALongKernelHoldsBackItsBuffer(t *testing.T) {
	Run(t, Config{}, func(gpu *GPU) {
		c := startClient()
		gpu.Kernel("short", 0)
		gpu.Synchronize()
		gpu.Kernel("long", time.Hour)
		c.flush(0)
		equal(t, "records after an ordinary flush", len(c.delivered()), 0)
		c.flush(1)
		kernels := c.delivered(kindKernel)
		equal(t, "finished", []bool{kernels[0].i64(kernelEnd) != 0, kernels[1].i64(kernelEnd) != 0}, []bool{true, false})
		equal(t, "unfinished", gpu.Counts().Unfinished, 1)
	})
}

func TestFullBuffersComeBackWithoutAFlush(t *testing.T) {
	Run(t, Config{}, func(gpu *GPU) {
		startClient()
		gpu.Bulk(Op{Name: "k", Duration: 1000}, 100, 0)
		eventually(t, "all but the last buffer are back", func() bool {
			n := gpu.Counts()
			return n.BuffersCompleted == n.BuffersRequested-1
		})
	})
}

func TestFaults(t *testing.T) {
	const n = 60
	count := func(records []record, match func(record) bool) int {
		return len(slices.DeleteFunc(slices.Clone(records), func(r record) bool { return !match(r) }))
	}
	since := func(r record) time.Duration { return time.Since(time.Unix(0, r.i64(kernelStart))) }
	tests := map[Setting]struct {
		value int64
		check func(t *testing.T, gpu *GPU, c *client, kernels []record)
	}{
		Shuffle: {4, func(t *testing.T, _ *GPU, _ *client, kernels []record) {
			equal(t, "kernels", len(kernels), n)
			equal(t, "in order", slices.IsSorted(column(kernels, kernelCorrelation)), false)
		}},
		DropEvery: {3, func(t *testing.T, gpu *GPU, c *client, kernels []record) {
			var first, second int
			c.dropped(0, 0, &first)
			c.dropped(0, 0, &second)
			equal(t, "kept, dropped, read, read again", []int{len(kernels), gpu.Counts().Dropped, first, second}, []int{40, 20, 20, 0})
		}},
		DropCallEvery: {2, func(t *testing.T, _ *GPU, c *client, kernels []record) {
			equal(t, "kernels and calls", []int{len(kernels), len(c.delivered(kindRuntime))}, []int{n, n/2 + 1})
		}},
		ZeroEvery: {4, func(t *testing.T, gpu *GPU, _ *client, kernels []record) {
			seen := count(kernels, func(r record) bool { return r.i64(kernelStart) == 0 && r.i64(kernelEnd) == 0 })
			equal(t, "seen and counted", []int{seen, gpu.Counts().Zeroed}, []int{15, 15})
		}},
		InvertEvery: {5, func(t *testing.T, gpu *GPU, _ *client, kernels []record) {
			seen := count(kernels, func(r record) bool { return r.i64(kernelEnd) < r.i64(kernelStart) })
			equal(t, "seen and counted", []int{seen, gpu.Counts().Inverted}, []int{12, 12})
		}},
		EarlyEvery: {6, func(t *testing.T, gpu *GPU, c *client, kernels []record) {
			calls := c.delivered(kindRuntime)
			seen := count(kernels, func(r record) bool { return r.i64(kernelStart) < calls[r.u32(kernelCorrelation)-1].i64(8) })
			equal(t, "seen and counted", []int{seen, gpu.Counts().Early}, []int{10, 10})
		}},
		UnknownKind: {1, func(t *testing.T, gpu *GPU, _ *client, kernels []record) {
			counts := gpu.Counts()
			equal(t, "some are stranded", counts.Stranded > 0, true)
			equal(t, "reachable", []int{len(kernels), counts.Delivered}, []int{n - counts.Stranded, n - counts.Stranded})
		}},
		ClockStep: {int64(-time.Hour), func(t *testing.T, _ *GPU, c *client, kernels []record) {
			var now int64
			c.timestamp(&now)
			equal(t, "lag", []time.Duration{since(kernels[0]).Round(time.Hour), time.Since(time.Unix(0, now)).Round(time.Hour)},
				[]time.Duration{time.Hour, time.Hour})
		}},
		RawClock: {1, func(t *testing.T, _ *GPU, _ *client, kernels []record) {
			equal(t, "decades off", since(kernels[0]) > 20*365*24*time.Hour, true)
		}},
		NextCorrelationID: {math.MaxUint32 - 1, func(t *testing.T, _ *GPU, _ *client, kernels []record) {
			equal(t, "ids", column(kernels[:4], kernelCorrelation), []uint32{math.MaxUint32 - 1, math.MaxUint32, 1, 2})
		}},
		LaunchAPI: {ViaBoth, func(t *testing.T, _ *GPU, c *client, _ []record) {
			equal(t, "driver calls' ids", column(c.delivered(kindDriver), 32), column(c.delivered(kindRuntime), 32))
		}},
		Rival: {1, func(t *testing.T, gpu *GPU, _ *client, kernels []record) {
			equal(t, "delivered and stolen", []int{len(kernels), gpu.Counts().Stolen}, []int{0, n})
		}},
	}
	for _, setting := range slices.Sorted(maps.Keys(tests)) {
		t.Run(string(setting), func(t *testing.T) {
			Run(t, Config{}, func(gpu *GPU) {
				c := startClient()
				gpu.Set(setting, tests[setting].value)
				for range n {
					gpu.Kernel("k", time.Microsecond)
				}
				tests[setting].check(t, gpu, c, c.drain(gpu, kindKernel))
			})
		})
	}
}

func TestHang(t *testing.T) {
	Run(t, Config{}, func(gpu *GPU) {
		c := startClient()
		gpu.Set(Hang, 1)
		var flush sync.WaitGroup
		flush.Go(func() { c.flush(0) })
		eventually(t, "the flush hangs", func() bool { return gpu.Counts().Hung == 1 })
		gpu.Kernel("launching still works", 0)
		equal(t, "flushes", gpu.Counts().Flushes, 0)
		gpu.Set(Hang, 0)
		flush.Wait()
	})
}

func TestGraphIDsAfterARestart(t *testing.T) {
	for version, wrong := range map[string]bool{"12.9": true, "13.2": false} {
		t.Run(version, func(t *testing.T) {
			Run(t, Config{CUDA: version}, func(gpu *GPU) {
				c := startClient()
				graph := gpu.Capture(0, 1, func() { gpu.Launch(Op{Stream: 1}, Op{Stream: 1}) })
				first := graph.Launch(0, 1)
				c.disable(kindKernel)
				c.enable(kindKernel)
				second := graph.Launch(0, 1)
				if wrong {
					second = first
				}
				kernels := c.drain(gpu, kindKernel)
				slices.SortFunc(kernels, func(a, b record) int { return int(a.i64(96) - b.i64(96)) })
				equal(t, "correlation ids", column(kernels, kernelCorrelation), []uint32{first, first, second, second})
				equal(t, "graph ids", column(kernels, kernelGraph), []uint32{1, 1, 1, 1})
			})
		})
	}
}

func TestPerThreadBuffersAreTheDefaultFrom13(t *testing.T) {
	for version, want := range map[string]int{"12.9": 1, "13.2": 5} {
		t.Run(version, func(t *testing.T) {
			Run(t, Config{CUDA: version}, func(gpu *GPU) {
				startClient()
				for range 5 {
					gpu.LaunchFromThread(Op{})
				}
				equal(t, "buffers", gpu.Counts().BuffersRequested, want)
			})
		})
	}
}

func TestALateClientMustAskForDevices(t *testing.T) {
	Run(t, Config{Settings: Settings{Devices: 3}, Env: []string{"CUDA_VISIBLE_DEVICES=2,0"}}, func(gpu *GPU) {
		gpu.Kernel("before", 0)
		c := startClient(kindDevice)
		equal(t, "records without a dump", len(c.drain(gpu, kindDevice, kindKernel)), 0)
		c.enableAndDump(kindDevice)
		var got [][3]byte
		for _, d := range c.drain(gpu, kindDevice) {
			got = append(got, [3]byte{d[135], d[112], d[144]})
			equal(t, "name", goString(uintptr(d.i64(136))), DeviceName)
		}
		equal(t, "GPU, id, visible", got, [][3]byte{{0, 1, 1}, {1, 1, 0}, {2, 0, 1}})
	})
}

func TestMutedCallsKeepTheirExternalIDBefore128(t *testing.T) {
	for version, want := range map[int]int{24: 1, 26: 0} {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			Run(t, Config{APIVersion: version}, func(gpu *GPU) {
				c := startClient()
				var enableCall func(uint32, uint8) int32
				mustBind("libcupti.so.12", map[string]any{"cuptiActivityEnableRuntimeApi": &enableCall})
				enableCall(17, 0)
				runtime.LockOSThread()
				c.push(5, 1)
				gpu.Call("cudaGetDevice")
				c.flush(0)
				equal(t, "calls and ids", []int{len(c.delivered(kindRuntime)), len(c.delivered(kindExternal))}, []int{0, want})
			})
		})
	}
}
