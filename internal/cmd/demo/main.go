// Demo runs examples/inference and shows what otelgpu makes of it, with no backend
// and, if need be, no GPU. If OTEL_EXPORTER_OTLP_ENDPOINT is set, the traces go there.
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
)

type demo struct {
	out, log io.Writer
	style    style
	program  string // the built example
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
	fmt.Fprintln(d.out, "Building examples/inference...")
	if d.program, err = example.Build(ctx, dir); err != nil {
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
	// The timeline draws API calls too, which the default detail leaves out.
	env = append(example.WithEndpoint(env, receiver.GRPCEndpoint()), "OTELGPU_DETAIL=all")
	device, traces, err := d.sendRequests(ctx, env)
	if err != nil {
		return err
	}
	spans := receiver.Spans()
	summary, ok := mostBlocked(spans, traces)
	if !ok {
		return errors.New("no GPU spans arrived. The service's log above says why; " +
			"go run ./internal/cmd/demo -simulate uses the simulator instead")
	}

	fmt.Fprintf(d.out, "\nThe request that waited longest for the GPU, trace %s:\n\n", summary.TraceID)
	writeWaterfall(d.out, spans, summary.TraceID, d.style)
	fmt.Fprintln(d.out)
	writeVerdict(d.out, summary)
	if err := writeTimeline(d.html, "examples/inference on "+device, spans); err != nil {
		return fmt.Errorf("writing the timeline: %w", err)
	}
	fmt.Fprintf(d.out, "\nThe timeline of all %d requests is in %s.\n", len(traces), safetext.Clean(d.html))
	fmt.Fprintln(d.out, "To send the traces to your own backend instead, set OTEL_EXPORTER_OTLP_ENDPOINT.")
	return nil
}

func (d demo) runWithBackend(ctx context.Context, env []string) error {
	_, traces, err := d.sendRequests(ctx, env)
	if err != nil {
		return err
	}
	fmt.Fprintln(d.out, "\nUnless the log above says otherwise, your OTLP endpoint now has these traces:")
	for _, id := range traces[:min(len(traces), 12)] {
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
func (d demo) sendRequests(ctx context.Context, env []string) (device string, traces []string, err error) {
	service, err := example.Start(ctx, d.program, env, d.log)
	if err != nil {
		return "", nil, err
	}
	device = safetext.Clean(service.Device)
	simulated := device == cudasim.DeviceName
	requests, concurrency := 12, 4
	if !simulated { // a real GPU is so quick that few requests meet
		requests, concurrency = 200, 8
	}
	fmt.Fprintf(d.out, "Sending %d requests, %d at a time, to a service on %s.\n", requests, concurrency, device)
	traces, err = service.Call(ctx, d.log,
		"-requests", strconv.Itoa(requests), "-concurrency", strconv.Itoa(concurrency), "-rows", "128",
		"-check="+strconv.FormatBool(!simulated)) // simulated kernels compute nothing
	return device, traces, errors.Join(err, service.Stop())
}
