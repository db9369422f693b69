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

// HTTPClient returns a client for an HTTP endpoint, with connections of its own:
// the host may have replaced http.DefaultTransport with one that makes spans.
func (e Endpoint) HTTPClient() *http.Client {
	return &http.Client{
		Timeout: e.Timeout,
		Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			TLSClientConfig: e.TLS.Clone(),
			IdleConnTimeout: 90 * time.Second,
		},
		// A redirect could carry the credentials elsewhere, or turn the POST into a
		// GET whose success means nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// httpBackend does not use otlptracehttp, which cannot turn encoded spans into
// JSON, and hides the status and the Retry-After header.
type httpBackend struct {
	endpoint Endpoint
	client   *http.Client
	gzip     *gzip.Writer
}

func newHTTPBackend(e Endpoint) *httpBackend {
	h := &httpBackend{endpoint: e, client: e.HTTPClient()}
	if e.Gzip {
		h.gzip, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
	}
	return h
}

func (h *httpBackend) traits() traits {
	if h.endpoint.Protocol == HTTPJSON {
		return traits{requestBytes: 512 << 10} // JSON is twice the size, and at worst six times
	}
	return traits{requestBytes: 1 << 20}
}

func (h *httpBackend) send(ctx context.Context, b batch) *failure {
	req, err := h.request(ctx, b)
	if err != nil {
		return h.endpoint.fail(refused, "the request could not be made", err.Error(), "Check the endpoint.")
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
			return h.endpoint.notOTLP("its answer has over 4 MiB")
		}
	}
	return h.explain(resp, body)
}

func (h *httpBackend) unanswered(err error) *failure {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return h.endpoint.noAnswer()
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // the URL may have a key in its query
	}
	return h.endpoint.unreachable(err.Error())
}

// request uses a new buffer each time, since the transport may still be reading
// the last one after an early answer.
func (h *httpBackend) request(ctx context.Context, b batch) (req *http.Request, err error) {
	var body []byte
	contentType := typeProtobuf
	if h.endpoint.Protocol == HTTPJSON {
		contentType, body = typeJSON, appendJSON(make([]byte, 0, 2*b.size()), b)
	} else {
		body = bytes.Join(b.pieces(), nil)
	}
	if h.gzip != nil {
		var packed bytes.Buffer
		h.gzip.Reset(&packed)
		_, _ = h.gzip.Write(body) // a bytes.Buffer cannot fail
		_ = h.gzip.Close()
		body = packed.Bytes()
	}
	if req, err = http.NewRequestWithContext(ctx, http.MethodPost, h.endpoint.Target, bytes.NewReader(body)); err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", userAgent)
	for name, value := range h.endpoint.Headers {
		req.Header.Set(name, value)
	}
	if host := h.endpoint.Headers["host"]; host != "" {
		req.Host = host
	}
	req.Header.Set("Content-Type", contentType)
	if h.gzip != nil {
		req.Header.Set("Content-Encoding", "gzip")
	}
	return req, nil
}

// explain sorts an answer as the OTLP specification does.
func (h *httpBackend) explain(resp *http.Response, body []byte) *failure {
	e, code := h.endpoint, resp.StatusCode
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if code/100 == 2 {
		if mediaType == "text/html" && len(body) > 0 { // such as the port of Jaeger's UI
			return e.notOTLP("it answered with a web page")
		}
		var reply coltracepb.ExportTraceServiceResponse
		decodeReply(mediaType, body, &reply)
		return e.partly(reply.GetPartialSuccess())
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
	case code == http.StatusBadGateway, code == http.StatusServiceUnavailable, code == http.StatusGatewayTimeout, code == http.StatusRequestTimeout:
		f = e.fail(transient, "it is unavailable", text, remedyLoad)
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		f = e.unauthorised(text)
	case code == http.StatusNotFound, code == http.StatusMethodNotAllowed, code == http.StatusUnsupportedMediaType:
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
