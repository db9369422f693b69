//go:build linux

package backends

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const (
	// The worker in testdata/vllm keeps the GPU busy for this long.
	nanosForEachStep  = 2_000_000
	nanosForEachToken = 500_000

	tokensInAStep = 256
	promptWord    = "confidential"
)

// A vllmServer is unchanged vLLM under otelgpu run, with a Go gateway in front of it.
// testdata/vllm makes it compute on the CPU, and launch kernels on the simulator.
type vllmServer struct {
	*program
	jaeger          *harness.Jaeger
	ranks           int
	extraSteps      int    // that async scheduling starts before it learns that a request has ended
	gateway, direct string // URLs
	output, report  string // files that otelgpu writes when it ends
}

func startVLLM(t *testing.T, jaeger *harness.Jaeger, flags ...string) *vllmServer {
	t.Helper()
	vllm := filepath.Join(testenv.Fetched(t, "vllm"), "bin", "vllm")
	rig := filepath.Join(testenv.Root(), "e2e", "backends", "testdata", "vllm")
	address, folder := harness.FreeAddress(t), t.TempDir()
	host, port, _ := strings.Cut(address, ":")
	s := &vllmServer{
		jaeger: jaeger, ranks: 1, direct: "http://" + address,
		output: filepath.Join(folder, "spans.jsonl"), report: filepath.Join(folder, "report.json"),
	}
	env := harness.Env(t, cudasim.Config{Env: []string{
		"OTEL_SERVICE_NAME=vllm", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf", "OTEL_METRICS_EXPORTER=none",
		"OTELGPU_BAGGAGE_LABELS=tenant",
		// The rig works only if otelgpu run keeps these two.
		"PYTHONPATH=" + rig, "VLLM_PLUGINS=rig",
		// These keep vLLM on loopback.
		"VLLM_NO_USAGE_STATS=1", "HF_HUB_OFFLINE=1", "VLLM_HOST_IP=127.0.0.1", "GLOO_SOCKET_IFNAME=lo",
		"VLLM_CPU_KVCACHE_SPACE=1", "VLLM_CPU_OMP_THREADS_BIND=all|all", "OMP_NUM_THREADS=1", "TORCHDYNAMO_DISABLE=1",
		"VLLM_CACHE_ROOT=" + folder, "VLLM_RPC_BASE_PATH=/tmp",
	}}, jaeger.OTLPHTTP)
	s.program = startProgram(t, env, slices.Concat([]string{
		harness.Program(t, "cmd/otelgpu"), "run", "--endpoint=http://" + jaeger.OTLPHTTP, "--output=" + s.output, "--json=" + s.report, "--",
		vllm, "serve", filepath.Join(rig, "model"), "--served-model-name=tiny", "--host=" + host, "--port=" + port,
		"--load-format=dummy", "--enforce-eager", `--compilation-config={"level":0,"custom_ops":["none"]}`,
		"--worker-cls=rig_worker.Worker", "--max-model-len=2048", fmt.Sprint("--max-num-batched-tokens=", tokensInAStep),
		// With no prefix cache, every token of a prompt is computed. There is room for 4,096 tokens.
		"--no-enable-prefix-caching", "--block-size=16", "--num-gpu-blocks-override=257",
	}, flags)...)
	s.await(func() bool {
		resp, err := http.Get(s.direct + "/health")
		return err == nil && resp.Body.Close() == nil
	})
	s.gateway = startGateway(t, &url.URL{Scheme: "http", Host: address}, jaeger)
	return s
}

// startGateway starts a reverse proxy that is traced as any Go service would be. It knows
// nothing of otelgpu, and tells its caller the id of the trace.
func startGateway(t *testing.T, upstream *url.URL, jaeger *harness.Jaeger) string {
	t.Helper()
	exporter, err := otlptracegrpc.New(t.Context(), otlptracegrpc.WithEndpointURL("http://"+jaeger.OTLP))
	if err != nil {
		t.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter, sdktrace.WithBatchTimeout(100*time.Millisecond)))
	t.Cleanup(func() { _ = provider.Shutdown(context.Background()) })
	tracing := func(name string) []otelhttp.Option {
		return []otelhttp.Option{
			otelhttp.WithTracerProvider(provider),
			otelhttp.WithPropagators(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})),
			otelhttp.WithSpanNameFormatter(func(string, *http.Request) string { return name }),
		}
	}
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.Transport = otelhttp.NewTransport(http.DefaultTransport, tracing("call vLLM")...)
	gateway := httptest.NewServer(otelhttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trace-Id", trace.SpanContextFromContext(r.Context()).TraceID().String())
		proxy.ServeHTTP(w, r)
	}), "", tracing("gateway")...))
	t.Cleanup(gateway.Close)
	return gateway.URL
}

// A completion is a request for text.
type completion struct {
	prompt, output int // in tokens
	samples        int // 0 means 1
	tenant         string
	chat           bool
	// bypass, if not nil, sends the request straight to vLLM with these headers.
	bypass http.Header
}

// A reply is the answer to a completion, of which the first token has come.
type reply struct {
	completion
	traceID string
	body    io.ReadCloser
}

func (s *vllmServer) begin(t *testing.T, c completion) reply {
	t.Helper()
	r, err := s.send(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (s *vllmServer) send(ctx context.Context, c completion) (reply, error) {
	base, path := s.gateway, "/v1/completions"
	prompt := strings.Repeat(promptWord+" ", c.prompt)
	fields := map[string]any{"prompt": prompt, "max_tokens": c.output, "n": max(c.samples, 1), "ignore_eos": true, "stream": true}
	if c.chat {
		path, fields["messages"] = "/v1/chat/completions", []any{map[string]string{"role": "user", "content": prompt}}
		delete(fields, "prompt")
	}
	header := http.Header{}
	if c.bypass != nil {
		base, header = s.direct, c.bypass.Clone()
	}
	header.Set("Content-Type", "application/json")
	header.Set("Baggage", "user="+promptWord+",tenant="+c.tenant)
	body, _ := json.Marshal(fields)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+path, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header = header
	resp, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}, err
	}
	if first, err := bufio.NewReader(resp.Body).ReadString('\n'); resp.StatusCode != http.StatusOK || !strings.Contains(first, `"choices"`) {
		resp.Body.Close()
		return reply{}, fmt.Errorf("vLLM answered %s: %s (%w)", resp.Status, first, err)
	}
	return reply{c, resp.Header.Get("Trace-Id"), resp.Body}, nil
}

func (r reply) finish() error {
	defer r.body.Close()
	_, err := io.Copy(io.Discard, r.body)
	return err
}

// complete sends requests all at once, and waits for their ends.
func (s *vllmServer) complete(t *testing.T, completions ...completion) []reply {
	t.Helper()
	replies, errs := make([]reply, len(completions)), make(chan error, len(completions))
	for i, c := range completions {
		go func() {
			var err error
			if replies[i], err = s.send(t.Context(), c); err == nil {
				err = replies[i].finish()
			}
			errs <- err
		}()
	}
	for range completions {
		if err := <-errs; err != nil {
			t.Fatal(err)
		}
	}
	return replies
}
