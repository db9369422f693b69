package cli

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// A consumer takes the batches of one process. It is not safe for concurrent use.
type consumer struct {
	pipeline *pipeline
	mappers  []*spanmap.Mapper // the first keeps the books
}

// resource describes a process. The OTEL_* variables win over the arguments.
func (p *pipeline) resource(service string, attributes ...attribute.KeyValue) *resource.Resource {
	return resource.NewSchemaless(slices.Concat(
		[]attribute.KeyValue{attribute.String("service.name", service)}, attributes, p.environment.Attributes())...)
}

// consumer returns the consumer of a new process.
func (p *pipeline) consumer(res *resource.Resource, options ...spanmap.Option) *consumer {
	c := &consumer{pipeline: p}
	options = append(slices.Clip(options), spanmap.WithResource(res))
	if len(p.exports) > 0 {
		c.mappers = append(c.mappers, spanmap.New(p.export, slices.Concat(options, []spanmap.Option{
			spanmap.WithDetail(p.flags.detail.Detail), spanmap.WithTraceLimit(p.flags.traceLimit),
		})...))
		options = append(options, spanmap.WithMeterProvider(nil)) // or metrics would count twice
	}
	if p.report != nil {
		// Reports show every operation, whatever --detail sends to a backend.
		c.mappers = append(c.mappers, spanmap.New(p.report.Add, append(options, spanmap.WithDetail(spanmap.DetailAll))...))
	}
	return c
}

func (p *pipeline) export(span *spanmap.Span) {
	for _, e := range p.exports {
		e.Add(span)
	}
}

// Add maps a batch.
func (c *consumer) Add(batch *activity.Batch) {
	for _, m := range c.mappers {
		m.Add(batch)
	}
}

// Close settles all that is left. Call it once, when the process has ended.
func (c *consumer) Close() {
	for _, m := range c.mappers {
		m.Close()
	}
	stats := c.mappers[0].Stats()
	c.pipeline.mu.Lock()
	defer c.pipeline.mu.Unlock()
	c.pipeline.operations += stats.Seen
	c.pipeline.unsampled += stats.Unsampled
	c.pipeline.anomalies.Merge(stats.Anomalies)
}
