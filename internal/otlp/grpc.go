package otlp

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
)

const (
	userAgent = "otelgpu"

	// The default of 32 KiB would take a system call for each 50 spans.
	writeBufferBytes = 256 << 10
)

// GRPCConn returns an idle connection to a gRPC endpoint. Headers and the timeout
// are left to each call.
func (e Endpoint) GRPCConn(opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	creds := insecure.NewCredentials()
	if e.TLS != nil {
		creds = credentials.NewTLS(e.TLS)
	}
	opts = append(opts,
		grpc.WithTransportCredentials(creds),
		grpc.WithUserAgent(userAgent),
		// By default gRPC would notice a restart up to two minutes late.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstBackoff, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxBackoff / 2},
			MinConnectTimeout: 20 * time.Second,
		}))
	if e.Gzip {
		opts = append(opts, grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	}
	conn, err := grpc.NewClient(e.Target, opts...)
	if err != nil {
		return nil, fmt.Errorf("cannot use the endpoint %s: %w", e, err)
	}
	return conn, nil
}

type grpcBackend struct {
	endpoint Endpoint
	conn     *grpc.ClientConn
	client   otlptrace.Client

	// The outcome of the latest call. The client wraps it in errors whose types
	// are internal, so an interceptor takes it first.
	reply *coltracepb.ExportTraceServiceResponse
	err   error
}

func dialGRPC(e Endpoint) (Destination, error) {
	g := &grpcBackend{endpoint: e}
	var err error
	if g.conn, err = e.GRPCConn(grpc.WithUnaryInterceptor(g.intercept), grpc.WithWriteBufferSize(writeBufferBytes),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(&codec{}))); err != nil {
		return nil, err
	}
	g.client = otlptracegrpc.NewClient(
		otlptracegrpc.WithGRPCConn(g.conn),
		otlptracegrpc.WithHeaders(e.Headers),
		otlptracegrpc.WithTimeout(e.Timeout),
		otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{Enabled: false}),
	)
	if err := g.client.Start(context.Background()); err != nil {
		_ = g.conn.Close()
		return nil, fmt.Errorf("cannot use the endpoint %s: %w", e, err)
	}
	return g, nil
}

func (g *grpcBackend) intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	g.reply, _ = reply.(*coltracepb.ExportTraceServiceResponse)
	g.err = invoke(ctx, method, req, reply, conn, opts...)
	return g.err
}

// A call costs over a hundred allocations, so it should carry a few thousand spans.
func (*grpcBackend) traits() traits { return traits{requestBytes: 2 << 20} }

func (g *grpcBackend) send(ctx context.Context, b batch) *failure {
	g.reply, g.err = nil, nil
	err := g.client.UploadTraces(ctx, b.messages())
	switch {
	case g.err != nil:
		return g.explain(status.Convert(g.err))
	case g.reply == nil: // no call was made
		return g.explain(status.Convert(err))
	}
	return g.endpoint.partly(g.reply.GetPartialSuccess())
}

// explain sorts a status as the OTLP specification does.
func (g *grpcBackend) explain(s *status.Status) *failure {
	var retry *errdetails.RetryInfo
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			retry = info
		}
	}
	e, code, text := g.endpoint, s.Code(), s.Message()
	var f *failure
	switch {
	case code == codes.ResourceExhausted && retry != nil:
		f = e.throttled(text)
	case (code == codes.ResourceExhausted || code == codes.OutOfRange) && sizeComplaint.MatchString(text),
		strings.Contains(text, "received from server: 413"): // from a proxy
		f = e.overLimit(text)
	case code == codes.DeadlineExceeded:
		f = e.noAnswer()
	case code == codes.Unavailable, code == codes.Canceled, code == codes.Aborted, code == codes.OutOfRange, code == codes.DataLoss,
		code == codes.Internal && strings.Contains(text, "RST_STREAM"): // a proxy lost the backend
		f = e.unreachable(text)
	case code == codes.Unauthenticated, code == codes.PermissionDenied:
		f = e.unauthorised(text)
	case code == codes.Unimplemented:
		f = e.notOTLP(text)
	default:
		f = e.fail(refused, "it answered "+code.String(), text, remedyLogs)
	}
	f.retryAfter = retry.GetRetryDelay().AsDuration()
	return f
}

// The client has nothing of its own to release, and closing the connection ends
// any call.
func (g *grpcBackend) close(context.Context) error { return g.conn.Close() }
