package otlptest

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const basePath = "/otlp"

var httpStatus = map[codes.Code]int{
	codes.InvalidArgument:   http.StatusBadRequest,
	codes.Unauthenticated:   http.StatusUnauthorized,
	codes.PermissionDenied:  http.StatusForbidden,
	codes.Unimplemented:     http.StatusNotFound,
	codes.ResourceExhausted: http.StatusTooManyRequests,
	codes.Unavailable:       http.StatusServiceUnavailable,
	codes.DeadlineExceeded:  http.StatusGatewayTimeout,
}

func (r *Receiver) serveHTTP(l net.Listener) (stop func()) {
	mux := http.NewServeMux()
	for _, base := range []string{"", basePath} {
		mux.Handle("POST "+base+"/v1/traces", handler(r.exportTraces))
		mux.Handle("POST "+base+"/v1/metrics", handler(r.exportMetrics))
	}
	if r.tls != nil {
		l = tls.NewListener(l, r.tls)
	}
	server := &http.Server{Handler: mux, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(l) }()
	return func() { _ = server.Close() }
}

func handler[T any, M interface {
	*T
	proto.Message
}](export func(context.Context, Request, M) (proto.Message, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		var resp proto.Message
		message := M(new(T))
		info, err := readRequest(req, message)
		if err != nil {
			err = status.Error(codes.InvalidArgument, err.Error())
		} else {
			resp, err = export(req.Context(), info, message)
		}
		w.Header().Set("Content-Type", req.Header.Get("Content-Type"))
		if err != nil {
			resp = writeFailure(w, status.Convert(err))
		}
		marshal := proto.Marshal
		if info.Protocol == "http/json" {
			marshal = protojson.Marshal
		}
		body, _ := marshal(resp)
		_, _ = w.Write(body)
	}
}

func readRequest(req *http.Request, into proto.Message) (info Request, err error) {
	info = Request{Time: time.Now(), Protocol: "http/protobuf", Header: req.Header}
	body := req.Body
	if info.Compressed = req.Header.Get("Content-Encoding") == "gzip"; info.Compressed {
		if body, err = gzip.NewReader(body); err != nil {
			return info, err
		}
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return info, err
	}
	info.Bytes = len(data)
	if req.Header.Get("Content-Type") == "application/json" {
		info.Protocol = "http/json"
		return info, protojson.Unmarshal(idsToBase64(data), into)
	}
	return info, proto.Unmarshal(data, into)
}

// writeFailure writes the header that stands for s, and returns the body.
func writeFailure(w http.ResponseWriter, s *status.Status) proto.Message {
	for _, detail := range s.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(retry.RetryDelay.AsDuration().Seconds()))))
		}
	}
	code := cmp.Or(httpStatus[s.Code()], http.StatusInternalServerError)
	if strings.HasPrefix(s.Message(), tooLarge) {
		code = http.StatusRequestEntityTooLarge
	}
	w.WriteHeader(code)
	return s.Proto()
}
