package otlp

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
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
	userAgent = "otelgpu"

	// The default of 32 KiB would take a system call for each 50 spans.
	writeBufferBytes = 256 << 10

	replyWindowBytes = 64 << 10
)

var grpcMethods = map[Signal]string{
	Traces:  "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
	Metrics: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}

// grpcBackend does not use otlptracegrpc, which would copy the spans once more, and
// hides the status in errors whose types are internal.
type grpcBackend struct {
	Endpoint
	conn    *grpc.ClientConn
	headers metadata.MD
	worked  atomic.Bool // a call has succeeded, so gRPC is the right protocol
}

func dialGRPC(e Endpoint) (backend, error) {
	creds := insecure.NewCredentials()
	if e.TLS != nil {
		creds = credentials.NewTLS(e.TLS)
	}
	opts := []grpc.DialOption{
		grpc.WithWriteBufferSize(writeBufferBytes),
		// Replies are tiny. With a window that may grow, gRPC would send a ping after each.
		grpc.WithStaticStreamWindowSize(replyWindowBytes),
		grpc.WithTransportCredentials(creds),
		grpc.WithUserAgent(userAgent),
		// Timeout also bounds how long sent bytes may go unacknowledged. Without it, Linux holds
		// on to a host that has vanished for 15 minutes. Servers refuse pings more often than Time.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 20 * time.Second}),
		// By default gRPC would notice a restart up to two minutes late.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstBackoff, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxBackoff / 2},
			MinConnectTimeout: 20 * time.Second,
		}),
	}
	if e.Gzip {
		opts = append(opts, grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	}
	conn, err := grpc.NewClient(e.Target, opts...)
	if err != nil {
		return nil, fmt.Errorf("cannot use the endpoint %s: %w", e, err)
	}
	return &grpcBackend{Endpoint: e, conn: conn, headers: metadata.New(e.Headers)}, nil
}

func (g *grpcBackend) traits() traits { return traits{requestBytes: RequestBytes, concurrent: true} }

func (g *grpcBackend) send(ctx context.Context, b batch) (inUse bool, f *failure) {
	codec := new(zeroCopyCodec)
	f = g.call(ctx, codec, b.pieces())
	return codec.inUse(), f
}

func (g *grpcBackend) sendEncoded(ctx context.Context, request []byte) *failure {
	return g.call(ctx, new(zeroCopyCodec), [][]byte{request})
}

func (g *grpcBackend) call(ctx context.Context, codec *zeroCopyCodec, pieces [][]byte) *failure {
	if g.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, g.Timeout)
		defer cancel()
	}
	var reply coltracepb.ExportTraceServiceResponse
	err := g.conn.Invoke(metadata.NewOutgoingContext(ctx, g.headers), grpcMethods[g.signal], pieces, &reply, grpc.ForceCodecV2(codec))
	if err == nil {
		g.worked.Store(true)
		return g.partialSuccess(&reply)
	}
	s := status.Convert(err)
	f := g.explain(s)
	if explained, ok := errors.AsType[*Error](f); ok && g.guessedGRPC && !g.worked.Load() && mayBeHTTP(s) {
		explained.Remedy = remedyHTTP + " " + explained.Remedy
	}
	return f
}

// beforeConnecting matches the failures that say nothing about the server's protocol.
var beforeConnecting = regexp.MustCompile(`while dialing|name resolver|zero addresses|x509: |tls: `)

// mayBeHTTP reports whether a server of OTLP/HTTP could have caused s. Such servers
// answer gRPC in many ways: with an error page, by hanging up, or not at all.
func mayBeHTTP(s *status.Status) bool {
	switch s.Code() {
	case codes.Unavailable, codes.DeadlineExceeded:
		return !beforeConnecting.MatchString(s.Message())
	default:
		return strings.Contains(s.Message(), "HTTP") || strings.Contains(s.Message(), "content-type")
	}
}

// explain sorts a status as the OTLP specification does.
func (g *grpcBackend) explain(s *status.Status) *failure {
	var retry *errdetails.RetryInfo
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			retry = info
		}
	}
	e, code, text := g.Endpoint, s.Code(), s.Message()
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
