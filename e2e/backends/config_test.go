package backends

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// validate has the Collector or Jaeger check configurations, which connects to nothing.
// Each variable must be one that they read.
func validate(t *testing.T, program string, env map[string]string, configs ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, "validate")
	cmd.Env = []string{}
	var text string
	for _, config := range configs {
		cmd.Args = append(cmd.Args, "--config="+config)
		text += string(readFile(t, config))
	}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
		if !strings.Contains(text, "${env:"+name+":-") {
			t.Errorf("%v do not read %s", configs, name)
		}
	}
	harness.Output(t, cmd)
}

func readYAML(t *testing.T, name string, into any) {
	t.Helper()
	if err := yaml.Unmarshal(readFile(t, harness.Config(name)), into); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
}

// mounted turns a container's --config flags into paths in the checkout.
func mounted(flags []string) (paths []string) {
	for _, flag := range flags {
		paths = append(paths, harness.Config(strings.TrimPrefix(flag, "--config=/config/")))
	}
	return paths
}

func TestEveryFileIsYAML(t *testing.T) {
	t.Parallel()
	err := fs.WalkDir(os.DirFS(harness.Config(".")), ".", func(name string, _ fs.DirEntry, err error) error {
		if filepath.Ext(name) == ".yaml" {
			readYAML(t, name, new(map[string]any))
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

func TestConfigurationsAreValidWithNoVariableSet(t *testing.T) {
	t.Parallel()
	validate(t, harness.JaegerProgram(t), nil, harness.Config("jaeger.yaml"))
	for _, name := range []string{"agent.yaml", "to-jaeger.yaml", "to-tempo.yaml"} {
		validate(t, harness.CollectorProgram(t), nil, harness.Config(name))
		validate(t, harness.CollectorProgram(t), nil, harness.Config(name), harness.Config("tail-sampling.yaml"))
	}
}

// Our Collector has no load-balancing exporter, so the OTLP exporter that it wraps stands in.
func TestTheFleetIsValidButForItsLoadBalancer(t *testing.T) {
	t.Parallel()
	var fleet struct {
		Exporters struct {
			LoadBalancing struct{ Protocol struct{ OTLP map[string]any } } `yaml:"load_balancing"`
		}
		Service map[string]any
	}
	readYAML(t, "fleet.yaml", &fleet)
	wrapped := fleet.Exporters.LoadBalancing.Protocol.OTLP
	wrapped["endpoint"] = "localhost:4317"
	text, err := yaml.Marshal(map[string]any{"exporters": map[string]any{"load_balancing": wrapped}, "service": fleet.Service})
	if err != nil {
		t.Fatal(err)
	}
	standIn := writeConfig(t, strings.ReplaceAll(string(text), "load_balancing", "otlp_grpc/balanced"))
	validate(t, harness.CollectorProgram(t), nil, harness.Config("agent.yaml"), standIn)
}

func TestTheComposeFileGivesValidConfigurations(t *testing.T) {
	t.Parallel()
	compose := filepath.Join(testenv.Fetched(t, "docker-compose"), "bin", "docker-compose")
	cmd := exec.CommandContext(t.Context(), compose, "--file", harness.Config("compose.yaml"), "config", "--format=json")
	cmd.Env = []string{"HOME=" + t.TempDir(), "DOCKER_HOST=unix://" + filepath.Join(t.TempDir(), "no-engine")}
	var project struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Volumes     []struct{ Type, Source string }
		}
	}
	if err := json.Unmarshal(harness.Output(t, cmd), &project); err != nil {
		t.Fatal(err)
	}

	for name, service := range project.Services {
		var files []string
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				files = append(files, volume.Source)
			}
		}
		for _, flag := range service.Command {
			if _, file, ok := strings.Cut(flag, "=/config/"); ok {
				files = append(files, harness.Config(file))
			}
		}
		for _, file := range files {
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	collector, jaeger := project.Services["collector"], project.Services["jaeger"]
	validate(t, harness.CollectorProgram(t), collector.Environment, mounted(collector.Command)...)
	validate(t, harness.JaegerProgram(t), jaeger.Environment, mounted(jaeger.Command)...)
}

func TestTheSidecarGetsAValidConfiguration(t *testing.T) {
	t.Parallel()
	type pod struct {
		Sidecars []struct {
			Args []string
			Env  []struct{ Name, Value string }
		} `yaml:"initContainers"`
	}
	var deployment struct {
		Spec struct{ Template struct{ Spec pod } }
	}
	readYAML(t, "kubernetes-sidecar.yaml", &deployment)
	sidecar := deployment.Spec.Template.Spec.Sidecars[0]
	env := map[string]string{}
	for _, v := range sidecar.Env {
		env[v.Name] = v.Value
	}
	validate(t, harness.CollectorProgram(t), env, mounted(sidecar.Args)...)
}
