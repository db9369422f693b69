package control

import (
	"errors"
	"io"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/internal/mapperhook"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// DefaultSnapshotLength is how far back a snapshot reaches, if the ring holds that much.
const DefaultSnapshotLength = 10 * time.Second

var snapshotFormats = map[string]struct {
	contentType string
	write       func(*report.Report, io.Writer) error
}{
	"html":   {"text/html; charset=utf-8", (*report.Report).WriteHTML},
	"json":   {"application/json", (*report.Report).WriteJSON},
	"chrome": {"application/json", (*report.Report).WriteChrome},
}

var errNoRing = errors.New("snapshots are turned off, since they were given no memory")

// takeSnapshot maps the ring's activity again. What that finds amiss comes from beginning and
// ending in the middle of the work, so the report has the anomalies of the live run instead.
func takeSnapshot(target Target, last time.Duration) (*report.Report, error) {
	ring := target.Recent()
	if ring == nil {
		return nil, errNoRing
	}
	collector := analysis.NewCollector(analysis.Options{Timeline: true, Unsampled: true})
	ring.Replay(last, func(res *resource.Resource) recent.Consumer {
		return spanmap.New(nil, spanmap.WithResource(res), mapperhook.WithSink(collector.NewSink()).(spanmap.Option))
	})
	status := target.Status()
	return &report.Report{
		Title: "Snapshot at " + time.Now().Format(time.DateTime), Result: collector.Result(), Anomalies: status.Anomalies, Warnings: status.Warnings,
	}, nil
}
