package spanmap

import (
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/go-otelgpu/activity"
)

func TestASamplerThinsOutStepsAndWindows(t *testing.T) {
	sampler := sdktrace.TraceIDRatioBased(0.25)
	s := newScript(t, WithSampler(sampler))
	h := s.thread(1)
	const each = 200
	for n := range int64(each) {
		at := 2 * n * sec
		h.launch(at, "unowned", at+10*us, at+20*us)
		h.scope(at+ms, "step", &activity.Scope{Step: true})
		h.launch(at+2*ms, "stepped", at+3*ms, at+4*ms)
		h.pop(at + 5*ms)
	}
	all := s.end()
	for _, name := range []string{"unowned", "stepped"} {
		if n := len(all.named(name)); n < each/8 || n > each*3/8 {
			t.Errorf("%d of %d kernels named %s have a span", n, each, name)
		}
	}
	for _, span := range all {
		if sampler.ShouldSample(sdktrace.SamplingParameters{TraceID: span.TraceID}).Decision != sdktrace.RecordAndSample {
			t.Fatalf("the sampler did not choose the trace of %s", span.Name)
		}
	}
	if stats := s.Stats(); stats.Unsampled+stats.Represented != 2*each {
		t.Errorf("got %+v", stats)
	}
}

func TestASamplerLeavesTheApplicationsDecisionsAlone(t *testing.T) {
	s := newScript(t, WithSampler(sdktrace.ParentBased(sdktrace.NeverSample())), WithParent(request(9)))
	h := s.thread(1)
	h.launch(0, "under the parent", 10*us, 20*us)
	h.do(ms, request(1))
	h.launch(2*ms, "in a request", 3*ms, 4*ms)
	h.pop(5 * ms)
	h.do(6*ms, unsampled(2), activity.Member{SpanContext: request(3)})
	h.launch(7*ms, "in a batch", 8*ms, 9*ms)
	h.pop(10 * ms)
	if kernels := s.end().ofType("kernel"); len(kernels) != 3 {
		t.Errorf("got only:\n%s", kernels)
	}
}
