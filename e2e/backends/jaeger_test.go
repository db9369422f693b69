package backends

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

var operations = []string{"kernel", "memcpy", "memset"}

// oddKernels last no whole number of microseconds, so that any rounding shows.
var oddKernels = cudasim.Settings{cudasim.KernelNanos: 12_345, cudasim.BlockNanos: 7}

func TestALiveTraceRunsFromTheClientToTheKernels(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)
	truthFile := filepath.Join(t.TempDir(), "truth")
	service := harness.StartInference(t, cudasim.Config{Settings: oddKernels, TruthFile: truthFile}, jaeger.OTLP)
	ids := service.Call("-requests", "8", "-concurrency", "4")
	service.Stop()

	log, err := cudasim.ReadTruth(truthFile)
	if err != nil {
		t.Fatal(err)
	}
	truth := map[int64]cudasim.Truth{}
	for _, op := range log {
		truth[int64(op.CorrelationID)] = op
	}

	for _, id := range ids {
		trace := jaeger.Await(id, wholeRequest)
		for _, span := range trace {
			want := "inference-client"
			if strings.Contains(trace.Path(span), "POST /infer") {
				want = "inference"
			}
			if got := span.Resource.Text("service.name"); got != want {
				t.Errorf("%s belongs to the service %q", trace.Path(span), got)
			}
		}

		var busy int64
		for _, span := range trace.OfType(operations...) {
			correlation := span.Attributes.Int("gpu.correlation.id")
			op := truth[correlation]
			delete(truth, correlation) // no other trace may have it
			if span.Start != op.Start || span.End != op.End || op.Kind == cudasim.Kernel && span.Name != op.Name {
				t.Errorf("%s ran from %d to %d, but the GPU did %+v", trace.Path(span), span.Start, span.End, op)
			}
			if parent := trace.Span(span.ParentID); op.Launched < parent.Start || op.Launched > parent.End {
				t.Errorf("%s was launched at %d, outside its parent: %d to %d", trace.Path(span), op.Launched, parent.Start, parent.End)
			}
			busy += op.End - op.Start // they share a stream, so none overlap
		}
		if got := trace.OfType("summary")[0].Attributes.Int("gpu.summary.busy_ns"); got != busy {
			t.Errorf("trace %s was busy for %d ns, not %d", id, got, busy)
		}
	}
}

func TestAnImportedTraceKeepsItsParentsAndNanoseconds(t *testing.T) {
	t.Parallel()
	path := testenv.Corpus(t, "recordings", "kineto", "rtx5080-eager-memory-python.json")
	ops, launches, ranges := readKineto(t, path)
	if len(ops) < 200 {
		t.Fatalf("the recording has only %d operations", len(ops))
	}
	jaeger := harness.StartJaeger(t)

	for protocol, via := range map[string]struct{ endpoint, trace string }{
		"grpc":          {jaeger.OTLP, "10000000000000000000000000000001"},
		"http/protobuf": {jaeger.OTLPHTTP, "10000000000000000000000000000002"},
		"http/json":     {jaeger.OTLPHTTP, "10000000000000000000000000000003"},
	} {
		const parent = "b7ad6b7169203331"
		cmd := exec.CommandContext(t.Context(), harness.Program(t, "cmd/otelgpu"), "import", path, "--detail=all",
			"--endpoint=http://"+via.endpoint, "--traceparent=00-"+via.trace+"-"+parent+"-01")
		cmd.Env = []string{"OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol}
		harness.Output(t, cmd)

		trace := jaeger.Await(via.trace, func(trace harness.Trace) error {
			if n := len(trace.OfType(operations...)); n != len(ops) {
				return fmt.Errorf("%d operations of %d came by %s", n, len(ops), protocol)
			}
			return nil
		})
		for _, span := range trace {
			if span.ParentID != parent && trace.Span(span.ParentID).SpanID == "" {
				t.Fatalf("%s: %s has no parent", protocol, span.Name)
			}
		}
		seen := map[int64]bool{}
		for _, span := range trace.OfType(operations...) {
			correlation := span.Attributes.Int("gpu.correlation.id")
			call := trace.Span(span.ParentID)
			got := [...]interval{intervalOf(span), intervalOf(call), intervalOf(trace.Span(call.ParentID))}
			want := [...]interval{ops[correlation].interval, launches[correlation].interval, innermost(ranges, launches[correlation]).interval}
			if got != want || seen[correlation] {
				t.Fatalf("%s: %s, its call and their range are at\n%v, not\n%v", protocol, trace.Path(span), got, want)
			}
			seen[correlation] = true
		}
	}
}

type interval struct{ start, end int64 }

func intervalOf(s harness.Span) interval { return interval{s.Start, s.End} }

type event struct {
	interval
	thread string
}

// readKineto shares no code with the importer. Operations and launches are by correlation id.
func readKineto(t *testing.T, path string) (ops, launches map[int64]event, ranges []event) {
	var file struct {
		BaseTimeNanoseconds int64
		TraceEvents         []struct {
			Ph, Cat string
			Tid     json.RawMessage
			Ts, Dur json.Number
			Args    struct{ Correlation int64 }
		}
	}
	if err := json.Unmarshal(readFile(t, path), &file); err != nil {
		t.Fatal(err)
	}
	nanoseconds := func(microseconds json.Number) int64 {
		exact, ok := new(big.Rat).SetString(string(microseconds) + "e3")
		if !ok || !exact.IsInt() {
			t.Fatalf("%q is no whole number of nanoseconds", microseconds)
		}
		return exact.Num().Int64()
	}
	ops, launches = map[int64]event{}, map[int64]event{}
	for _, raw := range file.TraceEvents {
		if raw.Ph != "X" {
			continue
		}
		start := file.BaseTimeNanoseconds + nanoseconds(raw.Ts)
		e := event{interval{start, start + nanoseconds(raw.Dur)}, string(raw.Tid)}
		switch raw.Cat {
		case "kernel", "gpu_memcpy", "gpu_memset":
			ops[raw.Args.Correlation] = e
		case "cuda_runtime", "cuda_driver":
			launches[raw.Args.Correlation] = e
		case "cpu_op", "user_annotation":
			ranges = append(ranges, e)
		}
	}
	return ops, launches, ranges
}

// innermost returns the shortest range that was open on a call's thread when it began.
func innermost(ranges []event, call event) event {
	open := slices.DeleteFunc(slices.Clone(ranges), func(r event) bool {
		return r.thread != call.thread || call.start < r.start || call.start >= r.end
	})
	if len(open) == 0 {
		return event{}
	}
	return slices.MinFunc(open, func(a, b event) int { return cmp.Compare(a.end-a.start, b.end-b.start) })
}
