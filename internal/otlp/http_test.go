package otlp

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

func rejection(messageBytes int) []byte {
	return must(proto.Marshal(&coltracepb.ExportTraceServiceResponse{
		PartialSuccess: &coltracepb.ExportTracePartialSuccess{RejectedSpans: 3, ErrorMessage: strings.Repeat("x", messageBytes)},
	}))
}

func TestOddAnswersHideNoRejection(t *testing.T) {
	for name, c := range map[string]struct {
		status      int
		contentType string
		body        []byte
		cut         int
		kind        failureKind
		want        string
	}{
		"long":         {200, typeProtobuf, rejection(1 << 20), 0, partial, "rejected 3 spans"},
		"cut short":    {200, typeProtobuf, rejection(100), 10, transient, "unexpected EOF"},
		"endless":      {200, typeProtobuf, rejection(maxReplyBytes), 0, refused, "over 4 MiB"},
		"cut refusal":  {403, "text/plain", []byte("no entry"), 6, refused, "(HTTP 403: no)"},
		"timeout":      {408, "text/plain", nil, 0, refused, "(HTTP 408)"}, // The specification lists the codes to retry.
		"warning":      {200, typeJSON, []byte(`{"partialSuccess":{"errorMessage":"old SDK"}}`), 0, warning, "with a warning (old SDK)"},
		"bare refusal": {401, "text/plain", []byte("\n"), 0, refused, "(HTTP 401)"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				w.Header().Set("Content-Length", strconv.Itoa(len(c.body)))
				w.WriteHeader(c.status)
				_, _ = w.Write(c.body[:len(c.body)-c.cut])
			}))
			defer server.Close()
			_, f := newHTTPBackend(Endpoint{Protocol: HTTPProtobuf, Target: server.URL}).send(patient(t), nil)
			if f == nil || f.kind != c.kind || !strings.Contains(f.Error(), c.want) {
				t.Errorf("got %+v, want %q", f, c.want)
			}
		})
	}
}
