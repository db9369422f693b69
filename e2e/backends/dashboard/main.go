// Dashboard writes collector-config/grafana/dashboard.json to standard output.
package main

//go:generate sh -c "go run . > ../../../collector-config/grafana/dashboard.json"

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func main() {
	if err := write(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// The SDK prefers its second schema, which older releases of Grafana cannot read.
type builder = dashboard.DashboardBuilder //nolint:staticcheck

func write(w io.Writer) error {
	b := dashboard.NewDashboardBuilder("GPU work") //nolint:staticcheck // see builder
	b.Uid("otelgpu").Tags([]string{"otelgpu", "gpu"}).
		Description("What the GPUs did for each service, and what requests waited for. From otelgpu.").
		Time("now-1h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair)
	addVariables(b)
	addTime(b)
	addUsage(b)
	addRequests(b)
	addDevices(b)
	addHealth(b)

	built, err := b.Build()
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(built)
}

// The conditions that keep a query to the chosen services and GPUs.
const (
	ofService = `service_name=~"$service"`
	ofGPU     = `hw_id=~"$gpu"`
	ofBoth    = ofService + "," + ofGPU

	// Summaries are not chosen by GPU, since those from the PyTorch profiler have no hw.id.
	summaries = `span.gpu.activity.type = "summary" && resource.service.name =~ "${service:pipe}"`
)

func addVariables(b *builder) {
	b.WithVariable(dashboard.NewDatasourceVariableBuilder("prometheus").Label("Metrics").Type("prometheus"))
	b.WithVariable(dashboard.NewDatasourceVariableBuilder("tempo").Label("Traces").Type("tempo"))
	b.WithVariable(choice("service", "Service", `label_values(otelgpu_drops_total, service_name)`))
	b.WithVariable(choice("gpu", "GPU", `label_values(gpu_op_count_total{`+ofService+`}, hw_id)`))
	b.WithVariable(textBox("label", "Label", "tenant"))
	b.WithVariable(textBox("slow", "Slower than", "10ms"))
	b.WithVariable(textBox("blocked", "Blocked for over (ns)", "1000000"))
}

func rate(metric, conditions string) string {
	return "rate(" + metric + "{" + conditions + "}[$__rate_interval])"
}

func addTime(b *builder) {
	const opTime = "gpu_op_time_nanoseconds_total"
	b.WithRow(dashboard.NewRowBuilder("Where GPU time goes"))
	b.WithPanel(stacked(graph("GPU time by kernel", "percentunit",
		"The ten kernels with most device time. 100% is one second in each second; kernels that overlap can exceed it.").
		WithTarget(promQL("{{gpu_op_name}}",
			`topk(10, sum by (gpu_op_name) (`+rate(opTime, ofBoth+`,gpu_activity_type=~"kernel|graph"`)+`)) / 1e9`))))
	b.WithPanel(stacked(graph("GPU time by service", "percentunit",
		"Device time of all kernels, copies and memsets, whether or not their requests were sampled.").
		WithTarget(promQL("{{service_name}}", `sum by (service_name) (`+rate(opTime, ofBoth)+`) / 1e9`))))

	scopeTime := rate("gpu_scope_time_nanoseconds_total", ofBoth)
	b.WithPanel(stacked(graph("Busy, blocked and idle", "percentunit",
		"How requests spent their time on the GPU. Busy: their own work ran. Blocked: they waited while another trace's ran. Idle: the rest.").
		WithTarget(promQL("{{gpu_scope_state}}", `sum by (gpu_scope_state) (`+scopeTime+`) / scalar(sum(`+scopeTime+`))`))).
		Max(1).
		OverrideByName("busy", colour("green")).OverrideByName("blocked", colour("red")).OverrideByName("idle", colour("gray")))
	b.WithPanel(graph("Copies", "Bps", "Bytes copied, by direction.").
		WithTarget(promQL("{{gpu_memcpy_direction}}", `sum by (gpu_memcpy_direction) (`+rate("gpu_memcpy_size_bytes_total", ofBoth)+`)`)))
}

func addUsage(b *builder) {
	usage := rate("gpu_usage_time_seconds_total", ofBoth)
	// Each panel keeps the work that lacks its label, so that it adds up to the busy time.
	by := func(title, description, label string) {
		b.WithPanel(stacked(graph(title, "percentunit", description+" 100% is one GPU kept busy, and unsampled work counts too.").
			WithTarget(promQL("{{who}}", `sum by (who) (label_replace(label_replace(`+usage+`, "who", "none", "", ""), "who", "$1", "`+label+`", "(.+)"))`))))
	}
	b.WithRow(dashboard.NewRowBuilder("Who used the GPU"))
	b.WithPanel(graph("Busy time by GPU", "percentunit", "The time for which the traced processes kept each GPU busy. That of several processes may overlap.").
		WithTarget(promQL("{{hw_id}}", `sum by (hw_id) (`+rate("gpu_device_busy_time_seconds_total", ofBoth)+`)`)))
	by("Usage by $label", "Busy time by the label that is named at the top. A batch is split by weight.", "gpu_label_$label")
	by("Usage by scope name", "Busy time by the name of the scope that launched the work.", "gpu_scope_name")
	by("Usage by phase", "Busy time by what the members of batches were doing, such as prefill or decode.", "gpu_batch_phase")
}

func addRequests(b *builder) {
	p99 := func(histogram string) string {
		return `histogram_quantile(0.99, sum by (service_name, le) (` + rate(histogram+"_bucket", ofBoth) + `))`
	}
	b.WithRow(dashboard.NewRowBuilder("Requests"))
	b.WithPanel(graph("Time on the GPU, 99th percentile", "s",
		"From a scope's first launch to the end of its last operation. Each dot leads to a trace.").
		WithTarget(promQL("{{service_name}}", p99("gpu_scope_duration_seconds")).Exemplar(true)))
	b.WithPanel(graph("Time blocked, 99th percentile", "s",
		"How long a scope waited while another trace's work ran. Each dot leads to a trace.").
		WithTarget(promQL("{{service_name}}", p99("gpu_scope_blocked_seconds")).Exemplar(true)))

	// Each query reads one span, since Tempo may keep a trace's spans in different blocks.
	const parts = ` | select(span.gpu.summary.busy_ns, span.gpu.summary.blocked_ns, span.gpu.summary.idle_ns, span.hw.id)`
	b.WithPanel(requests("Slowest requests", "Duration", "Slower than",
		`{ `+summaries+` && duration > $slow }`+parts))
	b.WithPanel(requests("Most blocked requests", "gpu.summary.blocked_ns", "Blocked for over",
		`{ `+summaries+` && span.gpu.summary.blocked_ns > $blocked }`+parts))
	b.WithPanel(requests("Most stalled requests in batches", "gpu.batch.stalled_ns", "Blocked for over",
		`{ span.gpu.activity.type = "share" && resource.service.name =~ "${service:pipe}" && span.gpu.batch.stalled_ns > $blocked }`+
			` | select(span.gpu.batch.phase, span.gpu.batch.blocked_ns, span.gpu.explanation)`))
}

// Every process on a machine may report the same device, so these take a maximum, never a sum.
func addDevices(b *builder) {
	gauge := func(title, unit, description, metric string) {
		b.WithPanel(graph(title, unit, description).Span(8).
			WithTarget(promQL("{{hw_id}}", `max by (hw_id) (`+metric+`{`+ofGPU+`})`)))
	}
	b.WithRow(dashboard.NewRowBuilder("Devices (needs package nvmlmetrics)"))
	gauge("Utilisation", "percentunit", "The share of time in which any process's kernel ran.", "hw_gpu_utilization_ratio")
	gauge("Memory in use", "percentunit", "By all processes.", "hw_gpu_memory_utilization_ratio")
	gauge("Power", "watt", "Power drawn.", "hw_power_watts")
	gauge("Temperature", "celsius", "Of the die.", "hw_temperature_celsius")
	b.WithPanel(graph("Throttled GPUs", "none", "How many GPUs have their clocks held down, by reason.").Span(8).
		WithTarget(promQL("{{gpu_throttle_reason}}",
			`sum by (gpu_throttle_reason) (max by (hw_id, gpu_throttle_reason) (gpu_throttle_active{`+ofGPU+`}))`)))
	b.WithPanel(graph("Errors", "none", "ECC errors and PCIe replays since the driver was loaded.").Span(8).
		WithTarget(promQL("{{error_type}} {{hw_id}}", `max by (hw_id, error_type) (hw_errors_total{`+ofGPU+`})`)))
}

func addHealth(b *builder) {
	byReason := func(metric string) string { return `sum by (otelgpu_reason) (` + rate(metric, ofService) + `) > 0` }
	b.WithRow(dashboard.NewRowBuilder("otelgpu itself"))
	b.WithPanel(graph("Drops", "cps", "Operations, spans and records that were lost. docs/troubleshooting.md explains each reason.").
		Span(8).NoValue("None").WithTarget(promQL("{{otelgpu_reason}}", byReason("otelgpu_drops_total"))))
	b.WithPanel(graph("Anomalies", "cps", "What was amiss, but lost nothing.").
		Span(8).NoValue("None").WithTarget(promQL("{{otelgpu_reason}}", byReason("otelgpu_anomalies_total"))))
	b.WithPanel(graph("Spans delivered", "cps", "GPU spans that a backend or Collector accepted.").
		Span(8).WithTarget(promQL("{{service_name}}", `sum by (service_name) (`+rate("otelgpu_spans_total", ofService)+`)`)))
}
