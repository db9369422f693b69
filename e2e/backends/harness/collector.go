package harness

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const collectorReady = "Everything is ready" // Jaeger is a Collector too

// Config returns the path of a file in collector-config.
func Config(name string) string { return filepath.Join(testenv.Root(), "collector-config", name) }

// CollectorProgram returns the path of the Collector that scripts/fetch builds.
func CollectorProgram(t *testing.T) string {
	t.Helper()
	return filepath.Join(testenv.Fetched(t, "otelcol"), "otelcol")
}

// A Collector is the OpenTelemetry Collector, running.
type Collector struct {
	*Server
	OTLP, OTLPHTTP string // the addresses of its gRPC and HTTP receivers
	Metrics        string // the address that Prometheus scrapes
}

// StartCollector merges the given configurations. env must say where it sends traces.
func StartCollector(t *testing.T, env []string, configs ...string) *Collector {
	t.Helper()
	args := []string{CollectorProgram(t)}
	for _, config := range configs {
		args = append(args, "--config="+config)
	}
	c := &Collector{OTLP: FreeAddress(t), OTLPHTTP: FreeAddress(t), Metrics: FreeAddress(t)}
	host, port, _ := net.SplitHostPort(FreeAddress(t))
	c.Server = startServer(t, collectorReady, append([]string{
		"OTLP_GRPC_ADDRESS=" + c.OTLP, "OTLP_HTTP_ADDRESS=" + c.OTLPHTTP, "METRICS_ADDRESS=" + c.Metrics,
		"OWN_METRICS_HOST=" + host, "OWN_METRICS_PORT=" + port, "QUEUE_DIRECTORY=" + filepath.Join(t.TempDir(), "queue"),
	}, env...), args...)
	return c
}
