package backends

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

var (
	wholeMember = harness.HasPaths("classify", "classify > gpu share")
	wholeBatch  = harness.HasPaths(append(modelPaths("batch"), "batch")...)
)

type member struct {
	trace string
	rows  int64
}

// runBatching runs examples/batching so that it makes three full batches of four.
func runBatching(t *testing.T, machine cudasim.Config, jaeger *harness.Jaeger) (members []member) {
	cmd := exec.CommandContext(t.Context(), harness.Program(t, "examples/batching"), "-requests=12", "-wait=1m")
	cmd.Env = harness.Env(t, machine, jaeger.OTLP)
	for line := range strings.Lines(string(harness.Output(t, cmd))) {
		var m member
		if _, err := fmt.Sscanf(line, "trace %32s: %d rows", &m.trace, &m.rows); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		members = append(members, m)
	}
	return members
}

func TestAMembersShareLinksToTheKernelsOfItsBatch(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)

	type batchID struct{ trace, span string }
	batches := map[batchID]harness.Trace{} // the members' shares
	for _, m := range runBatching(t, cudasim.Config{Settings: oddKernels}, jaeger) {
		share := jaeger.Await(m.trace, wholeMember).OfType("share")[0]
		if len(share.Links) != 1 || share.Attributes.Int("gpu.batch.weight") != m.rows || share.Resource.Text("service.name") != "batching" {
			t.Fatalf("the share of %d rows is %+v", m.rows, share)
		}
		id := batchID{share.Links[0].TraceID, share.Links[0].SpanID}
		batches[id] = append(batches[id], share)
	}
	if len(batches) != 3 {
		t.Fatalf("the links lead to %d batches", len(batches))
	}

	for id, shares := range batches {
		batch := jaeger.Await(id.trace, wholeBatch)
		root := batch.Span(id.span)
		if batch.Path(root) != "batch" || root.Resource.Text("service.name") != "batching" {
			t.Fatalf("a link leads to %+v", root)
		}
		var busy, rows, shared int64
		for _, op := range batch.OfType(operations...) {
			busy += op.End - op.Start
		}
		for _, share := range shares {
			rows += share.Attributes.Int("gpu.batch.weight")
		}
		for _, share := range shares {
			part, due := share.Attributes.Int("gpu.batch.share_ns"), busy*share.Attributes.Int("gpu.batch.weight")/rows
			if shared += part; part < due || part > due+1 || share.Attributes.Int("gpu.batch.size") != 4 {
				t.Errorf("of %d ns for %d rows, a share is %v", busy, rows, share.Attributes)
			}
			if !slices.ContainsFunc(root.Links, func(l otlptest.Link) bool { return l.TraceID == share.TraceID && l.SpanID == share.ParentID }) {
				t.Errorf("the batch does not link back to trace %s", share.TraceID)
			}
		}
		if shared != busy {
			t.Errorf("the shares add up to %d ns, and the operations to %d", shared, busy)
		}
	}
}
