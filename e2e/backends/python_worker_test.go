package backends

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func TestOneTraceCrossesGatewayWorkerAndGPU(t *testing.T) {
	t.Parallel()
	python := filepath.Join(testenv.Fetched(t, "python"), "bin", "python")
	jaeger := harness.StartJaeger(t)
	// Kernels are slow enough for the requests to overlap in the worker.
	machine := cudasim.Config{
		Settings: cudasim.Settings{cudasim.KernelNanos: 5e6, cudasim.Shuffle: 4},
		Env:      []string{"OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_METRICS_EXPORTER=none", "PYTHONDONTWRITEBYTECODE=1"},
	}
	cmd := exec.CommandContext(t.Context(), harness.Program(t, "cmd/otelgpu"), "run", "--",
		harness.Program(t, "examples/python-worker"), "-addr=127.0.0.1:0", "-requests=32",
		python, filepath.Join(testenv.Root(), "examples", "python-worker", "worker.py"))
	cmd.Env = harness.Env(t, machine, jaeger.OTLPHTTP)
	out, err := cmd.CombinedOutput()
	requests := regexp.MustCompile(`trace (\w+): (\d+) tokens`).FindAllStringSubmatch(string(out), -1)
	if err != nil || len(requests) != 32 {
		t.Fatalf("the gateway made %d requests (%v):\n%s", len(requests), err, out)
	}

	const gateway, client = "POST /generate", "POST /generate > POST"
	const worker, scope = client + " > generate", client + " > generate > forward"
	whole := harness.HasPaths(gateway, client, worker, scope, scope+" > gpu summary",
		scope+" > attention", scope+" > attention > attention_kernel", scope+" > mlp", scope+" > mlp > mlp_kernel")
	for _, request := range requests {
		id, tokens := request[1], request[2]
		trace := jaeger.Await(id, whole)
		// A kernel has a block for each token, and no two requests have as many.
		for _, kernel := range trace.OfType("kernel") {
			if grid := kernel.Attributes.Text("gpu.kernel.grid"); grid != tokens+",1,1" {
				t.Errorf("the request for %s tokens has a kernel with the grid %s", tokens, grid)
			}
		}
		for _, s := range trace {
			if service := s.Resource.Text("service.name"); (service == "worker") != strings.HasPrefix(trace.Path(s), worker) {
				t.Errorf("%s belongs to the service %s", trace.Path(s), service)
			}
		}
	}
}
