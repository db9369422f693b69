package backends

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func kernelsOf(d time.Duration) cudasim.Config {
	return cudasim.Config{Settings: cudasim.Settings{cudasim.KernelNanos: int64(d)}}
}

func writeConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// tap returns a configuration that makes an agent copy its traces to a receiver.
func tap(t *testing.T) (config string, receiver *otlptest.Receiver) {
	receiver, err := otlptest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(receiver.Close)
	return writeConfig(t, fmt.Sprintf(`
exporters:
  otlp_grpc/tap: {endpoint: %q, tls: {insecure: true}, compression: none}
service: {pipelines: {traces: {exporters: [otlp_grpc/gateway, otlp_grpc/tap]}}}
`, receiver.GRPCEndpoint())), receiver
}

// verdict applies the policies of tail-sampling.yaml to a whole trace.
func verdict(trace harness.Trace) string {
	first, last := trace[0].Start, trace[0].End
	for _, span := range trace {
		first, last = min(first, span.Start), max(last, span.End)
	}
	switch {
	case time.Duration(last-first) > time.Second:
		return "slow"
	case time.Duration(trace.OfType("summary")[0].Attributes.Int("gpu.summary.blocked_ns")) >= 10*time.Millisecond:
		return "blocked"
	}
	return "dropped"
}

// The services keep running, so each span takes as long to arrive as it would in
// production. A busy machine can make any request slow; a copy of all traces tells.
func TestTailSamplingKeepsSlowAndBlockedRequestsWhole(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)
	gateway := harness.StartCollector(t, []string{"JAEGER_ENDPOINT=" + jaeger.OTLP, "OTHERS_PERCENT=0"},
		harness.Config("to-jaeger.yaml"), harness.Config("tail-sampling.yaml"))
	tapConfig, all := tap(t)
	agent := harness.StartCollector(t, []string{"GATEWAY_ENDPOINT=" + gateway.OTLP}, harness.Config("agent.yaml"), tapConfig)

	quick := harness.StartInference(t, cudasim.Config{}, agent.OTLP)
	contended := harness.StartInference(t, kernelsOf(10*time.Millisecond), agent.OTLP)
	slow := harness.StartInference(t, kernelsOf(400*time.Millisecond), agent.OTLP)
	// Traces are decided in the order in which they began, and the last one is kept.
	ids := slices.Concat(quick.Call("-requests", "10"), contended.Call("-requests", "16", "-concurrency", "3", "-rows", "1"), slow.Call())

	verdicts := map[string]int{}
	for _, id := range slices.Backward(ids) {
		var sent harness.Trace
		harness.Eventually(t, func() error {
			sent = harness.Trace(all.Spans()).Where(func(s harness.Span) bool { return s.TraceID == id })
			return wholeRequest(sent)
		})
		verdicts[verdict(sent)]++
		if verdict(sent) != "dropped" {
			jaeger.Await(id, wholeRequest)
		} else if kept := jaeger.Trace(id); len(kept) > 0 {
			t.Errorf("trace %s was neither slow nor blocked, but %d of its spans were kept", id, len(kept))
		}
	}
	if t.Log(verdicts); len(verdicts) != 3 {
		t.Error("the traffic did not try every policy")
	}
}

func TestTailSamplingKeepsMembersThatWaitedAndNoWindows(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)
	gateway := harness.StartCollector(t, []string{"JAEGER_ENDPOINT=" + jaeger.OTLP, "OTHERS_PERCENT=0", "DECISION_WAIT=2s", "SLOW_MS=800"},
		harness.Config("to-jaeger.yaml"), harness.Config("tail-sampling.yaml"))

	began, events := time.Now().Add(-time.Minute).UnixMicro(), []string{}
	launch := func(fromMillis, toMillis int64, name string) {
		const event = `{"ph":"X","cat":%q,"name":%q,"pid":%d,"tid":7,"ts":%d,"dur":%d,"args":{"correlation":%d,"device":0,"stream":7}}`
		at, id := began+1000*fromMillis, len(events)+1
		events = append(events, fmt.Sprintf(event, "user_annotation", name, 1, at, 3, 0),
			fmt.Sprintf(event, "cuda_runtime", "cudaLaunchKernel", 1, at+1, 1, id),
			fmt.Sprintf(event, "kernel", "k", 0, at+2, 1000*(toMillis-fromMillis)-2, id))
	}
	member := func(n int, parameters string) string {
		return fmt.Sprintf(" traceparent=00-%032x-%016x-01;%s", n, n, parameters)
	}
	launch(0, 1100, "in a window")
	for at := int64(2000); at < 5000; at += 50 {
		launch(at, at+49, "step traceparent=none;phase=decode") // Most of these merge into totals.
	}
	launch(6000, 6001, "step"+member(1, "phase=decode"))
	launch(6001, 6050, "step"+member(2, "phase=decode")+member(3, "phase=prefill;weight=999"))
	launch(6050, 6051, "step"+member(1, "phase=decode"))

	cmd := exec.CommandContext(t.Context(), harness.Program(t, "cmd/otelgpu"), "import", "--endpoint=http://"+gateway.OTLP, "--output=-", "-")
	cmd.Env, cmd.Stdin = []string{}, strings.NewReader(`{"schemaVersion":1,"traceEvents":[`+strings.Join(events, ",")+"]}")
	sent, err := otlptest.ReadLines(bytes.NewReader(harness.Output(t, cmd)))
	if err != nil {
		t.Fatal(err)
	}
	var traces []string
	long := map[string]bool{}
	for _, s := range sent {
		if traces = append(traces, s.TraceID); time.Duration(s.End-s.Start) > 800*time.Millisecond {
			long[s.Attributes.Text("gpu.scope.kind")] = true
		}
	}
	if !long["window"] || !long["batch"] {
		t.Fatalf("only these kinds of scope are long enough to seem slow: %v", long)
	}
	// Traces are decided in the order in which they came, and the roll-ups came last.
	blocked, stalled := fmt.Sprintf("%032x", 1), fmt.Sprintf("%032x", 2)
	for _, id := range []string{blocked, stalled} {
		jaeger.Await(id, func(kept harness.Trace) error {
			if len(kept.OfType("share")) == 0 {
				return errors.New("it has no share")
			}
			return nil
		})
	}
	for _, id := range slices.Compact(traces) {
		if kept := jaeger.Trace(id); len(kept) > 0 && id != blocked && id != stalled {
			t.Errorf("a trace that did not wait was kept: %+v", kept[0])
		}
	}
}

func TestThePersistentQueueOutlastsJaegerAndACrash(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)
	collector := harness.StartCollector(t, []string{"JAEGER_ENDPOINT=" + jaeger.OTLP}, harness.Config("to-jaeger.yaml"))
	// Each service has gone when this returns, so only the Collector has its spans.
	send := func() []string {
		service := harness.StartInference(t, cudasim.Config{}, collector.OTLP)
		defer service.Stop()
		return service.Call("-requests", "12", "-concurrency", "4", "-rows", "1")
	}
	for _, id := range send() {
		jaeger.Await(id, wholeRequest)
	}

	jaeger.Kill()
	beforeCrash := send()
	collector.Kill()
	collector.Start()
	afterCrash := send()
	jaeger.Start()

	for _, id := range slices.Concat(beforeCrash, afterCrash) {
		// A queue delivers at least once.
		jaeger.Await(id, func(trace harness.Trace) error {
			slices.SortFunc(trace, func(a, b harness.Span) int { return strings.Compare(a.SpanID, b.SpanID) })
			return wholeRequest(slices.CompactFunc(trace, func(a, b harness.Span) bool { return a.SpanID == b.SpanID }))
		})
	}
}

// Tail sampling lets a trace go all at once, and Jaeger refuses a request over 4 MiB.
func TestALargeTraceSurvivesTailSampling(t *testing.T) {
	t.Parallel()
	path := testenv.Corpus(t, "recordings", "kineto", "a100-ddp-nccl.json.gz")
	jaeger := harness.StartJaeger(t)
	gateway := harness.StartCollector(t, []string{"JAEGER_ENDPOINT=" + jaeger.OTLP, "SLOW_MS=1", "DECISION_WAIT=5s"},
		harness.Config("to-jaeger.yaml"), harness.Config("tail-sampling.yaml"))

	const id = "20000000000000000000000000000001"
	cmd := exec.CommandContext(t.Context(), harness.Program(t, "cmd/otelgpu"), "import", path, "--detail=all",
		"--traceparent=00-"+id+"-b7ad6b7169203331-01", "--endpoint=http://"+gateway.OTLP, "--output=-")
	cmd.Env = []string{}
	sent := strings.Count(string(harness.Output(t, cmd)), `"startTimeUnixNano"`)
	harness.Eventually(t, func() error {
		if n := jaeger.SpanCount(id); n != sent || n == 0 {
			return fmt.Errorf("%d spans of %d arrived", n, sent)
		}
		return nil
	})
}
