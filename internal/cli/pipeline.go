package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/report"
)

// A pipeline takes the activity of any number of processes to the destinations that
// the flags name. Open it, defer abort, feed and close a consumer for each process,
// and finish it. Consumers may run concurrently.
type pipeline struct {
	pipelineOptions
	flags       *outputFlags
	environment *resource.Resource // from OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES

	exports    []export
	toBackend  bool
	report     *report.Report // nil if nothing needs it
	reportText bool
	html       *atomicfile.File
	chrome     *atomicfile.File

	mu         sync.Mutex
	operations uint64         // of the consumers that are closed
	unsampled  uint64         // of those operations
	anomalies  anomaly.Counts // of the same consumers
}

type pipelineOptions struct {
	title   string // of the report
	console *console
	text    io.Writer // where the report goes if there is no destination

	// live drops spans when a destination falls behind. Otherwise consumers wait,
	// until the context of openPipeline ends.
	live bool
}

type export struct {
	*otlp.Exporter
	destination string
}

// openPipeline opens every destination, so that a wrong one fails before any work.
func openPipeline(ctx context.Context, flags *outputFlags, opts pipelineOptions) (*pipeline, error) {
	if err := flags.validate(); err != nil {
		return nil, err
	}
	p := &pipeline{pipelineOptions: opts, flags: flags, anomalies: anomaly.Counts{}}
	var err error
	if p.environment, err = resource.New(ctx, resource.WithFromEnv()); err != nil {
		p.console.printf("warning: part of OTEL_RESOURCE_ATTRIBUTES is not key=value, and is left out")
	}
	if err = p.openBackend(ctx); err == nil {
		err = p.openFiles(ctx)
	}
	if err != nil {
		p.abort()
		return nil, err
	}
	hasTimeline := p.html != nil || p.chrome != nil
	p.reportText = !hasTimeline && len(p.exports) == 0
	if hasTimeline || p.reportText {
		p.report = report.New(report.Options{Title: opts.title, Timeline: hasTimeline})
	}
	return p, nil
}

func (p *pipeline) openBackend(ctx context.Context) error {
	if !p.flags.wantsBackend() {
		return nil
	}
	if otlp.Disabled() {
		p.console.printf("warning: OTEL_SDK_DISABLED is true, so nothing is sent to a backend")
		return nil
	}
	endpoint, err := otlp.Resolve(otlp.Traces, p.flags.endpoint)
	if err != nil {
		return usageError{err}
	}
	destination, err := otlp.Dial(endpoint)
	if err != nil {
		return err
	}
	p.toBackend = true
	p.addExport(ctx, destination, endpoint.String())
	return nil
}

func (p *pipeline) openFiles(ctx context.Context) (err error) {
	if name := p.flags.output; name != "" {
		destination, err := otlp.File(name)
		if err != nil {
			return fmt.Errorf("--output: %w", err)
		}
		p.addExport(ctx, destination, outputName(name))
	}
	if name := p.flags.html; name != "" {
		if p.html, err = atomicfile.Create(name); err != nil {
			return fmt.Errorf("--html: %w", err)
		}
	}
	if name := p.flags.chrome; name != "" {
		if p.chrome, err = atomicfile.Create(name); err != nil {
			return fmt.Errorf("--chrome: %w", err)
		}
	}
	return nil
}

func outputName(name string) string {
	if name == "-" {
		return "standard output"
	}
	return name
}

func (p *pipeline) addExport(ctx context.Context, destination otlp.Destination, name string) {
	opts := otlp.Options{OnError: func(err error) { p.console.printf("warning: %v", err) }}
	if p.live {
		p.exports = append(p.exports, export{otlp.NewLive(destination, opts), name})
	} else {
		p.exports = append(p.exports, export{otlp.NewBlocking(ctx, destination, opts), name})
	}
}

// failed reports whether a destination has given up, so that going on is pointless.
func (p *pipeline) failed() bool {
	return slices.ContainsFunc(p.exports, func(e export) bool { return e.Err() != nil })
}

// abort discards unfinished files. After finish it does nothing.
func (p *pipeline) abort() {
	for _, e := range p.exports {
		e.Abort()
	}
	for _, file := range []*atomicfile.File{p.html, p.chrome} {
		if file != nil {
			file.Abort()
		}
	}
}

// giveUp ends a run that could not finish, and says how far it got. Files that were
// there before stay as they were.
func (p *pipeline) giveUp(ctx context.Context) error {
	var errs []error
	for i, e := range p.exports {
		if e.Err() != nil && ctx.Err() == nil {
			errs = append(errs, e.Shutdown(ctx))
			continue
		}
		e.Abort()
		if stats := e.Stats(); i == 0 && p.toBackend {
			errs = append(errs, fmt.Errorf("%d of the %d spans made so far were delivered to %s", stats.Delivered, stats.Made, e.destination))
		}
	}
	p.abort()
	if ctx.Err() != nil {
		errs = slices.Insert(errs, 0, errors.New("interrupted"))
	}
	for _, name := range p.flags.files() {
		if info, err := os.Stat(name); name != "-" && (err != nil || info.Mode().IsRegular()) {
			errs = append(errs, fmt.Errorf("%s was not written", name))
		}
	}
	return errors.Join(errs...)
}

// finish delivers what is left, writes the reports, and says what went where and
// what was amiss. All consumers must be closed.
func (p *pipeline) finish(ctx context.Context) error { return p.finishApart(ctx, ctx) }

// finishApart is finish for a backend that may be given up on before the files are.
func (p *pipeline) finishApart(ctx, backendCtx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.console.endProgress()

	var errs []error
	for i, e := range p.exports {
		within := ctx
		if i == 0 && p.toBackend {
			within = backendCtx
		}
		err := e.Shutdown(within)
		stats := e.Stats()
		p.anomalies.Merge(stats.Anomalies)
		if errs = append(errs, err); err == nil {
			p.console.printf("%s for %s went to %s", plural(stats.Delivered, "span"), plural(p.operations, "GPU operation"), e.destination)
		}
	}
	errs = append(errs,
		p.writeTimeline(ctx, p.html, p.flags.html, func(w io.Writer) error { return p.report.WriteHTML(w, p.anomalies) }),
		p.writeTimeline(ctx, p.chrome, p.flags.chrome, p.report.WriteChrome))

	if p.unsampled > 0 {
		p.console.printf("left out %d of %s, launched in ranges whose traceparent is not sampled; sample those requests to see them",
			p.unsampled, plural(p.operations, "GPU operation"))
	}
	if p.reportText {
		width := terminalWidth(p.text)
		style := report.TextOptions{Width: width, Color: width > 0 && os.Getenv("NO_COLOR") == ""}
		return p.report.WriteText(p.text, p.anomalies, style)
	}
	if p.report != nil && p.report.Omitted() > 0 {
		p.console.printf("warning: the timeline holds the first %d events and leaves out %d; record a shorter time", report.DefaultMaxEvents, p.report.Omitted())
	}
	for _, reason := range slices.Sorted(maps.Keys(p.anomalies)) {
		p.console.printf("%s", anomaly.Reason(reason).Describe(p.anomalies[reason]))
	}
	return errors.Join(errs...)
}

func (p *pipeline) writeTimeline(ctx context.Context, file *atomicfile.File, name string, write func(io.Writer) error) error {
	if file == nil {
		return nil
	}
	buffered := bufio.NewWriterSize(file, 64<<10)
	for _, step := range []func() error{ctx.Err, func() error { return write(buffered) }, buffered.Flush, ctx.Err, file.Commit} {
		if err := step(); err != nil {
			return fmt.Errorf("%s was not written: %w", outputName(name), err)
		}
	}
	p.console.printf("a timeline of %s went to %s", plural(p.operations, "GPU operation"), outputName(name))
	return nil
}
