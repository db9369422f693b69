package otlp

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A Signal is a kind of telemetry, as variables and URL paths name it.
type Signal string

// The signals that otelgpu exports.
const (
	Traces  Signal = "traces"
	Metrics Signal = "metrics"
)

// A Protocol is a value of OTEL_EXPORTER_OTLP_PROTOCOL.
type Protocol string

// The protocols of OTLP.
const (
	GRPC         Protocol = "grpc"
	HTTPProtobuf Protocol = "http/protobuf"
	HTTPJSON     Protocol = "http/json"
)

const (
	grpcPort       = "4317"
	httpPort       = "4318"
	defaultTimeout = 10 * time.Second
)

// An Endpoint is a backend and how to talk to it. It prints without credentials.
type Endpoint struct {
	Protocol  Protocol
	Target    string            // for gRPC, what to dial; for HTTP, the whole URL
	TLS       *tls.Config       // nil for plain text
	Headers   map[string]string // names are in lower case
	Gzip      bool
	Timeout   time.Duration // of one attempt; zero for none
	IsDefault bool          // nothing named an endpoint

	// Warnings name the variables that were bad, and so were ignored.
	Warnings []error

	signal      Signal
	guessedGRPC bool     // neither a variable nor the port chose the protocol
	secrets     []string // what to redact, beside the headers' values
}

func (e Endpoint) String() string {
	target, _, _ := strings.Cut(e.Target, "?")
	if e.Protocol == GRPC && e.TLS != nil {
		return target + " (grpc with TLS)"
	}
	return fmt.Sprintf("%s (%s)", target, e.Protocol)
}

// Resolve reads the OTEL_EXPORTER_OTLP_* variables for a signal. The override, if
// not empty, is a URL or host:port that replaces their endpoint. Only a bad override
// is an error. Resolve connects to nothing.
func Resolve(signal Signal, override string) (Endpoint, error) {
	env := environment{signal: signal}
	e := Endpoint{
		Protocol: env.protocol(),
		Headers:  env.headers(),
		Gzip:     env.gzip(),
		Timeout:  env.timeout(),
		signal:   signal,
	}
	certificates := env.certificates()
	insecure, insecureSet := env.insecure()

	var u *url.URL
	var exactPath bool
	if override != "" {
		var err error
		if u, err = parseAddress(override); err != nil {
			return Endpoint{}, fmt.Errorf("the endpoint %w", err)
		}
	} else if u, exactPath = env.address(); u == nil {
		u, e.IsDefault = &url.URL{Host: "localhost"}, true
	}

	grpcOnly := u.Scheme == "unix" || u.Scheme == "dns"
	switch {
	case grpcOnly:
		if e.Protocol != "" && e.Protocol != GRPC {
			env.Warnf("the protocol %s is ignored, as a %s: address needs the protocol grpc", e.Protocol, u.Scheme)
		}
		e.Protocol = GRPC
	case e.Protocol != "":
	case strings.Trim(u.Path, "/") != "" || u.Port() == httpPort:
		e.Protocol = HTTPProtobuf
	default:
		e.Protocol, e.guessedGRPC = GRPC, !strings.HasSuffix(hostPort(u, grpcPort), ":"+grpcPort)
	}
	e.Warnings = env.Warnings

	secure := u.Scheme == "https"
	if !secure && u.Scheme != "http" {
		secure = certificates != nil || !isLocal(u)
		if insecureSet {
			secure = !insecure
		}
	}
	if secure {
		if e.TLS = certificates; e.TLS == nil {
			e.TLS = &tls.Config{}
		}
	}

	e.takeCredentials(u)
	switch {
	case grpcOnly:
		e.Target = u.String()
	case e.Protocol == GRPC:
		e.Target = hostPort(u, grpcPort)
	default:
		e.Target = httpURL(u, signal, secure, exactPath)
	}
	return e, nil
}

// parseAddress leaves the scheme empty if there is none. Its error does not show the
// address, since a password cannot be found and removed in a malformed URL.
func parseAddress(address string) (*url.URL, error) {
	bad := func(fault string) (*url.URL, error) {
		return nil, errors.New(fault + ": write it as http://host:port, https://host:port or host:port")
	}
	if !strings.Contains(address, "://") && !strings.HasPrefix(address, "unix:") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return bad("is not a valid address")
	}
	switch u.Scheme {
	case "unix", "dns":
		return u, nil
	case "", "http", "https":
	default:
		return bad("has an unknown scheme")
	}
	if u.Hostname() == "" {
		return bad("has no host")
	}
	if _, err := strconv.Atoi(u.Host); err == nil {
		return bad("has a port but no host")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return bad("has a port that is out of range")
	}
	return u, nil
}

func isLocal(u *url.URL) bool {
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "unix" || strings.EqualFold(u.Hostname(), "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}

// takeCredentials moves a user and password from u to a header.
func (e *Endpoint) takeCredentials(u *url.URL) {
	for _, values := range u.Query() {
		e.secrets = append(e.secrets, values...)
	}
	if u.User == nil {
		return
	}
	password, _ := u.User.Password()
	e.secrets = append(e.secrets, password)
	if _, set := e.Headers["authorization"]; !set {
		e.Headers["authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	}
	u.User = nil
}

// hostPort fills in a missing port: the scheme's own, or without a scheme, OTLP's.
func hostPort(u *url.URL, otlpPort string) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"": otlpPort, "http": "80", "https": "443"}[u.Scheme]
	}
	return net.JoinHostPort(u.Hostname(), port)
}

func httpURL(u *url.URL, signal Signal, secure, exactPath bool) string {
	if u.Scheme == "" {
		u.Host = hostPort(u, httpPort)
		if u.Scheme = "http"; secure {
			u.Scheme = "https"
		}
	}
	if exactPath {
		return u.String()
	}
	// People often give the URL for traces where the base is meant.
	if base, ok := strings.CutSuffix(strings.TrimRight(u.Path, "/"), "/v1/traces"); ok {
		u.Path, u.RawPath = base, ""
	}
	return u.JoinPath("v1", string(signal)).String()
}
