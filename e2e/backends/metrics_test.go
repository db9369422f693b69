package backends

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// exportOpTime sends the counter of a service that has kept a GPU 20% busy since start.
func exportOpTime(t *testing.T, collector *harness.Collector, start, now time.Time) {
	request := fmt.Sprintf(`{"resourceMetrics": [{
		"resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "steady"}}]},
		"scopeMetrics": [{"metrics": [{"name": "gpu.op.time", "unit": "ns", "sum": {
			"aggregationTemporality": 2, "isMonotonic": true,
			"dataPoints": [{"startTimeUnixNano": "%d", "timeUnixNano": "%d", "asInt": "%d"}]}}]}]}]}`,
		start.UnixNano(), now.UnixNano(), now.Sub(start)/5)
	resp, err := http.Post("http://"+collector.OTLPHTTP+"/v1/metrics", "application/json", strings.NewReader(request))
	if err != nil {
		t.Fatal(err)
	}
	if resp.Body.Close(); resp.StatusCode != http.StatusOK {
		t.Fatalf("the Collector answered %s", resp.Status)
	}
}

// A service exports less often than Prometheus scrapes. If samples bore the time of the
// scrape, a steady rate would swing between 80% and 107% of the truth. Here an export
// stands for a minute, and the window is four of them, as Grafana would make it.
func TestTheDashboardsRatesAreTrue(t *testing.T) {
	t.Parallel()
	const period, window, exports = time.Second, 4 * time.Second, 7
	collector := harness.StartCollector(t, []string{"JAEGER_ENDPOINT=" + harness.FreeAddress(t)}, harness.Config("to-jaeger.yaml"))
	prometheus := harness.StartPrometheus(t, collector)
	var query string
	for _, panel := range readDashboard(t).Panels {
		if panel.Title == "GPU time by service" {
			query = interpolate(t, panel.Targets[0].Expr, map[string]string{"service": ".*", "gpu": ".*", "__rate_interval": window.String()})
		}
	}
	valueAt := func(query string, at time.Time) float64 {
		var data struct{ Result []struct{ Value [2]any } }
		prometheus.Ask("query", url.Values{"query": {query}, "time": {at.Format(time.RFC3339Nano)}}, &data)
		if len(data.Result) == 0 {
			return math.NaN()
		}
		value, _ := strconv.ParseFloat(fmt.Sprint(data.Result[0].Value[1]), 64)
		return value
	}
	harness.Eventually(t, func() error {
		if valueAt("up", time.Now()) != 1 {
			return errors.New("no scrape has succeeded")
		}
		return nil
	})

	// Waiting for each export to be scraped keeps a busy machine from changing the result.
	first := time.Now().Truncate(time.Millisecond)
	start := first.Add(-time.Hour)
	for n := range exports {
		now := first.Add(time.Duration(n) * period)
		time.Sleep(time.Until(now))
		exportOpTime(t, collector, start, now)
		harness.Eventually(t, func() error {
			if got := valueAt("gpu_op_time_nanoseconds_total", time.Now()); got != float64(now.Sub(start)/5) {
				return fmt.Errorf("the counter is still %v", got)
			}
			return nil
		})
	}
	for since := window; since < (exports-1)*period; since += period / 7 {
		if got := valueAt(query, first.Add(since)); !(math.Abs(got-0.2) < 0.002) {
			t.Errorf("after %v, a GPU that is 20%% busy reads %.1f%%", since, 100*got)
		}
	}
}

func TestTheAlertRules(t *testing.T) {
	t.Parallel()
	promtool := filepath.Join(testenv.Fetched(t, "prometheus"), "usr", "bin", "promtool")
	harness.Output(t, exec.CommandContext(t.Context(), promtool, "test", "rules", harness.Config("alerts_test.yaml")))

	// promtool's series are made up, so the names in the rules are held to the real ones.
	rules := string(readFile(t, harness.Config("alerts.yaml")))
	counters := map[string]string{}
	for _, row := range anomaly.Rows() {
		if counters[string(row.Reason)] = "anomalies"; row.Reason.IsDrop() {
			counters[string(row.Reason)] = "drops"
		}
	}
	for _, use := range regexp.MustCompile(`(drops|anomalies)[\w:]*\{otelgpu_reason[=!~]+"([^"]*)"`).FindAllStringSubmatch(rules, -1) {
		for reason := range strings.SplitSeq(use[2], "|") {
			if counters[reason] != use[1] {
				t.Errorf("a rule looks for %s among the %s", reason, use[1])
			}
		}
	}
	dashboard := string(readFile(t, harness.Config("grafana/dashboard.json"))) // Its queries are run on real data.
	for _, metric := range regexp.MustCompile(`\w+_total`).FindAllString(rules, -1) {
		if !strings.Contains(dashboard, metric+"{") {
			t.Errorf("the dashboard does not know the metric %s", metric)
		}
	}
}

// Our Collector lacks the filter and the connector. Jaeger is a Collector that has both,
// the connector under its older name.
func TestSpanMetricsLeaveOutGPUSpans(t *testing.T) {
	t.Parallel()
	otlp, metrics := harness.FreeAddress(t), harness.FreeAddress(t)
	base := writeConfig(t, fmt.Sprintf(`
receivers: {otlp: {protocols: {grpc: {endpoint: %q}}}}
processors: {memory_limiter: {check_interval: 1s, limit_mib: 2048}}
exporters: {prometheus: {endpoint: %q}}
service: {telemetry: {metrics: {level: none}}}
`, otlp, metrics))
	overlay := writeConfig(t, strings.ReplaceAll(string(readFile(t, harness.Config("span-metrics.yaml"))), "span_metrics", "spanmetrics"))
	harness.StartJaegerAsCollector(t, []string{"SPAN_METRICS_INTERVAL=200ms"}, base, overlay)
	service := harness.StartInference(t, cudasim.Config{Env: []string{"OTEL_METRICS_EXPORTER=none"}}, otlp)
	service.Call()
	service.Stop()

	scrape := func() string {
		resp, err := http.Get("http://" + metrics + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return string(text)
	}
	// All spans have arrived, so metrics that show a later request show them too.
	later := harness.StartInference(t, cudasim.Config{Env: []string{"OTEL_METRICS_EXPORTER=none", "OTEL_SERVICE_NAME=later"}}, otlp)
	later.Call()
	later.Stop()
	harness.Eventually(t, func() error {
		if !strings.Contains(scrape(), `service_name="later"`) {
			return errors.New("there are no metrics of the later request")
		}
		return nil
	})
	if text := scrape(); !strings.Contains(text, `span_name="forward"`) || strings.Contains(text, `span_name="gpu summary"`) || strings.Contains(text, `span_name="relu"`) {
		t.Errorf("the metrics are:\n%.3000s", text)
	}
}
