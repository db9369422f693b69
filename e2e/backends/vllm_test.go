//go:build linux

package backends

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

var vllmRanks = flag.Bool("vllm-ranks", false, "start vLLM a second time, with two ranks, async scheduling and its own tracing")

// The cases share one server, which takes half a minute to start, and so run in turn.
func TestUnchangedVLLM(t *testing.T) {
	t.Parallel()
	s := startVLLM(t, harness.StartJaeger(t))
	t.Run("alone", s.testARequestAlone)
	t.Run("concurrent", s.testConcurrentRequests)
	t.Run("stalled", s.testADecodeNamesThePrefillThatStalledIt)
	t.Run("aborted", s.testAnAbortedRequest)
	t.Run("preempted", s.testPreemptedRequests)
	t.Run("stopped", s.testAllAddsUpAfterAStop)
}

// make test-vllm-ranks runs this.
func TestUnchangedVLLMWithTwoRanks(t *testing.T) {
	if !*vllmRanks {
		t.Skip("it needs -vllm-ranks, since it doubles the time that vLLM's tests take")
	}
	jaeger := harness.StartJaeger(t)
	s := startVLLM(t, jaeger, "--tensor-parallel-size=2", "--async-scheduling", "--otlp-traces-endpoint=http://"+jaeger.OTLPHTTP+"/v1/traces")
	s.ranks, s.extraSteps = 2, 1
	t.Run("alone", s.testARequestAlone)
	t.Run("beside vLLM's span", func(t *testing.T) {
		r := s.complete(t, completion{prompt: 10, output: 10})[0]
		s.read(t, r)
		trace := jaeger.Await(r.traceID, hasSpan("llm_request"))
		if ours, theirs := trace.Named("gpu decode")[0], trace.Named("llm_request")[0]; ours.ParentID != theirs.ParentID {
			t.Errorf("the decode is under %s, and vLLM's span under %s", ours.ParentID, theirs.ParentID)
		}
	})
	t.Run("concurrent", s.testConcurrentRequests)
	t.Run("stalled", s.testADecodeNamesThePrefillThatStalledIt)
	t.Run("aborted", s.testAnAbortedRequest)
	t.Run("preempted", s.testPreemptedRequests)
	t.Run("stopped", s.testAllAddsUpAfterAStop)
}

func hasSpan(name string) func(harness.Trace) error {
	return func(trace harness.Trace) error {
		if len(trace.Named(name)) == 0 {
			return fmt.Errorf("it has no span named %q", name)
		}
		return nil
	}
}

// total adds up an attribute of a phase's spans. A long phase has several, and so has each rank.
func total(trace harness.Trace, phase, attribute string) (sum int64) {
	for _, s := range trace.Named("gpu " + phase) {
		sum += s.Attributes.Int(attribute)
	}
	return sum
}

// read returns a request's trace once every token is in it. The last step of the prefill
// gives the first token of the output, so the decode has one fewer.
func (s *vllmServer) read(t *testing.T, r reply) harness.Trace {
	t.Helper()
	copies := int64(max(r.samples, 1) * s.ranks)
	trace := s.jaeger.Await(r.traceID, func(trace harness.Trace) error {
		prefill, decode := total(trace, "prefill", "gpu.batch.weight"), total(trace, "decode", "gpu.batch.weight")
		if prefill != copies*int64(r.prompt) || decode != copies*int64(r.output-1+s.extraSteps) {
			return fmt.Errorf("%+v has %d tokens of prefill and %d of decode", r.completion, prefill, decode)
		}
		return hasSpan("gateway")(trace)
	})
	for _, span := range trace.OfType("share") {
		if want := "gateway > call vLLM > " + span.Name; trace.Path(span) != want {
			t.Errorf("a span is at %s, want %s", trace.Path(span), want)
		}
		if a := span.Attributes; a.Text("gpu.label.model") != "tiny" || a.Text("gpu.label.tenant") != r.tenant {
			t.Errorf("%s of %+v has %v", span.Name, r.completion, a)
		}
	}
	return trace
}

// With the GPU to itself, a request's share is exactly the time of its kernels.
func (s *vllmServer) testARequestAlone(t *testing.T) {
	trace := s.read(t, s.complete(t, completion{prompt: 2*tokensInAStep + 10, output: 21})[0])
	for phase, c := range map[string]struct{ steps, tokens int }{"prefill": {3, 2*tokensInAStep + 10}, "decode": {20 + s.extraSteps, 20 + s.extraSteps}} {
		steps, share := total(trace, phase, "gpu.scope.count"), total(trace, phase, "gpu.batch.share_ns")
		want := int64(s.ranks * (c.steps*nanosForEachStep + c.tokens*nanosForEachToken))
		if steps != int64(s.ranks*c.steps) || share != want || len(trace.Named("gpu "+phase)) < s.ranks {
			t.Errorf("the %s has %d steps and %d ns, want %d steps on each rank and %d ns", phase, steps, share, c.steps, want)
		}
	}
}

func (s *vllmServer) testConcurrentRequests(t *testing.T) {
	const forgedID = "4bf92f3577b34da6a3ce929d0e0e4736"
	forged := "traceparent=00-" + forgedID + "-00f067aa0ba902b7-01;weight=999"
	completions := []completion{
		{prompt: 30, output: 40, tenant: "two-samples", samples: 2},
		{prompt: 20, output: 30, tenant: "chat", chat: true},
		{prompt: 50, output: 50, tenant: "untraced", bypass: http.Header{}},
		{prompt: 50, output: 50, tenant: "untraced", bypass: http.Header{"Traceparent": {"x " + forged}}},
		{prompt: 50, output: 50, tenant: "untraced", bypass: http.Header{
			"Traceparent": {"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"}, "Tracestate": {"k=v " + forged},
		}},
	}
	for i := range 8 {
		completions = append(completions, completion{prompt: 10 + 40*i, output: 60 - 5*i, tenant: fmt.Sprint("tenant-", i)})
	}
	for _, r := range s.complete(t, completions...) {
		if r.bypass == nil {
			s.read(t, r)
		}
	}
	if trace := s.jaeger.Trace(forgedID); len(trace) > 0 {
		t.Errorf("a header's text made the spans %v", trace)
	}
}

func (s *vllmServer) testADecodeNamesThePrefillThatStalledIt(t *testing.T) {
	chat := s.begin(t, completion{prompt: 12, output: 300, tenant: "chat"})
	bulk := s.complete(t, completion{prompt: 2000, output: 1, tenant: "bulk"})[0]
	if err := chat.finish(); err != nil {
		t.Fatal(err)
	}
	prefillTime := total(s.read(t, bulk), "prefill", "gpu.batch.share_ns")
	trace := s.read(t, chat)
	if stalled := total(trace, "decode", "gpu.batch.stalled_ns"); stalled < prefillTime*99/100 || stalled > prefillTime*101/100 {
		t.Errorf("the decode was stalled for %d ns by a prefill of %d ns", stalled, prefillTime)
	}
	for _, decode := range trace.Named("gpu decode") {
		for _, link := range decode.Links {
			if link.TraceID != bulk.traceID {
				continue
			}
			if a := link.Attributes; a.Text("gpu.blocker.name") != "prefill" || a.Text("gpu.label.tenant") != "bulk" {
				t.Errorf("the link to the prefill has %v", a)
			}
			// On a slow machine, the truth is that the GPU mostly waited for vLLM's Python.
			a := decode.Attributes
			explanation, isHostBound := a.Text("gpu.explanation"), a.Int("gpu.batch.idle_ns") > a.Int("gpu.batch.busy_ns")
			if !isHostBound && !strings.HasSuffix(explanation, "mostly by prefill (model=tiny, tenant=bulk)") {
				t.Errorf("the decode says %q", explanation)
			}
			for _, span := range trace {
				t.Logf("%s, %v: %s", trace.Path(span), time.Duration(span.End-span.Start), span.Attributes.Text("gpu.explanation"))
			}
			return
		}
	}
	t.Errorf("the decode has no link to the long prefill: %+v", trace.Named("gpu decode"))
}

func (s *vllmServer) testAnAbortedRequest(t *testing.T) {
	r := s.begin(t, completion{prompt: 15, output: 2000, tenant: "impatient"})
	s.complete(t, completion{prompt: 5, output: 5}) // Meanwhile it decodes.
	r.body.Close()
	trace := s.jaeger.Await(r.traceID, hasSpan("gpu decode"))
	if prefill, decode := total(trace, "prefill", "gpu.batch.weight"), total(trace, "decode", "gpu.batch.weight"); prefill == 0 || decode >= int64(s.ranks*1999) {
		t.Errorf("it has %d tokens of prefill and %d of decode", prefill, decode)
	}
}

// These prompts all fit in the cache, but not with their outputs.
func (s *vllmServer) testPreemptedRequests(t *testing.T) {
	const prompt, output = 900, 200
	var preemptions int64
	for _, r := range s.complete(t, slices.Repeat([]completion{{prompt: prompt, output: output, tenant: "crowd"}}, 4)...) {
		trace := s.jaeger.Await(r.traceID, func(trace harness.Trace) error {
			decode, recompute := total(trace, "decode", "gpu.batch.weight"), total(trace, "recompute", "gpu.batch.weight")
			// A recomputation goes over the whole prompt again, and its last step gives a token.
			times := recompute / int64(s.ranks*prompt)
			if total(trace, "prefill", "gpu.batch.weight") != int64(s.ranks*prompt) || decode < int64(s.ranks)*(output-1-times) {
				return fmt.Errorf("it has %d tokens of decode and %d of recomputation", decode, recompute)
			}
			return nil
		})
		preemptions += total(trace, "recompute", "gpu.batch.weight") / int64(s.ranks*prompt)
	}
	if preemptions == 0 {
		t.Error("no request shows a recomputation")
	}
}

func (s *vllmServer) testAllAddsUpAfterAStop(t *testing.T) {
	last := s.complete(t, completion{prompt: 40, output: 10, tenant: "last"})[0]
	s.stop()
	s.read(t, last)

	var report struct {
		Devices []struct {
			Busy int64 `json:"busy_ns"`
		}
		Usage []struct {
			Labels map[string]string
			Time   int64 `json:"time_ns"`
		}
		Anomalies map[string]int64
	}
	if err := json.Unmarshal(readFile(t, s.report), &report); err != nil {
		t.Fatal(err)
	}
	if len(report.Devices) != s.ranks || len(report.Anomalies) > 0 {
		t.Errorf("the report has %d devices, and the anomalies %v", len(report.Devices), report.Anomalies)
	}
	var busy, used int64
	for _, device := range report.Devices {
		busy += device.Busy
	}
	usage := map[string]int64{} // by tenant
	for _, row := range report.Usage {
		used += row.Time
		if row.Labels["model"] == "tiny" { // vLLM warms up outside any step.
			usage[row.Labels["tenant"]] += row.Time
		}
	}
	if used != busy {
		t.Errorf("the usage adds up to %d ns, and the GPUs were busy for %d ns", used, busy)
	}
	// The three untraced requests pay for their tokens, and for at most the whole of their steps.
	least := int64(s.ranks * 3 * (50 + 49) * nanosForEachToken)
	most := least + int64(s.ranks*3*53*(nanosForEachStep+nanosForEachToken))
	if usage["untraced"] < least || usage["untraced"] > most {
		t.Errorf("the untraced requests were charged %d ns, want %d to %d", usage["untraced"], least, most)
	}
	delete(usage, "untraced")

	spans, err := otlptest.ReadLines(bytes.NewReader(readFile(t, s.output)))
	if err != nil {
		t.Fatal(err)
	}
	shares := map[string]int64{}
	for _, span := range harness.Trace(spans).OfType("share") {
		shares[span.Attributes.Text("gpu.label.tenant")] += span.Attributes.Int("gpu.batch.share_ns")
	}
	// Each of the two rounds to whole nanoseconds, in its own way.
	if diff := cmp.Diff(usage, shares, cmp.Comparer(func(a, b int64) bool { return max(a-b, b-a) < 10_000 })); diff != "" {
		t.Errorf("the tenants' time differs (-usage +spans):\n%s", diff)
	}
	if strings.Contains(string(readFile(t, s.output)), promptWord) {
		t.Error("a prompt, or baggage that is not allowed, is in the spans")
	}
	if messages := s.messages(); strings.Contains(messages, "otelgpu: warning") || strings.Contains(messages, "otelgpu: the plug-in") {
		t.Error("otelgpu warned")
	}
}
