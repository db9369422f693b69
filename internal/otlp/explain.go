package otlp

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

const (
	remedyStart       = "Start the backend, or set OTEL_EXPORTER_OTLP_ENDPOINT to where it runs."
	remedyProtocol    = "Check the endpoint's port and path, and OTEL_EXPORTER_OTLP_PROTOCOL: gRPC is usually on port 4317, and HTTP on 4318."
	remedyCredentials = "Check the credentials in OTEL_EXPORTER_OTLP_HEADERS."
	remedyLogs        = "See the backend's log."
	remedyHTTP        = "otelgpu tried gRPC; if this endpoint takes OTLP over HTTP, set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
	remedyLoad        = "Check the backend's health and load."
)

// connectionFaults recognises by their text the failures that come before any
// answer, since gRPC passes on nothing else. The first match counts.
var connectionFaults = []struct {
	pattern       *regexp.Regexp
	kind          failureKind
	cause, remedy string
}{
	{regexp.MustCompile(`connection refused|actively refused|connect: no such file`), transient,
		"nothing listens there", remedyStart},
	{regexp.MustCompile(`no such host|produced zero addresses|name resolver error`), transient,
		"its name does not resolve", "Check the host name in the endpoint."},
	{regexp.MustCompile(`does not look like a TLS handshake|HTTP response to HTTPS client`), misconfigured,
		"it does not speak TLS", "Begin the endpoint with http:// to send plain text."},
	{regexp.MustCompile(`x509: `), misconfigured,
		"its certificate is not trusted", "Check the host name, and set OTEL_EXPORTER_OTLP_CERTIFICATE to the authority that signed it."},
	{regexp.MustCompile(`tls: (certificate required|bad certificate|unknown certificate|expired certificate)`), misconfigured,
		"it wants a valid client certificate", "Set OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY."},
	{regexp.MustCompile(`frame too large|malformed HTTP|HTTP/1\.1 header`), misconfigured,
		"it speaks another protocol", remedyProtocol},
	{regexp.MustCompile(`server preface`), transient,
		"it hung up at once", "If it wants TLS, begin the endpoint with https://. " + remedyProtocol},
}

// sizeComplaint matches how the common servers refuse a message over their limit.
var sizeComplaint = regexp.MustCompile(`(?i)larger than max|(message|body|length|entity) too large|exceeds (the )?maximum`)

// items names what the endpoint's signal is made of.
func (e Endpoint) items() string {
	if e.signal == Metrics {
		return "data points"
	}
	return "spans"
}

// fail describes a failure. Text from the backend or the network goes in detail.
func (e Endpoint) fail(kind failureKind, cause, detail, remedy string) *failure {
	verb := "export"
	if e.signal == Metrics {
		verb = "export metrics"
	}
	cause = fmt.Sprintf("cannot %s to %s: %s", verb, e, cause)
	if detail = e.redact(detail); detail != "" {
		cause += " (" + detail + ")"
	}
	return &failure{kind: kind, error: &Error{cause, remedy}}
}

// unreachable describes a failure that may have come before any answer.
func (e Endpoint) unreachable(detail string) *failure {
	for _, fault := range connectionFaults {
		if at := fault.pattern.FindStringIndex(detail); at != nil {
			return e.fail(fault.kind, fault.cause, strings.TrimRight(detail[at[0]:], `"\`), fault.remedy)
		}
	}
	return e.fail(transient, "it is unavailable", detail, remedyLoad)
}

func (e Endpoint) noAnswer() *failure {
	return e.fail(timedOut, "it did not answer in time", "",
		"Check the backend's load and any firewall on the way, or raise OTEL_EXPORTER_OTLP_TIMEOUT.")
}

func (e Endpoint) throttled(detail string) *failure {
	return e.fail(transient, "it asks for fewer "+e.items(), detail, "Raise its quota, lower the detail, or sample fewer requests.")
}

func (e Endpoint) overLimit(detail string) *failure {
	return e.fail(tooLarge, "it takes only smaller requests", detail, "Raise its message limit to 4 MiB.")
}

func (e Endpoint) unauthorised(detail string) *failure {
	return e.fail(refused, "it refused the credentials", detail, remedyCredentials)
}

func (e Endpoint) notOTLP(detail string) *failure {
	f := e.fail(refused, "it takes no OTLP "+string(e.signal)+" there", detail, remedyProtocol)
	f.unsupported = true
	return f
}

// partialSuccess returns nil unless the backend rejected something or gave a warning.
// The reply to metrics has the same wire format as that to traces, so one type reads both.
func (e Endpoint) partialSuccess(reply *coltracepb.ExportTraceServiceResponse) *failure {
	rejected, message := reply.GetPartialSuccess().GetRejectedSpans(), reply.GetPartialSuccess().GetErrorMessage()
	if rejected > 0 {
		f := e.fail(partial, fmt.Sprintf("it rejected %d %s of a request", rejected, e.items()), message,
			"Check its quotas and limits, such as that on the size of a trace.")
		f.rejected = uint64(rejected)
		return f
	}
	if message == "" {
		return nil
	}
	cause := fmt.Sprintf("%s took the %s, with a warning (%s)", e, e.items(), e.redact(message))
	return &failure{kind: warning, error: &Error{cause, "See the backend's documentation."}}
}

// redact makes text from a backend fit for a log: one short line, with none of
// the endpoint's credentials, which backends like to echo.
func (e Endpoint) redact(text string) string {
	secrets := slices.Clone(e.secrets)
	for _, value := range e.Headers {
		secrets = append(secrets, value)
		if _, token, ok := strings.Cut(value, " "); ok {
			secrets = append(secrets, token)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		switch {
		case len(secret) >= 4:
			text = strings.ReplaceAll(text, secret, "***")
		case secret != "":
			// A tenant called "1" should not blot out every number.
			word := regexp.MustCompile(`(^|[\s"'=])` + regexp.QuoteMeta(validText(secret)) + `($|[\s"',])`)
			text = word.ReplaceAllString(text, "$1***$2")
		}
	}
	return safetext.Cut(strings.TrimSpace(text), 300)
}
