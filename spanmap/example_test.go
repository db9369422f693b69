package spanmap_test

import (
	"fmt"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// A source of your own needs only to describe what happened.
func Example() {
	mapper := spanmap.New(func(s *spanmap.Span) {
		fmt.Printf("%s: %d ns\n", s.Name, s.End-s.Start)
	})
	mapper.Add(&activity.Batch{
		Ranges: []activity.RangeEvent{
			{Kind: activity.Push, Time: 100, Thread: 1, ID: 1,
				Name: "decode traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
			{Kind: activity.Pop, Time: 300, Thread: 1, ID: 1},
		},
		Calls: []activity.Call{{Name: "cudaLaunchKernel", Start: 150, End: 200, Thread: 1, Correlation: 7}},
		Ops:   []activity.Op{{Kind: activity.Kernel, Name: "_Z4gemmPfi", Start: 250, End: 900, Correlation: 7}},
	})
	mapper.Close()
	// Output:
	// gemm: 650 ns
	// decode: 200 ns
	// gpu summary: 750 ns
}
