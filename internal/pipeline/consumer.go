package pipeline

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/mapperhook"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// A Consumer takes the batches of one process. It is not safe for concurrent use.
type Consumer struct {
	pipeline *Pipeline
	mapper   *spanmap.Mapper
}

// Resource describes a process. The OTEL_* variables win over the arguments.
func (p *Pipeline) Resource(service string, attributes ...attribute.KeyValue) *resource.Resource {
	return resource.NewSchemaless(slices.Concat(
		[]attribute.KeyValue{attribute.String("service.name", service)}, attributes, p.environment.Attributes())...)
}

// SetSource tells the reports which file a process was read from.
func (p *Pipeline) SetSource(res *resource.Resource, path string) {
	if p.collector != nil {
		p.collector.SetSource(res, path)
	}
}

// NewConsumer returns the consumer of a new process.
func (p *Pipeline) NewConsumer(res *resource.Resource, options ...spanmap.Option) *Consumer {
	options = append(slices.Clip(options),
		spanmap.WithResource(res), spanmap.WithDetail(p.config.Limits.Detail), spanmap.WithTraceLimit(p.config.Limits.TraceLimit))
	if p.config.Limits.FoldCounts {
		options = append(options, spanmap.WithFoldCounts())
	}
	if p.collector != nil {
		// Reports get every record, whatever --detail sends to a backend, and with the same ids.
		options = append(options, mapperhook.WithSink(p.collector.NewSink()).(spanmap.Option))
	}
	var emit func(*spanmap.Span)
	if len(p.exports) > 0 {
		emit = p.export
	}
	return &Consumer{pipeline: p, mapper: spanmap.New(emit, options...)}
}

func (p *Pipeline) export(span *spanmap.Span) {
	for _, e := range p.exports {
		e.Add(span)
	}
}

// Add maps a batch.
func (c *Consumer) Add(batch *activity.Batch) { c.mapper.Add(batch) }

// Close maps all that is left. Call it once, when the process has ended.
func (c *Consumer) Close() {
	c.mapper.Close()
	stats := c.mapper.Stats()
	c.pipeline.mu.Lock()
	defer c.pipeline.mu.Unlock()
	c.pipeline.operations += stats.Seen
	c.pipeline.unsampled += stats.Unsampled
	c.pipeline.anomalies.Merge(stats.Anomalies)
}
