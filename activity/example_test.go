package activity_test

import (
	"fmt"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// A call and its operation may come in different batches. Nothing is settled
// until a watermark says that no more is to come.
func ExampleBatch() {
	mapper := spanmap.New(func(s *spanmap.Span) { fmt.Println("span:", s.Name) })
	defer mapper.Close()

	batch := activity.Batch{
		Ranges: []activity.RangeEvent{
			{Kind: activity.Push, Time: 100, Thread: 1, ID: 1,
				Name: "upload traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
			{Kind: activity.Pop, Time: 300, Thread: 1, ID: 1},
		},
		Calls: []activity.Call{{Name: "cudaMemcpyAsync", Start: 150, End: 200, Thread: 1, Correlation: 7}},
	}
	fmt.Println("the call")
	mapper.Add(&batch)

	batch.Reset()
	batch.Ops = append(batch.Ops, activity.Op{
		Kind: activity.Memcpy, Direction: activity.HostToDevice, Bytes: 4096, Start: 250, End: 900, Correlation: 7,
	})
	batch.Watermark = 1e9
	fmt.Println("its copy, and a watermark")
	mapper.Add(&batch)
	// Output:
	// the call
	// its copy, and a watermark
	// span: Memcpy HtoD
	// span: upload
	// span: gpu summary
}
