package nvtx_test

import (
	"fmt"

	"github.com/otelgpu/go-otelgpu/nvtx"
)

func ExamplePush() {
	defer nvtx.Push("forward").Pop()

	for layer := range 2 {
		r := nvtx.Push("layer", nvtx.Payload(layer))
		fmt.Println("launch the kernels of layer", layer)
		r.Pop()
	}
	// Output:
	// launch the kernels of layer 0
	// launch the kernels of layer 1
}

func ExampleStart() {
	queue := make(chan nvtx.Interval)
	go func() { queue <- nvtx.Start("queued") }()

	waiting := <-queue
	waiting.End() // on another goroutine
	fmt.Println("dequeued")
	// Output: dequeued
}

func ExampleDomain() {
	const paging = 1
	cache := nvtx.NewDomain("kv-cache")
	cache.NameCategory(paging, "paging")

	defer cache.Push("swap in", nvtx.Category(paging)).Pop()
	cache.Mark("evicted", nvtx.Payload(0.25))
	fmt.Println("copy the pages")
	// Output: copy the pages
}
