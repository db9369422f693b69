// Package otlptest is an OTLP receiver on loopback, for tests and the demo. It
// takes traces and metrics over gRPC and HTTP, and misbehaves on request.
//
// It decodes with the protobuf library, and shares no code with the exporter.
package otlptest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	colmetricpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Faults says how a Receiver misbehaves. The zero value is a healthy backend.
type Faults struct {
	Hang       bool          // answer nothing until the faults change
	Delay      time.Duration // wait this long before each answer
	Code       codes.Code    // fail with this code, or its HTTP equivalent
	Times      int           // with Code, fail only this many requests, and then accept the rest
	Message    string        // the text that goes with Code
	RetryAfter time.Duration // ask for this pause with Code; HTTP rounds it up to seconds
	Token      string        // require the header "Authorization: Bearer <Token>"
	MaxBytes   int           // refuse larger requests; the default is 4 MiB
	RejectEach int           // reject each Nth span of a request, as a partial success
	Warning    string        // accept all, with this warning as a partial success
	NoMetrics  bool          // take no metrics, like Jaeger
}

// A Request describes an export of traces that arrived, accepted or not.
type Request struct {
	Time       time.Time
	Protocol   string // grpc, http/protobuf or http/json
	Header     http.Header
	Compressed bool
	Bytes      int // after decompression
	Attributes int // the most in one ResourceSpans message
}

// A Receiver keeps all that it accepts. It is safe for concurrent use.
type Receiver struct {
	tls                *tls.Config
	grpcAddr, httpAddr string
	failures           atomic.Int64 // since the faults were set

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced when spans arrive or faults change
	stop     func()
	faults   Faults
	spans    []Span
	points   []Point
	requests []Request
}

// Start starts a plain-text receiver on two free loopback ports.
func Start() (*Receiver, error) { return StartTLS(nil) }

// StartTLS is Start with TLS.
func StartTLS(config *tls.Config) (*Receiver, error) {
	r := &Receiver{tls: config, changed: make(chan struct{})}
	grpcListener, httpListener, err := listen("127.0.0.1:0", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r.grpcAddr, r.httpAddr = grpcListener.Addr().String(), httpListener.Addr().String()
	r.serve(grpcListener, httpListener)
	return r, nil
}

// Close kills the servers and their connections. What arrived can still be read.
func (r *Receiver) Close() {
	r.mu.Lock()
	stop := r.stop
	r.mu.Unlock()
	stop()
}

// Restart listens again on the same ports, after Close.
func (r *Receiver) Restart() error {
	grpcListener, httpListener, err := listen(r.grpcAddr, r.httpAddr)
	if err == nil {
		r.serve(grpcListener, httpListener)
	}
	return err
}

func listen(grpcAddr, httpAddr string) (grpcListener, httpListener net.Listener, err error) {
	if grpcListener, err = net.Listen("tcp", grpcAddr); err != nil {
		return nil, nil, err
	}
	if httpListener, err = net.Listen("tcp", httpAddr); err != nil {
		_ = grpcListener.Close()
		return nil, nil, err
	}
	return grpcListener, httpListener, nil
}

func (r *Receiver) serve(grpcListener, httpListener net.Listener) {
	stopGRPC, stopHTTP := r.serveGRPC(grpcListener), r.serveHTTP(httpListener)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop = func() {
		stopGRPC()
		stopHTTP()
		// A server that has not begun to accept does not know its listener yet.
		_, _ = grpcListener.Close(), httpListener.Close()
	}
}

// GRPCEndpoint returns a URL for OTEL_EXPORTER_OTLP_ENDPOINT or --endpoint.
func (r *Receiver) GRPCEndpoint() string { return r.scheme() + r.grpcAddr }

// HTTPEndpoint returns a base URL. It has a path, so otelgpu picks HTTP for it.
func (r *Receiver) HTTPEndpoint() string { return r.scheme() + r.httpAddr + basePath }

func (r *Receiver) scheme() string {
	if r.tls != nil {
		return "https://"
	}
	return "http://"
}

// SetFaults replaces the faults, and releases the requests that hang.
func (r *Receiver) SetFaults(f Faults) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = f
	r.failures.Store(0)
	r.notify()
}

func (r *Receiver) notify() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// Spans returns the accepted spans, in order of arrival.
func (r *Receiver) Spans() []Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spans)
}

// Points returns the accepted metric points of all exports, in order of arrival.
func (r *Receiver) Points() []Point {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.points)
}

// Requests returns every export of traces so far.
func (r *Receiver) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Wait returns the spans once done is true of them, or with an error when ctx ends.
func (r *Receiver) Wait(ctx context.Context, done func([]Span) bool) ([]Span, error) {
	for {
		r.mu.Lock()
		spans, changed := slices.Clone(r.spans), r.changed
		r.mu.Unlock()
		if done(spans) {
			return spans, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return spans, fmt.Errorf("still waiting after %d spans: %w", len(spans), ctx.Err())
		}
	}
}

// WaitSpans waits until at least n spans have arrived.
func (r *Receiver) WaitSpans(ctx context.Context, n int) ([]Span, error) {
	return r.Wait(ctx, func(spans []Span) bool { return len(spans) >= n })
}

func (r *Receiver) exportTraces(ctx context.Context, info Request, req *coltracepb.ExportTraceServiceRequest) (proto.Message, error) {
	info.Attributes = mostAttributes(req)
	r.mu.Lock()
	r.requests = append(r.requests, info)
	r.mu.Unlock()
	faults, err := r.admit(ctx, info)
	if err != nil {
		return nil, err
	}
	spans := decodeSpans(req)
	r.mu.Lock()
	defer r.mu.Unlock()
	resp := &coltracepb.ExportTraceServiceResponse{}
	var rejected int64
	for i, span := range spans {
		if faults.RejectEach > 0 && (i+1)%faults.RejectEach == 0 {
			rejected++
			continue
		}
		r.spans = append(r.spans, span)
	}
	if rejected > 0 {
		resp.PartialSuccess = &coltracepb.ExportTracePartialSuccess{RejectedSpans: rejected, ErrorMessage: "over quota"}
	} else if faults.Warning != "" {
		resp.PartialSuccess = &coltracepb.ExportTracePartialSuccess{ErrorMessage: faults.Warning}
	}
	r.notify()
	return resp, nil
}

func (r *Receiver) exportMetrics(ctx context.Context, info Request, req *colmetricpb.ExportMetricsServiceRequest) (proto.Message, error) {
	faults, err := r.admit(ctx, info)
	if err != nil {
		return nil, err
	}
	if faults.NoMetrics {
		return nil, status.Error(codes.Unimplemented, "unknown service opentelemetry.proto.collector.metrics.v1.MetricsService")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.points = append(r.points, decodePoints(req)...)
	resp := &colmetricpb.ExportMetricsServiceResponse{}
	if faults.Warning != "" {
		resp.PartialSuccess = &colmetricpb.ExportMetricsPartialSuccess{ErrorMessage: faults.Warning}
	}
	return resp, nil
}

// admit applies the faults that traces and metrics share.
func (r *Receiver) admit(ctx context.Context, info Request) (Faults, error) {
	r.mu.Lock()
	f, changed := r.faults, r.changed
	r.mu.Unlock()
	if f.Hang {
		select {
		case <-changed:
			return r.admit(ctx, info)
		case <-ctx.Done():
		}
	}
	select {
	case <-time.After(f.Delay):
	case <-ctx.Done():
	}
	if f.MaxBytes == 0 {
		f.MaxBytes = 4 << 20
	}
	switch given := info.Header.Get("Authorization"); {
	case ctx.Err() != nil:
		return f, status.FromContextError(ctx.Err()).Err()
	case f.Token != "" && given != "Bearer "+f.Token:
		// Real backends echo credentials too.
		return f, status.Errorf(codes.Unauthenticated, "bad credentials %q", given)
	case info.Bytes > f.MaxBytes:
		return f, status.Errorf(codes.ResourceExhausted, "%s (%d vs. %d)", tooLarge, info.Bytes, f.MaxBytes)
	case f.Code != codes.OK && (f.Times == 0 || r.failures.Add(1) <= int64(f.Times)):
		return f, failure(f)
	}
	return f, nil
}
