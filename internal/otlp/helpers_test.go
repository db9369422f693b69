package otlp

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

const smallQueue = 256 << 10

var testResource = resource.NewSchemaless(attribute.String("service.name", "inference"))

func spanID(n int) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], uint64(n)+1)
	return id
}

var padding = []attribute.KeyValue{attribute.String("padding", strings.Repeat("x", 900))}

// bulky returns the nth span of about 1 KB: quick to decode, and quick to fill a queue.
func bulky(n int) *spanmap.Span {
	return &spanmap.Span{Resource: testResource, TraceID: trace.TraceID{1}, SpanID: spanID(n), Name: "detail", Attributes: padding}
}

func addBulky(e *Exporter, from, to int) {
	for n := from; n < to; n++ {
		e.Add(bulky(n))
	}
}

// kernel returns a span like those that the mapper makes most.
func kernel(n int) *spanmap.Span {
	return &spanmap.Span{
		Resource: testResource, TraceID: trace.TraceID{1}, SpanID: spanID(n), ParentID: spanID(1 << 40),
		Name:  "at::native::vectorized_elementwise_kernel",
		Start: 1_700_000_000_000_000_000 + int64(n)*9000, End: 1_700_000_000_000_004_321 + int64(n)*9000,
		Attributes: []attribute.KeyValue{
			attr.Type.String("kernel"),
			attr.OpCount.Int(1),
			attr.OpDuration.Int(4321 + n),
			attr.CorrelationID.Int(100_000 + n),
			attr.CorrelationMethod.String("id"),
			attr.DeviceID.Int(0),
			attr.HardwareID.String("GPU-6f1c9a52-7d0e-4b3a-9c11-2f6a8e5d4b70"),
			attr.HardwareModel.String("NVIDIA H100 80GB HBM3"),
			attr.StreamID.Int(7),
			attr.LaunchDelay.Int(12_000 + n),
			attr.KernelName.String(fmt.Sprintf("void at::native::vectorized_elementwise_kernel<%d, %s>(int)", n%200, strings.Repeat("at::Functor<float>, ", 12))),
			attr.KernelGrid.String(fmt.Sprintf("%d,1,1", 1+n%200)),
			attr.KernelBlock.String("128,1,1"),
			attr.KernelRegisters.Int(32),
		},
	}
}

// patient returns a context that ends only if the test is stuck.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func brief(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for ctx := patient(t); !done(); time.Sleep(5 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func startReceiver(t *testing.T) *otlptest.Receiver {
	r := must(otlptest.Start())
	t.Cleanup(r.Close)
	return r
}

func address(r *otlptest.Receiver, protocol Protocol) string {
	if protocol == GRPC {
		return r.GRPCEndpoint()
	}
	return r.HTTPEndpoint()
}

func endpointOf(r *otlptest.Receiver, protocol Protocol) Endpoint {
	e := must(Resolve(Traces, address(r, protocol)))
	e.Protocol, e.Timeout = protocol, time.Minute
	return e
}

var protocols = []Protocol{GRPC, HTTPProtobuf, HTTPJSON}

// eachProtocol runs a test in parallel for each protocol, with a receiver each.
func eachProtocol(t *testing.T, test func(*testing.T, *otlptest.Receiver, Endpoint)) {
	t.Parallel()
	for _, protocol := range protocols {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			r := startReceiver(t)
			test(t, r, endpointOf(r, protocol))
		})
	}
}

// audited checks, again and again until the test ends, that the counts add up and
// that the queue is within its bound.
func audited(t *testing.T, e *Exporter) *Exporter {
	audit := func() bool {
		s := e.Stats()
		if s.Made != s.Delivered+s.Rejected+s.Dropped+s.Queued || s.Queued > s.Made ||
			s.Anomalies.Total(anomaly.Spans) != s.Rejected+s.Dropped ||
			s.QueuedBytes < 0 || s.QueuedBytes > e.queue.capacity {
			t.Errorf("the counts are wrong: %+v", s)
			return false
		}
		return true
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for t.Context().Err() == nil && audit() {
			time.Sleep(2 * time.Millisecond)
		}
	}()
	t.Cleanup(func() {
		<-done
		e.Abort()
		audit()
	})
	return e
}

func live(t *testing.T, e Endpoint, opts Options) *Exporter {
	return audited(t, NewLive(must(Dial(e)), opts))
}

func blocking(t *testing.T, e Endpoint, opts Options) *Exporter {
	return audited(t, NewBlocking(patient(t), must(Dial(e)), opts))
}

// wantCounts checks the counts of an exporter with nothing queued.
func wantCounts(t *testing.T, e *Exporter, delivered, rejected, dropped uint64) {
	t.Helper()
	if s := e.Stats(); s.Delivered != delivered || s.Rejected != rejected || s.Dropped != dropped || s.Queued != 0 || s.QueuedBytes != 0 {
		t.Fatalf("want %d delivered, %d rejected and %d dropped, got %+v", delivered, rejected, dropped, s)
	}
}

// wantAll checks that the first n spans arrived, some perhaps twice.
func wantAll(t *testing.T, r *otlptest.Receiver, n int) {
	t.Helper()
	seen := map[string]bool{}
	for _, s := range r.Spans() {
		seen[s.SpanID] = true
	}
	for i := range n {
		if !seen[spanID(i).String()] {
			t.Fatalf("span %d of %d did not arrive", i, n)
		}
	}
}

func awaitFailure(t *testing.T, e *Exporter) error {
	t.Helper()
	eventually(t, "a failure", func() bool { return e.Stats().LastError != nil })
	return e.Stats().LastError
}
