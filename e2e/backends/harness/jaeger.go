package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// JaegerProgram returns the path of the Jaeger that scripts/fetch builds.
func JaegerProgram(t *testing.T) string {
	t.Helper()
	return filepath.Join(testenv.Fetched(t, "jaeger"), "jaeger")
}

// Jaeger is Jaeger v2, running collector-config/jaeger.yaml.
type Jaeger struct {
	*Server
	OTLP, OTLPHTTP string // the addresses of its gRPC and HTTP receivers
	query          string
}

// StartJaeger starts one with nothing in it.
func StartJaeger(t *testing.T) *Jaeger {
	t.Helper()
	j := &Jaeger{OTLP: FreeAddress(t), OTLPHTTP: FreeAddress(t), query: FreeAddress(t)}
	j.Server = startServer(t, collectorReady, []string{
		"OTLP_GRPC_ADDRESS=" + j.OTLP, "OTLP_HTTP_ADDRESS=" + j.OTLPHTTP,
		"QUERY_HTTP_ADDRESS=" + j.query, "QUERY_GRPC_ADDRESS=" + FreeAddress(t),
	}, JaegerProgram(t), "--config="+Config("jaeger.yaml"))
	return j
}

// StartJaegerAsCollector runs Jaeger's binary on other configurations, for the
// components that it has and our Collector lacks.
func StartJaegerAsCollector(t *testing.T, env []string, configs ...string) {
	t.Helper()
	args := []string{JaegerProgram(t)}
	for _, config := range configs {
		args = append(args, "--config="+config)
	}
	startServer(t, collectorReady, env, args...)
}

// Trace returns what Jaeger has of a trace now, which may be nothing.
func (j *Jaeger) Trace(id string) Trace {
	j.t.Helper()
	body := j.read(id)
	if body == nil {
		return nil
	}
	var answer struct{ Result json.RawMessage }
	if err := json.Unmarshal(body, &answer); err != nil {
		j.t.Fatalf("%v in %.500s", err, body)
	}
	spans, err := otlptest.ReadLines(bytes.NewReader(answer.Result))
	if err != nil {
		j.t.Fatal(err)
	}
	return spans
}

// SpanCount is the length of a trace. Decoding a large one under the race detector takes a minute.
func (j *Jaeger) SpanCount(id string) int {
	j.t.Helper()
	return bytes.Count(j.read(id), []byte(`"startTimeUnixNano"`))
}

// read asks version 3 of the API, since the older one rounds to microseconds.
func (j *Jaeger) read(id string) []byte {
	j.t.Helper()
	status, body := get(j.t, "http://"+j.query+"/api/v3/traces/"+id)
	if status == http.StatusNotFound {
		return nil
	}
	if status != http.StatusOK {
		j.t.Fatalf("Jaeger answered %d: %.500s", status, body)
	}
	return body
}

// Await returns a trace once it passes check.
func (j *Jaeger) Await(id string, check func(Trace) error) (trace Trace) {
	j.t.Helper()
	Eventually(j.t, func() error {
		trace = j.Trace(id)
		if err := check(trace); err != nil {
			return fmt.Errorf("trace %s in Jaeger: %w", id, err)
		}
		return nil
	})
	return trace
}

func get(t *testing.T, url string) (status int, body []byte) {
	t.Helper()
	client := http.Client{Timeout: maxWait, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, body
}
