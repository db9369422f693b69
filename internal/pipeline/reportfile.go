package pipeline

import (
	"io"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/report"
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
