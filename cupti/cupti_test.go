//go:build cgo && linux && (amd64 || arm64)

package cupti_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
)

type (
	work      = map[capturetest.Work]int
	anomalies = capturetest.Anomalies
	settings  = cudasim.Settings
)

var do = capturetest.Do

const brief = 2 * time.Microsecond

func owned(name string, request int) capturetest.Work {
	return capturetest.Work{Name: name, Request: request, Method: "id"}
}

func unowned(name string) capturetest.Work { return capturetest.Work{Name: name, Method: "none"} }

func kernels(gpu *cudasim.GPU, name string, n int) {
	for range n {
		gpu.Kernel(name, brief)
	}
}

func onNewest(t *testing.T, s settings, f func(*cudasim.GPU)) {
	t.Helper()
	cudasim.Run(t, cudasim.Config{CUDA: "13.2", Settings: s}, f)
}

func onEveryVersion(t *testing.T, s settings, f func(*testing.T, *cudasim.GPU)) {
	for _, version := range cudasim.Versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			cudasim.Run(t, cudasim.Config{CUDA: version, Settings: s}, func(gpu *cudasim.GPU) { f(t, gpu) })
		})
	}
}

func callNames(r *capturetest.Rig) map[string]int {
	names := map[string]int{}
	for _, call := range r.Calls {
		names[call.Name]++
	}
	return names
}

func TestEveryFieldArrives(t *testing.T) {
	onEveryVersion(t, settings{cudasim.KeepTruth: 1, cudasim.Devices: 2}, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		do(1, func() {
			address := gpu.Alloc(1, 4096)
			gpu.Launch(cudasim.Op{Name: "_Z4gemmPf", Duration: 70_001, Device: 1, Stream: 21, Grid: [3]uint32{2, 3, 4}, Block: [3]uint32{5, 6, 7}})
			for kind := cudasim.CopyHtoD; kind <= cudasim.Memset; kind++ {
				gpu.Launch(cudasim.Op{Kind: kind, Duration: brief, Bytes: 1 << 33, Stream: 22})
			}
			gpu.Synchronize()
			gpu.Free(address)
		})
		r.Close()

		want := []activity.Op{
			{Name: "_Z4gemmPf", Grid: [3]uint32{2, 3, 4}, Block: [3]uint32{5, 6, 7}, Registers: 32},
			{Kind: activity.Memcpy, Direction: activity.HostToDevice, Pageable: true},
			{Kind: activity.Memcpy, Direction: activity.DeviceToHost, Pageable: true},
			{Kind: activity.Memcpy, Direction: activity.DeviceToDevice},
			{Kind: activity.Memcpy, Direction: activity.HostToHost, Pageable: true},
			{Kind: activity.Memcpy, Direction: activity.PeerToPeer},
			{Kind: activity.Memset},
		}
		for i, truth := range gpu.Truth() {
			op := &want[i]
			op.Start, op.End, op.Correlation = truth.Start, truth.End, uint64(truth.CorrelationID)
			op.Device, op.Stream, op.Bytes = truth.Device, truth.Stream, truth.Bytes
			if !slices.ContainsFunc(r.Calls, func(c activity.Call) bool {
				return c.Correlation == op.Correlation && c.Thread == int64(truth.ThreadID) && c.Thread == r.Ranges[0].Thread &&
					r.Ranges[0].Time <= c.Start && c.End <= r.Ranges[1].Time
			}) {
				t.Errorf("%+v has no call within the scope %+v", truth, r.Ranges)
			}
			if !slices.Contains(r.Claims, activity.Claim{Correlation: op.Correlation, Range: r.Ranges[0].ID}) {
				t.Errorf("%+v has no claim", truth)
			}
		}
		// CUPTI returns buffers as they finish, not in the order of the launches.
		slices.SortFunc(r.Ops, func(a, b activity.Op) int { return int(a.Correlation) - int(b.Correlation) })
		if diff := cmp.Diff(want, r.Ops); diff != "" {
			t.Errorf("operations (-want +got):\n%s", diff)
		}
		wantCalls := map[string]int{
			"cudaMalloc": 1, "cudaLaunchKernel": 1, "cudaMemcpyAsync": 4, "cudaMemcpyPeerAsync": 1,
			"cudaMemsetAsync": 1, "cudaDeviceSynchronize": 1, "cudaFree": 1,
		}
		if got := callNames(r); !maps.Equal(got, wantCalls) {
			t.Errorf("calls are %v, want %v", got, wantCalls)
		}
		if a := r.Allocations; len(a) != 2 || a[0].Bytes != 4096 || a[1].Bytes != -4096 || a[0].Device != 1 || a[0].Correlation != r.Calls[0].Correlation {
			t.Errorf("allocations are %+v", a)
		}
		if r.WallOffset != 0 {
			t.Errorf("WallOffset is %d on the wall clock", r.WallOffset)
		}
		r.WantAnomalies(nil)
	})
}

// The stream abbreviates a kernel that is like an earlier one.
func TestKernelsThatDifferInOneFieldStayApart(t *testing.T) {
	onNewest(t, settings{cudasim.KeepTruth: 1, cudasim.Devices: 2}, func(gpu *cudasim.GPU) {
		r, random := capturetest.Start(t), rand.New(rand.NewPCG(1, 2))
		ops := make([]cudasim.Op, 4000)
		for i := range ops {
			op := cudasim.Op{Name: "a", Duration: time.Duration(1 + i), Stream: 20, Grid: [3]uint32{1, 1, 1}, Block: [3]uint32{1, 1, 1}}
			switch field := random.IntN(12); field {
			case 0, 1, 2:
				op.Grid[field]++
			case 3, 4, 5:
				op.Block[field-3]++
			case 6:
				op.Name = "b"
			case 7:
				op.Stream++
			case 8:
				op.Device++
			default: // These push the others out of the reach of a repeat.
				op.Grid[0] = uint32(i + 3)
			}
			ops[i] = op
		}
		gpu.Sequence(ops...)()
		gpu.NewGraph(ops[:50]...).Launch(0, 1)
		gpu.Synchronize()
		r.Close()

		want := map[string]int{}
		for i, k := range gpu.Truth() {
			want[fmt.Sprintln(k.Name, k.Start, k.End, k.CorrelationID, k.Device, k.Stream, k.Grid, k.Block, i >= len(ops))]++
		}
		got := map[string]int{}
		for _, k := range r.Ops {
			got[fmt.Sprintln(k.Name, k.Start, k.End, k.Correlation, k.Device, k.Stream, k.Grid, k.Block, k.GraphID != 0)]++
		}
		if diff := cmp.Diff(want, got); diff != "" || len(want) < len(ops) {
			t.Errorf("kernels (-want +got):\n%s", diff)
		}
	})
}

func TestScopeArrivesWhole(t *testing.T) {
	onNewest(t, nil, func(*cudasim.GPU) {
		state, _ := trace.ParseTraceState("a=1,vendor=x:y")
		want := []activity.Scope{
			{Parent: capturetest.Request(1)},
			{Parent: capturetest.Request(2).WithTraceState(state).WithRemote(true).WithTraceFlags(2), Resource: resource.NewSchemaless(attribute.Int("n", 1))},
			{Resource: resource.NewSchemaless(attribute.Int("n", 2)), BatchID: "e0.1", Members: []activity.Member{{Done: true}}},
			{Labels: []activity.Label{{Key: "model", Value: "llama"}}},
		}
		for i := range 8192 {
			member := activity.Member{SpanContext: capturetest.Request(i).WithTraceState(state), Weight: uint64(i)}
			if i%3 > 0 {
				member.Phase, member.Labels = "decode", []activity.Label{{Key: "tenant", Value: fmt.Sprintf("%0100d", i)}}
			}
			want[2].Members = append(want[2].Members, member)
		}
		r := capturetest.Start(t)
		for i, scope := range want {
			capture.PopScope(capture.PushScope(fmt.Sprint("scope ", i), &scope, scope.Resource))
		}
		r.Close()
		for i, scope := range want {
			got := r.Ranges[2*i]
			if diff := cmp.Diff(&scope, got.Scope); diff != "" || got.Name != fmt.Sprint("scope ", i) || got.Domain != "" {
				t.Errorf("%q in the domain %q (-want +got):\n%s", got.Name, got.Domain, diff)
			}
		}
	})
}

func TestConcurrentScopesKeepTheirWork(t *testing.T) {
	onEveryVersion(t, settings{cudasim.Shuffle: 4}, func(t *testing.T, gpu *cudasim.GPU) {
		const goroutines, each = 32, 20
		r := capturetest.Start(t)
		var workers sync.WaitGroup
		want := work{}
		for g := range goroutines {
			for i := range each {
				request := 1 + g*each + i
				want[owned(fmt.Sprint("k", request), request)] = 2
			}
			workers.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(g)))
				for i := range each {
					request := 1 + g*each + i
					do(request, func() {
						gpu.Kernel(fmt.Sprint("k", request), brief)
						time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
						gpu.Kernel(fmt.Sprint("k", request), brief)
					})
				}
			})
		}
		r.ReadUntil("all work", func() bool { return len(r.Ops) == 2*goroutines*each })
		workers.Wait()
		r.Close()
		r.WantWork(want)
		r.WantAnomalies(nil)
	})
}

func TestManyAndLongKernelNames(t *testing.T) {
	onNewest(t, nil, func(gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		names := map[uint64]string{}
		for i := range 2400 { // more than a block has slots, and more bytes than it holds
			name := fmt.Sprintf("k%0*d", 1+i%600/590*20_000, i%600)
			names[uint64(gpu.Kernel(name, 0))] = name
		}
		gpu.Synchronize()
		r.Close()
		for _, op := range r.Ops {
			if op.Name != names[op.Correlation] {
				t.Fatalf("kernel %.20q is named %.20q", names[op.Correlation], op.Name)
			}
		}
		if len(r.Ops) != len(names) {
			t.Errorf("got %d kernels of %d", len(r.Ops), len(names))
		}
	})
}

// CUPTI 12.1 cannot leave calls out, so there the core does.
func TestPollsAndGettersAreMuted(t *testing.T) {
	onEveryVersion(t, nil, func(t *testing.T, gpu *cudasim.GPU) {
		r := capturetest.Start(t)
		for range 2 {
			for _, call := range []string{
				"cudaGetDevice", "cuCtxGetCurrent", "cudaEventQuery", "cuEventQuery", "cudaStreamQuery_ptsz", "cuStreamQuery_ptsz",
				"cudaStreamGetCaptureInfo_v2_ptsz", "cuStreamGetCaptureInfo_v2",
			} {
				gpu.Call(call)
			}
			gpu.Kernel("k", 0)
			must(t, r.Source.Pause())
			must(t, r.Source.Resume())
		}
		r.Close()
		if got := callNames(r); !maps.Equal(got, map[string]int{"cudaLaunchKernel": 2}) {
			t.Errorf("calls are %v", got)
		}
	})
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
