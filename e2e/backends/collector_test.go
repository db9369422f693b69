package backends

import (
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
