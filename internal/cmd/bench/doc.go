// Bench measures otelgpu's costs beside their baselines, in one run.
//
//	go run ./internal/cmd/bench [-runs N] [GROUP...]
//
// The groups are kernels, calls, server, batches, flood, queue and import, which are the default,
// and soak. docs/performance.md has the method, and the latest figures.
//
// Each measurement is made in a process of its own: this program again, on the
// simulator, with the name of a job in its environment.
package main
