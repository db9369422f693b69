//go:build linux && cgo

package main

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/internal/cmd/demo/example"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

const beMain = "INFERENCE_TEST_BE_MAIN"

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv(beMain) != "" {
		main()
		return
	}
	m.Run()
}

// A session is the service, with a backend to itself.
type session struct {
	*example.Service
	backend *otlptest.Receiver
	log     bytes.Buffer // safe to read after finish
}

func startSession(t *testing.T, env []string, endpoint func(*otlptest.Receiver) string, more ...string) *session {
	backend, err := otlptest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(backend.Close)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := &session{backend: backend}
	env = append(example.WithEndpoint(env, endpoint(backend)), beMain+"=1", "GORACE=atexit_sleep_ms=0")
	if s.Service, err = example.Start(t.Context(), self, append(env, more...), &s.log); err != nil {
		t.Fatalf("%v\n%s", err, &s.log)
	}
	t.Cleanup(func() { _ = s.Stop() })
	return s
}

// finish sends requests and then SIGTERM, and returns the requests' traces.
func (s *session) finish(t *testing.T, flags ...string) []string {
	traces, err := s.Call(t.Context(), t.Output(), flags...)
	if err != nil {
		t.Error(err)
	}
	if err := s.Stop(); err != nil {
		t.Errorf("%v\n%s", err, &s.log)
	}
	return traces
}

// edges returns a trace as sorted pairs of parent and child, less any API calls that waited.
func (s *session) edges(trace string) []string {
	spans := slices.DeleteFunc(s.backend.Spans(), func(s otlptest.Span) bool { return s.TraceID != trace })
	names := map[string]string{}
	for _, span := range spans {
		names[span.SpanID] = span.Name
	}
	var edges []string
	for _, span := range spans {
		if span.Attributes.Text("gpu.activity.type") != "call" {
			edges = append(edges, names[span.ParentID]+" > "+span.Name)
		}
	}
	return slices.Sorted(slices.Values(edges))
}

func (s *session) hasMetric(name string) bool {
	return slices.ContainsFunc(s.backend.Points(), func(p otlptest.Point) bool { return p.Name == name })
}

var cpuEdges = []string{" > classify", "POST /infer > forward", "POST > POST /infer", "classify > POST"}

func TestEachRequestsTraceReachesItsKernels(t *testing.T) {
	want := append([]string{
		"forward > gpu summary", "forward > Memcpy HtoD", "forward > Memcpy DtoH",
		"forward > embed", "embed > linear", "embed > relu",
		"forward > mix", "mix > linear", "mix > relu",
		"forward > score", "score > linear", "score > softmax",
	}, cpuEdges...)
	slices.Sort(want)

	for name, endpoint := range map[string]func(*otlptest.Receiver) string{
		"gRPC": (*otlptest.Receiver).GRPCEndpoint, "HTTP": (*otlptest.Receiver).HTTPEndpoint,
	} {
		t.Run(name, func(t *testing.T) {
			s := startSession(t, cudasim.Env(t, cudasim.Config{}), endpoint)
			traces := s.finish(t, "-requests", "24", "-concurrency", "12", "-rows", "4")
			if len(traces) != 24 || s.Device != cudasim.DeviceName || s.log.Len() > 0 {
				t.Errorf("%d traces on %q, and this log:\n%s", len(traces), s.Device, &s.log)
			}
			for _, trace := range traces {
				if diff := cmp.Diff(want, s.edges(trace)); diff != "" {
					t.Fatalf("trace %s (-want +got):\n%s", trace, diff)
				}
			}
			for _, metric := range []string{"http.server.request.duration", "gpu.op.count"} {
				if !s.hasMetric(metric) {
					t.Errorf("%s did not arrive", metric)
				}
			}
		})
	}
}

func TestDeviceMetricsJoinSpansOnTheGPUsID(t *testing.T) {
	machine := cudasim.Config{Settings: cudasim.Settings{cudasim.Devices: 2}, Env: []string{"CUDA_VISIBLE_DEVICES=1"}}
	s := startSession(t, cudasim.Env(t, machine), (*otlptest.Receiver).GRPCEndpoint, "OTEL_METRIC_EXPORT_INTERVAL=50")
	for deadline := time.Now().Add(time.Minute); !s.hasMetric("hw.gpu.memory.usage") && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	s.finish(t)

	holdsTheModel := map[string]bool{}
	for _, p := range s.backend.Points() {
		if p.Name == "hw.gpu.memory.usage" {
			holdsTheModel[p.Attributes.Text("hw.id")] = p.Value > 0
		}
	}
	spans := slices.DeleteFunc(s.backend.Spans(), func(s otlptest.Span) bool { return s.Name != "linear" })
	// At shutdown the SDK cancels a collection or an export that is under way, and logs that.
	cancelled := regexp.MustCompile(`.*context canceled\n`)
	if len(spans) == 0 || cancelled.ReplaceAllString(s.log.String(), "") != "" {
		t.Fatalf("%d kernels, and this log:\n%s", len(spans), &s.log)
	}
	want := map[string]bool{spans[0].Attributes.Text("hw.id"): true, "GPU-51300000-0000-0000-0000-000000000000": false}
	if diff := cmp.Diff(want, holdsTheModel); diff != "" {
		t.Errorf("GPUs with memory in use (-want +got):\n%s", diff)
	}
}

func TestWithNoGPUTheServiceAnswersAndSaysWhy(t *testing.T) {
	for name, env := range map[string]func(*testing.T) []string{
		"this machine, with any GPU hidden": func(*testing.T) []string { return append(os.Environ(), "CUDA_VISIBLE_DEVICES=") },
		"a driver with no device": func(t *testing.T) []string {
			return cudasim.Env(t, cudasim.Config{Settings: cudasim.Settings{cudasim.Devices: 0}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSession(t, env(t), (*otlptest.Receiver).GRPCEndpoint)
			traces := s.finish(t, "-check", "-rows", "2")
			if len(traces) != 1 || !slices.Equal(s.edges(traces[0]), cpuEdges) || s.Device != "the CPU" {
				t.Errorf("on %q, traces %v have %+v", s.Device, traces, s.backend.Spans())
			}
			if !strings.Contains(s.log.String(), `there will be no GPU spans reason="otelgpu: `) {
				t.Errorf("the log is:\n%s", &s.log)
			}
			t.Log(&s.log)
		})
	}
}

// Simulated kernels compute nothing, so their answers are wrong.
func TestTheClientNoticesAWrongAnswer(t *testing.T) {
	s := startSession(t, cudasim.Env(t, cudasim.Config{}), (*otlptest.Receiver).GRPCEndpoint, "OTEL_SDK_DISABLED=true")
	var log bytes.Buffer
	if _, err := s.Call(t.Context(), &log, "-check", "-rows", "2"); err == nil || !strings.Contains(log.String(), "gave a wrong answer") {
		t.Errorf("%v\n%s", err, &log)
	}
	if s.finish(t); len(s.backend.Spans()) > 0 {
		t.Error("spans were sent under OTEL_SDK_DISABLED")
	}
}
