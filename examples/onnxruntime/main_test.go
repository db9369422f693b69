//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/otelgpu/go-otelgpu/internal/cmd/demo/example"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const (
	beMain     = "ONNXRUNTIME_TEST_BE_MAIN"
	noProvider = "the CUDA provider is not available"
	noTracer   = `there will be no GPU spans reason="otelgpu: `
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv(beMain) != "" {
		main()
		return
	}
	m.Run()
}

func program(t *testing.T, env []string, library string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, "-addr", "127.0.0.1:0", "-library", library)
	cmd.Env = slices.Concat(env, []string{beMain + "=1", "GORACE=atexit_sleep_ms=0"})
	return cmd
}

// A service is the program on the CPU build of ONNX Runtime, with a backend to itself.
type service struct {
	url     string
	cmd     *exec.Cmd
	log     bytes.Buffer
	backend *otlptest.Receiver
}

func start(t *testing.T, env []string) *service {
	library := filepath.Join(testenv.Fetched(t, "onnxruntime"), "lib", "libonnxruntime.so")
	backend, err := otlptest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(backend.Close)
	s := &service{cmd: program(t, example.WithEndpoint(env, backend.GRPCEndpoint()), library), backend: backend}
	s.cmd.Stderr = &s.log
	stdout, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.cmd.Wait() })
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	match := regexp.MustCompile(`^listening on (\S+), computing on the CPU provider`).FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("the service printed %q, and then:\n%s", line, s.stop(t))
	}
	s.url = "http://" + match[1] + "/infer"
	return s
}

// stop waits for the last spans to be sent, and returns the log.
func (s *service) stop(t *testing.T) string {
	// The server would wait for a connection that was dialled and never used.
	http.DefaultClient.CloseIdleConnections()
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	if err := s.cmd.Wait(); err != nil {
		t.Errorf("%v\n%s", err, &s.log)
	}
	return s.log.String()
}

func traceID(n int) string { return fmt.Sprintf("%032x", n+1) }

func (s *service) post(t *testing.T, trace, body string) (status int, answer []byte) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url, strings.NewReader(body))
	request.Header.Set("Traceparent", "00-"+trace+"-00000000000000c1-01")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return 0, nil
	}
	defer response.Body.Close()
	answer, _ = io.ReadAll(response.Body)
	return response.StatusCode, answer
}

// classify is the model, computed without ONNX Runtime.
func classify(row []float32) []float32 {
	var scores [classes]float64
	var sum float64
	for c := range classes {
		logit := bias[c]
		for f, x := range row {
			logit += x * weights[f*classes+c]
		}
		scores[c] = math.Exp(float64(logit))
		sum += scores[c]
	}
	var probabilities []float32
	for _, score := range scores {
		probabilities = append(probabilities, float32(score/sum))
	}
	return probabilities
}

// exercise sends requests of different sizes at once, checks each answer and each
// trace's pairs of parent and child, and returns the log.
func (s *service) exercise(t *testing.T, wantEdges ...string) string {
	const requests = 16
	var clients sync.WaitGroup
	for n := range requests {
		clients.Go(func() {
			var request inferRequest
			want := inferResponse{Provider: "CPU"}
			for r := range n + 1 {
				row := []float32{float32(n) / 8, float32(r) / 4, 1 - float32(r)/8, float32(n%3) - 1}
				request.Inputs, want.Probabilities = append(request.Inputs, row), append(want.Probabilities, classify(row))
			}
			body, _ := json.Marshal(request)
			status, answer := s.post(t, traceID(n), string(body))
			var got inferResponse
			if err := json.Unmarshal(answer, &got); err != nil {
				t.Errorf("status %d: %s", status, answer)
			} else if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-5)); diff != "" {
				t.Errorf("request %d (-want +got):\n%s", n, diff)
			}
		})
	}
	clients.Wait()
	log := s.stop(t)

	names, edges := map[string]string{"00000000000000c1": "client"}, map[string][]string{}
	for _, span := range s.backend.Spans() {
		names[span.SpanID] = span.Name
	}
	for _, span := range s.backend.Spans() {
		edges[span.TraceID] = append(edges[span.TraceID], names[span.ParentID]+" > "+span.Name)
		if name := span.Resource.Text("service.name"); name != "onnxruntime" {
			t.Errorf("%s belongs to the service %q", span.Name, name)
		}
	}
	slices.Sort(wantEdges)
	for n := range requests {
		if diff := cmp.Diff(wantEdges, slices.Sorted(slices.Values(edges[traceID(n)]))); diff != "" {
			t.Fatalf("trace %d (-want +got):\n%s\n%s", n, diff, log)
		}
	}
	t.Log(log)
	return log
}

func withNoGPU() []string { return append(os.Environ(), "CUDA_VISIBLE_DEVICES=") }

func TestWithNoGPUItAnswersAndSaysWhy(t *testing.T) {
	log := start(t, withNoGPU()).exercise(t, "client > POST /infer", "POST /infer > forward")
	if !strings.Contains(log, noProvider) || !strings.Contains(log, noTracer) {
		t.Error("the log should give a reason for the provider, and one for the tracer")
	}
}

// The CPU provider launches nothing, so the scope's own span is all that otelgpu adds.
func TestOnTheSimulatorEachRunIsAScope(t *testing.T) {
	log := start(t, cudasim.Env(t, cudasim.Config{})).
		exercise(t, "client > POST /infer", "POST /infer > forward", "forward > session.Run")
	if !strings.Contains(log, noProvider) || strings.Contains(log, noTracer) || !strings.Contains(log, "no GPU work") {
		t.Error("the log should say that the provider is missing, and that the tracer started and saw no work")
	}
}

func TestBadRequestsAreExplained(t *testing.T) {
	s := start(t, withNoGPU())
	for body, want := range map[string]string{
		`{"inputs":`:                   "reading the request",
		`{}`:                           "no rows",
		`{"inputs":[[1,2,3,4],[]]}`:    "row 1 must have 4 features",
		`{"inputs":[[1,2,3,4,5]]}`:     "row 0 must have 4 features",
		`{"inputs":[[1,2,3,-3.0e38]]}`: "each within",
	} {
		if status, answer := s.post(t, traceID(0), body); status != http.StatusBadRequest || !strings.Contains(string(answer), want) {
			t.Errorf("%s gave status %d: %s", body, status, answer)
		}
	}
	s.stop(t)
}

func TestAMissingRuntimeIsExplained(t *testing.T) {
	library := filepath.Join(t.TempDir(), "libonnxruntime.so")
	out, err := program(t, withNoGPU(), library).CombinedOutput()
	if err == nil || !bytes.Contains(out, []byte("-library")) || !bytes.Contains(out, []byte(library)) {
		t.Errorf("%v: %s", err, out)
	}
}
