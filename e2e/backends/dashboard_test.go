package backends

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto/kinetotest"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Title   string
		Targets []target
	}
}

type target struct {
	Query              string // TraceQL
	Expr, LegendFormat string // PromQL
	Exemplar           bool
}

func readDashboard(t *testing.T) (d dashboard) {
	if err := json.Unmarshal(readFile(t, harness.Config("grafana/dashboard.json")), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

// interpolate does what Grafana does with variables.
func interpolate(t *testing.T, query string, values map[string]string) string {
	t.Helper()
	variable := regexp.MustCompile(`\$(?:([a-z_]\w*)|\{(\w+):\w+\})`)
	return variable.ReplaceAllStringFunc(query, func(use string) string {
		value, known := values[variable.ReplaceAllString(use, "$1$2")]
		if !known {
			t.Fatalf("the dashboard does not define %s", use)
		}
		return value
	})
}

// documentedTraceQL returns the queries in the manual, one to a line.
func documentedTraceQL(t *testing.T) (queries []string) {
	_, block, _ := strings.Cut(string(readFile(t, filepath.Join(testenv.Root(), "docs", "backends.md"))), "```traceql\n")
	block, _, _ = strings.Cut(block, "```")
	for line := range strings.Lines(block) {
		if strings.HasPrefix(line, "{") {
			queries = append(queries, strings.TrimSpace(line))
		}
	}
	if len(queries) == 0 {
		t.Fatal("docs/backends.md has no TraceQL")
	}
	return queries
}

// emittedAttributes returns, as TraceQL names them, those on the GPU spans of both examples.
func emittedAttributes(t *testing.T) map[string]bool {
	jaeger := harness.StartJaeger(t)
	service := harness.StartInference(t, cudasim.Config{}, jaeger.OTLP)
	id := service.Call()[0]
	service.Stop()
	spans := jaeger.Await(id, wholeRequest)
	member := jaeger.Await(runBatching(t, jaeger.OTLP)["chat"][0], wholeChat)

	emitted := map[string]bool{}
	for _, span := range slices.Concat(spans, member).OfType("summary", "share", "range", "kernel", "memcpy") {
		for key := range span.Attributes {
			emitted["span."+key] = true
		}
		for key := range span.Resource {
			emitted["resource."+key] = true
		}
	}
	return emitted
}

// No backend that the tests can get runs TraceQL, so this is as far as they go.
func TestTraceQLParsesAndNamesOnlyWhatWeEmit(t *testing.T) {
	t.Parallel()
	node, modules := testenv.Program(t, "node", "nodejs"), filepath.Join(testenv.Fetched(t, "traceql"), "node_modules")
	d := readDashboard(t)
	values := map[string]string{}
	for _, v := range d.Templating.List {
		if values[v.Name] = ".*"; v.Type == "textbox" {
			values[v.Name] = v.Query
		}
	}
	var queries []string
	for _, panel := range d.Panels {
		for _, target := range panel.Targets {
			if target.Query != "" {
				queries = append(queries, interpolate(t, target.Query, values))
			}
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no TraceQL")
	}
	const broken = `{ span.gpu.op.count > }`
	queries = slices.Concat(queries, documentedTraceQL(t), []string{broken})

	cmd := exec.CommandContext(t.Context(), node, append([]string{"testdata/traceql.cjs"}, queries...)...)
	cmd.Env = []string{"NODE_PATH=" + modules}
	var results []struct {
		ErrorsAt   []int
		Attributes []string
	}
	if err := json.Unmarshal(harness.Output(t, cmd), &results); err != nil {
		t.Fatal(err)
	}
	emitted := emittedAttributes(t)
	for i, query := range queries {
		if result := results[i]; (len(result.ErrorsAt) > 0) != (query == broken) || len(result.Attributes) == 0 {
			t.Errorf("%s parses as %+v", query, result)
		}
		for _, attribute := range results[i].Attributes {
			if !emitted[attribute] {
				t.Errorf("%s names %s, which no span has", query, attribute)
			}
		}
	}
}

// In TraceQL, a span that lacks an attribute fails every condition on it.
func TestTheRequestTablesCanShowAnImport(t *testing.T) {
	t.Parallel()
	var recording bytes.Buffer
	if _, err := kinetotest.Write(&recording, kinetotest.Options{Size: 4096, KernelsPerStep: 20}); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), harness.Program(t, "cmd/otelgpu"), "import", "--output=-", "-")
	cmd.Env, cmd.Stdin = []string{}, &recording
	spans, err := otlptest.ReadLines(bytes.NewReader(harness.Output(t, cmd)))
	if err != nil {
		t.Fatal(err)
	}
	summary := harness.Trace(spans).OfType("summary")[0]
	for _, panel := range readDashboard(t).Panels {
		for _, target := range panel.Targets {
			conditions, _, _ := strings.Cut(target.Query, "| select")
			if strings.Contains(conditions, `"share"`) {
				continue // This recording has no batches.
			}
			for _, use := range regexp.MustCompile(`span\.([\w.]+)`).FindAllStringSubmatch(conditions, -1) {
				if summary.Attributes[use[1]] == nil {
					t.Errorf("%s needs %s, which an imported summary lacks", panel.Title, use[1])
				}
			}
		}
	}
}

func TestEveryPromQLQueryHasData(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)
	collector := harness.StartCollector(t, []string{"JAEGER_ENDPOINT=" + jaeger.OTLP}, harness.Config("to-jaeger.yaml"))
	prometheus := harness.StartPrometheus(t, collector)
	service := harness.StartInference(t, cudasim.Config{
		// The faults give the panels of drops and anomalies something to show.
		Settings: cudasim.Settings{cudasim.KernelNanos: 2e6, cudasim.DropEvery: 23, cudasim.EarlyEvery: 7},
		Env:      []string{"OTEL_METRIC_EXPORT_INTERVAL=250"},
	}, collector.OTLP)

	// Each variable takes a value that it offers, so the panels must agree with it on labels.
	d := readDashboard(t)
	values := map[string]string{"__rate_interval": "1m"}
	service.Call()
	for _, v := range d.Templating.List {
		if values[v.Name] = v.Query; v.Type != "query" {
			continue
		}
		parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(interpolate(t, v.Query, values))
		harness.Eventually(t, func() error {
			var offered []string
			if prometheus.Ask("label/"+parts[2]+"/values", url.Values{"match[]": {parts[1]}}, &offered); len(offered) != 1 {
				return fmt.Errorf("$%s offers %q", v.Name, offered)
			}
			values[v.Name] = offered[0]
			return nil
		})
	}

	harness.Eventually(t, func() error {
		// A rate needs a counter to rise between scrapes.
		service.Call("-requests", "30", "-concurrency", "3", "-rows", "1")
		var errs []error
		for _, panel := range d.Panels {
			for _, target := range panel.Targets {
				if target.Expr == "" {
					continue
				}
				target.Expr = interpolate(t, target.Expr, values)
				if err := checkPanel(prometheus, jaeger, target); err != nil {
					errs = append(errs, fmt.Errorf("%s: %w: %s", panel.Title, err, target.Expr))
				}
			}
		}
		return errors.Join(errs...)
	})
}

func checkPanel(prometheus *harness.Prometheus, jaeger *harness.Jaeger, target target) error {
	query := url.Values{"query": {target.Expr}}
	var data struct {
		Result []struct {
			Metric map[string]string
			Value  [2]any // a time and a number as text
		}
	}
	if prometheus.Ask("query", query, &data); len(data.Result) == 0 {
		return errors.New("no data")
	}
	for _, series := range data.Result {
		if value, err := strconv.ParseFloat(fmt.Sprint(series.Value[1]), 64); err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("a value is %v", series.Value[1])
		}
		for _, label := range regexp.MustCompile(`\w+`).FindAllString(target.LegendFormat, -1) {
			if series.Metric[label] == "" {
				return fmt.Errorf("%v lacks the legend's %s", series.Metric, label)
			}
		}
	}
	if !target.Exemplar {
		return nil
	}

	var series []struct {
		Exemplars []struct{ Labels map[string]string }
	}
	if prometheus.Ask("query_exemplars", query, &series); len(series) == 0 {
		return errors.New("no exemplars")
	}
	if labels := series[0].Exemplars[0].Labels; len(jaeger.Trace(labels["trace_id"]).OfType("summary")) == 0 {
		return fmt.Errorf("the exemplar %v leads to no summary", labels)
	}
	return nil
}
