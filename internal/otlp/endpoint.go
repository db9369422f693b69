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

	secrets []string // beside the headers' values
}

func (e Endpoint) String() string {
	target, _, _ := strings.Cut(e.Target, "?")
	if e.Protocol == GRPC && e.TLS != nil {
		return target + " (grpc with TLS)"
	}
	return fmt.Sprintf("%s (%s)", target, e.Protocol)
}

// Resolve reads the OTEL_EXPORTER_OTLP_* variables for a signal. The override, if
// not empty, is a URL or host:port that replaces their endpoint. Resolve connects
// to nothing.
func Resolve(signal Signal, override string) (Endpoint, error) {
	env := environment{signal: signal}
	e := Endpoint{
		Protocol: env.protocol(),
		Headers:  env.headers(),
		Gzip:     env.gzip(),
		Timeout:  env.timeout(),
	}
	certificates := env.certificates()
	insecure, insecureSet := env.insecure()
	if env.err != nil {
		return Endpoint{}, env.err
	}

	source, address := env.lookup("ENDPOINT")
	exactPath := source == env.specific("ENDPOINT")
	if override != "" {
		source, address, exactPath = "the endpoint", override, false
	}
	if address == "" {
		address, e.IsDefault = "localhost", true
	}
	u, err := parseAddress(address)
	if err != nil {
		// The address is not shown: a password in a malformed URL cannot be found.
		return Endpoint{}, fmt.Errorf("%s %w: write it as http://host:port, https://host:port or host:port", source, err)
	}

	grpcOnly := u.Scheme == "unix" || u.Scheme == "dns"
	if e.Protocol == "" {
		e.Protocol = GRPC
		if !grpcOnly && (strings.Trim(u.Path, "/") != "" || u.Port() == httpPort) {
			e.Protocol = HTTPProtobuf
		}
	}
	if grpcOnly && e.Protocol != GRPC {
		return Endpoint{}, fmt.Errorf("%s is a %s: address, which needs the protocol grpc, not %s", source, u.Scheme, e.Protocol)
	}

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

// parseAddress leaves the scheme empty if there is none.
func parseAddress(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") && !strings.HasPrefix(address, "unix:") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("is not a valid address")
	}
	switch u.Scheme {
	case "unix", "dns":
		return u, nil
	case "", "http", "https":
	default:
		return nil, errors.New("has an unknown scheme")
	}
	if u.Hostname() == "" {
		return nil, errors.New("has no host")
	}
	if _, err := strconv.Atoi(u.Host); err == nil {
		return nil, errors.New("has a port but no host")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("has a port that is out of range")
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
