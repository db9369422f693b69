//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func must(t *testing.T, program string, args ...string) {
	t.Helper()
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// TestBundle packs the bundle, and runs it as on a bare machine whose GPU is the simulator.
func TestBundle(t *testing.T) {
	testenv.Fetched(t, "cuda-redistributable")
	folder := filepath.Join(t.TempDir(), "a folder")
	archive, bundle := filepath.Join(folder, "bundle.tar.gz"), filepath.Join(folder, "otelgpu-gpu-bundle")
	must(t, filepath.Join(testenv.Root(), "scripts", "gpu-bundle"), archive)
	if info, err := os.Stat(archive); err != nil || info.Size() >= 50e6 {
		t.Fatalf("want an archive under 50 MB, got %+v, %v", info, err)
	}
	must(t, "tar", "-xzf", archive, "-C", folder)
	for _, major := range []string{"12", "13"} {
		if text, _ := os.ReadFile(filepath.Join(bundle, "lib", "cuda"+major, "LICENSE")); !strings.Contains(string(text), "libcupti.so") {
			t.Errorf("CUPTI %s lacks NVIDIA's licence", major)
		}
	}

	t.Run("two GPUs", func(t *testing.T) {
		t.Parallel()
		// NVIDIA's libraries refuse the simulated driver, which passes only if it is too old for them.
		libs := cudasim.ForTest(t, cudasim.Config{Settings: cudasim.Settings{
			cudasim.Devices: 2, cudasim.LaunchAPI: cudasim.ViaBoth, cudasim.KernelNanos: 100, cudasim.DriverVersion: 12080,
		}})
		path := strings.Join([]string{libs.Dir, filepath.Dir(libs.CUPTI), standInRuntime(t, libs)}, ":")
		results, summary, err := runBundle(t, bundle, append(libs.Env, "LD_LIBRARY_PATH="+path))
		if err != nil {
			t.Error(err)
		}
		wantPhrases(t, summary,
			"The self-test passed",
			"holds     a runtime launch gets the pushed id",
			"id: 1 DRIVER cuLaunchKernel, 1 RUNTIME cudaLaunchKernel",
			"holds     a peer copy is reported under the pushed id: 1 DRIVER cuMemcpyPeerAsync, 1 MEMCPY2",
			"observed  a call that blocked for",
			"holds     CUPTI honours maxNumRecords",
			"holds     a forced flush delivers the kernels that finished beside a running one",
			"holds     a global-mode stream capture survives a forced flush",
			"holds     the running kernel is counted as lost",
			"holds     a process that skips its exit handlers is reported",
			"CUDA_VISIBLE_DEVICES=1,0: DEVICE record 0 is Simulated GPU (otelgpu), 51300001",
			"holds     every graph node is reported with its times: 20000 of 20000",
			"holds     a forked child exits at once, and its parent is still traced: 20 of 20",
			"unjudged  with a kernel always queued, a span is exported within 2s of its work: least",
			"holds     CUDA events time a scope",
			"holds     device metrics have the UUID of CUDA's GPU 1 as hw.id",
			"\n  all checks with cupti12, as the driver is too old", "\n  going past 25000000 graph nodes", "\n  the Python steps, as there is no python3",
			"This was the CUDA simulator, not a GPU: every figure",
			"Every step that ran passed")
		checkFixtures(t, filepath.Join(results, "machine"))
		if out, _ := os.ReadFile(filepath.Join(results, "machine", "no-gpu.out")); !strings.Contains(string(out), "launcher: cuInit") {
			t.Errorf("the launcher's output was saved as %q", out)
		}
	})

	t.Run("one GPU whose CUPTI is not as assumed", func(t *testing.T) {
		t.Parallel()
		libs := cudasim.ForTest(t, cudasim.Config{Settings: cudasim.Settings{cudasim.DropEvery: 5, cudasim.KernelNanos: 100}})
		_, summary, err := runBundle(t, bundle, append(libs.Env, "OTELGPU_CUPTI_PATH="+libs.CUPTI), "self-test", "1-*", "2-peer-copies", "6-no-gpu")
		if !exitedWith(1, err) {
			t.Errorf("got %v, want exit status 1", err)
		}
		wantPhrases(t, summary,
			"DIFFERS   every node carries the id of the graph's launch: operations expected: 5",
			"\n  peer copies, which need two GPUs", "\n  launches through the runtime API",
			"FAILED: machine/self-test machine/1-launches", "== machine: 6-no-gpu")
	})

	t.Run("the Python steps", func(t *testing.T) {
		t.Parallel()
		libs := cudasim.ForTest(t, cudasim.Config{})
		env := append(slices.Clone(libs.Env), "OTELGPU_CUPTI_PATH="+libs.CUPTI, "LD_LIBRARY_PATH="+libs.Dir+":"+filepath.Dir(libs.CUPTI), standInsForCUDA)
		_, summary, _ := runBundle(t, bundle, env, "8-*", "6-torch")
		wantPhrases(t, summary,
			"PyTorch 2.8.0",
			"holds     the request has the kernel names and counts that torch.profiler gives: 40 kernels against 40",
			"holds     by node, every graph step has all its operations: 40 operations in 4 steps",
			"holds     with graphs whole, a graph is one operation: 8 operations in 4 steps",
			"holds     while paused, no graph step is traced",
			"What tracing costs:\n  eager, off: ", "\n  graph, paused: ", "\n  graph, whole-graph: ", "\n  graph, by-node: ",
			"holds     PyTorch loads after cupy, and its kernels are traced: 10 calls gave map[sin_kernel:10]",
			"holds     jax's kernels are traced",
			"holds     PyTorch's NVTX ranges become spans",
			"holds     NCCL's ranges close, and own no later work",
			// The stand-in for NCCL gives its ranges no payload, and that is all that fails.
			"Faults:\n  common/8-nccl: DIFFERS   each reduction is a range in its request, with its communicator and its bytes: 0 of 10; communicators: [\"\"]\nThe results",
			"FAILED: common/8-nccl\n")
	})

	t.Run("no GPU", func(t *testing.T) {
		t.Parallel()
		_, summary, err := runBundle(t, bundle, cudasim.Env(t, cudasim.Config{Settings: cudasim.Settings{cudasim.Devices: 0}}))
		if err == nil {
			t.Error("the bundle passed")
		}
		wantPhrases(t, summary, "the driver sees no GPU", "nothing was checked")
	})
}

func standInRuntime(t *testing.T, libs *cudasim.Libraries) (folder string) {
	headers, _ := filepath.Glob(filepath.Join(testenv.Fetched(t, "cuda-12.9"), "targets", "*", "include"))
	folder = t.TempDir()
	must(t, "cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-isystem", headers[0], "-I", libs.Dir,
		"-o", filepath.Join(folder, "libcudart.so.12"), "testdata/cudart.c", "-L", libs.Dir, "-lcudasim")
	return folder
}

// standInsForCUDA makes PyTorch's CPU build launch simulated kernels.
var standInsForCUDA = "PYTHONPATH=" + filepath.Join(testenv.Root(), "internal", "cmd", "gpucheck", "testdata", "python")

// runBundle gives the script no Go, compiler or cache, and Python only with standInsForCUDA.
// It returns a folder with what results.tar.gz holds.
func runBundle(t *testing.T, bundle string, env []string, args ...string) (results, summary string, err error) {
	tools, out := t.TempDir(), t.TempDir()
	if err := os.Symlink(testenv.Program(t, "dirname", "coreutils"), filepath.Join(tools, "dirname")); err != nil {
		t.Fatal(err)
	}
	if slices.Contains(env, standInsForCUDA) {
		tools += ":" + filepath.Join(testenv.Fetched(t, "pytorch"), "bin")
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(bundle, "run.sh"), append([]string{"--short", "--step-limit=3m", "--deadline=20m"}, args...)...)
	cmd.Env = append(slices.Clone(env), "OUT="+out, "PATH="+tools, "HOME=/nonexistent", "XDG_CACHE_HOME=")
	printed, err := cmd.CombinedOutput()
	t.Logf("%s", printed)
	results = t.TempDir()
	must(t, "tar", "-xzf", filepath.Join(out, "results.tar.gz"), "-C", results)
	return results, string(printed), err
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("the summary lacks %q", phrase)
		}
	}
}

func checkFixtures(t *testing.T, folder string) {
	const warmUp = 2 // kernels that workload.Open launches
	for name, want := range map[string]int{
		"launches":           warmUp + 1 + 5 + 5 + 2 + 1 + 5 + 1,
		"nesting":            warmUp + 1 + 2 + 1,
		"peer-copies":        2*warmUp + 1,
		"devices-in-order":   2 * (warmUp + 1),
		"devices-reversed":   2 * (warmUp + 1),
		"devices-one-hidden": warmUp + 1,
		"late-attach":        1 + 5,
		"clocks":             warmUp + 400,
	} {
		checkFixture(t, filepath.Join(folder, name+".stream"), want)
	}
}

// The released bundle saved this file, on the simulator.
func TestAStreamOfVersion1IsStillRead(t *testing.T) {
	checkFixture(t, "testdata/version1.stream", 13)
}

// checkFixture takes a saved stream through the raw reader, the decoder and the mapper.
func checkFixture(t *testing.T, name string, want int) {
	data, err := os.ReadFile(name)
	if err != nil {
		t.Error(err)
		return
	}
	var batch activity.Batch
	if used, err := new(stream.Decoder).Decode(data, &batch); err != nil || used != len(data) {
		t.Errorf("%s: decoded %d of %d bytes: %v", name, used, len(data), err)
	}
	mapper := spanmap.New(func(*spanmap.Span) {})
	mapper.Add(&batch)
	mapper.Close()
	raw := records(slices.Collect(rawRecords(data))).operations()
	if seen := mapper.Stats().Seen; seen != uint64(want) || len(raw) != want {
		t.Errorf("%s: the mapper saw %d operations and there are %d raw ones, want %d", name, seen, len(raw), want)
	}
	for _, op := range batch.Ops {
		if !slices.ContainsFunc(raw, func(r rawRecord) bool {
			return uint64(r.Correlation) == op.Correlation && r.End-r.Start == op.End-op.Start && r.Device == op.Device && r.Graph == op.GraphID
		}) {
			t.Errorf("%s: no raw record agrees with the decoded %+v", name, op)
		}
	}
	for cut := 0; cut < len(data); cut += 1 + len(data)/50 {
		if got := records(slices.Collect(rawRecords(data[:cut:cut]))).operations(); !slices.Equal(got, raw[:len(got)]) {
			t.Errorf("%s: its first %d bytes give other records", name, cut)
		}
	}
}

func TestTheLauncherCompilesWithoutWarnings(t *testing.T) {
	must(t, "cc", "-O2", "-c", "-o", os.DevNull, "-Wall", "-Wextra", "-Werror", "-I../../live/cuda", "bundle/launcher.c")
}

func TestADeliveryAfterItsWatermarkIsLate(t *testing.T) {
	d := deliveries{calls: map[uint64]int64{}}
	d.add(&activity.Batch{Watermark: 20, Calls: []activity.Call{{Correlation: 1, Start: 5}, {Correlation: 2, Start: 10}}, Ops: []activity.Op{{Correlation: 1}}})
	d.add(&activity.Batch{Watermark: 40, Calls: []activity.Call{{Correlation: 3, Start: 30}}, Ops: []activity.Op{{Correlation: 2}, {Correlation: 3}}})
	if got := d.late(); got != 1 {
		t.Errorf("%d are late, want 1", got)
	}
}
