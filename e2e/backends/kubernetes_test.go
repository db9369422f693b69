//go:build linux

package backends

import (
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// oneStepOfVLLM loads plug-ins as vLLM does, and prefills one request on the stand-in for its classes.
const oneStepOfVLLM = `
import ctypes, importlib.metadata, sys, stand_in
gpu = ctypes.CDLL("libcuda.so.1")
gpu.cuInit(0)
vllm = stand_in.install([])
for plugin in importlib.metadata.entry_points(group="vllm.general_plugins"):
    plugin.load()()
scheduler, worker = vllm.Scheduler(), vllm.WorkerWrapperBase()
worker.init_worker()
scheduler.requests["a"] = stand_in.Request(7, {"traceparent": sys.argv[1]})
worker.execute_model(scheduler.schedule({"a": 7}))
gpu.cudasim_kernel(b"sampling_kernel", ctypes.c_uint64(5000), 0)
worker.sample_tokens(None)
`

// There is no cluster here, so each container is a process, and the volume is a folder.
func TestVLLMManifest(t *testing.T) {
	t.Parallel()
	python := filepath.Join(testenv.Fetched(t, "python"), "bin", "python")
	type container struct {
		Args   []string
		Env    []struct{ Name, Value string }
		Mounts []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
	type pod struct {
		First      []container `yaml:"initContainers"`
		Containers []container
	}
	var deployment struct {
		Spec struct{ Template struct{ Spec pod } }
	}
	readYAML(t, "kubernetes-vllm.yaml", &deployment)
	spec := deployment.Spec.Template.Spec

	jaeger := harness.StartJaeger(t)
	volume := t.TempDir()
	machine := harness.Env(t, cudasim.Config{Env: []string{"OTEL_METRICS_EXPORTER=none"}}, jaeger.OTLP)
	local := func(c container) (args, env []string) {
		replacer := strings.NewReplacer(c.Mounts[0].Path+"/", volume+"/", "otel-collector:4317", jaeger.OTLP, "$(POD_NAME)", "pod-7")
		for _, arg := range c.Args {
			args = append(args, replacer.Replace(arg))
		}
		for _, v := range c.Env {
			env = append(env, v.Name+"="+replacer.Replace(v.Value))
		}
		return args, slices.Concat(machine, env)
	}
	otelgpu := harness.Program(t, "cmd/otelgpu")

	args, env := local(spec.First[0])
	library := exec.CommandContext(t.Context(), otelgpu, args...)
	library.Env = env
	harness.Output(t, library)

	args, env = local(spec.First[1])
	agent := startProgram(t, env, append([]string{otelgpu}, args...)...)
	agent.await(func() bool { return strings.Contains(agent.messages(), "listening at") })

	const traceID = "0af7651916cd43dd8448eb211c80319c"
	server := exec.CommandContext(t.Context(), python, "-B", "-c", oneStepOfVLLM, "00-"+traceID+"-b7ad6b7169203331-01")
	_, server.Env = local(spec.Containers[0])
	server.Dir = filepath.Join(testenv.Root(), "python", "tests")
	harness.Output(t, server)

	prefill := jaeger.Await(traceID, func(trace harness.Trace) error {
		if len(trace.OfType("share")) == 0 {
			return errors.New("it has no share of the step")
		}
		return nil
	}).OfType("share")[0]
	if a := prefill.Attributes; a.Int("gpu.batch.weight") != 7 || a.Int("gpu.batch.share_ns") != 5000 {
		t.Errorf("the prefill has %v", a)
	}
	if r := prefill.Resource; r.Text("service.name") != "vllm" || !strings.HasPrefix(r.Text("service.instance.id"), "pod-7/") {
		t.Errorf("the resource has %v", r)
	}
}
