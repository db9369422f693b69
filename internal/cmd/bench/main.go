//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
)

const jobVariable = "BENCH_JOB"

// A result is what one job measured, by name.
type result map[string]float64

var jobs = map[string]func() result{
	"sink":   serveSink,
	"sdk":    measureSDKRoute,
	"all":    measureAllDetail,
	"auto":   measureDefaultDetail,
	"server": measureServer,
	"engine": runEngine,
	"flood":  measureFlood,
	"calls":  measureCalls,
	"queue":  measureQueue,
	"soak":   soak,
}

var groups = map[string]func(*bench){
	"kernels": (*bench).kernels,
	"calls":   (*bench).calls,
	"server":  (*bench).server,
	"batches": (*bench).batches,
	"flood":   (*bench).flood,
	"queue":   (*bench).queue,
	"import":  (*bench).imports,
	"soak":    (*bench).soak,
}

// A bench runs jobs and prints their figures.
type bench struct {
	runs   int
	env    []string
	missed bool
}

func main() {
	log.SetFlags(0)
	if job := os.Getenv(jobVariable); job != "" {
		stopProfile := startProfile()
		check(json.NewEncoder(os.Stdout).Encode(jobs[job]()))
		stopProfile()
		return
	}
	var b bench
	flag.IntVar(&b.runs, "runs", 5, "how many runs give each median")
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"kernels", "calls", "server", "batches", "flood", "queue", "import"}
	}
	for _, name := range names {
		if groups[name] == nil {
			log.Fatalf("there is no group %q; see go doc ./internal/cmd/bench", name)
		}
	}

	b.env = must(cudasim.Build(cudasim.Config{})).Env
	stopSink := b.startSink()
	fmt.Printf("%s, %d cores, on the simulator. CUPTI's own cost is not in these figures.\n\n", runtime.Version(), runtime.NumCPU())
	for _, name := range names {
		groups[name](&b)
	}
	stopSink()
	if b.missed {
		os.Exit(1)
	}
}

func (b *bench) command(job string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env, cmd.Stderr = append(slices.Clip(b.env), jobVariable+"="+job), os.Stderr
	return cmd
}

func (b *bench) run(job string) (r result) {
	check(json.Unmarshal(must(b.command(job).Output()), &r))
	return r
}

// medians takes turns at the measurements, so that a noisy spell hits all alike.
func (b *bench) medians(measurements ...func() result) []result {
	samples := make([]map[string][]float64, len(measurements))
	for i := range samples {
		samples[i] = map[string][]float64{}
	}
	for range b.runs {
		for i, measure := range measurements {
			for name, value := range measure() {
				samples[i][name] = append(samples[i][name], value)
			}
		}
	}
	results := make([]result, len(measurements))
	for i := range results {
		results[i] = result{}
		for name, values := range samples[i] {
			results[i][name] = median(values)
		}
	}
	return results
}

func (b *bench) job(name string) func() result { return func() result { return b.run(name) } }

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (b *bench) row(figure, target string, met bool, format string, args ...any) {
	verdict := "met"
	if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Printf("%-44s %-48s %s: %s\n", figure, fmt.Sprintf(format, args...), verdict, target)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
