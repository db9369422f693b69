package backends

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
)

var wholeChat = harness.HasPaths("chat", "chat > gpu prefill", "chat > gpu decode")

// runBatching runs examples/batching on a slow GPU, and returns the traces of its requests by name.
func runBatching(t *testing.T, otlp string, launcher ...string) map[string][]string {
	args := append(slices.Clip(launcher), harness.Program(t, "examples/batching"), "-requests=3")
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = harness.Env(t, cudasim.Config{Settings: cudasim.Settings{cudasim.BlockNanos: 100_003}}, otlp)
	traces := map[string][]string{}
	for line := range strings.Lines(string(harness.Output(t, cmd))) {
		var id, name string
		if _, err := fmt.Sscanf(line, "trace %32s: %s", &id, &name); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		traces[name] = append(traces[name], id)
	}
	return traces
}

func TestADecodeNamesTheLongPrefillThatStalledIt(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)
	for route, launcher := range map[string][]string{"in process": nil, "under run": {harness.Program(t, "cmd/otelgpu"), "run", "--"}} {
		traces := runBatching(t, jaeger.OTLP, launcher...)
		long := jaeger.Await(traces["summarise"][0], func(trace harness.Trace) error {
			if len(trace.OfType("share")) != 2 {
				return fmt.Errorf("%s: the long prompt has %d shares", route, len(trace.OfType("share")))
			}
			return nil
		}).Named("gpu prefill")[0]
		if long.Attributes.Int("gpu.batch.weight") != 1200 || long.Attributes.Int("gpu.scope.count") != 5 {
			t.Errorf("%s: the long prefill has %v", route, long.Attributes)
		}
		for _, id := range traces["chat"] {
			chat := jaeger.Await(id, func(trace harness.Trace) error {
				if bars := trace.OfType("wait"); len(bars) != 1 || trace.Path(bars[0]) != "chat > gpu decode > stalled by prefill" {
					return fmt.Errorf("%s: the waits of a chat are %+v", route, bars)
				}
				return wholeChat(trace)
			})
			checkDecode(t, route, chat.Named("gpu decode")[0], long, jaeger)
		}
	}
}

func checkDecode(t *testing.T, route string, decode, long harness.Span, jaeger *harness.Jaeger) {
	a := decode.Attributes
	if a.Int("gpu.scope.count") != 39 || a.Int("gpu.batch.weight") != 39 || a.Text("gpu.label.tenant") != "acme" || a.Text("gpu.label.model") != "tiny" ||
		a.Int("gpu.batch.busy_ns")+a.Int("gpu.batch.idle_ns") != decode.End-decode.Start || len(decode.Links) != 2 {
		t.Fatalf("%s: a decode is %+v", route, decode)
	}
	step, blocker := decode.Links[0], decode.Links[1]
	if b := blocker.Attributes; blocker.TraceID != long.TraceID || blocker.SpanID != long.ParentID ||
		b.Text("gpu.blocker.name") != "prefill" || b.Text("gpu.label.tenant") != "bulk" || b.Text("gpu.blocker.top_kernel") != "linear" ||
		b.Int("gpu.blocker.duration_ns") != a.Int("gpu.batch.stalled_ns") {
		t.Errorf("%s: a decode with %v links to %+v", route, a, blocker)
	}
	// On a busy machine the host's own delays may come first.
	if says := a.Text("gpu.explanation"); !strings.HasSuffix(says, "mostly by prefill (model=tiny, tenant=bulk)") && !strings.HasPrefix(says, "idle") {
		t.Errorf("%s: a decode says %q", route, says)
	}
	jaeger.Await(step.TraceID, harness.HasPaths(append(modelPaths("step"), "step")...))
}
