//go:build cgo && linux && (amd64 || arm64)

package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// library compiles a file of testdata, with a macro, into a new folder.
func library(t *testing.T, source, macro, name string) string {
	t.Helper()
	return testenv.Compile(t, name, "-shared", "-fPIC", "-D"+macro, filepath.Join("testdata", source))
}

func libraryPath(folders ...string) string { return "LD_LIBRARY_PATH=" + strings.Join(folders, ":") }

// link makes a link to target, at a path below a new folder, which it returns.
func link(t *testing.T, target, below string) string {
	t.Helper()
	root := t.TempDir()
	path := filepath.Join(root, below)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(target, path)); err != nil {
		t.Fatal(err)
	}
	return root
}

func TestASoundMachine(t *testing.T) {
	t.Parallel()
	libs := cudasim.ForTest(t, cudasim.Config{Settings: cudasim.Settings{cudasim.Devices: 2}})
	backend := receiver(t)
	r := examine(t, libs.Env, arguments{Endpoint: backend.HTTPEndpoint()})
	if got := len(withStatus(r.Findings, OK)); got != 10 || len(r.Findings) != got {
		t.Errorf("%d of %d checks are OK, want all of 10", got, len(r.Findings))
	}
	want(t, r, checkDriver, OK, libs.Dir, "12.9")
	want(t, r, checkDevices, OK, "2 visible", "1: "+cudasim.DeviceName)
	want(t, r, checkLibrary, OK, libs.CUPTI+" (LD_LIBRARY_PATH)")
	if !r.Simulated || !strings.Contains(r.Verdict(), "simulator") {
		t.Errorf("the verdict hides the simulator: %s", r.Verdict())
	}
	if len(backend.Requests()) != 1 || len(backend.Spans()) != 0 {
		t.Errorf("the backend got %d requests and %d spans, want one with none", len(backend.Requests()), len(backend.Spans()))
	}
}

func TestEachFaultHasItsCauseAndRemedy(t *testing.T) {
	t.Parallel()
	type (
		config   = cudasim.Config
		settings = cudasim.Settings
	)
	env := func(variable string) config { return config{Env: []string{variable}} }
	for name, c := range map[string]struct {
		config config
		check  string
		status Status
		says   string
	}{
		"stub driver":     {config{Settings: settings{cudasim.StubDriver: 1}}, checkDriver, Failed, "stubs folder"},
		"no GPU":          {config{Settings: settings{cudasim.Devices: 0}}, checkDevices, Failed, "nvidia-smi"},
		"hidden GPU":      {env("CUDA_VISIBLE_DEVICES=7"), checkDevices, Failed, `CUDA_VISIBLE_DEVICES is "7"`},
		"wrong path":      {env("OTELGPU_CUPTI_PATH=/not/there.so"), checkLibrary, Failed, "correct OTELGPU_CUPTI_PATH"},
		"bad version":     {config{APIVersion: 130000}, checkVersion, Warning, "13.0 Update 1 or later"},
		"doubted version": {config{APIVersion: 22}, checkVersion, Warning, "may lose kernels"},
		"unknown version": {config{APIVersion: 130900}, checkVersion, Warning, "newer than"},
		"taken":           {config{Settings: settings{cudasim.Taken: 1}}, checkAttach, Failed, "another profiler"},
		"injected tool":   {env("CUDA_INJECTION64_PATH=/opt/tool.so"), checkProfilers, Failed, "/opt/tool.so"},
		"under nsys":      {env("NSYS_PROFILING_SESSION_ID=1"), checkProfilers, Warning, "Nsight Systems"},
		"NVTX tool":       {env("NVTX_INJECTION64_PATH=/not/there.so"), checkNVTX, Warning, "not there"},
		"SDK disabled":    {env("OTEL_SDK_DISABLED=true"), checkSettings, Failed, "unset OTEL_SDK_DISABLED"},
		"never sampled":   {env("OTEL_TRACES_SAMPLER=always_off"), checkSettings, Warning, "sampler"},
		"bad setting":     {env("OTELGPU_TRACE_LIMIT=many"), checkSettings, Failed, "OTELGPU_TRACE_LIMIT"},
		"bad protocol":    {env("OTEL_EXPORTER_OTLP_PROTOCOL=smoke"), checkEndpoint, Failed, "smoke"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := examine(t, cudasim.Env(t, c.config), arguments{})
			want(t, r, c.check, c.status, c.says)
			if c.status == Failed {
				wantFailed(t, r, c.check)
			} else {
				wantFailed(t, r)
			}
		})
	}
}

func TestTheAgentsVariables(t *testing.T) {
	t.Parallel()
	ours, copied := library(t, "faulty.c", "HARMLESS", injection.FileName), library(t, "faulty.c", "HARMLESS", injection.FileName)
	linked := filepath.Join(link(t, ours, injection.FileName), injection.FileName)
	missing, socket := filepath.Join(t.TempDir(), injection.FileName), filepath.Join(t.TempDir(), "socket")
	for name, c := range map[string]struct {
		cuda, nvtx, socket string
		check              string
		status             Status
		says               string
	}{
		"all three":      {ours, ours, socket, checkProfilers, OK, socket},
		"through a link": {ours, linked, socket, checkNVTX, OK, linked},
		"no library":     {missing, missing, socket, checkProfilers, Failed, "otelgpu library " + missing},
		"no socket":      {ours, ours, "", checkProfilers, Failed, "set OTELGPU_SOCKET"},
		"no NVTX":        {ours, "", socket, checkNVTX, Warning, "set NVTX_INJECTION64_PATH=" + ours},
		"two copies":     {ours, copied, socket, checkNVTX, Warning, "set NVTX_INJECTION64_PATH=" + ours},
		"only NVTX":      {"", ours, socket, checkNVTX, Warning, "unset NVTX_INJECTION64_PATH"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := []string{cudaInjection + "=" + c.cuda, nvtxInjection + "=" + c.nvtx, injection.SocketVariable + "=" + c.socket}
			r := examine(t, cudasim.Env(t, cudasim.Config{Env: env}), arguments{})
			want(t, r, c.check, c.status, c.says)
			for _, f := range r.Findings {
				if f.Check != c.check && f.Status != OK {
					t.Errorf("%s is %s too", f.Check, f.Status)
				}
			}
		})
	}
}

func TestACUPTIOfALaterMajorVersion(t *testing.T) {
	t.Parallel()
	libs := cudasim.ForTest(t, cudasim.Config{Settings: cudasim.Settings{cudasim.DriverVersion: 14000}})
	newest := link(t, libs.CUPTI, "libcupti.so.14")
	for _, path := range []string{libraryPath(libs.Dir, newest), libraryPath(libs.Dir, newest, filepath.Dir(libs.CUPTI))} {
		r := examine(t, append(libs.Env, path), arguments{})
		wantFailed(t, r)
		want(t, r, checkLibrary, OK, filepath.Join(newest, "libcupti.so.14")+" (LD_LIBRARY_PATH)")
	}
}

// skipIfInstalled is for tests that need the search to find nothing on this machine.
func skipIfInstalled(t *testing.T) {
	for _, c := range capture.Candidates("") {
		if onDisk(c) {
			t.Skipf("this machine has a CUPTI of its own, %s", c.Path)
		}
	}
}

func TestNoUsableCUPTI(t *testing.T) {
	t.Parallel()
	skipIfInstalled(t)
	r := examine(t, cudasim.Env(t, cudasim.Config{NoCUPTI: true}), arguments{SelfTest: true})
	want(t, r, checkLibrary, Failed, "no libcupti", "nvidia-cuda-cupti")
	want(t, r, checkAttach, Skipped)
	want(t, r, checkSelfTest, Skipped)

	tooNew := cudasim.Config{APIVersion: 130200, Settings: cudasim.Settings{cudasim.DriverVersion: 12040}}
	want(t, examine(t, cudasim.Env(t, tooNew), arguments{}), checkLibrary, Failed, "is for CUDA 13", "only 12.4", "update the driver")
}

func TestSaysWhereCUPTIComesFrom(t *testing.T) {
	t.Parallel()
	skipIfInstalled(t)
	for origin, place := range map[string]struct{ variable, below string }{
		"toolkit":   {"CUDA_HOME", "extras/CUPTI/lib64"},
		"conda":     {"CONDA_PREFIX", "lib"},
		"pip wheel": {"VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cuda_cupti/lib"},
	} {
		libs := cudasim.ForTest(t, cudasim.Config{NoCUPTI: true})
		root := link(t, libs.CUPTI, place.below+"/libcupti.so.12")
		r := examine(t, append(libs.Env, place.variable+"="+root), arguments{})
		want(t, r, checkLibrary, OK, filepath.Join(root, place.below, "libcupti.so.12")+" ("+origin+")")
	}
}

func TestALibraryThatKillsItsProcessIsAFinding(t *testing.T) {
	t.Parallel()
	for macro, says := range map[string]string{"CRASH": "crashed (SIGSEGV", "EXIT": "ended (exit status 0)"} {
		t.Run(macro, func(t *testing.T) {
			t.Parallel()
			libs, faulty := cudasim.ForTest(t, cudasim.Config{}), library(t, "faulty.c", macro, "libcupti.so.12")
			r := examine(t, append(libs.Env, libraryPath(libs.Dir, filepath.Dir(faulty), filepath.Dir(libs.CUPTI))), arguments{})
			wantFailed(t, r, checkLibrary)
			want(t, r, checkLibrary, Failed, says, "while loading "+faulty, `a banner \x1b[2J`, "set OTELGPU_CUPTI_PATH="+libs.CUPTI)
			want(t, r, checkEndpoint, OK)
		})
	}
}

func TestAHangIsAFinding(t *testing.T) {
	t.Parallel()
	faulty := library(t, "faulty.c", "HANG", "libcuda.so.1")
	env := append(cudasim.Env(t, cudasim.Config{}), libraryPath(filepath.Dir(faulty)))
	want(t, examine(t, env, arguments{Timeout: time.Second}), checkDriver, Failed, "hung for 1s", "--timeout")
}

func TestALibraryThatIsNotCUPTIIsPassedOver(t *testing.T) {
	t.Parallel()
	libs, empty := cudasim.ForTest(t, cudasim.Config{}), library(t, "faulty.c", "HARMLESS", "libcupti.so.12")
	r := examine(t, append(libs.Env, libraryPath(libs.Dir, filepath.Dir(empty), filepath.Dir(libs.CUPTI))), arguments{})
	wantFailed(t, r)
	want(t, r, checkLibrary, OK, libs.CUPTI, "passed over (LD_LIBRARY_PATH): "+empty+" has no cupti")
}

func TestNVIDIAsOwnLibraries(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"12.1", "12.9", "13.2"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			found, _ := filepath.Glob(filepath.Join(testenv.Fetched(t, "cuda-"+version), "targets", "*", "lib"))
			lib, stubs := found[0], filepath.Join(found[0], "stubs")
			libs := cudasim.ForTest(t, cudasim.Config{NoCUPTI: true, Settings: cudasim.Settings{cudasim.DriverVersion: 13020}})

			// Build scripts often link the stub under the driver's name.
			r := examine(t, append(libs.Env, libraryPath(link(t, filepath.Join(stubs, "libcuda.so"), "libcuda.so.1"), lib)), arguments{})
			want(t, r, checkStubs, Warning)
			want(t, r, checkDriver, Failed, "stubs/libcuda.so is the toolkit's stub")

			// The real CUPTI can do nothing with the simulated driver, and 13.2 may crash on it.
			r = examine(t, append(libs.Env, libraryPath(libs.Dir, lib, stubs)), arguments{})
			want(t, r, checkStubs, Warning, filepath.Join(stubs, "libcuda.so"))
			failures := withStatus(r.Findings, Failed)
			if len(failures) != 1 || !blamesLibrary(find(r.Findings, failures[0])) {
				t.Fatalf("%q failed, want one of CUPTI's checks", failures)
			}
			want(t, r, failures[0], Failed, lib)

			if _, err := cuda.DriverVersion(); errors.Is(err, cuda.ErrNoDriver) {
				want(t, examine(t, append(libs.Env, libraryPath(lib)), arguments{}), checkDriver, Failed, "install NVIDIA's driver")
			}
		})
	}
}

func TestCUPTIMustSuitTheGPU(t *testing.T) {
	volta, blackwell := cuda.Device{Major: 7}, cuda.Device{Major: 12}
	for _, c := range []struct {
		info   capture.Info
		device cuda.Device
		want   Status
	}{
		{capture.Info{CUPTI: 130200}, volta, Warning},
		{capture.Info{CUPTI: 28}, volta, OK},
		{capture.Info{CUPTI: 24}, blackwell, Warning},
		{capture.Info{CUPTI: 26}, blackwell, OK},
		{capture.Info{CUPTI: 18, Library: capture.Candidate{Major: 11}}, volta, Warning},
		{capture.Info{CUPTI: 18, Library: capture.Candidate{Major: 12}}, volta, OK},
	} {
		if got := assessVersion(c.info, []cuda.Device{{Major: 8}, c.device}); got.Status != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestAnEndpointThatIsDown(t *testing.T) {
	t.Parallel()
	socket := "unix:" + filepath.Join(t.TempDir(), "socket")
	r := examine(t, cudasim.Env(t, cudasim.Config{}), arguments{Endpoint: socket})
	wantFailed(t, r, checkEndpoint)
	want(t, r, checkEndpoint, Failed, "nothing listens there", "remedy: Start the backend")

	if f := assessEndpoint(otlp.Endpoint{IsDefault: true}, errors.New("down")); f.Status != Warning {
		t.Errorf("an endpoint that nobody named gave %+v", f)
	}
}
