package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/envvar"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// A pipeline takes the activity of any number of processes to the destinations that
// the flags name. Open it, defer abort, feed and close a consumer for each process,
// and finish it. Consumers may run concurrently.
type pipeline struct {
	pipelineOptions
	flags       *outputFlags
	environment *resource.Resource // from OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES

	limits *otlp.Limits
	warned map[string]bool // the warnings of variables, each of which is given once

	exports    []export
	toBackend  bool
	collector  *analysis.Collector   // nil if there is to be no report
	report     func() *report.Report // for when all consumers are closed
	reportText bool
	html       *atomicfile.File
	chrome     *atomicfile.File

	incomplete bool // some input is missing, so the result is to replace no file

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
	file        string // as the flag gives it; empty for a backend
}

func (e export) isFile() bool { return e.file != "" }

// openPipeline opens every destination, so that a wrong one fails before any work.
func openPipeline(ctx context.Context, flags *outputFlags, opts pipelineOptions) (*pipeline, error) {
	if err := flags.validate(); err != nil {
		return nil, err
	}
	p := &pipeline{pipelineOptions: opts, flags: flags, anomalies: anomaly.Counts{}, warned: map[string]bool{}}
	var warnings []error
	p.limits, warnings = otlp.ReadLimits()
	p.warnOfVariables(slices.Concat(flags.warnings, warnings))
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
		p.collector = analysis.NewCollector(analysis.Options{Timeline: hasTimeline})
		p.report = sync.OnceValue(func() *report.Report {
			return &report.Report{Title: opts.title, Result: p.collector.Result(), Anomalies: p.anomalies}
		})
	}
	return p, nil
}

func (p *pipeline) warnOfVariables(warnings []error) {
	for _, warning := range warnings {
		if text := warning.Error(); !p.warned[text] {
			p.warned[text] = true
			p.console.printf("warning: %s", text)
		}
	}
}

// endpoint returns the backend for a signal, or nil if it is to go to none. --endpoint
// always names one. The variables name one only if no flag names a file, since a shell
// may hold them for other programs.
func (p *pipeline) endpoint(signal otlp.Signal) (*otlp.Endpoint, error) {
	explicit := p.flags.endpoint != ""
	if !explicit && (len(p.flags.files()) > 0 || !otlp.HasEndpoint(signal)) {
		return nil, nil
	}
	if otlp.Disabled() {
		p.warnOfVariables([]error{errors.New("OTEL_SDK_DISABLED is true, so nothing is sent to a backend")})
		return nil, nil
	}
	if explicit && signal == otlp.Metrics && strings.EqualFold(envvar.Get("OTEL_METRICS_EXPORTER"), "none") {
		return nil, nil // No flag can ask for spans alone, so this variable does.
	}
	if !explicit {
		selected, warnings := otlp.Selected(signal)
		if p.warnOfVariables(warnings); !selected {
			return nil, nil
		}
	}
	endpoint, err := otlp.Resolve(signal, p.flags.endpoint)
	if err != nil {
		return nil, usageError{err}
	}
	p.warnOfVariables(endpoint.Warnings)
	switch {
	case !endpoint.IsDefault:
		return &endpoint, nil
	case p.live: // The traced program matters more than its spans.
		return nil, nil
	}
	return nil, usagef("no variable holds a valid endpoint, so there is nowhere to send the spans")
}

func (p *pipeline) openBackend(ctx context.Context) error {
	endpoint, err := p.endpoint(otlp.Traces)
	if endpoint == nil {
		return err
	}
	destination, err := otlp.Dial(*endpoint)
	if err != nil {
		return err
	}
	p.toBackend = true
	p.addExport(ctx, destination, export{destination: endpoint.String()})
	return nil
}

func (p *pipeline) openFiles(ctx context.Context) (err error) {
	if name := p.flags.output; name != "" {
		destination, err := otlp.File(name)
		if err != nil {
			return fmt.Errorf("--output: %w", err)
		}
		p.addExport(ctx, destination, export{destination: outputName(name), file: name})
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

func (p *pipeline) addExport(ctx context.Context, destination otlp.Destination, e export) {
	opts := otlp.Options{Limits: p.limits, OnError: func(err error) { p.console.printf("warning: %v", err) }}
	if p.live {
		e.Exporter = otlp.NewLive(destination, opts)
	} else {
		e.Exporter = otlp.NewBlocking(ctx, destination, opts)
	}
	p.exports = append(p.exports, e)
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
