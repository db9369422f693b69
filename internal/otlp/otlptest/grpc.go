package otlptest

import (
	"context"
	"net"
	"net/http"
	"time"

	colmetricpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/encoding/gzip" // lets clients compress
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

// tooLarge is how grpc-go refuses a message over its limit.
const tooLarge = "grpc: received message larger than max"

func (r *Receiver) serveGRPC(l net.Listener) (stop func()) {
	var opts []grpc.ServerOption
	if r.tls != nil {
		opts = append(opts, grpc.Creds(credentials.NewTLS(r.tls)))
	}
	server := grpc.NewServer(opts...)
	coltracepb.RegisterTraceServiceServer(server, traceService{r: r})
	colmetricpb.RegisterMetricsServiceServer(server, metricService{r: r})
	go func() { _ = server.Serve(l) }()
	return server.Stop
}

type traceService struct {
	coltracepb.UnimplementedTraceServiceServer
	r *Receiver
}

func (s traceService) Export(ctx context.Context, req *coltracepb.ExportTraceServiceRequest) (*coltracepb.ExportTraceServiceResponse, error) {
	resp, err := s.r.exportTraces(ctx, describeCall(ctx, req), req)
	typed, _ := resp.(*coltracepb.ExportTraceServiceResponse)
	return typed, err
}

type metricService struct {
	colmetricpb.UnimplementedMetricsServiceServer
	r *Receiver
}

func (s metricService) Export(ctx context.Context, req *colmetricpb.ExportMetricsServiceRequest) (*colmetricpb.ExportMetricsServiceResponse, error) {
	resp, err := s.r.exportMetrics(ctx, describeCall(ctx, req), req)
	typed, _ := resp.(*colmetricpb.ExportMetricsServiceResponse)
	return typed, err
}

func describeCall(ctx context.Context, req proto.Message) Request {
	info := Request{Time: time.Now(), Protocol: "grpc", Header: http.Header{}, Bytes: proto.Size(req)}
	md, _ := metadata.FromIncomingContext(ctx)
	for key, values := range md {
		info.Header[http.CanonicalHeaderKey(key)] = values
	}
	if stream, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ RecvCompress() string }); ok {
		info.Compressed = stream.RecvCompress() == "gzip"
	}
	return info
}

func failure(f Faults) error {
	s := status.New(f.Code, f.Message)
	if f.RetryAfter > 0 {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(f.RetryAfter)})
	}
	return s.Err()
}
