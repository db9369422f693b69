//go:build cgo && linux && (amd64 || arm64)

package otelgpu_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/recording"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
	"github.com/otelgpu/go-otelgpu/otelgpu"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func TestReplayedRecordingMatchesItsImport(t *testing.T) {
	for _, file := range []string{"kineto/rtx5080-cuda-graph.json", "kineto/a100-ddp-nccl.json.gz", "nsys/2026.2-windows-transformer.sqlite"} {
		t.Run(file, func(t *testing.T) {
			path := testenv.Corpus(t, "recordings", file)
			cudasim.Run(t, cudasim.Config{CUDA: "13.2", Settings: cudasim.Settings{cudasim.Shuffle: 3}}, func(gpu *cudasim.GPU) {
				imported, launches := importOps(t, path)

				s := start(t, otelgpu.WithDetail(otelgpu.DetailAll))
				s.request(func() {
					for _, ops := range launches {
						gpu.Launch(ops...)
					}
				})
				var live []string
				for _, span := range s.stop() {
					live = appendOp(live, span.Name, span.EndTime.Sub(span.StartTime), span.Attributes)
				}
				slices.Sort(imported)
				slices.Sort(live)
				if diff := cmp.Diff(imported, live); diff != "" || len(live) < 300 {
					t.Errorf("of %d operations (-imported +live):\n%s", len(live), diff)
				}
			})
		})
	}
}

// appendOp describes a span, if it is an operation, by all that a replay keeps.
func appendOp(ops []string, name string, d time.Duration, attributes []attribute.KeyValue) []string {
	set := attribute.NewSet(slices.Clone(attributes)...)
	if !set.HasValue(attr.OpCount) {
		return ops
	}
	line := fmt.Sprint(name, " ", d)
	for _, key := range []attribute.Key{attr.Type, attr.OpDuration, attr.KernelName, attr.KernelGrid, attr.KernelBlock, attr.OpBytes} {
		v, _ := set.Value(key)
		line += " " + v.String()
	}
	return append(ops, line)
}

// importOps returns a recording's operations as the mapper gives them, and as launches for the simulator.
func importOps(t *testing.T, path string) (imported []string, launches [][]cudasim.Op) {
	r, err := recording.ReadFile(t.Context(), path, nil)
	if err != nil {
		t.Fatal(err)
	}
	mapper := spanmap.New(func(s *spanmap.Span) {
		imported = appendOp(imported, s.Name, time.Duration(s.End-s.Start), s.Attributes)
	}, spanmap.WithDetail(spanmap.DetailAll))
	copies := map[activity.Direction]cudasim.Kind{
		activity.HostToDevice: cudasim.CopyHtoD, activity.DeviceToHost: cudasim.CopyDtoH, activity.DeviceToDevice: cudasim.CopyDtoD,
	}
	launchOf := map[uint64]int{}
	for batch := range r.Processes[0].Batches() {
		mapper.Add(batch)
		for _, op := range batch.Ops {
			replay := cudasim.Op{
				Name: op.Name, Duration: time.Duration(op.End - op.Start), Bytes: op.Bytes, Stream: op.Stream, Grid: op.Grid, Block: op.Block,
			}
			switch op.Kind {
			case activity.Memcpy:
				replay.Kind = copies[op.Direction]
			case activity.Memset:
				replay.Kind = cudasim.Memset
			}
			if _, known := launchOf[op.Correlation]; !known {
				launchOf[op.Correlation], launches = len(launches), append(launches, nil)
			}
			launches[launchOf[op.Correlation]] = append(launches[launchOf[op.Correlation]], replay)
		}
	}
	mapper.Close()
	return imported, launches
}
