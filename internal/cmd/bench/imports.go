//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
)

func (b *bench) imports() {
	dir := must(os.MkdirTemp("", "otelgpu-bench"))
	defer os.RemoveAll(dir)
	command := filepath.Join(dir, "otelgpu")
	timeProgram("go", "build", "-o", command, "github.com/otelgpu/go-otelgpu/cmd/otelgpu")
	small, large := writeTrace(dir, 100e6), writeTrace(dir, 1e9)
	importing := func(file string) func() result {
		return func() result {
			return timeProgram(command, "import", "--output", filepath.Join(dir, "spans.jsonl"), file)
		}
	}

	r := b.medians(
		func() result {
			return timeProgram("python3", "-c", "import json, sys; json.load(open(sys.argv[1]))", small)
		},
		importing(small), importing(large))
	python, once, tenTimes := r[0], r[1], r[2]
	b.row("Importing 100 MB: time", "2× faster than json.load", python["s"] >= 2*once["s"],
		"%.2f s, against %.2f s: %.1f× faster", once["s"], python["s"], python["s"]/once["s"])
	b.row("Importing 100 MB: memory", "a third of json.load's", python["MiB"] >= 3*once["MiB"],
		"%.0f MiB, against %.0f MiB: %.2f of it", once["MiB"], python["MiB"], once["MiB"]/python["MiB"])
	b.row("Importing ten times as much", "12× the time, 10× the memory", tenTimes["s"] <= 12*once["s"] && tenTimes["MiB"] <= 10*once["MiB"],
		"%.1f× the time, %.1f× the memory", tenTimes["s"]/once["s"], tenTimes["MiB"]/once["MiB"])
}

func writeTrace(dir string, size int64) string {
	file := must(os.Create(filepath.Join(dir, fmt.Sprint(size, ".json"))))
	w := bufio.NewWriter(file)
	must(kinetotest.Write(w, kinetotest.Options{Size: size}))
	check(w.Flush())
	check(file.Close())
	return file.Name()
}

// timeProgram returns a program's elapsed time and peak memory.
func timeProgram(program string, args ...string) result {
	cmd := exec.Command(program, args...)
	cmd.Env = withoutTelemetrySettings(os.Environ())
	began := time.Now()
	if output, err := cmd.CombinedOutput(); err != nil {
		log.Fatalf("%s: %v\n%s", program, err, output)
	}
	return result{"s": time.Since(began).Seconds(), "MiB": float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024}
}
