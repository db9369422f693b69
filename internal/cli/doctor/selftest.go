package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/go-otelgpu/internal/live/workload"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// The self-test's checks, beside its scenarios.
const (
	checkSelfTest = "self-test" // getting ready
	checkAccounts = "accounts"
	checkCost     = "cost"
)

const (
	remedySelfTest = remedyLibrary + "; if that fails too, report a bug with the output of otelgpu doctor --self-test --json"
	remedyGPU      = "check with nvidia-smi that the GPU has free memory and is not in exclusive use, or choose another with CUDA_VISIBLE_DEVICES"
)

// selfTest starts a new child after a scenario that killed one.
func (e *examination) selfTest(ctx context.Context) {
	var left []string
	for _, s := range scenarios {
		left = append(left, s.name)
	}
	for {
		result := e.runChild(ctx, append([]string{jobSelfTest}, left...))
		e.add(result.findings...)
		if find(result.findings, checkSelfTest).Status == Failed || ctx.Err() != nil {
			return
		}
		fatal := slices.Index(left, result.diedIn)
		if fatal < 0 {
			break
		}
		left = left[fatal+1:]
	}
	// The cost of no tracing needs a process that CUPTI has never been in.
	e.add(e.runChild(ctx, []string{jobCost}).findings...)
}

// A bench is a GPU under the tracer that a service would use.
type bench struct {
	*workload.GPU
	tracer *otelgpu.Tracer
	spans  *spanStore

	requests []*request // of the current scenario
	unowned  uint64     // operations that were launched outside any scope on purpose
}

// runScenarios starts tracing before CUDA, as a service does.
func runScenarios(r reporter, names []string) {
	b := &bench{spans: new(spanStore)}
	var err error
	r.begin(checkSelfTest, "starting the tracer", remedySelfTest)
	b.tracer, err = otelgpu.Start(context.Background(), otelgpu.WithSpanExporter(b.spans), otelgpu.WithDetail(otelgpu.DetailAll))
	if err != nil {
		r.report(failed(checkSelfTest, err.Error(), remedySelfTest))
		return
	}
	r.begin(checkSelfTest, "loading the test kernels", remedySelfTest)
	if b.GPU, err = workload.Open(0); err != nil {
		r.report(failed(checkSelfTest, "the test kernels cannot run on GPU 0: "+err.Error(), remedyGPU))
		return
	}
	if err := b.flush(); err != nil {
		r.report(failed(checkSelfTest, err.Error(), remedySelfTest))
		return
	}
	b.unowned = b.tracer.Stats().Drops[string(anomaly.Unowned)] // what it takes to load a kernel is up to the driver
	r.report(passed(checkSelfTest, "tracing known work on GPU 0, "+b.Device.Name))

	for _, s := range scenarios {
		if slices.Contains(names, s.name) {
			r.begin(s.name, "tracing "+s.about, remedySelfTest)
			r.report(b.play(s))
		}
	}
	r.begin(checkAccounts, "stopping the tracer", remedySelfTest)
	r.report(b.settleAccounts())
}

// play runs a scenario, and holds each of its requests' spans to what was launched.
func (b *bench) play(s scenario) Finding {
	b.requests = nil
	began := time.Now()
	checkSpans, err := s.run(b)
	if err == nil {
		err = b.flush()
	}
	if err != nil {
		return failed(s.name, fmt.Sprintf("tracing %s failed: %v", s.about, err), remedySelfTest)
	}
	spans := b.spans.take()
	expected, observed := opCounts{}, opCounts{}
	for _, q := range b.requests {
		q.expectations(expected)
	}
	observe(observed, spans, b.requests, b.Device, began, time.Now())
	if differences := expected.differences(observed); len(differences) > 0 {
		f := failed(s.name, "the spans of "+s.about+" are not what was launched", remedySelfTest, differences...)
		f.Expected, f.Observed = expected.String(), observed.String()
		return f
	}
	if checkSpans != nil {
		return checkSpans(spans)
	}
	return passed(s.name, fmt.Sprintf("%s: %s, each under the right parent", s.about, observed))
}

func (b *bench) flush() error {
	ctx, cancel := patientContext()
	defer cancel()
	return b.tracer.Flush(ctx)
}

func (b *bench) settleAccounts() Finding {
	ctx, cancel := patientContext()
	defer cancel()
	err := b.tracer.Shutdown(ctx)
	stats := b.tracer.Stats()
	ops, spans := stats.Operations, stats.Spans
	unowned := stats.Drops[string(anomaly.Unowned)]
	if unowned == b.unowned {
		delete(stats.Drops, string(anomaly.Unowned))
	}
	f := passed(checkAccounts, fmt.Sprintf("%d operations: %d in spans, %d unsampled, %d outside any scope, %d lost; %d of %d spans delivered",
		ops.Seen, ops.Represented, ops.Unsampled, unowned, ops.Dropped-unowned+ops.Pending, spans.Delivered, spans.Made))
	remedy := remedySelfTest
	for _, row := range anomaly.Rows() {
		dropped := stats.Drops[string(row.Reason)]
		if n := dropped + stats.Anomalies[string(row.Reason)]; n > 0 {
			f.Details = append(f.Details, fmt.Sprintf("%s (%d %s): %s", row.Reason, n, row.Unit, row.Cause))
		}
		if dropped > 0 && row.Reason != anomaly.Unowned {
			remedy = row.Remedy
		}
	}
	switch {
	case err != nil:
		f.Status, f.Cause, f.Remedy = Failed, err.Error(), remedy
	case len(stats.Drops) > 0 || ops.Seen == 0 || ops.Seen != ops.Represented+ops.Unsampled+b.unowned || spans.Delivered != spans.Made:
		f.Status, f.Cause, f.Remedy = Failed, "the tracer lost work, or did not see it", remedy
		f.Expected = fmt.Sprintf("%d operations outside any scope, no loss of any kind, and every span delivered", b.unowned)
	}
	return f
}

// startSpan stands for the application's instrumentation.
func startSpan(ctx context.Context, sampler sdktrace.Sampler) context.Context {
	ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler)).Tracer("self-test").Start(ctx, "request")
	span.End()
	return ctx
}
