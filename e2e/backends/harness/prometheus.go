package harness

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// Prometheus is a Prometheus server, running.
type Prometheus struct {
	*Server
	address string
}

// StartPrometheus runs the Compose file's configuration, changed to scrape the given
// Collector four times a second.
func StartPrometheus(t *testing.T, c *Collector) *Prometheus {
	t.Helper()
	program := filepath.Join(testenv.Fetched(t, "prometheus"), "usr", "bin", "prometheus")
	original, err := os.ReadFile(Config("compose/prometheus.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	text := strings.NewReplacer("collector:8889", c.Metrics, "5s", "250ms", "/config/alerts.yaml", Config("alerts.yaml")).Replace(string(original))
	if !strings.Contains(text, c.Metrics) {
		t.Fatalf("this does not scrape the Collector:\n%s", text)
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yaml")
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	p := &Prometheus{address: FreeAddress(t)}
	p.Server = startServer(t, "Server is ready", nil, program, "--config.file="+config, "--web.listen-address="+p.address,
		"--storage.tsdb.path="+dir, "--enable-feature=exemplar-storage")
	return p
}

// Ask calls a method of the HTTP API, such as "query", and decodes the answer's data.
func (p *Prometheus) Ask(method string, parameters url.Values, data any) {
	p.t.Helper()
	_, body := get(p.t, "http://"+p.address+"/api/v1/"+method+"?"+parameters.Encode())
	answer := struct {
		Status string
		Data   any
	}{Data: data}
	if err := json.Unmarshal(body, &answer); err != nil || answer.Status != "success" {
		p.t.Fatalf("Prometheus answered %v with %.500s (%v)", parameters, body, err)
	}
}
