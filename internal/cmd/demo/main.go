// Demo runs examples/inference and examples/batching, and shows what otelgpu makes of them,
// with no backend and, if need be, no GPU. If OTEL_EXPORTER_OTLP_ENDPOINT is set, the traces go there.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/term"

	"github.com/otelgpu/go-otelgpu/internal/cmd/demo/example"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

type demo struct {
	out, log io.Writer
	style    style
	program  string // the built example
	batching string // the built example of batches
	otelgpu  string // the built command
	html     string
	simulate bool
}

func main() {
	d := demo{out: os.Stdout, log: os.Stderr, style: style{width: 100}}
	flag.StringVar(&d.html, "html", "otelgpu-demo.html", "the `file` for the timeline")
	flag.BoolVar(&d.simulate, "simulate", false, "use the simulator even if there is a GPU")
	flag.Parse()
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && width > 0 {
		d.style = style{width: width, color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
	}
	if err := d.buildAndRun(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", safetext.Lines(err.Error()))
		os.Exit(1)
	}
}

func (d demo) buildAndRun() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "otelgpu-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fmt.Fprintln(d.out, "Building the examples and otelgpu...")
	if d.program, err = example.Build(ctx, dir); err != nil {
		return err
	}
	if d.batching, err = example.BuildBatching(ctx, dir); err != nil {
		return err
	}
	if d.otelgpu, err = example.BuildOtelgpu(ctx, dir); err != nil {
		return err
	}
	return d.run(ctx)
}

func (d demo) run(ctx context.Context) error {
	env, err := d.chooseGPU()
	if err != nil {
		return err
	}
	if cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")) != "" {
		return d.runWithBackend(ctx, env)
	}

	receiver, err := otlptest.Start()
	if err != nil {
		return err
	}
	defer receiver.Close()
	// The otelgpu command traces the service, since it writes a timeline as well as spans.
	traces, err := d.sendRequests(ctx, example.WithEndpoint(env, receiver.GRPCEndpoint()),
		d.otelgpu, "run", "--endpoint", receiver.GRPCEndpoint(), "--html", d.html, "--")
	if err != nil {
		return err
	}
	spans := receiver.Spans()
	summary, ok := withMost(attr.SummaryBlocked, spans, traces)
	if !ok {
		return errors.New("no GPU spans arrived. The service's log above says why; " +
			"go run ./internal/cmd/demo -simulate uses the simulator instead")
	}

	fmt.Fprintf(d.out, "\nThe request that waited longest for the GPU, trace %s:\n\n", summary.TraceID)
	writeWaterfall(d.out, spans, summary.TraceID, d.style)
	fmt.Fprintln(d.out)
	writeVerdict(d.out, summary)
	if _, err := os.Stat(d.html); err != nil {
		return fmt.Errorf("no timeline was written: %w", err)
	}
	fmt.Fprintf(d.out, "\nThe timeline of all %d requests is in %s.\n", len(traces), safetext.Clean(d.html))
	if err := d.showBatches(ctx, env, receiver); err != nil {
		return err
	}
	fmt.Fprintln(d.out, "\nTo send the traces to your own backend instead, set OTEL_EXPORTER_OTLP_ENDPOINT.")
	return nil
}

// showBatches shows the reply that a long prompt stalled most.
func (d demo) showBatches(ctx context.Context, env []string, receiver *otlptest.Receiver) error {
	traces, err := example.Run(ctx, d.batching, example.WithEndpoint(env, receiver.GRPCEndpoint()), d.log)
	if err != nil {
		return err
	}
	spans := receiver.Spans()
	decode, ok := withMost(attr.BatchStalled, spans, traces)
	if !ok {
		return errors.New("no GPU spans arrived from examples/batching. Its log above says why")
	}
	fmt.Fprintf(d.out, "\nA server that batches continuously ran some chats beside one long prompt. One of them, trace %s:\n\n", decode.TraceID)
	writeWaterfall(d.out, spans, decode.TraceID, d.style)
	fmt.Fprintln(d.out)
	writeExplanation(d.out, decode)
	return nil
}

func (d demo) runWithBackend(ctx context.Context, env []string) error {
	traces, err := d.sendRequests(ctx, env)
	if err != nil {
		return err
	}
	batched, err := example.Run(ctx, d.batching, env, d.log)
	if err != nil {
		return err
	}
	fmt.Fprintln(d.out, "\nUnless the log above says otherwise, your OTLP endpoint now has these traces:")
	for _, id := range traces[:min(len(traces), 12)] {
		fmt.Fprintln(d.out, " ", id)
	}
	fmt.Fprintln(d.out, "And these, of requests that ran in batches:")
	for _, id := range batched {
		fmt.Fprintln(d.out, " ", id)
	}
	return nil
}

// chooseGPU returns the environment in which the example finds a GPU, real or not.
func (d demo) chooseGPU() ([]string, error) {
	if !d.simulate {
		err := cuda.Init()
		if err == nil {
			return os.Environ(), nil
		}
		fmt.Fprintf(d.out, "Found no GPU (%s).\n", safetext.Clean(err.Error()))
	}
	fmt.Fprintln(d.out, "Using a SIMULATED GPU: the tracing is real, but the GPU's times are made up.")
	// A slow GPU, on which concurrent requests are sure to wait for each other.
	libs, err := cudasim.Build(cudasim.Config{Settings: cudasim.Settings{cudasim.BlockNanos: 15_000}})
	if err != nil {
		return nil, err
	}
	return append(libs.Env, "OTELGPU_CUPTI_PATH="+libs.CUPTI), nil
}

// sendRequests returns once the service and its client have delivered their spans.
func (d demo) sendRequests(ctx context.Context, env []string, launcher ...string) (traces []string, err error) {
	service, err := example.Start(ctx, d.program, env, d.log, launcher...)
	if err != nil {
		return nil, err
	}
	device := safetext.Clean(service.Device)
	simulated := device == cudasim.DeviceName
	requests, concurrency := 12, 4
	if !simulated { // a real GPU is so quick that few requests meet
		requests, concurrency = 200, 8
	}
	fmt.Fprintf(d.out, "Sending %d requests, %d at a time, to a service on %s.\n", requests, concurrency, device)
	traces, err = service.Call(ctx, d.log,
		"-requests", strconv.Itoa(requests), "-concurrency", strconv.Itoa(concurrency), "-rows", "128",
		"-check="+strconv.FormatBool(!simulated)) // simulated kernels compute nothing
	return traces, errors.Join(err, service.Stop())
}
