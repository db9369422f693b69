//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"log"
	"slices"
	"strconv"

	"github.com/otelgpu/go-otelgpu/nvtx"
)

func (b *bench) soak() {
	r := b.run("soak")
	b.row("100 million kernels", "flat memory, and every kernel accounted for", r["late"] <= 1.1*r["early"] && r["drops"] == 0 && r["missing"] == 0,
		"%.0f MiB, then %.0f MiB; %.0f drops, %.0f missing", r["early"], r["late"], r["drops"], r["missing"])
}

// soak launches half of its kernels by graph, and never repeats a range's name. It
// compares resident memory in the second quarter, when the caches have filled, with the last.
func soak() result {
	const total, rate, readings, repeats = 100_000_000, 500_000, 40, 5
	const perRequest = repeats * 2 * kernelsPerLayer
	s := newService(rate).startTracing()
	graph := s.gpu.NewGraph(modelOps(rate)[0]...)

	var resident []float64
	token := 0
	for reading := 1; reading <= readings; reading++ {
		for range total / readings / perRequest {
			s.request(func() {
				for range repeats {
					token++
					step := nvtx.Push("token " + strconv.Itoa(token))
					s.layers[token%layers]()
					graph.Launch(0, 0)
					step.Pop()
				}
			})
			s.pace(perRequest)
		}
		if resident = append(resident, memoryMiB("VmRSS")); reading%4 == 0 {
			log.Printf("%3d million kernels: %.0f MiB", total/readings*reading/1e6, resident[reading-1])
		}
	}
	r := result{"early": slices.Max(resident[readings/4 : readings/2]), "late": slices.Max(resident[readings*3/4:]), "drops": s.stop()}
	r["missing"] = float64(s.gpu.Counts().Ops()) - float64(s.Stats().Operations.Represented)
	return r
}
