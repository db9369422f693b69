package cudasim

import (
	"testing"
	"time"
)

func TestOperationsQueueOnStreamsAndEngines(t *testing.T) {
	for _, version := range append([]string{""}, Versions...) {
		t.Run("cuda"+version, func(t *testing.T) {
			Run(t, Config{CUDA: version, Settings: Settings{KeepTruth: 1, ComputeSlots: 2}}, func(gpu *GPU) {
				const long = time.Hour
				gpu.Launch(Op{Name: "first", Duration: long, Stream: 1})
				gpu.Launch(Op{Name: "beside", Duration: 2 * long, Stream: 2})
				gpu.Launch(Op{Kind: CopyHtoD, Duration: long, Stream: 3})
				gpu.Launch(Op{Name: "no slot", Duration: long, Stream: 4})
				gpu.Launch(Op{Kind: CopyDtoH, Duration: long, Stream: 2})

				ops := gpu.Truth()
				if ops[1].Name != "beside" || ops[1].End-ops[1].Start != int64(2*long) {
					t.Errorf("the second operation is %+v", ops[1])
				}
				if ops[1].Start >= ops[0].End || ops[2].Start >= ops[0].End {
					t.Error("operations on free streams and engines did not overlap")
				}
				if ops[3].Start != ops[0].End {
					t.Error("a third kernel did not wait for a compute slot")
				}
				if ops[4].Start != ops[1].End {
					t.Error("a copy did not wait for its stream")
				}
			})
		})
	}
}
