// Package pipeline is what the commands import, run and agent share: it maps the activity
// of processes, and delivers the spans, metrics and reports.
package pipeline

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// Outputs names the destinations that the command line asks for. Each may be empty.
type Outputs struct {
	Endpoint string // a URL or host:port
	Spans    string // a file of OTLP/JSON lines; like all the rest, "-" is standard output
	HTML     string
	Chrome   string
	JSON     string
	Pprof    string
}

// Files returns the names of the files to be written.
func (o Outputs) Files() []string {
	return slices.DeleteFunc([]string{o.Spans, o.HTML, o.Chrome, o.JSON, o.Pprof}, func(name string) bool { return name == "" })
}

// Config says what a pipeline makes, and where it goes.
type Config struct {
	Outputs Outputs
	Limits  envconfig.Limits // the rate limit holds only in a Session

	SnapshotMemory int // in bytes, for a Session; zero turns snapshots off

	Title    string    // of the report
	Text     io.Writer // where the report goes if there is no other destination
	Console  *console.Console
	Warnings []error // of the variables that the caller has read
}

// A Pipeline takes the activity of any number of processes to its destinations. Open it,
// defer Abort, feed and close a Consumer for each process, and call Finish. Consumers may
// run concurrently.
type Pipeline struct {
	config  Config
	console *console.Console

	// live makes the pipeline drop spans when a destination falls behind. Otherwise
	// consumers wait, until the context of Open ends.
	live bool

	environment *resource.Resource // from OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES
	sampler     sdktrace.Sampler   // nil unless a Session has read one
	spanLimits  *otlp.Limits
	warned      map[string]bool // the warnings of variables, each of which is given once

	exports     []export // a backend, if there is one, is the first
	toBackend   bool
	collector   *analysis.Collector   // nil if there is to be no report
	report      func() *report.Report // for when all consumers are closed
	reportText  bool
	reportFiles []reportFile

	incomplete bool

	mu         sync.Mutex
	operations uint64         // of the consumers that are closed
	unsampled  uint64         // of those operations
	anomalies  anomaly.Counts // of the same consumers
}

// An export is one destination of spans.
type export struct {
	*otlp.Exporter
	destination string
	file        string // as the flag gives it; empty for a backend
}

func (e export) isFile() bool { return e.file != "" }

// Open returns a pipeline that loses no span, for recordings. It opens every destination,
// so that a wrong one fails before any work is done.
func Open(ctx context.Context, config Config) (*Pipeline, error) { return open(ctx, config, false) }

func open(ctx context.Context, config Config, live bool) (*Pipeline, error) {
	p := &Pipeline{config: config, console: config.Console, live: live, anomalies: anomaly.Counts{}, warned: map[string]bool{}}
	var warnings []error
	p.spanLimits, warnings = otlp.ReadLimits()
	p.warnOfVariables(slices.Concat(config.Warnings, warnings))
	var err error
	if p.environment, err = resource.New(ctx, resource.WithFromEnv()); err != nil {
		p.console.Warnf("part of OTEL_RESOURCE_ATTRIBUTES is not key=value, and is left out")
	}
	if err = p.openBackend(ctx); err == nil {
		err = p.openFiles(ctx)
	}
	if err != nil {
		p.Abort()
		return nil, err
	}
	p.reportText = len(p.reportFiles) == 0 && len(p.exports) == 0
	if len(p.reportFiles) > 0 || p.reportText {
		p.collect()
	}
	return p, nil
}

func (p *Pipeline) openFiles(ctx context.Context) (err error) {
	if name := p.config.Outputs.Spans; name != "" {
		destination, err := otlp.File(name)
		if err != nil {
			return fmt.Errorf("--output: %w", err)
		}
		p.addExport(ctx, destination, export{destination: outputName(name), file: name})
	}
	for _, f := range p.config.Outputs.reportFiles() {
		if f.file, err = atomicfile.Create(f.name); err != nil {
			return fmt.Errorf("%s: %w", f.flag, err)
		}
		p.reportFiles = append(p.reportFiles, f)
	}
	return nil
}

func outputName(name string) string {
	if name == "-" {
		return "standard output"
	}
	return name
}

func (p *Pipeline) addExport(ctx context.Context, destination otlp.Destination, e export) {
	opts := otlp.Options{Limits: p.spanLimits, OnError: func(err error) { p.console.Warnf("%v", err) }}
	if p.live {
		e.Exporter = otlp.NewLive(destination, opts)
	} else {
		e.Exporter = otlp.NewBlocking(ctx, destination, opts)
	}
	p.exports = append(p.exports, e)
}

// HasBackend reports whether spans go to a backend.
func (p *Pipeline) HasBackend() bool { return p.toBackend }

// PrintsReport reports whether Finish will write a report to Config.Text.
func (p *Pipeline) PrintsReport() bool { return p.reportText }

// SkipReport keeps Finish from writing that report, for a run with nothing to show.
func (p *Pipeline) SkipReport() { p.reportText = false }

// MarkIncomplete says that some input is missing, so that the result replaces no file.
func (p *Pipeline) MarkIncomplete() { p.incomplete = true }

// Operations returns how many GPU operations the closed consumers have seen.
func (p *Pipeline) Operations() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.operations
}

// Failed reports whether a destination has given up, so that going on is pointless.
func (p *Pipeline) Failed() bool {
	return slices.ContainsFunc(p.exports, func(e export) bool { return e.Err() != nil })
}

// Abort discards unfinished files. After Finish it does nothing.
func (p *Pipeline) Abort() {
	for _, e := range p.exports {
		e.Abort()
	}
	for _, f := range p.reportFiles {
		f.file.Abort()
	}
}
