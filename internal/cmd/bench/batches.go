//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// The engine batches continuously, and runs each step as one graph.
const (
	stepsPerSecond  = 100
	stepsPerRequest = 500
	usualMembers    = 256

	// The first requests must end, and the snapshot ring fill, before the CPU time is steady.
	// Memory grows until the first steps are forgotten, which takes 40 seconds.
	warmUpSteps, measuredSteps = 600, 4400

	membersVariable = "BENCH_MEMBERS"
)

func (b *bench) batches() {
	dir := must(os.MkdirTemp("", "otelgpu-bench"))
	defer os.RemoveAll(dir)
	command := filepath.Join(dir, "otelgpu")
	timeProgram("go", "build", "-o", command, "github.com/otelgpu/go-otelgpu/cmd/otelgpu")

	usual, tenTimes := b.measureEngine(command, usualMembers), b.measureEngine(command, 10*usualMembers)
	sdk := b.medians(b.job("sdk"))[0]
	core := usual["ns"] * stepsPerSecond * kernelsPerPass / 1e7
	b.row("Batches of 256 through otelgpu run", "5% of a core, 64 MiB, 1,000 spans/s",
		core <= 5 && usual["MiB"] <= 64 && usual["spans"] <= 1000 && usual["drops"] == 0,
		"%.1f%% of a core, %.0f MiB, %.0f spans/s, %.0f drops", core, usual["MiB"], usual["spans"], usual["drops"])
	b.row("Ten times the members", "10× the CPU", tenTimes["ns"] <= 10*usual["ns"] && tenTimes["drops"] == 0,
		"%.1f× the CPU, %.0f MiB, %.0f drops", tenTimes["ns"]/usual["ns"], tenTimes["MiB"], tenTimes["drops"])
	b.row("CPU per kernel of a graph, in those batches", "50× less than the SDK route", sdk["ns"] >= 50*usual["ns"],
		"%.2f µs, against %.1f µs: %.0f× less", usual["ns"]/1e3, sdk["ns"]/1e3, sdk["ns"]/usual["ns"])
}

var spansSent = regexp.MustCompile(`([\d,]+) spans`)

// measureEngine gives what otelgpu run adds to the engine, in the agent and the library together.
func (b *bench) measureEngine(command string, members int) result {
	run := func(launcher ...string) (r result, messages string) {
		cmd := b.command("engine")
		var stderr bytes.Buffer
		cmd.Env, cmd.Stderr = append(cmd.Env, fmt.Sprint(membersVariable, "=", members)), &stderr
		cmd.Args = slices.Concat(launcher, cmd.Args)
		cmd.Path = cmd.Args[0]
		output, err := cmd.Output()
		if err != nil {
			log.Fatalf("the engine: %v\n%s", err, &stderr)
		}
		check(json.Unmarshal(output, &r))
		return r, stderr.String()
	}
	untraced, _ := run()
	traced, messages := run(command, "run", "--")
	sent := spansSent.FindStringSubmatch(messages)
	if sent == nil {
		log.Fatalf("otelgpu run sent no spans:\n%s", messages)
	}
	r := result{
		"ns":    traced["ns"] - untraced["ns"] + traced["parent ns"],
		"MiB":   traced["MiB"] - untraced["MiB"] + traced["parent MiB"],
		"spans": must(strconv.ParseFloat(strings.ReplaceAll(sent[1], ",", ""), 64)) * stepsPerSecond / (warmUpSteps + measuredSteps),
	}
	for _, row := range anomaly.Rows() {
		if row.Reason.IsDrop() && strings.Contains(messages, string(row.Reason)) {
			r["drops"]++
			log.Print(messages)
		}
	}
	return r
}

// An engine serves a steady number of requests, all sampled.
type engine struct {
	gpu     *cudasim.GPU
	graph   cudasim.Graph
	members []otelgpu.Member
	steps   int
	began   time.Time
}

// runEngine gives the cost of a kernel to this process and to its parent, which may be otelgpu run.
func runEngine() result {
	e := &engine{gpu: must(cudasim.Open()), members: make([]otelgpu.Member, must(strconv.Atoi(os.Getenv(membersVariable))))}
	var nodes []cudasim.Op
	for _, layer := range modelOps(stepsPerSecond * kernelsPerPass) {
		nodes = append(nodes, layer[:kernelsPerLayer]...)
	}
	e.graph, e.began = e.gpu.NewGraph(nodes...), time.Now()
	e.serve(warmUpSteps)

	before, simulated, parent := used(), e.gpu.Counts().CPU, cpuOf(os.Getppid())
	e.serve(measuredSteps)
	before.cpu += e.gpu.Counts().CPU - simulated
	r := before.per(measuredSteps * kernelsPerPass)
	r["parent ns"] = float64(cpuOf(os.Getppid())-parent) / (measuredSteps * kernelsPerPass)
	r["MiB"], r["parent MiB"] = memoryMiB("VmHWM"), memoryMiBOf(os.Getppid(), "VmHWM")

	e.gpu.Synchronize()
	if os.Getenv("CUDA_INJECTION64_PATH") != "" {
		tracer, _ := otelgpu.Start(context.Background()) // It stands aside, and hands over the last kernels.
		check(tracer.Shutdown(context.Background()))
	}
	return r
}

func (e *engine) serve(steps int) {
	var batch []otelgpu.Member
	for range steps {
		batch = e.schedule(batch[:0])
		check(otelgpu.DoBatch(context.Background(), batch, func() error { e.graph.Launch(0, 1); return nil },
			otelgpu.Named("step"), otelgpu.Labeled("model", "llama"), otelgpu.BatchID(fmt.Sprint("e0.", e.steps))))
		e.steps++
		time.Sleep(time.Until(e.began.Add(time.Duration(e.steps) * time.Second / stepsPerSecond)))
	}
}

// schedule appends the members of the next step. Each place gets a new request in turn.
func (e *engine) schedule(batch []otelgpu.Member) []otelgpu.Member {
	var ended []otelgpu.Member
	for i := range e.members {
		m := &e.members[i]
		m.Phase, m.Weight = "decode", 1
		if e.steps > 0 && e.steps%stepsPerRequest != i*stepsPerRequest/len(e.members) {
			continue
		}
		if e.steps > 0 {
			ended = append(ended, otelgpu.Member{SpanContext: m.SpanContext, Done: true})
		}
		ids := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
		binary.BigEndian.PutUint64(ids.SpanID[:], uint64(e.steps*len(e.members)+i+1))
		copy(ids.TraceID[:], slices.Repeat(ids.SpanID[:], 2))
		*m = otelgpu.Member{
			SpanContext: trace.NewSpanContext(ids), Phase: "prefill", Weight: 512, Labels: []otelgpu.Label{{Key: "tenant", Value: fmt.Sprint("t", i%8)}},
		}
	}
	return append(append(batch, e.members...), ended...)
}
