package cupti_test

import (
	"fmt"
	"log"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
)

// This adds up what the process does on the GPU in the next quarter of a second.
func Example() {
	var total time.Duration
	add := func(batch *activity.Batch) {
		for _, op := range batch.Ops {
			total += time.Duration(op.End - op.Start)
		}
	}
	defer func() { fmt.Println("device time:", total) }()

	source, err := cupti.Open()
	if err != nil {
		log.Print(err) // says why and what to do
		return
	}
	tick, done := time.Tick(100*time.Millisecond), time.After(250*time.Millisecond)
	for open := true; open; {
		select {
		case <-tick:
			err = source.Read(add)
		case <-source.Backlog():
			err = source.Drain(add)
		case <-done:
			err, open = source.Close(add), false
		}
		if err != nil {
			log.Print(err)
		}
	}
	// Output: device time: 0s
}
