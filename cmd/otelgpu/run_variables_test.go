//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

func TestRunStartsTheCommandDespiteBadVariables(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	receiver := m.startReceiver()
	bad := []string{
		"OTEL_EXPORTER_OTLP_TIMEOUT=10s", "OTEL_EXPORTER_OTLP_COMPRESSION=zstd", "OTEL_EXPORTER_OTLP_HEADERS=Bearer hunter2",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=ftp://me:hunter2@127.0.0.1", "OTEL_METRIC_EXPORT_INTERVAL=1m",
		"OTEL_SPAN_LINK_COUNT_LIMIT=-1", "OTELGPU_DETAIL=off", "OTELGPU_RATE_LIMIT=fast",
	}
	m.env = slices.Concat(m.env, bad, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.GRPCEndpoint()})
	messages := succeed(t, m.otelgpu("run", m.program, "kernel k"))
	for _, variable := range bad {
		if name, _, _ := strings.Cut(variable, "="); strings.Count(messages, name+" is ignored") != 1 {
			t.Errorf("there is not one warning of %s", name)
		}
	}
	if t.Failed() || strings.Contains(messages, "hunter2") || strings.Count(messages, "\n") != len(bad)+1 {
		t.Errorf("the messages are:\n%s", messages)
	}
	liveSpans(receiver.Spans()).wantPaths(t, "kernel", "gpu window > k")
}

func TestRunSendsTheSignalsThatAreSelected(t *testing.T) {
	for name, c := range map[string]struct {
		variable                 string
		explicit, spans, metrics bool
	}{
		"no traces":               {"OTEL_TRACES_EXPORTER=none", false, false, true},
		"no traces, but a flag":   {"OTEL_TRACES_EXPORTER=none", true, true, true},
		"no metrics, with a flag": {"OTEL_METRICS_EXPORTER=none", true, true, false},
		"metrics by another way":  {"OTEL_METRICS_EXPORTER=prometheus", false, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			receiver := m.startReceiver()
			m.env = append(m.env, c.variable, "OTEL_EXPORTER_OTLP_ENDPOINT="+receiver.GRPCEndpoint())
			args := []string{"run", m.program, "kernel k"}
			if c.explicit {
				args = slices.Insert(args, 1, "--endpoint", receiver.GRPCEndpoint())
			}
			receiver.SetFaults(otlptest.Faults{Code: codes.Unavailable, Times: 2}) // Both signals are retried.
			succeed(t, m.otelgpu(args...))
			counted := slices.ContainsFunc(receiver.Points(), func(p otlptest.Point) bool { return p.Name == "gpu.op.count" && p.Value == 1 })
			if spans := len(receiver.Spans()); (spans > 0) != c.spans || counted != c.metrics {
				t.Errorf("%d spans and %d points arrived", spans, len(receiver.Points()))
			}
		})
	}
}
