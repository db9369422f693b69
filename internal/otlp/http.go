package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const (
	typeProtobuf = "application/x-protobuf"
	typeJSON     = "application/json"

	maxReplyBytes = 4 << 20 // as over gRPC
)

// httpBackend does not use otlptracehttp, which cannot turn encoded spans into
// JSON, and hides the status and the Retry-After header.
type httpBackend struct {
	Endpoint
	client *http.Client
}

func newHTTPBackend(e Endpoint) *httpBackend {
	return &httpBackend{e, &http.Client{
		Timeout: e.Timeout,
		// The host may have replaced http.DefaultTransport with one that makes spans.
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			TLSClientConfig:     e.TLS.Clone(),
			IdleConnTimeout:     90 * time.Second,
			MaxIdleConnsPerHost: 16, // more than are ever in flight
		},
		// A redirect could carry the credentials elsewhere, or turn the POST into a
		// GET whose success means nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (h *httpBackend) traits() traits {
	t := traits{requestBytes: RequestBytes, concurrent: true}
	if h.Protocol == HTTPJSON {
		t.requestBytes = RequestBytes * 2 / 5 // JSON is usually about twice the size.
	}
	return t
}

// send makes a new body each time, since the transport may still be reading the last
// one after an early answer.
func (h *httpBackend) send(ctx context.Context, b batch) (inUse bool, _ *failure) {
	if h.Protocol != HTTPJSON {
		return false, h.sendEncoded(ctx, bytes.Join(b.pieces(), nil))
	}
	body := appendJSON(make([]byte, 0, 2*b.size()), b)
	if len(body) > RequestBytes && b.spans() > 1 { // Escapes can make JSON six times the size.
		return false, h.overLimit("")
	}
	return false, h.post(ctx, typeJSON, body)
}

func (h *httpBackend) sendEncoded(ctx context.Context, request []byte) *failure {
	return h.post(ctx, typeProtobuf, request)
}

func (h *httpBackend) post(ctx context.Context, contentType string, request []byte) *failure {
	req, err := h.request(ctx, contentType, request)
	if err != nil {
		return h.fail(refused, "the request could not be made", err.Error(), "Check the endpoint.")
	}
	resp, err := h.client.Do(req)
	if err != nil {
		return h.unanswered(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
	if resp.StatusCode/100 == 2 { // Only the whole answer says whether spans were rejected.
		if err != nil {
			return h.unanswered(err)
		}
		if len(body) > maxReplyBytes {
			return h.notOTLP("its answer has over 4 MiB")
		}
	}
	return h.explain(resp, body)
}

func (h *httpBackend) unanswered(err error) *failure {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return h.noAnswer()
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // the URL may have a key in its query
	}
	return h.unreachable(err.Error())
}

var gzipWriters = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // Only a bad level is an error.
	return w
}}

func compress(data []byte) []byte {
	var packed bytes.Buffer
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	w.Reset(&packed)
	_, _ = w.Write(data) // A bytes.Buffer cannot fail.
	_ = w.Close()
	return packed.Bytes()
}

func (h *httpBackend) request(ctx context.Context, contentType string, body []byte) (req *http.Request, err error) {
	if h.Gzip {
		body = compress(body)
	}
	if req, err = http.NewRequestWithContext(ctx, http.MethodPost, h.Target, bytes.NewReader(body)); err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", userAgent)
	for name, value := range h.Headers {
		req.Header.Set(name, value)
	}
	if host := h.Headers["host"]; host != "" {
		req.Host = host
	}
	req.Header.Set("Content-Type", contentType)
	if h.Gzip {
		req.Header.Set("Content-Encoding", "gzip")
	}
	return req, nil
}

// explain sorts an answer as the OTLP specification does.
func (h *httpBackend) explain(resp *http.Response, body []byte) *failure {
	e, code := h.Endpoint, resp.StatusCode
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if code/100 == 2 {
		if mediaType == "text/html" && len(body) > 0 { // such as the port of Jaeger's UI
			return e.notOTLP("it answered with a web page")
		}
		var reply coltracepb.ExportTraceServiceResponse
		decodeReply(mediaType, body, &reply)
		return e.partialSuccess(&reply)
	}

	text := fmt.Sprintf("HTTP %d", code)
	var reply statuspb.Status
	if decodeReply(mediaType, body, &reply); reply.Message != "" {
		text += ": " + reply.Message
	} else if (mediaType == "text/plain" || mediaType == typeJSON) && len(bytes.TrimSpace(body)) > 0 {
		text += ": " + string(body)
	}
	var f *failure
	switch {
	case code == http.StatusRequestEntityTooLarge, code == http.StatusBadRequest && sizeComplaint.MatchString(text):
		f = e.overLimit(text)
	case code == http.StatusTooManyRequests:
		f = e.throttled(text)
	case code == http.StatusBadGateway, code == http.StatusServiceUnavailable, code == http.StatusGatewayTimeout:
		f = e.fail(transient, "it is unavailable", text, remedyLoad)
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		f = e.unauthorised(text)
	case code == http.StatusNotFound, code == http.StatusMethodNotAllowed, code == http.StatusUnsupportedMediaType,
		code == http.StatusNotImplemented:
		f = e.notOTLP(text)
	case code/100 == 3:
		f = e.fail(refused, "it redirects elsewhere", text, "Set the endpoint to the final address.")
	default:
		f = e.fail(refused, "it refused the request", text, remedyLogs)
	}
	f.retryAfter = retryAfter(resp.Header.Get("Retry-After"))
	return f
}

// decodeReply leaves into empty if the body is something else.
func decodeReply(mediaType string, body []byte, into proto.Message) {
	switch mediaType {
	case typeJSON:
		_ = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, into)
	case typeProtobuf:
		_ = proto.Unmarshal(body, into)
	}
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}

func (h *httpBackend) close(context.Context) error {
	h.client.CloseIdleConnections()
	return nil
}
