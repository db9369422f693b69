package otlp

import (
	"context"
	"fmt"
	"strings"
	"time"

	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	userAgent    = "otelgpu"
	exportMethod = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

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
		// Timeout also bounds how long sent bytes may go unacknowledged. Without it, Linux holds
		// on to a host that has vanished for 15 minutes. Servers refuse pings more often than Time.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 20 * time.Second}),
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

// grpcBackend does not use otlptracegrpc, which would copy the spans once more, and
// hides the status in errors whose types are internal.
type grpcBackend struct {
	endpoint Endpoint
	conn     *grpc.ClientConn
	headers  metadata.MD
	codec    *lendingCodec
}

func dialGRPC(e Endpoint) (Destination, error) {
	conn, err := e.GRPCConn(grpc.WithWriteBufferSize(writeBufferBytes))
	if err != nil {
		return nil, err
	}
	return &grpcBackend{endpoint: e, conn: conn, headers: metadata.New(e.Headers), codec: new(lendingCodec)}, nil
}

// A call costs over a hundred allocations, so it should carry a few thousand spans.
func (g *grpcBackend) traits() traits { return traits{requestBytes: 2 << 20, keptSpans: g.keptSpans} }

func (g *grpcBackend) send(ctx context.Context, b batch) *failure {
	if g.endpoint.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, g.endpoint.Timeout)
		defer cancel()
	}
	var reply coltracepb.ExportTraceServiceResponse
	err := g.conn.Invoke(metadata.NewOutgoingContext(ctx, g.headers), exportMethod, b, &reply, grpc.ForceCodecV2(g.codec))
	if err != nil {
		return g.explain(status.Convert(err))
	}
	return g.endpoint.partly(reply.GetPartialSuccess())
}

// keptSpans is true after a call that ended before all of it had been written.
func (g *grpcBackend) keptSpans() bool {
	if g.codec.lent.Load() == 0 {
		return false
	}
	g.codec = new(lendingCodec) // What is out may never come back.
	return true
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

// Closing the connection ends any call.
func (g *grpcBackend) close(context.Context) error { return g.conn.Close() }
