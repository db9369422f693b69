package pipeline

import (
	"io"
	"os"
	"slices"
	"sync"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// A reportFile is a form of the report that goes to a file.
type reportFile struct {
	flag, name    string
	content       string // as in "a timeline of 5 GPU operations"
	needsTimeline bool
	write         func(*report.Report, io.Writer) error

	file *atomicfile.File // once it is open
}

// reportFiles returns the forms of the report that are asked for.
func (o Outputs) reportFiles() []reportFile {
	return slices.DeleteFunc([]reportFile{
		{flag: "--html", name: o.HTML, content: "a timeline", needsTimeline: true, write: (*report.Report).WriteHTML},
		{flag: "--chrome", name: o.Chrome, content: "a timeline", needsTimeline: true, write: (*report.Report).WriteChrome},
		{flag: "--json", name: o.JSON, content: "a report", write: (*report.Report).WriteJSON},
		{flag: "--pprof", name: o.Pprof, content: "a profile", write: (*report.Report).WritePprof},
	}, func(f reportFile) bool { return f.name == "" })
}

func (p *Pipeline) hasTimeline() bool {
	return slices.ContainsFunc(p.reportFiles, func(f reportFile) bool { return f.needsTimeline })
}

// collect makes the pipeline gather what a report needs.
func (p *Pipeline) collect() {
	p.collector = analysis.NewCollector(analysis.Options{Timeline: p.hasTimeline()})
	p.report = sync.OnceValue(func() *report.Report {
		return &report.Report{Title: p.config.Title, Result: p.collector.Result(), Anomalies: p.anomalies, Warnings: p.console.Warnings()}
	})
}

// ForReport returns a pipeline with no destination, whatever the variables say. Feed and
// close its consumers, and then call Report in place of Finish.
func ForReport(messages *console.Console) *Pipeline {
	limits, _ := envconfig.Read() // They apply to spans, of which there are none.
	p := &Pipeline{config: Config{Limits: limits}, console: messages, anomalies: anomaly.Counts{}}
	p.collect()
	return p
}

// Report returns the report of a pipeline from ForReport.
func (p *Pipeline) Report() *report.Report { return p.report() }

// TextOptionsFor describes the terminal behind w, if there is one.
func TextOptionsFor(w io.Writer) report.TextOptions {
	width := console.TerminalWidth(w)
	return report.TextOptions{Width: width, Color: width > 0 && os.Getenv("NO_COLOR") == ""}
}
